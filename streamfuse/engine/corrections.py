"""Applies to an entity's plain value what known truths have taught. `slimfast.corrections` learns it."""

import math

from streamfuse.engine.layout import COUNTED, MOMENT_SOURCES, SHADOW, SILENT, STUCK, Scene
from streamfuse.kinds.geometry import offset
from streamfuse.model.centre import weighted_choice
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import LOUDEST, NOBODY, OUTVOTED, SHADOWING, STUCK_VOICE

FINGERPRINTS = 1 << 24
"""A 32-bit float holds whole numbers up to here."""


@kernel
def fingerprint(scene: Scene, label: complex) -> float:
    """Of a label's meaning. Unlike its id, it is the same in every instance and for ever."""
    return float(scene.labels[int(label.real)].spelling.folded % FINGERPRINTS)


@kernel
def unit_of(entity: Record) -> float:
    return float(entity.spread.value or entity.scale)


@kernel
def trend_of(scene: Scene) -> float:
    """How far the value is ahead of its recent mean. A shared delay makes it err by a share of that."""
    entity = scene.entity
    return 0.0 if scene.attribute.is_label else offset(scene.attribute, entity.value, entity.poll_mean).real


@kernel
def voice_of(scene: Scene, stream: Record) -> int:
    """In one byte: the root of its weight in the poll, or why it has none."""
    if stream.standing == SHADOW or stream.standing == STUCK:
        return SHADOWING if stream.standing == SHADOW else STUCK_VOICE
    if scene.attribute.is_label:  # truths may show that the few are right, so the outvoted keep their weight
        return 1 + int((LOUDEST - 1) * math.sqrt(stream.weight / (1 + stream.weight)))
    return 1 + int((LOUDEST - 1) * math.sqrt(stream.weight)) if stream.standing == COUNTED else OUTVOTED


@kernel
def taught_value(scene: Scene) -> float:
    """The label that truths favour, or what they say to add to a number."""
    entity, taught, is_label = scene.entity, scene.attribute.taught, scene.attribute.is_label
    count, index, unit, step = 0, entity.newest, unit_of(entity), 0.0
    while index != NOBODY and count < MOMENT_SOURCES:
        stream = scene.streams[index]
        index, its = stream.older, scene.sources[stream.source].taught
        if stream.standing < SILENT and stream.standing != STUCK:
            value = stream.reports[0].value
            said = value.real if is_label else offset(scene.attribute, value, entity.value).real
            scene.keys[count] = said
            scene.weights[count] = voice_of(scene, stream) * (its.precision or taught.usual_precision)
            step, count = step + its.pull * min(max(said, its.low * unit), its.high * unit), count + 1
    choice = weighted_choice(scene.keys, scene.weights, count, is_label)
    if is_label:
        return choice if taught.poll and count else float(entity.value.real)
    step += taught.poll * choice + taught.offset + entity.taught_offset
    return float(step + taught.gain * (entity.value.real - taught.centre) + taught.trend * trend_of(scene))


@kernel
def taught_half_width(scene: Scene, half_width: float) -> float:
    taught = scene.attribute.taught
    return float(taught.stretch * (half_width + (unit_of(scene.entity) / 2 or taught.usual_error)))


@kernel
def taught_confidence(scene: Scene, confidence: float, is_overruled: bool) -> float:
    taught = scene.attribute.taught
    if is_overruled:
        return float(taught.overruling_accuracy)
    odds = (confidence + 0.01) / (1.01 - confidence)
    return 1 / (1 + math.exp(-taught.log_odds - taught.stretch * math.log(odds)))
