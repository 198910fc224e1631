"""What each fixed fact adds to its sources' totals, which is EM's M-step.

An entity's part is taken out before it is decided and put back after. So totals always hold each
entity once, as it was last decided, and no report vouches for itself.
"""

import math

from streamfuse.engine.facts.election import class_of, elect_fact, same_fact
from streamfuse.engine.facts.numbers import read_fact
from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.confusion import ROW_TOTAL
from streamfuse.trust.estimates import estimate_fact_source
from streamfuse.trust.records import BY_CONSENSUS, BY_TRUTH, NOBODY, Record

JUNK = 8.0
"""In scales. A number further from the truth says nothing of its source's noise."""


@kernel
def _claim(window: Window, voice_index: int) -> float:
    """The value that a source stands by, or NaN."""
    voice = window.voices[voice_index]
    if voice.held == 0 or window.sources[voice.source].is_truth:
        return math.nan
    return float(window.reports[voice_index, voice.held - 1].value)


@kernel
def _recall_beliefs(window: Window, ballot: Ballot, classes: int) -> None:
    """Put each class's chance in `keys`. The voices' credits have them, but for classes nobody reported."""
    beliefs, rest, unreported = ballot.keys, 1.0, classes
    if window.entity.judge == BY_TRUTH:
        for index in range(classes):
            beliefs[index] = index == class_of(window, window.updates[0].value, classes)
        return
    for index in range(classes):
        beliefs[index] = NOBODY
    for voice_index in range(window.entity.voices.count):
        label = _claim(window, voice_index)
        index = NOBODY if math.isnan(label) else class_of(window, label, classes)
        if index != NOBODY and beliefs[index] == NOBODY:
            beliefs[index] = window.voices[voice_index].credit
            rest, unreported = rest - beliefs[index], unreported - 1
    for index in range(classes):
        if beliefs[index] == NOBODY:
            beliefs[index] = max(rest, 0.0) / unreported


@kernel
def _add(mean: Record, value: float, sign: float) -> None:
    mean.weight += sign
    mean.total += sign * value
    # After a crash, entities can be newer than the totals, which then never held what is taken out.
    if mean.weight <= 0:
        mean.weight = mean.total = 0


@kernel
def _tally_number(errors: Record, voice: Record, scale: float, sign: float) -> None:
    """For numbers, `credit` is the expected square of the error in scales, and zero for an exact one."""
    is_sound = voice.credit < JUNK**2
    _add(errors.right, 1.0 * is_sound, sign)
    _add(errors.exact, 1.0 * (voice.credit == 0), sign)
    if is_sound and voice.credit > 0:
        _add(errors.noise, voice.credit, sign)
        _add(errors.bias, voice.offset / scale, sign)


@kernel
def tally(window: Window, ballot: Ballot, sign: float) -> None:
    """Add the entity's part as it was last credited or, with a `sign` of −1, take it out."""
    entity, attribute, confusions = window.entity, window.attribute, window.confusions
    if not entity.is_credited:
        return
    classes = min(entity.classes, confusions.shape[2])
    if classes:
        _recall_beliefs(window, ballot, classes)
    for voice_index in range(entity.voices.count):
        value, voice = _claim(window, voice_index), window.voices[voice_index]
        if math.isnan(value):
            continue
        source = window.sources[voice.source]
        errors = source.own.judged if entity.judge == BY_TRUTH else source.own.errors
        if attribute.is_numeric:
            _tally_number(errors, voice, entity.scale, sign)
        else:
            _add(errors.right, voice.credit, sign)
        if sign > 0 or attribute.is_numeric:
            estimate_fact_source(source, attribute)
        report = class_of(window, value, classes) if classes else NOBODY
        if report != NOBODY:
            for truth in range(classes):
                confusions[voice.source, entity.judge, truth, ROW_TOTAL] += sign * ballot.keys[truth]
                confusions[voice.source, entity.judge, truth, 1 + report] += sign * ballot.keys[truth]


@kernel
def _credit_numbers(window: Window, backers: int) -> None:
    update, scale = window.updates[0], window.entity.scale
    is_exact = update.is_known or (update.confidence > 0 and backers > 1)
    doubt = 0.0 if is_exact else 1 / update.precision * window.attribute.facts.sharpness**2
    for voice_index in range(window.entity.voices.count):
        value, voice = _claim(window, voice_index), window.voices[voice_index]
        if not math.isnan(value):
            error = min(max((value - update.value) / scale, -2 * JUNK), 2 * JUNK)
            voice.offset, voice.credit = error * scale, error * error + doubt


@kernel
def credit(window: Window, ballot: Ballot) -> None:
    """Add the part of an entity that has just been decided. A lone report teaches nothing."""
    entity, claims, backers = window.entity, 0, 0
    entity.is_credited = False
    if entity.updates.count == 0:
        return
    update, is_numeric = window.updates[0], window.attribute.is_numeric
    for voice_index in range(entity.voices.count):
        value = _claim(window, voice_index)
        if not math.isnan(value):
            claims, backers = claims + 1, backers + (value == update.value)
            if update.is_known and not is_numeric:
                window.voices[voice_index].credit = same_fact(window, value, update.value)
    if is_numeric:
        _credit_numbers(window, backers)
    entity.is_credited = claims > (0 if update.is_known else 1)
    entity.judge = BY_TRUTH if update.is_known else BY_CONSENSUS
    entity.classes = window.attribute.facts.classes
    tally(window, ballot, 1.0)


@kernel
def guess(window: Window, ballot: Ballot) -> tuple[float, float]:
    """Decide a known fact as if it were not known.

    For a label: 1 if that is wrong, and its confidence. For a number: the error and its deviation, in scales.
    """
    truth, truths = window.updates[0].value, NOBODY
    for voice in window.voices[: window.entity.voices.count]:
        truths = voice.source if window.sources[voice.source].is_truth else truths
    count = gather(window, ballot, 0, truths)
    if count == 0:
        return 1.0, 0.5
    tally(window, ballot, -1.0)
    if window.attribute.is_numeric:
        reading = read_fact(window, ballot, count)
        error, sureness = abs(reading.value - truth) / window.entity.scale, 1 / math.sqrt(reading.precision)
    else:
        election = elect_fact(window, ballot, count, False)
        error, sureness = 1.0 - same_fact(window, election.label, truth), election.confidence
    tally(window, ballot, 1.0)
    return error, sureness
