"""The number that the votes on a fixed fact point to: a robust mean, or one of them if sources are exact."""

import math

from streamfuse.engine.window.ballot import run_end, sort_by_value
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.numbers import Reading
from streamfuse.model.densities import bell, bell_weight, junk_density
from streamfuse.model.jit import kernel
from streamfuse.model.order import middle_pair, sort_order
from streamfuse.trust.records import SCALE_PER_DISTANCE, WITHIN_ENTITY, Record

REFINEMENTS = 3
COINCIDENCE = 0.05
"""The chance that a source which is not exact gives the true number all the same."""
MOST_CANDIDATES = 16
WILD = 3.0
"""No log distance counts for more than this above the median one."""
FINEST = 1e-6
"""As a share of the value, the scale of an entity about which nothing else is known."""


@kernel
def measure_scale(window: Window, ballot: Ballot, count: int) -> float:
    """How far the votes typically lie apart, drawn toward other entities' scale as far as those are alike."""
    facts, logs = window.attribute.facts, ballot.keys
    for position in range(count):
        vote = ballot.votes[position]
        ballot.keys[position], ballot.weights[position] = vote.value, not window.sources[vote.source].is_truth
    middle, apart = ballot.keys[middle_pair(ballot.keys, ballot.weights, ballot.order, count)[0]], 0
    for vote in ballot.votes[:count]:
        if vote.value != middle and not window.sources[vote.source].is_truth:
            logs[apart], apart = math.log(SCALE_PER_DISTANCE * abs(vote.value - middle)), apart + 1
    sort_order(logs, ballot.order, apart)
    total = 0.0
    for place in range(apart):
        total += min(logs[place], logs[ballot.order[(apart - 1) // 2]] + WILD)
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
def _median(window: Window, ballot: Ballot, count: int, power: float) -> float:
    """Each vote weighs one over its source's noise, to this power."""
    for position in range(count):
        vote = ballot.votes[position]
        source = window.sources[vote.source]
        ballot.keys[position], ballot.weights[position] = (
            vote.level,
            vote.share * source.right / source.noise**power,
        )
    return float(ballot.keys[middle_pair(ballot.keys, ballot.weights, ballot.order, count)[0]])


@kernel
def _robust_mean(window: Window, ballot: Ballot, count: int) -> tuple[float, float]:
    """And its precision, in scales. Sets each vote's `agreement`."""
    scale = window.entity.scale
    for vote in ballot.votes[:count]:
        vote.level = vote.value - window.sources[vote.source].bias * scale
    # One precise source can hold most of the weight, even when it sends junk. The plain median catches that.
    weighted, plain = _median(window, ballot, count, 1.0), _median(window, ballot, count, 0.0)
    mean, precision = weighted, 0.0
    if plain != weighted:
        likelihood = _log_likelihood(window, ballot, count, weighted, False)
        mean = plain if _log_likelihood(window, ballot, count, plain, False) > likelihood else weighted
    # Two votes that make their own scale cannot tell noise from junk.
    may_move = count > 2 or window.attribute.facts.log_scale_variance < WITHIN_ENTITY
    for _ in range(REFINEMENTS):
        doubt, precision, total = 1 / precision if precision else 0.0, 1e-6, 0.0
        for vote in ballot.votes[:count]:
            source, error = window.sources[vote.source], (vote.level - mean) / scale
            variance = source.noise**2
            sound = source.right * bell(error, variance + doubt)
            vote.agreement = sound / (sound + (1 - source.right) * junk_density(error) + 1e-300)
            weight = vote.share * vote.agreement * bell_weight(error, variance + doubt) / variance
            precision, total = precision + weight, total + weight * error
        mean += may_move * scale * total / precision
    return mean, precision


@kernel
def read_fact(window: Window, ballot: Ballot, count: int) -> Reading:
    """The entity's scale must have been measured."""
    if count == 1:
        ballot.votes[0].agreement = 1.0
        return Reading(
            ballot.votes[0].value,
            1.0 / window.sources[ballot.votes[0].source].noise ** 2,
            0.0,
            ballot.votes[0].value,
        )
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
    return Reading(value, precision, 0.0 if best == inexact else 1 / total, value)
