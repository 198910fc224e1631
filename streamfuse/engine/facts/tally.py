"""What each fixed fact adds to its sources' records, which is EM's M-step.

An entity's part is taken out before it is decided and put back after. So records always hold each entity
once, as it was last decided, and no report vouches for itself.
"""

from streamfuse.engine.facts.labels import class_of
from streamfuse.engine.layout import Scene
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.estimates import estimate_reliability
from streamfuse.sources.records import BY_TRUTH, NOBODY
from streamfuse.sources.slimfast.confusion import ROW_TOTAL

JUNK = 8.0
"""In scales. A number further from the truth says nothing of its source's noise."""


@kernel
def has_claim(scene: Scene, index: int) -> bool:
    return bool(scene.streams[index].held and index != scene.entity.truth)


@kernel
def _recall_beliefs(scene: Scene, classes: int) -> None:
    """Put each class's chance in `keys`. The streams' credits have them, but for classes nobody reported."""
    beliefs, rest, unreported = scene.keys, 1.0, classes
    if scene.entity.judge == BY_TRUTH:
        for index in range(classes):
            beliefs[index] = index == class_of(scene, scene.entity.value.real, classes)
        return
    for index in range(classes):
        beliefs[index] = NOBODY
    for place in range(scene.entity.streams):
        stream = scene.streams[place]
        index = class_of(scene, stream.reports[0].value.real, classes) if has_claim(scene, place) else NOBODY
        if index != NOBODY and beliefs[index] == NOBODY:
            beliefs[index], rest, unreported = stream.credit, rest - stream.credit, unreported - 1
    for index in range(classes):
        if beliefs[index] == NOBODY:
            beliefs[index] = max(rest, 0.0) / unreported


@kernel
def _add(mean: Record, value: float, sign: float) -> None:
    mean.weight += sign
    mean.total += sign * value
    # After a crash, entities can be newer than the records, which then never held what is taken out.
    if mean.weight <= 0:
        mean.weight = mean.total = 0


@kernel
def _tally_number(record: Record, stream: Record, sign: float) -> None:
    """For numbers, `credit` is the expected square of the error in scales, and zero for an exact one."""
    is_sound = stream.credit < JUNK**2
    _add(record.right, 1.0 * is_sound, sign)
    _add(record.exact, 1.0 * (stream.credit == 0), sign)
    if is_sound and stream.credit > 0:
        _add(record.square, stream.credit, sign)
        _add(record.bias, stream.offset.mean.real, sign)


@kernel
def tally(scene: Scene, sign: float) -> None:
    """Add the entity's part as it was last credited or, with a `sign` of −1, take it out."""
    entity, attribute, confusions = scene.entity, scene.attribute, scene.confusions
    if not entity.is_credited:
        return
    classes = min(entity.classes, confusions.shape[2])
    if classes:
        _recall_beliefs(scene, classes)
    for place in range(entity.streams):
        if not has_claim(scene, place):
            continue
        stream = scene.streams[place]
        source = scene.sources[stream.source]
        record = source.judged if entity.judge == BY_TRUTH else source.agreed
        if attribute.is_label:
            _add(record.right, stream.credit, sign)
        else:
            _tally_number(record, stream, sign)
        if sign > 0 or not attribute.is_label:
            estimate_reliability(source, attribute)
        report = class_of(scene, stream.reports[0].value.real, classes) if classes else NOBODY
        if report != NOBODY:
            for truth in range(classes):
                confusions[stream.source, entity.judge, truth, ROW_TOTAL] += sign * scene.keys[truth]
                confusions[stream.source, entity.judge, truth, 1 + report] += sign * scene.keys[truth]
