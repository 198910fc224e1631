"""Time, when any source's clock may be wrong.

A clock that is ahead shows when most sources' reports arrive stamped behind it. A clock that is behind needs no
mending: its reports just count as old.
"""

import math

import numpy as np

from streamfuse.engine.layout import CLOCK_SOURCES, Scene
from streamfuse.model.centre import lower_median
from streamfuse.model.constants import GONE_BEATS, MEMORY, OUTLIER_CLIP, OVERTAKEN_RUN
from streamfuse.model.jit import Record, kernel


@kernel
def was_misdated(stream: Record, stamp: float) -> bool:
    """Whether this stamp, which is before the stream's newest, shows that the newest was in the future."""
    if stream.skew > 0:
        return bool(stream.heard <= stamp < stream.heard + stream.skew / 2)
    if stream.held < 2 or not stream.reports[1].until < stamp < stream.reports[0].time:
        return False
    step = stamp - stream.reports[1].until
    return bool(
        stream.overtaken + 1 >= OVERTAKEN_RUN
        and stream.heard - stamp > GONE_BEATS * max(step, stream.beat.value)
    )


@kernel
def start_afresh(scene: Scene, stream: Record) -> None:
    """Drop what a misdated stream holds, and any time that only it had reached."""
    entity = scene.entity
    stream.skew, stream.held, stream.heard, newest = 0.0, 0, -math.inf, -math.inf
    for place in range(entity.streams):
        newest = max(newest, -math.inf if place == entity.truth else scene.streams[place].heard)
    if newest < entity.time:
        entity.time, entity.earlier_until, entity.length = newest, -math.inf, 0


@kernel
def advance(entity: Record, stream: Record, stamp: float) -> float:
    """Note that the stream has sent its newest report. Returns how far that moves the entity's clock."""
    time = max(stamp - stream.skew, min(stamp, entity.time))
    elapsed = max(time - entity.time, 0.0) if entity.time > -math.inf else 0.0
    stream.skew, stream.behind = stamp - time, max(entity.time - time, 0.0)
    entity.time = max(entity.time, time)
    entity.activity += min(elapsed, entity.least_beat)
    stream.joined = time if stream.heard == -math.inf else stream.joined
    stream.heard, stream.activity, stream.overtaken = time, entity.activity, 0
    return elapsed


@kernel
def correct_clocks(scene: Scene) -> None:
    """If most sources arrive over a beat behind the entity's clock, put it back. Those ahead of it have a skew."""
    entity, count = scene.entity, scene.work.voters
    for place in range(count):
        scene.keys[place] = scene.streams[scene.votes[place].stream].behind
        scene.weights[place] = scene.votes[place].share
    behind = lower_median(scene.keys, scene.weights, count)
    if behind <= entity.least_beat:
        return
    entity.time, entity.earlier_until, entity.length = -math.inf, -math.inf, 0
    for vote in scene.votes[:count]:
        if scene.streams[vote.stream].behind >= behind:
            entity.time = max(entity.time, scene.streams[vote.stream].heard)
    for place in range(entity.streams):
        stream = scene.streams[place]
        ahead = 0.0 if place == entity.truth else max(stream.heard - entity.time, 0.0)
        stream.behind, stream.skew, stream.claimed = 0.0, stream.skew + ahead, stream.claimed - ahead
        stream.heard, stream.joined = stream.heard - ahead, min(stream.joined, entity.time)


@kernel
def note_speaker(ledger: Record, name_hash: int, time: float) -> None:
    """Keep the latest time of each of the last few sources to speak."""
    slot, ledger.turn = 0, ledger.turn + 1
    for place in range(CLOCK_SOURCES):
        if ledger.speakers[place].name_hash == name_hash and ledger.speakers[place].turn:
            slot = place
            break
        slot = place if ledger.speakers[place].turn < ledger.speakers[slot].turn else slot
    speaker = ledger.speakers[slot]
    speaker.name_hash, speaker.turn, speaker.time = name_hash, ledger.turn, time


def shared_time(ledger: Record) -> float:
    """The clock of all entities: the newest time, unless that is far ahead of where most sources are."""
    speakers = ledger["speakers"]
    times = np.sort(speakers["time"][speakers["turn"] > max(ledger["turn"] - MEMORY, 0)]).tolist()
    if not times:
        return float(ledger["newest_time"])
    quartile, median = times[(len(times) - 1) // 4], times[len(times) // 2]
    return float(min(times[-1], median + OUTLIER_CLIP * (median - quartile)))
