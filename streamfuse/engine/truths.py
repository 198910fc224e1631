"""A known truth of a value that changes. Set against the moment at which it held, it makes an example."""

import math

from streamfuse.engine.corrections import fingerprint
from streamfuse.engine.hold import hold_newest
from streamfuse.engine.layout import SHADOW, WITHDRAWN, Scene
from streamfuse.engine.past import recall, remember
from streamfuse.model.jit import Record, Table, kernel
from streamfuse.sources.records import NOBODY


@kernel
def _new_example(scene: Scene, examples: Table, entity: int, stamp: float) -> Record:
    example, scene.ledger.examples = examples[scene.ledger.examples], scene.ledger.examples + 1
    example.entity, example.stamp, example.truth, example.count = entity, stamp, math.nan, 0
    return example


@kernel
def _set_against_past(scene: Scene, examples: Table, entity: int, stamp: float, truth: complex) -> bool:
    """Returns whether the past has that moment."""
    time = stamp if stamp > -math.inf else scene.entity.time
    first = recall(scene, time)
    if first == NOBODY:
        return False
    moment, example = scene.past[first], _new_example(scene, examples, entity, stamp)
    scene.attribute.truths_to_refit -= 1
    example.time, example.truth = (
        moment.time,
        fingerprint(scene, truth) if scene.attribute.is_label else truth.real,
    )
    example.value, example.shown, example.trend = moment.value, moment.shown, moment.trend
    example.unit, example.scale = moment.unit, moment.scale
    example.sureness, example.shown_sureness = moment.sureness, moment.shown_sureness
    for row in scene.past[first : scene.entity.past_length]:
        if row.time != moment.time:
            break
        for cell in range(row.count):
            example.source[example.count], example.said[example.count] = row.source[cell], row.said[cell]
            example.voice[example.count], example.age[example.count] = row.voice[cell], row.age[cell]
            example.count += 1
    return True


@kernel
def close_moment(scene: Scene, examples: Table, entity: int, next_time: float, learning: bool) -> None:
    """Before the clock moves on. A truth that came ahead of its moment's last reports is set again."""
    remember(scene)
    if learning and scene.entity.truth != NOBODY:
        truths = scene.streams[scene.entity.truth]
        for slot in range(truths.held):
            truth = truths.reports[slot]
            stamp = truth.until if truth.until < next_time else truth.time
            if scene.entity.time <= stamp < next_time:
                _set_against_past(scene, examples, entity, stamp, truth.value)


@kernel
def _withdraw(truths: Record, stamp: float) -> None:
    """Let go of the held truths up to this time or, without one, of all."""
    while truths.held and (stamp == -math.inf or -math.inf < truths.reports[truths.held - 1].time <= stamp):
        truths.held -= 1
    if not truths.held:
        truths.standing = WITHDRAWN
        truths.heard = truths.reports[0].time = truths.reports[0].until = -math.inf


@kernel
def take_truth(
    scene: Scene, examples: Table, entity: int, stamp: float, value: complex, learning: bool
) -> bool:
    """Returns whether it bears on the present value.

    It stands in place of that until the next report or, if it has no time, for good.
    """
    record, truths = scene.entity, scene.streams[scene.entity.truth]
    if math.isnan(value.real):
        _withdraw(truths, stamp)
        if learning:
            _new_example(scene, examples, entity, stamp)
            scene.ledger.is_refit_due = True  # if it turns out to withdraw an example
        was_known, record.is_known = record.is_known, record.is_known and truths.held > 0
        return bool(was_known != record.is_known)
    is_current = stamp == -math.inf or stamp >= record.time
    if learning and is_current:
        remember(scene)
    if learning and (stamp <= record.time + record.patience):
        is_set = _set_against_past(scene, examples, entity, stamp, value)
        scene.ledger.truths_too_late += not (is_set or is_current)
    if (is_current and stamp < truths.reports[0].until) or stamp == -math.inf:  # those held are of the future
        _withdraw(truths, -math.inf)
    elif stamp < truths.reports[0].until or (
        record.is_known and truths.heard == -math.inf and not is_current
    ):
        return False
    hold_newest(scene, record.truth, stamp, value)
    was_known = record.is_known
    truths.heard, truths.standing, record.is_known = stamp, SHADOW, is_current
    return bool(is_current or was_known)
