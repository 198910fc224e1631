"""An entity's scale, pace and other bearings. They are medians over its voices, so no minority sets them."""

import math

from streamfuse.engine.window.ballot import noise_variance
from streamfuse.engine.window.edit import TIME_GRAIN, is_counted
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.learn import estimate_bias
from streamfuse.engine.window.probe import YOUNG
from streamfuse.model.densities import lag_survival
from streamfuse.model.jit import kernel
from streamfuse.model.order import median, middle_mean
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.means import MEMORY, observe

HIDDEN = 1.0
YOUNG_REACH = 20
SMALLEST_SCALE = 1e-30
ENOUGH_CHANGES = 8
"""Where just half of the sources change, they are believed after this many."""
CROWD = 12


@kernel
def _spread_of_values(window: Window, ballot: Ballot) -> float:
    """The typical distance between the sources' values, for an entity that has yet to change."""
    count = 0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        if is_counted(window, voice):
            ballot.keys[count] = window.reports[voice_index, voice.held - 1].value
            count += 1
    if count == 0:
        return 1.0
    middle = median(ballot.keys, ballot.order, count)
    apart = 0
    for position in range(count):
        ballot.keys[apart] = abs(ballot.keys[position] - middle)
        apart += ballot.keys[apart] > 0
    if 2 * apart <= count or count < 3:
        return 1e-6 * abs(middle)
    return 3 * median(ballot.keys, ballot.order, apart)


@kernel
def _measure_changes(window: Window, ballot: Ballot, may_begin: bool) -> None:
    entity, attribute = window.entity, window.attribute
    changing = voters = changes = passing = 0
    first = entity.time
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        if is_counted(window, voice):
            voters += voice.beats > 0 or entity.reports < 3 * entity.voices.count
            passing, first = passing + (voice.beats == 0), min(first, voice.heard)
            if voice.changes:
                ballot.keys[changing], ballot.weights[changing] = voice.change, voice.interval
                changing, changes = changing + 1, changes + voice.changes
    if 2 * changing > voters or (2 * changing == voters and changes >= ENOUGH_CHANGES):
        if not (may_begin or entity.is_tracked):
            return
        entity.is_tracked = True
        entity.pace = max(median(ballot.weights, ballot.order, changing), 1e-6)
        entity.scale = max(median(ballot.keys, ballot.order, changing), SMALLEST_SCALE)
        observe(attribute.own.dynamics.log_pace, math.log(entity.pace), 1.0, MEMORY)
    elif passing >= CROWD and 2 * passing > voters and first < entity.time:
        # Sources that each speak once have no changes of their own to go by.
        entity.is_tracked, entity.pace = True, CROWD / 2 * (entity.time - first) / passing
        if attribute.is_numeric:
            entity.scale = max(_spread_of_values(window, ballot) / 3, SMALLEST_SCALE)
    elif (
        attribute.lessons > CROWD
        and not attribute.is_numeric
        and entity.updates.count
        and not entity.is_tracked
    ):
        entity.is_tracked, entity.pace = True, math.exp(attribute.log_pace)


@kernel
def _centre_biases(window: Window, ballot: Ballot) -> None:
    """A bias that all sources share cannot be seen, so the middle source is taken to have none."""
    count = 0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        source = window.sources[voice.source]
        if voice.is_anchored or source.own.judged.bias.weight + source.peers.judged.bias.weight > 0:
            window.entity.disunity = 0.0
            return
        if voice.offsets and not source.is_shadow and source.independence > 0.5:
            ballot.keys[count] = voice.bias
            ballot.weights[count] = 1 / (noise_variance(source) * voice.roughness)
            count += 1
    shared = (
        middle_mean(ballot.keys, ballot.weights, ballot.order, count, window.attribute.tune[46])
        if count
        else 0.0
    )
    if shared:
        for voice_index in range(window.entity.voices.count):
            window.voices[voice_index].offset -= shared
            estimate_bias(window, window.voices[voice_index])
    for position in range(count):
        ballot.keys[position] = abs(ballot.keys[position] - shared) / window.entity.scale
    window.entity.disunity = min(median(ballot.keys, ballot.order, count), 100.0) if count else 0.0


