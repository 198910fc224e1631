"""What each fixed fact adds to its sources' totals, which is EM's M-step.

An entity's part is taken out before it is decided and put back after. So totals always hold each
entity once, as it was last decided, and no report vouches for itself.
"""

from streamfuse.engine.facts.election import class_of, elect_fact, same_fact
from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.confusion import ROW_TOTAL
from streamfuse.trust.estimates import fact_accuracy
from streamfuse.trust.records import BY_CONSENSUS, BY_TRUTH, NOBODY, Record


@kernel
def holds_facts(attribute: Record) -> bool:
    return bool(attribute.is_static and not attribute.is_numeric)


@kernel
def _claim(window: Window, voice_index: int) -> float:
    """The label that a source stands by, or NOBODY."""
    voice = window.voices[voice_index]
    if voice.held == 0 or window.sources[voice.source].is_truth:
        return NOBODY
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
        index = NOBODY if label == NOBODY else class_of(window, label, classes)
        if index != NOBODY and beliefs[index] == NOBODY:
            beliefs[index] = window.voices[voice_index].credit
            rest, unreported = rest - beliefs[index], unreported - 1
    for index in range(classes):
        if beliefs[index] == NOBODY:
            beliefs[index] = max(rest, 0.0) / unreported


@kernel
def tally(window: Window, ballot: Ballot, sign: float) -> None:
    """Add the entity's part as it was last credited or, with a `sign` of −1, take it out."""
    entity, facts, confusions = window.entity, window.attribute.facts, window.confusions
    if not entity.is_credited:
        return
    classes = min(entity.classes, confusions.shape[2])
    _recall_beliefs(window, ballot, classes)
    for voice_index in range(entity.voices.count):
        label, voice = _claim(window, voice_index), window.voices[voice_index]
        if label == NOBODY:
            continue
        source = window.sources[voice.source]
        right = source.own.judged.right if entity.judge == BY_TRUTH else source.own.errors.right
        right.weight += sign
        right.total += sign * voice.credit
        if sign > 0:
            source.right = fact_accuracy(source, facts, facts.learner)
            source.reliability = source.right
        report = class_of(window, label, classes)
        for truth in range(classes if report != NOBODY else 0):
            confusions[voice.source, entity.judge, truth, ROW_TOTAL] += sign * ballot.keys[truth]
            confusions[voice.source, entity.judge, truth, 1 + report] += sign * ballot.keys[truth]


@kernel
def credit(window: Window, ballot: Ballot) -> None:
    """Add the part of an entity that has just been decided. A lone report teaches nothing."""
    entity, claims = window.entity, 0
    is_known = entity.updates.count > 0 and window.updates[0].is_known
    for voice_index in range(entity.voices.count):
        label = _claim(window, voice_index)
        claims += label != NOBODY
        if is_known and label != NOBODY:
            window.voices[voice_index].credit = same_fact(window, label, window.updates[0].value)
    entity.is_credited = entity.updates.count > 0 and claims > (0 if is_known else 1)
    entity.judge, entity.classes = BY_TRUTH if is_known else BY_CONSENSUS, window.attribute.facts.classes
    tally(window, ballot, 1.0)


@kernel
def guess(window: Window, ballot: Ballot) -> tuple[float, float]:
    """Whether an election without the known truth would find it, and its confidence."""
    truths = NOBODY
    for voice in window.voices[: window.entity.voices.count]:
        truths = voice.source if window.sources[voice.source].is_truth else truths
    count = gather(window, ballot, 0, truths)
    if count == 0:
        return 0.0, 0.0
    tally(window, ballot, -1.0)
    election = elect_fact(window, ballot, count, False)
    tally(window, ballot, 1.0)
    return 1.0 * same_fact(window, election.label, window.updates[0].value), election.confidence
