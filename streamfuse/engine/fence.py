"""The fence: which values a majority of the live sources allow.

Each source allows what is near its own value, by a room that follows from its own changes. The fence's centre
and radius are medians, so nothing that a minority sends or has taught can move them far. A value outside the
radius is a *claim*. It counts if it is no more than a jump away, and only until a majority has answered.
"""

import math

from streamfuse.engine.election import add_votes, leader, nominate
from streamfuse.engine.layout import COUNTED, LEFT_BEHIND, OUTLIER, STUCK, Scene
from streamfuse.kinds.geometry import offset, size
from streamfuse.model.centre import middle_pair
from streamfuse.model.constants import (
    CLOSE_AGREEMENT,
    DISTANCE_ROOM,
    ENTITY_MEMORY,
    JUMP_ROOM,
    MOST_CHANGES,
    MOVEMENT_ROOM,
    NEAR,
    SOFTNESS,
    STILL_ROOM,
    STUCK_REPEATS,
)
from streamfuse.model.densities import student
from streamfuse.model.jit import Record, kernel
from streamfuse.model.priors import listed_step_density
from streamfuse.sources.lags import delay_of
from streamfuse.sources.means import learn
from streamfuse.sources.records import CLASSES, NOBODY

NEVER = -1e300


@kernel
def _find_centre(scene: Scene) -> None:
    """Set each vote's offset, and its distance from the centre. The standing value settles a tie."""
    votes = scene.votes[: scene.work.voters]
    for place in range(len(votes)):
        scene.weights[place] = votes[place].share
    if scene.attribute.is_label:
        nominate(scene)
        add_votes(scene)
        scene.work.centre = leader(scene).real
        for vote in votes:
            vote.distance = vote.offset != scene.work.centre
        return
    for place in range(len(votes)):
        stream = scene.streams[votes[place].stream]
        votes[place].offset = offset(scene.attribute, stream.reports[0].value, scene.entity.value)
        scene.keys[place] = votes[place].offset.real
    lower, upper = middle_pair(scene.keys, scene.weights, len(votes))
    scene.work.centre = min(max(lower, 0.0), upper)
    for vote in votes:
        vote.distance = size(vote.offset - scene.work.centre)


@kernel
def _room(entity: Record, stream: Record) -> float:
    """How far the truth may be from this source's value by now. Its changes hold its noise too."""
    if stream.interval.samples:
        change, interval = stream.change.value, stream.interval.value
        changes = (entity.activity - stream.activity + stream.beat.value / 2) / interval
    elif stream.beat.samples == 0 and entity.pace > 0:  # it has spoken once, so the others' changes stand in
        change, changes = entity.scale, (entity.time - stream.heard) / entity.pace
    else:
        return 0.0
    return float(MOVEMENT_ROOM * change * math.sqrt(min(changes, MOST_CHANGES)))


@kernel
def _way_back(scene: Scene) -> float:
    """How near the centre a known fault must come to count again: as near as most sound sources are.

    The radius will not do, as it opens while those are split.
    """
    entity, count, sound = scene.entity, scene.work.voters, 0
    reach = JUMP_ROOM * (entity.scale + entity.spread.value) or math.inf
    for vote in scene.votes[:count]:
        sound += scene.streams[vote.stream].standing not in (OUTLIER, STUCK)
    if sound in (0, count):
        return reach
    for place in range(count):
        vote = scene.votes[place]
        scene.keys[place] = vote.distance + _room(entity, scene.streams[vote.stream])
        scene.weights[place] = vote.share * (scene.streams[vote.stream].standing not in (OUTLIER, STUCK))
    room = middle_pair(scene.keys, scene.weights, count)[1]
    return min(reach, room if entity.scale else STILL_ROOM * room)


@kernel
def _answered_until(scene: Scene) -> float:
    """The time up to which a majority has spoken from inside the fence.

    A report answers all that arrived before it.
    """
    for place in range(scene.work.voters):
        stream = scene.streams[scene.votes[place].stream]
        told_of = (
            stream.heard
            + stream.behind
            - min(
                max(delay_of(scene.sources[stream.source]) - scene.entity.least_delay, 0.0), stream.beat.value
            )
        )
        scene.weights[place] = scene.votes[place].share
        scene.keys[place] = told_of if scene.votes[place].distance <= scene.work.radius else NEVER
    return middle_pair(scene.keys, scene.weights, scene.work.voters)[0]


