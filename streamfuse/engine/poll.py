"""The poll: a weighted median, or a weighted vote, of each counted source's latest report."""

import math

from streamfuse.engine.election import add_votes, leader
from streamfuse.engine.layout import COUNTED, Scene
from streamfuse.engine.roll import sends_only_changes
from streamfuse.kinds.geometry import moved, offset, scaled
from streamfuse.model.centre import middle_pair
from streamfuse.model.constants import (
    MOST_SMOOTHING,
    SHARED_STALENESS,
    SMOOTHING_BEATS,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.model.values import VAGUE
from streamfuse.sources.pairs import staleness
from streamfuse.sources.records import POLL, SMOOTHED


@kernel
def _staleness_of(scene: Scene, stream: Record) -> float:
    age = scene.entity.time - stream.heard
    return 0.0 if sends_only_changes(scene, stream) else staleness(scene.attribute, scene.entity, age)


@kernel
def _poll_labels(scene: Scene) -> None:
    """A vote weighs about the log odds that it still holds."""
    for vote in scene.votes[: scene.work.voters]:
        stream = scene.streams[vote.stream]
        odds_against = scene.sources[stream.source].variance + _staleness_of(scene, stream)
        stream.weight = vote.share * math.log1p(1 / odds_against)
        vote.weight = stream.weight + 1e-6 if stream.standing == COUNTED else 0.0
    add_votes(scene)
    scene.entity.estimates[POLL] = scene.entity.estimates[SMOOTHED] = leader(scene)


@kernel
def _weigh_numbers(scene: Scene) -> None:
    """Old reports share their error, so many must not outweigh a fresh one.

    A Kalman pass over them sees to that.
    """
    count, doubt, staler = scene.work.voters, math.inf, 0.0
    for place in range(count - 1, -1, -1):
        vote = scene.votes[place]
        stream, vote.weight = scene.streams[vote.stream], 0.0
        if stream.standing == COUNTED:
            stale = min(_staleness_of(scene, stream), VAGUE)
            own = (scene.sources[stream.source].variance + (1 - SHARED_STALENESS) * stale) / vote.share
            vote.weight = 1 / (1 + own / (doubt + SHARED_STALENESS * max(staler - stale, 0.0)))
            doubt, staler = own * vote.weight, stale
    scene.entity.poll_variance, left = min(doubt, VAGUE), 1.0
    for vote in scene.votes[:count]:
        vote.weight, left = left * vote.weight, left * (1 - vote.weight)
        scene.streams[vote.stream].weight = vote.weight


@kernel
def take_poll(scene: Scene, elapsed: float) -> None:
    """Set the poll's estimate and the smoothed one. The last poll has stood for `elapsed` seconds."""
    entity, attribute = scene.entity, scene.attribute
    if attribute.is_label:
        _poll_labels(scene)
        return
    if elapsed > 0:
        gain = elapsed / (elapsed + SMOOTHING_BEATS * entity.beat)
        news = offset(attribute, entity.estimates[POLL], entity.poll_mean)
        entity.poll_mean = moved(attribute, entity.poll_mean, scaled(news, gain))
    _weigh_numbers(scene)
    for place in range(scene.work.voters):
        vote = scene.votes[place]
        scene.keys[place], scene.weights[place] = (
            (vote.offset - scene.streams[vote.stream].bias).real,
            vote.weight,
        )
    lower, upper = middle_pair(scene.keys, scene.weights, scene.work.voters)
    poll = entity.estimates[POLL] = moved(attribute, entity.value, complex((lower + upper) / 2))
    noise = entity.poll_variance / (entity.poll_variance + staleness(attribute, entity, entity.beat))
    toward_mean = scaled(offset(attribute, entity.poll_mean, poll), min(noise, MOST_SMOOTHING))
    entity.estimates[SMOOTHED] = moved(attribute, poll, toward_mean)
