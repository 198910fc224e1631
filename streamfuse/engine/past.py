"""An entity's past: what its sources and its fused value said at each moment, for truths that come late.

Only attributes that have known truths keep one. When an entity's room is full, its older moments are thinned.
"""

import math

from streamfuse.engine.answer import read_answer
from streamfuse.engine.corrections import fingerprint, trend_of, unit_of, voice_of
from streamfuse.engine.layout import MOMENT_SOURCES, ROW_SOURCES, SHADOW, SILENT, Scene
from streamfuse.kinds.geometry import offset
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import AGE_STEPS, LEAST_AGE, NOBODY

MOMENT_ROWS = MOMENT_SOURCES // ROW_SOURCES
MOST_SPACING = 1e9
KEPT_SHARE = 0.75
"""Of an entity's room, after thinning."""


@kernel
def rows_needed(entity: Record) -> int:
    """For one moment, at most."""
    return int(min((entity.streams + ROW_SOURCES - 1) // ROW_SOURCES, MOMENT_ROWS))


@kernel
def _thin(scene: Scene, spacing: float) -> None:
    """Keep only moments that are this share of their age apart. The others leave a blur on those."""
    entity, past, length, kept = scene.entity, scene.past, 0, 0
    for row in range(entity.past_length):
        moment, last = past[row], past[kept]
        if length == 0 or moment.time == last.time:
            past[length], length = moment, length + 1
        elif moment.time - last.time >= spacing * (entity.time - moment.time):
            past[length], kept, length = moment, length, length + 1
        else:
            apart = (
                1.0 * (moment.value != last.value) if scene.attribute.is_label else moment.value - last.value
            )
            last.exact_for = min(last.exact_for, moment.time - last.time)
            last.blur = max(last.blur, abs(apart) + moment.blur)
    entity.past_length = length


@kernel
def _begin_row(scene: Scene, answer: Record) -> Record:
    entity, is_label = scene.entity, scene.attribute.is_label
    moment, entity.past_length = scene.past[entity.past_length], entity.past_length + 1
    moment.time, moment.exact_for, moment.blur, moment.count = entity.time, math.inf, 0.0, 0
    moment.value = fingerprint(scene, entity.value) if is_label else entity.value.real
    moment.shown = said_by(scene, answer.value)
    moment.sureness = scene.work.plain_sureness
    moment.shown_sureness = answer.confidence if is_label else (answer.high - answer.low) / 2
    moment.unit, moment.scale, moment.trend = unit_of(entity), entity.scale, trend_of(scene)
    return moment


@kernel
def said_by(scene: Scene, value: complex) -> float:
    """A number's offset from the entity's plain value, or a label's fingerprint."""
    if scene.attribute.is_label:
        return fingerprint(scene, value)
    return offset(scene.attribute, value, scene.entity.value).real


@kernel
def remember(scene: Scene) -> None:
    """Add the present moment. It replaces any that are not before it, as when the clock was put back."""
    entity, answer = scene.entity, scene.work.answer
    while entity.past_length and scene.past[entity.past_length - 1].time >= entity.time:
        entity.past_length -= 1
    if not entity.has_value:
        return
    if entity.past_length + rows_needed(entity) > entity.past_room:
        spacing = 1 / entity.past_room
        while entity.past_length > KEPT_SHARE * entity.past_room:
            _thin(scene, spacing)
            spacing *= 1.5
            if spacing > MOST_SPACING:  # the oldest moment alone is too large
                entity.past_length = 0
    was_known, entity.is_known = entity.is_known, False  # a truth must not be set against itself
    read_answer(scene, answer)
    entity.is_known, moment, count, index = was_known, _begin_row(scene, answer), 0, entity.newest
    while index != NOBODY and count < MOMENT_SOURCES:
        stream = scene.streams[index]
        if index != entity.truth and (stream.standing < SILENT or stream.standing == SHADOW):
            if moment.count == ROW_SOURCES:
                moment = _begin_row(scene, answer)
            moment.source[moment.count] = scene.sources[stream.source].name_hash
            moment.said[moment.count] = said_by(scene, stream.reports[0].value)
            moment.voice[moment.count] = voice_of(scene, stream)
            age = max(entity.time - stream.reports[0].time + stream.skew, LEAST_AGE)
            moment.age[moment.count] = min(round(AGE_STEPS * math.log2(age / LEAST_AGE)), 255)
            moment.count, count = moment.count + 1, count + 1
        index = stream.older


@kernel
def recall(scene: Scene, time: float) -> int:
    """The first row of the moment that stood at this time. NOBODY if it is gone, blurred or stale."""
    past, low, high = scene.past, 0, scene.entity.past_length
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if past[middle].time <= time else (low, middle)
    if low == 0:
        return NOBODY
    row = low - 1
    while row and past[row - 1].time == past[row].time:
        row -= 1
    if time - past[row].time < past[row].exact_for:
        return row if time - past[row].time <= scene.entity.patience else NOBODY
    return row if past[row].blur <= (0.0 if scene.attribute.is_label else past[row].unit) else NOBODY