@kernel
def _measure_rate(window: Window, ballot: Ballot) -> None:
    entity, count, never, least = window.entity, 0, 1.0, 1.0
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        if voice.changes and is_counted(window, voice) and window.sources[voice.source].independence > 0.5:
            ballot.keys[count] = voice.interval * (1 - window.sources[voice.source].miss)
            miss = window.sources[voice.source].miss
            count, never, least = count + 1, never * miss, min(least, miss)
    entity.unbacked = never / least
    interval = median(ballot.keys, ballot.order, count) if count else entity.pace
    entity.rate = window.attribute.tune[3] / max(interval, entity.pace / 5)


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
def _measure_lags(window: Window, ballot: Ballot) -> None:
    entity, count, quickest = window.entity, 0, math.inf
    entity.reach = entity.least_delay = 0.0
    for voice_index in range(entity.voices.count):
        voice = window.voices[voice_index]
        source = window.sources[voice.source]
        if source.prior.lag == 0:
            source.prior.lag = window.attribute.tune[7] * entity.pace
            estimate_source(source, window.attribute)
        if is_counted(window, voice):
            ballot.keys[count] = max(source.lag, source.jitter)
            young = YOUNG_REACH * entity.pace if 0 < source.probes < YOUNG else 0.0
            entity.reach = max(
                entity.reach,
                1.3 * source.delay + 3 * source.jitter + window.attribute.tune[28] * entity.pace,
                young,
            )
            if ballot.keys[count] < quickest:
                quickest, entity.least_delay = ballot.keys[count], source.delay
            count += 1
    if count == 0:
        return
    entity.horizon = 2 * median(ballot.keys, ballot.order, count)
    # The quickest source's own delay cannot be seen. The gap to the second quickest is a fair guess at it.
    first, second = ballot.keys[ballot.order[0]], ballot.keys[ballot.order[min(1, count - 1)]]
    hidden = max(0.0, second - first - 2 * (first - entity.least_delay)) * window.attribute.tune[8]
    hidden = min(hidden, 0.2 / entity.rate)
    unit = max(first + hidden, TIME_GRAIN * entity.pace)
    waited = _expected_silence(window, entity.least_delay * window.attribute.tune[43] - hidden, unit)
    waited = max(waited, window.attribute.tune[50] * (first - entity.least_delay))
    entity.unseen = min(max(waited * entity.rate, 0.005), 0.9)


@kernel
def survey(window: Window, ballot: Ballot, may_begin: bool) -> None:
    """Tracking `may_begin` with a source's second change, so that it does not begin in the middle of a round."""
    entity, attribute = window.entity, window.attribute
    if not attribute.is_static and not entity.is_fixed:
        _measure_changes(window, ballot, may_begin)
    entity.step, entity.drift, entity.voters = attribute.step, 0.0, 0
    for voice in range(entity.voices.count):
        source = window.sources[window.voices[voice].source]
        entity.voters += not (source.is_shadow or source.is_truth)
    if entity.is_tracked:
        _measure_rate(window, ballot)
        _measure_lags(window, ballot)
        if attribute.is_numeric:
            drift = (entity.drift_total / entity.scale + 5 * attribute.drift) / (entity.drift_weight + 5)
            chance = 4 * entity.step**2 / (entity.drift_weight + 5)
            entity.drift = min(max(drift - chance / drift, -3.0), 3.0) if drift * drift > chance else 0.0
    elif attribute.is_numeric:
        entity.scale = max(_spread_of_values(window, ballot), SMALLEST_SCALE)
    if attribute.is_numeric:
        entity.decimals = 10.0 ** (3.0 - math.floor(math.log10(entity.scale)))
        _centre_biases(window, ballot)
    entity.survey_in = min(entity.reports // 8, 4 * entity.voices.count) if entity.is_tracked else 0
