"""Which of an entity's sources are live, and how much of a voice each has."""

import math

from streamfuse.engine.layout import MOST_VOTERS, SHADOW, SILENT, WITHDRAWN, Scene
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
def _drop_overdue(scene: Scene) -> None:
    kept = 0
    for vote in scene.votes[: scene.work.voters]:
        if vote.share:
            scene.votes[kept], kept = vote, kept + 1
        else:
            scene.streams[vote.stream].standing = SILENT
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
    """List the live sources in `votes`, the last heard first. Give the others the standing that says why not."""
    entity, is_static = scene.entity, scene.attribute.is_static
    count = overdue = entity.listed = 0
    index, successor_joined, has_families = entity.newest, -math.inf, False
    while index != NOBODY and (count < MOST_VOTERS or is_static):
        stream, entity.listed = scene.streams[index], entity.listed + 1
        source = scene.sources[stream.source]
        beat = math.inf if is_static else stream.beat.value or entity.beat or math.inf
        stream.weight, stream.share = 0.0, 1.0
        if not stream.held:
            stream.standing = WITHDRAWN
        elif source.is_shadow or source.is_truth:
            stream.standing = SHADOW
        elif _has_gone(scene, stream, beat, successor_joined):
            stream.standing = SILENT
        else:
            is_overdue = entity.activity - stream.activity > OVERDUE_BEATS * beat
            scene.votes[count].stream, scene.votes[count].share = index, not is_overdue
            count, overdue, has_families = count + 1, overdue + is_overdue, has_families or source.has_family
            if stream.beat.samples >= GONE_BEATS:
                successor_joined = max(successor_joined, stream.joined)
        index = stream.older
    scene.work.voters = count
    if 2 * overdue > count:  # a minority that goes on silences nobody
        for vote in scene.votes[:count]:
            vote.share = 1.0
    elif overdue:
        _drop_overdue(scene)
    if has_families:
        _share_among_families(scene)
