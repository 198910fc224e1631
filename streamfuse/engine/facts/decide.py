"""One report's way through the engine, for a fact that never changes.

Each source's latest report is its vote.
"""

import math

from streamfuse.engine.facts.labels import elect_fact
from streamfuse.engine.facts.numbers import read_fact
from streamfuse.engine.facts.tally import JUNK, has_claim, tally
from streamfuse.engine.hold import hold_newest
from streamfuse.engine.layout import Scene
from streamfuse.engine.roll import call_roll
from streamfuse.kinds.geometry import distance, offset
from streamfuse.model.constants import LABEL_MISTAKE
from streamfuse.model.jit import kernel
from streamfuse.sources.copying import name_origin, witness
from streamfuse.sources.records import BY_CONSENSUS, BY_TRUTH, NOBODY
from streamfuse.sources.slimfast.calibration import SCALE_PER_DISTANCE

SURELY_WRONG = 0.05
"""A label with less chance than this is a mistake, for the test of copying."""


@kernel
def _credit(scene: Scene) -> None:
    """Judge each claim by the entity's value.

    Without a known truth, labels have been judged by the election.
    """
    entity, attribute, claims, backers = scene.entity, scene.attribute, 0, 0
    for place in range(entity.streams):
        claims += has_claim(scene, place)
        backers += has_claim(scene, place) and scene.streams[place].reports[0].value == entity.value
    is_exact = entity.is_known or (entity.confidence > 0 and backers > 1)
    doubt = 0.0 if is_exact or attribute.is_label else attribute.facts.sharpness**2 / entity.precision
    for stream in scene.streams[: entity.streams]:
        if not attribute.is_label:
            error = offset(attribute, stream.reports[0].value, entity.value).real / entity.scale
            stream.offset.mean = error = min(max(error, -2 * JUNK), 2 * JUNK)
            stream.credit = error * error + doubt
        elif entity.is_known:
            stream.credit = 1 - distance(attribute, stream.reports[0].value, entity.value)
    entity.is_credited = claims > (0 if entity.is_known else 1)  # a lone report teaches nothing
    entity.judge, entity.classes = BY_TRUTH if entity.is_known else BY_CONSENSUS, attribute.facts.classes


@kernel
def _verdict(scene: Scene, crediting: bool) -> tuple[complex, float]:
    return elect_fact(scene, crediting) if scene.attribute.is_label else read_fact(scene)


@kernel
def decide_fact(scene: Scene) -> None:
    """The entity's part in its sources' records must have been taken out. It is not put back."""
    entity = scene.entity
    call_roll(scene)
    entity.has_value = scene.work.voters > 0
    entity.is_known = entity.truth != NOBODY and scene.streams[entity.truth].held > 0
    if entity.has_value:
        entity.value, entity.confidence = _verdict(scene, True)
    if entity.is_known:
        entity.value, entity.scale = scene.streams[entity.truth].reports[0].value, entity.scale or 1.0
    entity.is_credited = False
    if entity.has_value or entity.is_known:
        _credit(scene)


@kernel
def _look_for_copies(scene: Scene, index: int) -> None:
    stream = scene.streams[index]
    if (
        stream.credit < SURELY_WRONG
        if scene.attribute.is_label
        else abs(stream.offset.mean.real) > 1 / SCALE_PER_DISTANCE
    ):
        for place in range(scene.entity.streams):
            if place != index and has_claim(scene, place):
                other = scene.streams[place]
                witness(
                    scene.sources,
                    stream.source,
                    other.source,
                    other.reports[0].value == stream.reports[0].value,
                    LABEL_MISTAKE if scene.attribute.is_label else 1.0,
                )
        name_origin(scene.sources, stream.source)


@kernel
def take_fact(scene: Scene, index: int, stamp: float, value: complex, learning: bool) -> bool:
    """Take a report or a known truth that is no duplicate. Returns whether it is its stream's newest."""
    entity, stream = scene.entity, scene.streams[index]
    if stamp < stream.reports[0].until and index != entity.truth:
        scene.ledger.late += 1
        return False
    if learning:
        tally(scene, -1.0)
    hold_newest(scene, index, stamp, value)
    stream.held, stream.heard = min(stream.held, 1), stamp
    entity.time = entity.time if index == entity.truth else max(entity.time, stamp)
    decide_fact(scene)
    if learning:
        tally(scene, 1.0)
        if entity.is_credited and has_claim(scene, index):
            _look_for_copies(scene, index)
    return True


@kernel
def guess(scene: Scene) -> tuple[float, float]:
    """Decide a known fact as if it were not known.

    For a label: 1 if that is wrong, and its confidence. For a number: the error and its deviation, in scales.
    """
    entity = scene.entity
    call_roll(scene)
    if scene.work.voters == 0:
        return 1.0, 0.5
    tally(scene, -1.0)
    value, sureness = _verdict(scene, False)
    error = distance(scene.attribute, value, entity.value)
    tally(scene, 1.0)
    return (
        (error, sureness)
        if scene.attribute.is_label
        else (error / entity.scale, 1 / math.sqrt(entity.precision))
    )
