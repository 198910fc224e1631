"""What its sources' lags mean for an entity: how often it changes, and how long a change goes unseen."""

import math

from streamfuse.engine.learning.probe import USUAL_LAG, YOUNG
from streamfuse.engine.window.edit import TIME_GRAIN, is_counted
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.densities import lag_survival
from streamfuse.model.jit import kernel
from streamfuse.model.order import median
from streamfuse.trust.estimates import estimate_source

YOUNG_REACH = 20
"""In paces: how far back a window must go while a source's lag is still unknown."""
SPURIOUS_DELAY = 0.6
"""The share of the quickest source's fixed delay that is put down to the way it is learned."""


@kernel
def measure_rate(window: Window, ballot: Ballot) -> None:
    entity, count, never, least = window.entity, 0, 1.0, 1.0
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        if voice.changes and is_counted(window, voice) and window.sources[voice.source].independence > 0.5:
            ballot.keys[count] = voice.interval * (1 - window.sources[voice.source].miss)
            miss = window.sources[voice.source].miss
            count, never, least = count + 1, never * miss, min(least, miss)
    entity.unbacked = never / least
    interval = median(ballot.keys, ballot.order, count) if count else entity.pace
    entity.rate = 1 / max(interval, entity.pace / 5)


@kernel
def _expected_silence(window: Window, shift: float, unit: float) -> float:
    """How long an update goes unreported, if it is not overtaken by the next."""
    entity, waited, start, width = window.entity, 0.0, 0.0, unit / 4
    while start * entity.rate < 2:
        silence = math.exp(-(start + width / 2) * entity.rate)
        for voice_index in range(entity.voices.count):
            voice = window.voices[voice_index]
            source = window.sources[voice.source]
            if voice.held and source.independence > 0.5 and not (source.is_shadow or source.is_truth):
                waiting = lag_survival(start + width / 2 - source.delay + shift, source.jitter + 1e-9)
                silence *= source.miss + (1 - source.miss) * waiting
        waited += silence * width
        start, width = start + width, 2 * width
        if silence < 0.01:
            break
    return waited


@kernel
def measure_lags(window: Window, ballot: Ballot) -> None:
    entity, count, quickest = window.entity, 0, math.inf
    entity.reach = entity.least_delay = 0.0
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        source = window.sources[voice.source]
        if source.prior.lag == 0:
            source.prior.lag = USUAL_LAG * entity.pace
            estimate_source(source, window.attribute)
        if is_counted(window, voice):
            ballot.keys[count] = max(source.lag, source.jitter)
            young = YOUNG_REACH * entity.pace if 0 < source.probes < YOUNG else 0.0
            entity.reach = max(entity.reach, 1.3 * source.delay + 3 * source.jitter + entity.pace, young)
            if ballot.keys[count] < quickest:
                quickest, entity.least_delay = ballot.keys[count], source.delay
            count += 1
    if count == 0:
        return
    entity.horizon = 2 * median(ballot.keys, ballot.order, count)
    # The quickest source's own delay cannot be seen. It is guessed from the gap to the second quickest,
    # as far as that stands out from its variable lag.
    first, second = ballot.keys[ballot.order[0]], ballot.keys[ballot.order[min(1, count - 1)]]
    gap = second - first - 5 * (first - entity.least_delay - 1.5 * TIME_GRAIN * entity.pace)
    hidden = min(2.5 * max(gap, 0.0), 1.3 * second, 0.2 / entity.rate)
    unit = max(first + hidden, TIME_GRAIN * entity.pace)
    waited = _expected_silence(window, SPURIOUS_DELAY * entity.least_delay - hidden, unit)
    # Real lags have no sharp lower edge, so many like sources cut the wait less than the model says.
    waited = max(waited, 0.6 * (first - entity.least_delay))
    entity.unseen = min(max(waited * entity.rate, 0.005), 0.9)
