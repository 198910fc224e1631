"""The number that the votes on a fixed fact point to: a robust mean, or one of them if sources are exact."""

import math

from streamfuse.engine.window.ballot import run_end, sort_by_value
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.numbers import Reading
from streamfuse.model.densities import bell, bell_weight, junk_density
from streamfuse.model.jit import kernel
from streamfuse.model.order import middle_pair
from streamfuse.trust.records import SCALE_PER_DISTANCE, WITHIN_ENTITY, Record

REFINEMENTS = 3
COINCIDENCE = 0.05
"""The chance that a source which is not exact gives the true number all the same."""
MOST_CANDIDATES = 16
FINEST = 1e-6
"""As a share of the value, the scale of an entity about which nothing else is known."""


@kernel
def _middle(window: Window, ballot: Ballot, count: int, scale: float) -> float:
    """The weighted median of the votes without their biases. Known truths have no say in it."""
    for position in range(count):
        vote = ballot.votes[position]
        source = window.sources[vote.source]
        ballot.keys[position] = vote.level = vote.value - source.bias * scale
        ballot.weights[position] = 0.0 if source.is_truth else vote.share * source.right / source.noise
    return float(ballot.keys[middle_pair(ballot.keys, ballot.weights, ballot.order, count)[0]])


@kernel
def measure_scale(window: Window, ballot: Ballot, count: int) -> float:
    """How far the votes typically lie apart, drawn toward other entities' scale as far as those are alike."""
    facts, middle = window.attribute.facts, _middle(window, ballot, count, 0.0)
    total, apart = 0.0, 0
    for vote in ballot.votes[:count]:
        if vote.value != middle and not window.sources[vote.source].is_truth:
            total, apart = total + math.log(SCALE_PER_DISTANCE * abs(vote.value - middle)), apart + 1
    others = WITHIN_ENTITY / facts.log_scale_variance
    if apart == 0 and others < 1:
        return max(FINEST * abs(middle), 1e-30)
    return min(max(math.exp((total + others * facts.log_scale) / (apart + others)), 1e-30), 1e37)


@kernel
def _density(source: Record, error: float) -> float:
    return float(source.right * bell(error, source.noise**2) + (1 - source.right) * junk_density(error))


@kernel
def _log_likelihood(window: Window, ballot: Ballot, count: int, truth: float, is_exact: bool) -> float:
    total = 0.0 if is_exact else -math.log(COINCIDENCE)
    for vote in ballot.votes[:count]:
        source = window.sources[vote.source]
        density = _density(source, (vote.level - truth) / window.entity.scale)
        if is_exact and vote.value == truth:
            density += source.exact / (1 - source.exact) / COINCIDENCE * _density(source, 0.0)
        total += vote.share * math.log(density + 1e-300)
    return total


@kernel
def _robust_mean(window: Window, ballot: Ballot, count: int) -> tuple[float, float]:
    """And its precision, in scales. Sets each vote's `agreement`."""
    scale = window.entity.scale
    mean, precision = _middle(window, ballot, count, scale), 0.0
    # Two votes that make their own scale cannot tell noise from junk.
    may_move = count > 2 or window.attribute.facts.log_scale_variance < WITHIN_ENTITY
    for _ in range(REFINEMENTS):
        doubt, precision, total = 1 / precision if precision else 0.0, 1e-6, 0.0
        for vote in ballot.votes[:count]:
            source, error = window.sources[vote.source], (vote.level - mean) / scale
            variance = source.noise**2
            sound = source.right * bell(error, variance + doubt)
            vote.agreement = sound / (sound + (1 - source.right) * junk_density(error) + 1e-300)
            weight = vote.share * vote.agreement * min(bell_weight(error, variance + doubt), 1.0) / variance
            precision, total = precision + weight, total + weight * error
        mean += may_move * scale * total / precision
    return mean, precision


@kernel
def read_fact(window: Window, ballot: Ballot, count: int) -> Reading:
    """The entity's scale must have been measured."""
    if count == 1:
        ballot.votes[0].agreement = 1.0
        return Reading(ballot.votes[0].value, window.sources[ballot.votes[0].source].noise ** -2, 0.0)
    value, precision = _robust_mean(window, ballot, count)
    sort_by_value(ballot, count)
    inexact = best = _log_likelihood(window, ballot, count, value, False)
    total, start, candidates = 1.0, 0, 0
    while start < count and candidates < MOST_CANDIDATES:
        end, vote = run_end(ballot, start, count), ballot.votes[ballot.order[start]]
        if end - start > max(1, count // MOST_CANDIDATES) or window.sources[vote.source].exact > 0.5:
            score = _log_likelihood(window, ballot, count, vote.value, True)
            if score > best or end - start == count:
                total, best, value = total * math.exp(min(best - score, 30.0)), score, vote.value
            total, candidates = total + math.exp(score - best), candidates + 1
        start = end
    return Reading(value, precision, 0.0 if best == inexact else 1 / total)
