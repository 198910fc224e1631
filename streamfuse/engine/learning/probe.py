"""A second opinion on a source's lag, from values alone.

EMA finds a local optimum: a slow source that is taken for a quick one looks merely noisy, and stays so.
So each source is also compared with the truth at a range of fixed lags, and restarts from a far better one.
"""

import math

from streamfuse.engine.window.edit import is_firm
from streamfuse.engine.window.layout import Window
from streamfuse.model.jit import kernel
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.records import PROBED_LAGS, Record

USUAL_LAG = 2.0
"""In paces. A new source is taken to be slow, as it is easier to learn that it is quick."""
MEMORY = 100
LEAST_PROBES = 8
YOUNG = 300
"""Every report of a source is probed until it has had this many, and then one in EVERY."""
EVERY = 8


@kernel
def _restart(window: Window, source: Record, lag: float) -> None:
    habits, errors = source.own.habits, source.own.errors
    habits.lag.weight = habits.jitter.weight = 4.0
    habits.lag.total, habits.jitter.total = (
        4 * lag,
        4 * (0.35 * lag + 0.2 * source.probe_unit),
    )
    for mean in (errors.right, errors.exact, errors.noise, habits.miss, habits.in_round):
        mean.weight = mean.total = 0.0
    if lag >= source.probe_unit:
        habits.in_round.weight = 50.0
    habits.confirmed.weight = habits.confirmed.total = 0.0
    source.lessons = 0
    estimate_source(source, window.attribute)


@kernel
def _error(window: Window, voice: Record, value: float, index: int) -> float:
    truth = window.updates[index].value
    if not window.attribute.is_numeric:
        return 0.0 if value == truth else 1.0
    error = abs(value - voice.bias - truth) / window.entity.scale
    return float(error / (1 + error / 3))


@kernel
def _witnessed_before(window: Window, voice: int, index: int) -> int:
    """The last update up to `index` that does not rest on this voice alone."""
    while index > 0:
        update = window.updates[index]
        if is_firm(update) and (update.author != voice or update.backers > 1):
            break
        index -= 1
    return index


@kernel
def probe_lag(window: Window, voice_index: int, slot: int) -> None:
    entity, voice, updates = window.entity, window.voices[voice_index], window.updates
    source, report = window.sources[voice.source], window.reports[voice_index, slot]
    if entity.updates.count < 3 or (source.probes > YOUNG and int(source.reports) % EVERY):
        return
    gain = 1 / min(2 + source.probes / 3, MEMORY)
    source.probe_unit += (entity.pace - source.probe_unit) * (gain if source.probes else 1.0)
    if source.probes < YOUNG:
        source.prior.lag = USUAL_LAG * source.probe_unit
    index = later = _witnessed_before(window, voice_index, entity.updates.count - 1)
    best, error_at_lag = 0, math.inf
    low, high = 0.5 * source.lag / source.probe_unit - 0.6, 1.3 * source.lag / source.probe_unit + 0.6
    for place in range(len(PROBED_LAGS)):
        then = report.time - PROBED_LAGS[place] * source.probe_unit
        while index > 0 and updates[index].first_seen > then:
            index, later = _witnessed_before(window, voice_index, index - 1), index
        nearest = later if updates[later].first_seen - then < then - updates[index].first_seen else index
        error = _error(window, voice, report.value, nearest)
        source.probe_errors[place] += gain * (error - source.probe_errors[place])
        best = place if source.probe_errors[place] < source.probe_errors[best] * 0.97 else best
        if min(low, PROBED_LAGS[-1]) <= PROBED_LAGS[place] <= high:
            error_at_lag = min(error_at_lag, source.probe_errors[place])
    mapped = _witnessed_before(window, voice_index, max(report.update, 0))
    source.mapped_error += gain * (_error(window, voice, report.value, mapped) - source.mapped_error)
    source.probes += 1
    margin = 0.95 - 0.5 * gain**0.5  # strict while the errors rest on few reports
    present_error = max(source.mapped_error, error_at_lag)
    if source.probes >= LEAST_PROBES and source.probe_errors[best] + 0.02 < margin * present_error:
        source.mapped_error = source.probe_errors[best]
        _restart(window, source, PROBED_LAGS[best] * source.probe_unit)