@kernel
def _breaks_priors(scene: Scene, stream: Record) -> bool:
    """Whether the stream's last change is one that the settings all but rule out."""
    attribute, after, before = scene.attribute, stream.reports[0], stream.reports[1]
    if attribute.is_label:
        origin, target = (
            scene.labels[int(before.value.real)].class_index,
            scene.labels[int(after.value.real)].class_index,
        )
        if origin == NOBODY or not attribute.declared_transitions[origin, CLASSES]:
            return False
        return bool(target == NOBODY or attribute.declared_transitions[origin, target] < SOFTNESS)
    step = offset(attribute, after.value, before.value)
    blur = (NEAR * size(step)) ** 2
    listed = listed_step_density(step.real, blur, attribute.step_sizes, attribute.step_chances)
    is_unlisted = attribute.step_chances[0] > 0 and listed < SOFTNESS * student(0.0, blur)
    return bool(is_unlisted or size(step) > attribute.max_rate * (after.time - before.until))


@kernel
def _weigh_dissent(scene: Scene, changed: int, learning: bool) -> None:
    """Where most sources agree closely, one that differs is either first or wrong. Its record says which."""
    for place in range(scene.work.voters):
        scene.keys[place], scene.weights[place] = scene.votes[place].distance, scene.votes[place].share
    closeness = middle_pair(scene.keys, scene.weights, scene.work.voters)[1]
    reach = max(CLOSE_AGREEMENT * closeness, scene.entity.scale) if closeness else 0.0
    for vote in scene.votes[: scene.work.voters]:
        stream, is_apart, has_changed = (
            scene.streams[vote.stream],
            vote.distance > reach,
            vote.stream == changed,
        )
        source = scene.sources[stream.source]
        if stream.dissent and learning:
            share = vote.distance / stream.dissent
            if share < 0.5 or (share > 1.5 and not has_changed):  # it has come back, or the centre has moved
                learn(source.borne_out, share < 0.5 and not has_changed, 1.0, ENTITY_MEMORY)
                stream.dissent = 0.0
        if has_changed:
            stream.dissent = vote.distance if stream.has_agreed and is_apart else 0.0
        stream.has_agreed = not is_apart or (stream.has_agreed and not has_changed)
        if is_apart and source.borne_out.value < 0.5 and stream.standing == COUNTED:
            stream.standing = LEFT_BEHIND if stream.has_agreed else OUTLIER


@kernel
def draw_fence(scene: Scene, changed: int, learning: bool) -> None:
    """Give each live stream its standing. `changed` is the one whose value has just changed, if any."""
    entity, work, is_label = scene.entity, scene.work, scene.attribute.is_label
    _find_centre(scene)
    nearest = math.inf
    for place in range(work.voters):
        vote = scene.votes[place]
        nearest = min(nearest, vote.distance)
        scene.keys[place] = DISTANCE_ROOM * vote.distance + (
            0.0 if is_label else _room(entity, scene.streams[vote.stream])
        )
    lower, upper = middle_pair(scene.keys, scene.weights, work.voters)
    work.radius = upper if is_label else lower if entity.scale else STILL_ROOM * lower
    way_back = max(0.0 if is_label else _way_back(scene), nearest)  # some source must count
    answered, jump = math.nan, math.inf if is_label else work.radius + JUMP_ROOM * entity.scale
    for vote in scene.votes[: work.voters]:
        stream = scene.streams[vote.stream]
        if (
            stream.standing in (OUTLIER, STUCK)
            and vote.distance > way_back
            and not (is_label and vote.stream == changed)
        ):
            continue
        breaks_priors = scene.attribute.has_priors and stream.held > 1 and _breaks_priors(scene, stream)
        if vote.distance <= (min(work.radius, entity.spread.value) if breaks_priors else work.radius):
            stream.standing, stream.claimed, stream.is_claim = COUNTED, math.inf, False
            continue
        if math.isnan(answered):
            answered = _answered_until(scene)
            jump = max(jump, NEAR * abs(entity.value.real)) if work.voters == 2 else jump
        stream.repeats = (
            stream.repeats if stream.claimed < math.inf else 0
        )  # only those since then show it stuck
        stream.claimed = min(stream.claimed, stream.reports[0].time - stream.skew)
        stream.is_claim |= vote.stream == changed
        if (
            vote.distance <= jump
            and stream.claimed > answered
            and not (breaks_priors and vote.distance > lower)
        ):
            stream.standing = COUNTED
        else:
            stream.standing = (
                OUTLIER if stream.is_claim else STUCK if stream.repeats >= STUCK_REPEATS else LEFT_BEHIND
            )
    if not is_label:
        _weigh_dissent(scene, changed, learning)
