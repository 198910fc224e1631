"""What a settled report, or a known truth, teaches about its source."""

import math

from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.decide import date_update
from streamfuse.engine.window.edit import STUCK_AFTER, believed_before, is_firm, jitter_of
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.numbers import read_number
from streamfuse.model.densities import bell, junk_density
from streamfuse.model.jit import kernel
from streamfuse.model.likeness import ABBREVIATED, RESPELLED, TWO_TYPOS, TYPO
from streamfuse.trust.copying import is_suspect, name_origin, suspect_of, witness
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.labels import resemblance, sameness
from streamfuse.trust.means import MEMORY, memory_after, observe, observe_spread
from streamfuse.trust.records import NOBODY, Record

CONTEST = 0.1
OFFSET_MEMORY = 60
SIGNIFICANCE = 6.0
"""The squared standard errors by which an offset must stand out before any of it is taken off."""
JUDGED_MEMORY = 2000.0
GAUGE_PULL = 0.2
"""Only differences between lags show in reports. This draws the quickest source's delay toward zero."""


@kernel
def estimate_bias(window: Window, voice: Record) -> None:
    """The source's bias on all entities, moved toward this entity's as far as that is significant."""
    general = window.sources[voice.source].bias * window.entity.scale if window.entity.is_tracked else 0.0
    excess = voice.offset - general
    chance = window.attribute.tune[33] * (1.25 * voice.offset_spread) ** 2 / max(voice.offsets - 1, 1)
    voice.bias = general
    if voice.offsets > 2 and excess * excess > chance:
        voice.bias += excess - chance / excess
    # A source that is often exactly right has errors, but no bias.
    voice.bias *= max(0.0, 1 - window.attribute.tune[51] * window.sources[voice.source].exact)


@kernel
def learn_offset(window: Window, voice: Record, error: float) -> None:
    if voice.offsets > 10 and abs(error - voice.offset) > 6 * voice.offset_spread + 2 * window.entity.scale:
        return  # junk, which would otherwise be corrected by degrees into something plausible
    voice.offsets = min(voice.offsets + 1, window.attribute.tune[34])
    surprise = error - voice.offset
    if voice.offsets > 2:
        bound = 3 * voice.offset_spread + 0.1 * window.entity.scale
        surprise = min(max(surprise, -bound), bound)
    gain = max(1 / voice.offsets, 2 / (voice.offsets + 4))
    voice.offset += gain * surprise
    if voice.offsets > 1:
        voice.offset_spread += max(gain, 1 / (voice.offsets - 1)) * (abs(surprise) - voice.offset_spread)
    if voice.offsets > 4 and window.entity.is_tracked:
        source, spread = window.sources[voice.source], voice.offset_spread / window.entity.scale
        observe(source.own.habits.spread, min(spread, 10.0), 1.0, MEMORY)
        ratio = min((spread + 0.02) / (source.spread + 0.02), 10.0)
        voice.roughness = 1 + (ratio - 1) * voice.offsets / (voice.offsets + window.attribute.tune[44])
    estimate_bias(window, voice)


