"""Time, when any source's clock may be wrong.

A clock that is ahead shows when most sources' reports arrive stamped behind it. A clock that is behind
needs no mending: its reports just count as old.
"""

import math
from itertools import pairwise

import numpy as np

from streamfuse.engine.layout import CLOCK_SOURCES, SHADOW, Scene
from streamfuse.model.centre import lower_median
from streamfuse.model.constants import GONE_BEATS, MEMORY, OUTLIER_CLIP, OVERTAKEN_RUN
from streamfuse.model.jit import Record, kernel


@kernel
def was_misdated(stream: Record, stamp: float) -> bool:
    """Whether this stamp, which is before the stream's newest, shows that the newest was in the future.

    It does if the source had leapt ahead, and now goes on from where it was. A replay of older reports
    does not.
    """
    if stream.skew > 0 and stream.heard <= stamp < stream.heard + stream.skew / 2:
        return True
    if stream.since_leap > GONE_BEATS or stamp <= stream.leapt_from:
        return False
    step, stream.leapt_from, stream.overtaken = (
        stamp - stream.leapt_from,
        stamp,
        min(stream.overtaken + 1, 255),
    )
    return bool(stream.overtaken >= OVERTAKEN_RUN and stream.reports[0].until - stamp > GONE_BEATS * step)


@kernel
def start_afresh(scene: Scene, stream: Record) -> None:
    """Drop what a misdated stream holds, and any time that only it had reached."""
    entity = scene.entity
    stream.skew, stream.held, stream.heard, newest = 0.0, 0, -math.inf, -math.inf
    for place in range(entity.streams):
        newest = max(
            newest, -math.inf if scene.streams[place].standing == SHADOW else scene.streams[place].heard
        )
    if newest < entity.time:
        entity.time, entity.earlier_until, entity.length = newest, -math.inf, 0


@kernel
def advance(entity: Record, stream: Record, stamp: float) -> float:
    """Note that the stream has sent its newest report. Returns how far that moves the entity's clock."""
    time = max(stamp - stream.skew, min(stamp, entity.time))
    elapsed = max(time - entity.time, 0.0) if entity.time > -math.inf else 0.0
    stream.skew, stream.behind = stamp - time, max(entity.time - time, 0.0)
    entity.time = max(entity.time, time)
    entity.turns, entity.activity = (
        entity.turns + 1,
        entity.activity + (0.0 if stream.skew else min(elapsed, entity.least_beat)),
    )
    has_leapt = stamp - stream.reports[0].until > GONE_BEATS * (stream.beat.value or math.inf)
    stream.leapt_from = stream.reports[0].until if has_leapt and stream.since_leap else stream.leapt_from
    stream.since_leap = 0 if has_leapt else min(stream.since_leap + 1, 255)
    stream.joined = time if stream.joined == -math.inf else stream.joined
    stream.heard, stream.activity, stream.overtaken = time, entity.activity, 0
    return elapsed


@kernel
def correct_clocks(scene: Scene) -> None:
    """If most sources arrive over a beat behind the entity's clock, put it back.

    Those ahead of it have a skew.
    """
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
    # A run of one source takes one turn, so that it cannot outlast the others.
    slot, ledger.turn, ledger.last_speaker = (
        0,
        ledger.turn + (name_hash != ledger.last_speaker or not ledger.turn),
        name_hash,
    )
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
    vouched = max((len(times) - 1) // 2, len(times) - 3)  # the median, or the third newest
    gaps = sorted(later - earlier for earlier, later in pairwise(times[:-1]))
    usual_gap = gaps[(len(gaps) - 1) // 2] if len(gaps) > 1 else 0.0
    return float(min(times[-1], times[vouched] + OUTLIER_CLIP * usual_gap))
