"""The number that the votes on a fixed fact point to: a robust mean, or one of them if sources are exact."""

import math

from streamfuse.engine.layout import COUNTED, OUTLIER, Scene
from streamfuse.engine.roll import source_of
from streamfuse.kinds.geometry import moved, offset
from streamfuse.model.centre import lower_median
from streamfuse.model.densities import junk_density, student, student_weight
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.slimfast.calibration import SCALE_PER_DISTANCE, WITHIN_ENTITY

REFINEMENTS = 3
COINCIDENCE = 0.05
"""The chance that a source which is not exact gives the true number all the same."""
MOST_CANDIDATES = 16
WILD = 3.0
"""No log distance counts for more than this above the median one."""
FINEST = 1e-6
"""As a share of the value, the scale of an entity about which nothing else is known."""


@kernel
def _measure_scale(scene: Scene, origin: complex) -> float:
    """How far the votes typically lie apart, drawn toward other entities' scale as far as those are alike."""
    facts, logs, votes = scene.attribute.facts, scene.keys, scene.votes[: scene.work.voters]
    for place in range(len(votes)):
        scene.keys[place], scene.weights[place] = votes[place].offset.real, 1.0
    middle, apart, total = lower_median(scene.keys, scene.weights, len(votes)), 0, 0.0
    for vote in votes:
        if vote.offset.real != middle:
            logs[apart], apart = math.log(SCALE_PER_DISTANCE * abs(vote.offset.real - middle)), apart + 1
    usual = lower_median(logs, scene.weights, apart)
    for place in range(apart):
        total += min(logs[place], usual + WILD)
    others = WITHIN_ENTITY / facts.log_scale_variance
    if apart == 0 and others < 1:
        return max(FINEST * abs(origin.real), 1e-30)
    return min(max(math.exp((total + others * facts.log_scale) / (apart + others)), 1e-30), 1e37)


@kernel
def _density(facts: Record, error: float) -> float:
    return float(facts.right * student(error, facts.noise**2) + (1 - facts.right) * junk_density(error))


@kernel
def _error(scene: Scene, vote: Record, truth: float) -> float:
    """In scales, less its source's bias."""
    return float((vote.offset.real - truth) / scene.entity.scale - source_of(scene, vote).facts.bias)


@kernel
def _log_likelihood(scene: Scene, truth: float, is_exact: bool) -> float:
    total = 0.0 if is_exact else -math.log(COINCIDENCE)
    for vote in scene.votes[: scene.work.voters]:
        facts = source_of(scene, vote).facts
        density = _density(facts, _error(scene, vote, truth))
        if is_exact and vote.offset.real == truth:
            density += facts.exact / (1 - facts.exact) / COINCIDENCE * _density(facts, 0.0)
        total += vote.share * math.log(density + 1e-300)
    return total


@kernel
def _median(scene: Scene, by_noise: bool) -> float:
    for place in range(scene.work.voters):
        vote = scene.votes[place]
        facts = source_of(scene, vote).facts
        scene.keys[place] = _error(scene, vote, 0.0) * scene.entity.scale
        scene.weights[place] = vote.share * facts.right / (facts.noise if by_noise else 1.0)
    return lower_median(scene.keys, scene.weights, scene.work.voters)


@kernel
def _robust_mean(scene: Scene) -> float:
    """Sets the entity's `precision`, and each stream's `weight` and `standing`."""
    # One precise source can hold most of the weight, even when it sends junk. The plain median catches that.
    mean, plain, precision = _median(scene, True), _median(scene, False), 0.0
    if plain != mean and _log_likelihood(scene, plain, False) > _log_likelihood(scene, mean, False):
        mean = plain
    # Two votes that make their own scale cannot tell noise from junk.
    may_move = scene.work.voters > 2 or scene.attribute.facts.log_scale_variance < WITHIN_ENTITY
    for _ in range(REFINEMENTS):
        doubt, precision, total = 1 / precision if precision else 0.0, 1e-6, 0.0
        for vote in scene.votes[: scene.work.voters]:
            stream, facts, error = (
                scene.streams[vote.stream],
                source_of(scene, vote).facts,
                _error(scene, vote, mean),
            )
            variance = facts.noise**2
            sound = facts.right * student(error, variance + doubt)
            sound /= sound + (1 - facts.right) * junk_density(error) + 1e-300
            weight = vote.share * sound * student_weight(error, variance + doubt) / variance
            stream.weight, stream.standing = weight, COUNTED if sound > 0.5 else OUTLIER
            precision, total = precision + weight, total + weight * error
        mean += may_move * scene.entity.scale * total / precision
    scene.entity.precision = precision
    return mean


@kernel
def read_fact(scene: Scene) -> tuple[complex, float]:
    """The number, and the chance that it is exactly right. Sets the entity's `scale`."""
    attribute, votes = scene.attribute, scene.votes[: scene.work.voters]
    origin, low, high = complex(scene.streams[votes[0].stream].reports[0].value), 0.0, 0.0
    for vote in votes:
        vote.offset = offset(attribute, scene.streams[vote.stream].reports[0].value, origin)
        low, high = min(low, vote.offset.real), max(high, vote.offset.real)
    scene.entity.scale = _measure_scale(scene, origin)
    mean = _robust_mean(scene)
    if not source_of(scene, votes[0]).judged.right.weight:  # only known truths may take it out of their range
        mean = min(max(mean, low), high)
    value = moved(attribute, origin, complex(mean if scene.entity.has_fraction else round(mean, 0)))
    inexact = best = _log_likelihood(scene, mean, False)
    total = 1.0
    for place in range(min(len(votes), MOST_CANDIDATES)):
        equal, is_first = 0, True
        for other in range(len(votes)):
            equal += votes[other].offset == votes[place].offset
            is_first &= other >= place or votes[other].offset != votes[place].offset
        if is_first and (equal > 1 or low == high or source_of(scene, votes[place]).facts.exact > 0.5):
            score = _log_likelihood(scene, votes[place].offset.real, True)
            if score > best or low == high:
                total, best = total * math.exp(min(best - score, 30.0)), score
                value = scene.streams[votes[place].stream].reports[0].value
            total += math.exp(score - best)
    return value, 0.0 if best == inexact or len(votes) == 1 else 1 / total
