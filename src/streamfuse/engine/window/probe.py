"""A second opinion on a source's lag, from values alone.

EMA finds a local optimum: a slow source that is taken for a quick one looks merely noisy, and stays so.
So each source is also compared with the truth at a range of fixed lags, and restarts from a far better one.
"""

from streamfuse.engine.window.edit import is_firm
from streamfuse.engine.window.layout import Window
from streamfuse.model.jit import kernel
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.records import PROBED_LAGS, Record

MEMORY = 100
LEAST_PROBES = 8
YOUNG = 300
"""Every report of a source is probed until it has had this many, and then one in EVERY."""
EVERY = 8


@kernel
def _restart(window: Window, source: Record, lag: float) -> None:
    habits, errors = source.own.habits, source.own.errors
    habits.lag.weight = habits.jitter.weight = 4.0
    habits.lag.total, habits.jitter.total = 4 * lag, 4 * (window.attribute.tune[20] * lag + 0.2 * source.probe_unit)
    for mean in (errors.right, errors.exact, errors.noise, habits.miss, habits.in_round):
        mean.weight = mean.total = 0.0
    if lag >= source.probe_unit:
        habits.in_round.weight = 4.0
    source.lessons = 0
    estimate_source(source, window.attribute)


@kernel
def probe_lag(window: Window, voice_index: int, time: float, value: float) -> None:
    entity, voice, updates = window.entity, window.voices[voice_index], window.updates
    source = window.sources[voice.source]
    if source.probes > YOUNG and int(source.reports) % EVERY:
        return
    index, gain = entity.updates.count - 1, 1 / min(2 + source.probes / 2, MEMORY)
    if index < 2:
        return
    source.probe_unit += (entity.pace - source.probe_unit) * (gain if source.probes else 1.0)
    if source.probes < YOUNG:
        source.prior.lag = window.attribute.tune[7] * source.probe_unit
    best, present_error = 0, 1e9
    low, high = 0.7 * source.delay - 0.5 * source.probe_unit, 1.3 * source.delay + source.jitter + 0.3 * source.probe_unit
    for place in range(len(PROBED_LAGS)):
        lag = PROBED_LAGS[place] * source.probe_unit
        while index > 0 and (
            updates[index].first_seen > time - lag + 1e-3 * lag
            or not is_firm(updates[index])
            or (updates[index].author == voice_index and updates[index].backers < 2)
        ):
            index -= 1
        if window.attribute.is_numeric:
            error = abs(value - voice.bias - updates[index].value) / entity.scale
            error /= 1 + error / 3
        else:
            error = value != updates[index].value
        source.probe_errors[place] += gain * (error - source.probe_errors[place])
        best = place if source.probe_errors[place] < source.probe_errors[best] * 0.97 else best
        if min(low, PROBED_LAGS[-1] * source.probe_unit) <= lag <= high:
            present_error = min(present_error, source.probe_errors[place])
    source.probes += 1
    margin = window.attribute.tune[19] - window.attribute.tune[21] * gain**0.5
    if source.probes >= LEAST_PROBES and source.probe_errors[best] < margin * present_error:
        _restart(window, source, PROBED_LAGS[best] * source.probe_unit)
