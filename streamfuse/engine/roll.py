"""Which of an entity's sources are live, and how much of a voice each has."""

import math

from streamfuse.engine.layout import SHADOW, SILENT, WITHDRAWN, Scene
from streamfuse.model.centre import lower_median
from streamfuse.model.constants import GONE_AFTER_ONE_REPORT, GONE_BEATS, OVERDUE_BEATS
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import NOBODY


@kernel
def source_of(scene: Scene, vote: Record) -> Record:
    return scene.sources[scene.streams[vote.stream].source]


@kernel
def sends_only_changes(scene: Scene, stream: Record) -> bool:
    """The silence of such a source says that its label still holds."""
    return bool(scene.attribute.is_label and stream.change.samples and not stream.has_repeated)


@kernel
def _has_gone(scene: Scene, stream: Record, beat: float, successor_joined: float) -> bool:
    """Whether it has been quiet for long, and not just through a lull: others spoke, or took its place."""
    entity = scene.entity
    if entity.time - stream.heard <= beat * (GONE_BEATS if stream.beat.samples else GONE_AFTER_ONE_REPORT):
        return False
    others_went_on = entity.activity - stream.activity > GONE_BEATS * beat and not sends_only_changes(
        scene, stream
    )
    return bool(others_went_on or successor_joined > stream.heard)


@kernel
def _beat_of(scene: Scene, stream: Record) -> float:
    return (
        math.inf if scene.attribute.is_static else float(stream.beat.value or scene.entity.beat or math.inf)
    )


@kernel
def _silence(scene: Scene, stream: Record) -> None:
    stream.standing, scene.sources[stream.source].was_missed = SILENT, True


@kernel
def _drop_overdue(scene: Scene) -> None:
    """Those that most sources have gone on without. A minority that goes on silences nobody."""
    count, kept = scene.work.voters, 0
    for place in range(count):
        scene.keys[place], scene.weights[place] = scene.streams[scene.votes[place].stream].activity, 1.0
    reached = lower_median(scene.keys, scene.weights, count)
    for vote in scene.votes[:count]:
        stream = scene.streams[vote.stream]
        if reached - stream.activity > OVERDUE_BEATS * _beat_of(scene, stream):
            _silence(scene, stream)
        else:
            scene.votes[kept], kept = vote, kept + 1
    scene.work.voters = kept


@kernel
def _share_among_families(scene: Scene) -> None:
    votes = scene.votes[: scene.work.voters]
    for vote in votes:
        scene.sources[source_of(scene, vote).family].family_size = 0
    for vote in votes:
        scene.sources[source_of(scene, vote).family].family_size += 1
    for vote in votes:
        vote.share = scene.streams[vote.stream].share = (
            1 / scene.sources[source_of(scene, vote).family].family_size
        )


@kernel
def call_roll(scene: Scene) -> None:
    """List the live sources in `votes`, the last heard first.

    Give the others the standing that says why not.
    """
    entity, count, has_overdue, has_families = scene.entity, 0, False, False
    index, successor_joined = entity.newest, -math.inf
    while index != NOBODY:
        stream = scene.streams[index]
        source, beat = scene.sources[stream.source], _beat_of(scene, stream)
        stream.weight, stream.share = 0.0, 1.0
        if not stream.held:
            stream.standing = WITHDRAWN
        elif source.is_shadow or source.is_truth:
            stream.standing = SHADOW
        elif _has_gone(scene, stream, beat, successor_joined):
            _silence(scene, stream)
        else:
            scene.votes[count].stream, scene.votes[count].share, count = index, 1.0, count + 1
            has_overdue |= entity.activity - stream.activity > OVERDUE_BEATS * beat
            has_families |= source.has_family
            if stream.beat.samples >= GONE_BEATS:
                successor_joined = max(successor_joined, stream.joined)
        index = stream.older
    scene.work.voters = count
    if has_overdue:
        _drop_overdue(scene)
    if has_families:
        _share_among_families(scene)
