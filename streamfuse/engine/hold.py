"""Puts a report among those that its stream holds: as a change, a repeat, a correction or a late one."""

import math

from streamfuse.engine.layout import HELD_REPORTS, LIVE_REPORTS, UNMAPPED, Scene
from streamfuse.engine.window.edit import take_out
from streamfuse.kinds.geometry import distance
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.means import track


@kernel
def is_duplicate(stream: Record, stamp: float, value: complex) -> bool:
    for slot in range(stream.held):
        report = stream.reports[slot]
        if report.value == value and (stamp == report.time or stamp == report.until):
            return True
    return bool(math.isnan(value.real) and not stream.held and stamp == stream.reports[0].until)


@kernel
def _insert(stream: Record, slot: int, stamp: float, value: complex) -> None:
    if stream.held >= LIVE_REPORTS and stream.reports[LIVE_REPORTS - 1].update != UNMAPPED:
        stream.settled = stream.reports[LIVE_REPORTS - 1].update
    stream.held = min(stream.held + 1, HELD_REPORTS)
    for place in range(stream.held - 1, slot, -1):
        stream.reports[place] = stream.reports[place - 1]
    report = stream.reports[slot]
    report.time = report.until = stamp
    report.value, report.update = value, UNMAPPED


@kernel
def _move_to_front(scene: Scene, index: int) -> None:
    """Streams are listed in the order in which they were last heard."""
    newer = scene.entity.newest
    if newer != index:
        while scene.streams[newer].older != index:
            newer = scene.streams[newer].older
        scene.streams[newer].older, scene.streams[index].older = (
            scene.streams[index].older,
            scene.entity.newest,
        )
        scene.entity.newest = index


@kernel
def hold_newest(scene: Scene, index: int, stamp: float, value: complex) -> bool:
    """For a report no older than the stream's newest. Returns whether it changes the stream's value."""
    stream = scene.streams[index]
    last = stream.reports[0]
    _move_to_front(scene, index)
    if math.isnan(value.real):
        take_out(scene, index)
        stream.held, last.time, last.until = 0, stamp, stamp
        return False
    if stream.held and stamp > last.until:
        track(stream.beat, stamp - last.until)
    if stream.held and value == last.value:
        last.until, stream.repeats, stream.has_repeated = stamp, min(stream.repeats + 1, 255), True
        return False
    stream.repeats = 0
    if stream.held and stamp == last.time:  # a correction
        take_out(scene, index)
        last.value = value
        return True
    change = distance(scene.attribute, value, last.value) if stream.held else 0.0
    if change:
        track(stream.change, change)
        track(stream.interval, stamp - last.time)
    if last.until == stamp:  # it corrects the last repeat
        last.until = last.time
    _insert(stream, 0, stamp, value)
    return True


@kernel
def hold_late(scene: Scene, index: int, stamp: float, value: complex) -> bool:
    """For a report older than the stream's newest.

    Returns whether it is held: only the one before that is.
    """
    stream = scene.streams[index]
    newest, before = stream.reports[0], stream.reports[1]
    if (
        not stream.held
        or math.isnan(value.real)
        or stamp > newest.time
        or (stream.held > 1 and stamp < before.until)
    ):
        return False
    if value == newest.value:
        newest.time = stamp
    elif stream.held > 1 and value == before.value:
        before.until = stamp
    elif stamp < newest.time:
        take_out(scene, index)
        if stream.held > 1 and stamp == before.time:
            before.value = value
        else:
            _insert(stream, 1, stamp, value)
    return True
