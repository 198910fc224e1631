"""How right a source is, against the other sources or against a known truth."""

from streamfuse.engine.learning.offsets import learn_offset
from streamfuse.engine.window.edit import agrees, believed_before
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.numbers import read_number
from streamfuse.model.densities import bell, junk_density
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import ABBREVIATED, RESPELLED, TWO_TYPOS, TYPO
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.labels import resemblance, sameness
from streamfuse.trust.means import MEMORY, memory_after, observe, observe_spread
from streamfuse.trust.records import Record

JUDGED_MEMORY = 2000.0
ALARM = 0.4


@kernel
def _tally_error(
    window: Window, voice: Record, errors: Record, value: float, truth: float, doubt: float, memory: float
) -> float:
    """Returns the chance that the report is junk."""
    source, scale = window.sources[voice.source], window.entity.scale
    error = (value - voice.bias - truth) / scale
    usual = max(source.right, 0.9)
    sound = usual * bell(error, source.noise**2 + doubt)
    right = 1.0 if value == truth else sound / (sound + (1 - usual) * junk_density(error))
    observe(errors.right, right, 1.0, memory)
    observe(errors.unit, scale, 1.0, memory)
    if value != truth:
        observe_spread(errors.noise, source.noise, error, doubt, max(right, 0.1), memory)
    if voice.offsets > 2:  # fewer may be junk
        bias = min(max(voice.offset / scale, -30.0), 30.0)
        observe(errors.bias, bias, 1.0, memory)
        observe(errors.bias_square, bias * bias, 1.0, memory)
        observe(errors.offset, voice.offset, 1.0, memory)
    return 1 - right


@kernel
def _learn_mistake(window: Window, label: float, truth: float, weight: float) -> None:
    dynamics, alike = window.attribute.own.dynamics, resemblance(window.labels, label, truth)
    if alike == RESPELLED:
        observe(dynamics.respelled, 1.0, weight, MEMORY)
    elif alike == ABBREVIATED:
        observe(dynamics.abbreviated, 1.0, weight, MEMORY)
    else:
        observe(dynamics.typo, alike == TYPO, weight, MEMORY)
        observe(dynamics.two_typos, alike == TWO_TYPOS, weight, MEMORY)


@kernel
def judge(window: Window, voice_index: int, slot: int, truth: float) -> None:
    """Hold a report against a known truth."""
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    source = window.sources[voice.source]
    judged, report.is_judged = source.own.judged, True
    memory = min(8 + 2 * judged.right.weight, JUDGED_MEMORY)
    if window.attribute.is_numeric:
        if not voice.is_anchored:
            voice.is_anchored, voice.offsets, voice.offset_spread = True, 0, 0.0
        observe(judged.exact, report.value == truth, 1.0, memory)
        if window.entity.is_tracked:
            _tally_error(window, voice, judged, report.value, truth, 0.0, memory)
        learn_offset(window, voice, report.value - truth)
    else:
        right = sameness(window.attribute, resemblance(window.labels, report.value, truth))
        observe(judged.right, right, 1.0, memory)
    estimate_source(source, window.attribute)


@kernel
def learn_label(window: Window, source: Record, label: float, update: Record) -> float:
    """Returns the chance that the report is wrong, if it is not the update's label."""
    same = sameness(window.attribute, resemblance(window.labels, label, update.value))
    right = update.confidence * same + update.rival_confidence * (label == update.reading)
    observe(source.own.errors.right, right, 1.0, memory_after(source.lessons, window.attribute))
    if label == update.value:
        return 0.0
    _learn_mistake(window, label, update.value, update.confidence)
    return float(1 - right)


@kernel
def _watch_quality(source: Record, junk: float) -> None:
    """A run of junk means that the source has changed, so its noise is learned afresh."""
    source.alarm += (junk - source.alarm) / 20
    if source.alarm > ALARM and source.lessons > 50:
        errors = source.own.errors
        source.alarm = source.lessons = 0
        errors.noise.weight, errors.noise.total = 2, 2 * max(3 * source.noise, 0.3)
        errors.right.weight = errors.right.total = errors.exact.weight = errors.exact.total = 0


@kernel
def learn_number(window: Window, ballot: Ballot, count: int, voice_index: int, slot: int) -> float:
    """Against the other sources' votes. Returns the chance that the report is wrong."""
    entity, voice, report = window.entity, window.voices[voice_index], window.reports[voice_index, slot]
    source, update = window.sources[voice.source], window.updates[report.update]
    errors, memory = source.own.errors, memory_after(source.lessons, window.attribute)
    truth, precision, exactness, middle = update.value, 0.0, 0.0, update.value
    if update.is_known:
        precision = update.precision
    elif count:
        truth, precision, exactness, middle = read_number(window, ballot, count, report.update)
    backed = update.backers > 1 and agrees(window, voice, report.value, update.value)
    if backed and precision > 0 and abs(truth - update.value) > 2 * voice.tolerance:
        return 0.0  # the others are split without it, and it tipped them the other way
    if precision > 0:
        observe(errors.exact, report.value == (truth if exactness else middle), 1.0, memory)
    before = believed_before(window, report.update)
    if before >= 0 and not update.is_jump and (precision == 0 or not exactness):
        previous = window.updates[before]
        expected, prior = (
            previous.value + entity.drift * entity.scale,
            1 / (entity.step**2 + previous.variance),
        )
        if precision == 0 or abs(expected - truth) < 3 * entity.step * entity.scale:
            truth += (expected - truth) * prior / (prior + precision)
            precision += prior
    if precision == 0:
        return 0.0
    if entity.is_tracked:
        junk = _tally_error(window, voice, errors, report.value, truth, 1 / precision, memory)
        _watch_quality(source, junk)
    if count and not voice.is_anchored:
        learn_offset(window, voice, report.value - truth)
    miss = (report.value - update.value) / entity.scale
    return float(miss * miss / (miss * miss + 4 * update.variance + 1e-9))