@kernel
def _learn_number(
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
        observe_spread(
            errors.noise, source.noise, error, doubt, max(right, window.attribute.tune[31]), memory
        )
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
            _learn_number(window, voice, judged, report.value, truth, 0.0, memory)
        learn_offset(window, voice, report.value - truth)
    else:
        right = sameness(window.attribute, resemblance(window.labels, report.value, truth))
        observe(judged.right, right, 1.0, memory)
    estimate_source(source, window.attribute)


@kernel
def _has_said(window: Window, voice: int, report: Record) -> bool:
    """Whether a voice had this value at the time or, as numbers rarely recur by chance, just before."""
    for slot in range(window.voices[voice].held - 1, -1, -1):
        other = window.reports[voice, slot]
        if other.time <= report.time and (other.value == report.value or not window.attribute.is_numeric):
            return bool(other.value == report.value)
    return False


@kernel
def _learn_copying(window: Window, ballot: Ballot, count: int, voice: int, slot: int, wrong: float) -> None:
    """Copiers that outvote the rest never look wrong, so a contested report counts a little too."""
    report, copier = window.reports[voice, slot], window.voices[voice].source
    source, against, total, origin, origin_time = window.sources[copier], 0.0, 0.0, NOBODY, math.inf
    rough = 0
    for position in range(count):
        vote = ballot.votes[position]
        total += vote.share
        if vote.value != report.value:
            against += vote.share
            rough += vote.exact_gain < -2
        elif vote.source != NOBODY and (vote.time, vote.source) < (report.time, copier):
            if (vote.time, vote.source) < (origin_time, origin):
                origin, origin_time = vote.source, vote.time
    if origin == NOBODY and source.suspects[0].source == NOBODY:
        return
    doubt = wrong + window.attribute.tune[5] * min(max(against / (total + 1e-9) - 0.25, 0.0) * 8, 1.0)
    if window.attribute.is_numeric and rough >= max(against - 0.5, 1.0):
        doubt = 1.0  # where no other number is ever exact, neither is one that two sources share
    for position in range(count):
        vote = ballot.votes[position]
        if is_suspect(source, vote.source):
            same = vote.value == report.value or _has_said(window, vote.voice, report)
            witness(source, vote.source, same, doubt if same else 1.0)
    if origin != NOBODY and doubt > 0.02:
        suspect_of(source, origin, doubt)
    name_origin(window.sources, copier, window.attribute.tune[35])


@kernel
def _learn_lag(window: Window, source: Record, lag: float, blur: float, memory: float) -> None:
    habits, jitter = source.own.habits, jitter_of(window, source)
    mean, bound = source.lag, 4 * (jitter + blur)
    surprise = min(max(lag - mean, -bound), bound)
    observe(habits.lag, mean + surprise, max(jitter**2 / (jitter**2 + blur**2), 0.05), memory)
    observe_spread(
        habits.jitter,
        jitter,
        surprise * window.attribute.tune[24],
        blur * blur * window.attribute.tune[27],
        1.0,
        memory,
    )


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
    return bool(
        index == 0 or step * step > window.attribute.tune[53] * min(update.variance + previous.variance, 0.01)
    )


@kernel
def _learn_timing(window: Window, ballot: Ballot, count: int, voice_index: int, slot: int) -> None:
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    source, update = window.sources[voice.source], window.updates[report.update]
    habits, memory = source.own.habits, memory_after(source.lessons)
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
            lag = (
                0.0
                if report.time == first and source.in_round > 0.5
                else lag - window.attribute.tune[6] * window.entity.least_delay
            )
        _learn_lag(window, source, lag, blur, memory)
    if voice.passed >= window.updates[0].time:
        # Lone updates may be false, so those that two other sources back count for far more.
        lone = window.attribute.tune[23]
        missed = 0.0
        for index in range(report.update - 1, -1, -1):
            skipped = window.updates[index]
            if skipped.first_seen <= voice.passed:
                break
            if is_firm(skipped) and _stands_out(window, index) and _stands_out(window, index + 1):
                missed += 1.0 if skipped.backers > 1 else lone
        trials = missed + (1.0 if update.backers > 2 else lone if first < math.inf else 0.0)
        if trials:
            observe(habits.miss, missed / trials, min(trials, memory / 2), memory)
    voice.passed = update.first_seen


@kernel
def _learn_value(window: Window, ballot: Ballot, count: int, voice_index: int, slot: int) -> float:
    """Against the other sources' votes. Returns the chance that the report is wrong."""
    entity, voice, report = window.entity, window.voices[voice_index], window.reports[voice_index, slot]
    source, update = window.sources[voice.source], window.updates[report.update]
    errors, memory = source.own.errors, memory_after(source.lessons)
    if not window.attribute.is_numeric:
        same = sameness(window.attribute, resemblance(window.labels, report.value, update.value))
        right = update.confidence * same + update.rival_confidence * (report.value == update.reading)
        observe(errors.right, right, 1.0, memory)
        if report.value != update.value:
            _learn_mistake(window, report.value, update.value, update.confidence)
        return float(1 - right)
    truth, precision, exactness, middle = update.value, 0.0, 0.0, update.value
    if update.is_known:
        precision = update.precision
    elif count:
        truth, precision, exactness, middle = read_number(window, ballot, count, report.update)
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
        junk = _learn_number(
            window, voice, errors, report.value, truth, window.attribute.tune[52] / precision, memory
        )
        source.alarm += (junk - source.alarm) / 20
        if source.alarm > window.attribute.tune[32] and source.lessons > 50:
            source.alarm = source.lessons = 0
            errors.noise.weight, errors.noise.total = 2, 2 * max(3 * source.noise, 0.3)
            errors.right.weight = errors.right.total = errors.exact.weight = errors.exact.total = 0
    if count and not voice.is_anchored:
        learn_offset(window, voice, report.value - truth)
    miss = (report.value - update.value) / entity.scale
    return float(miss * miss / (miss * miss + 4 * update.variance + 1e-9))


@kernel
def settle(window: Window, ballot: Ballot, voice_index: int, slot: int) -> None:
    """Learn from a report, against what the sources outside its family say."""
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    source, index = window.sources[voice.source], report.update
    if index < 0 or voice.contradictions >= STUCK_AFTER:
        return
    if window.updates[index].is_known and not source.is_truth and not report.is_judged:
        judge(window, voice_index, slot, window.updates[index].value)
    count = gather(window, ballot, index, source.family)
    if window.entity.is_tracked:
        _learn_timing(window, ballot, count, voice_index, slot)
    if not source.is_truth:
        wrong = _learn_value(window, ballot, count, voice_index, slot)
        if source.has_family or wrong > 0.02 or window.updates[index].backers > 1:
            if source.has_family:
                count = gather(window, ballot, index, NOBODY - 1)
            _learn_copying(window, ballot, count, voice_index, slot, wrong)
    source.lessons += 1
    if source.lessons < 200 or source.lessons % 8 == 0:
        estimate_source(source, window.attribute)
