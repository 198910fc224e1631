"""A source's lag and miss rate, and how often its changes are confirmed."""

import math

from streamfuse.engine.window.decide import date_update
from streamfuse.engine.window.edit import is_firm, is_queued, jitter_of
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.means import MEMORY, memory_after, observe, observe_spread
from streamfuse.trust.records import Record

GAUGE_PULL = 0.7
"""Only differences between lags show in reports. This draws the quickest source's delay toward zero."""
LONE = 0.03
"""The weight, in miss rates, of an update that only one other source backs: it may be false."""


@kernel
def _learn_lag(window: Window, source: Record, lag: float, blur: float, memory: float) -> None:
    habits, jitter = source.own.habits, jitter_of(window, source)
    mean, bound = source.lag, 4 * (jitter + blur)
    surprise = min(max(lag - mean, -bound), bound)
    observe(habits.lag, mean + surprise, max(jitter**2 / (jitter**2 + blur**2), 0.05), memory)
    observe_spread(habits.jitter, jitter, surprise, blur * blur, 1.0, memory)


@kernel
def learn_long_lag(window: Window, source: Record, time: float) -> None:
    """From a report on an update older than the window: its lag is at least the window's age."""
    lag = time - window.updates[0].time + window.entity.pace
    _learn_lag(window, source, max(lag, source.lag), window.entity.pace, MEMORY)


@kernel
def _stands_out(window: Window, index: int) -> bool:
    """Whether an update clearly differs from the one before, and is not just its other half."""
    update, previous = window.updates[index], window.updates[max(index - 1, 0)]
    step = (update.value - previous.value) / window.entity.scale
    return bool(index == 0 or step * step > 2 * min(update.variance + previous.variance, 0.01))


@kernel
def _learn_misses(window: Window, voice: Record, reported: int, witnessed: bool, memory: float) -> None:
    missed = 0.0
    for index in range(reported - 1, -1, -1):
        skipped = window.updates[index]
        if skipped.first_seen <= voice.passed:
            break
        if is_firm(skipped) and _stands_out(window, index) and _stands_out(window, index + 1):
            missed += 1.0 if skipped.backers > 1 else LONE
    # Small steps count neither as misses nor as reports, or the rate would come out too low.
    told = 1.0 if window.updates[reported].backers > 2 else LONE * witnessed
    trials = missed + told * _stands_out(window, reported)
    if trials:
        observe(
            window.sources[voice.source].own.habits.miss, missed / trials, min(trials, memory / 2), memory
        )


@kernel
def learn_timing(window: Window, ballot: Ballot, count: int, voice_index: int, slot: int) -> None:
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    source, update = window.sources[voice.source], window.updates[report.update]
    habits, memory = source.own.habits, memory_after(source.lessons, window.attribute)
    again = slot > 0 and window.reports[voice_index, slot - 1].update == report.update
    if voice.changes:
        observe(habits.change, min(voice.change / window.entity.scale, 100.0), 1.0, memory)
    if update.author == voice_index and not again:
        observe(habits.confirmed, 1.0 if update.backers > 1 else window.entity.unbacked, 1.0, memory)
    if again or not is_firm(update):
        return
    first, time, blur = date_update(window, ballot, count)
    if update.kept_weight > 0:
        first, time, blur = update.first_seen, update.time, update.blur
    if first < math.inf:
        observe(habits.in_round, abs(report.time - first) <= voice.round_width, 1.0, memory)
        lag = report.time - time
        if not update.is_known:
            simultaneous = report.time == first and source.in_round > 0.5
            lag = 0.0 if simultaneous else lag - GAUGE_PULL * window.entity.least_delay
        if not is_queued(window, voice_index, slot):
            _learn_lag(window, source, lag, blur, memory)
    if voice.passed >= window.updates[0].time:
        _learn_misses(window, voice, report.update, first < math.inf, memory)
    voice.passed = update.first_seen
