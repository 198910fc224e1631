"""From totals and priors to the parameters that fusion reads."""

import math
from functools import cache

import numpy as np

from streamfuse.model.densities import bell_tail
from streamfuse.model.jit import kernel
from streamfuse.trust.calibration import UNLIKE, USUAL_WAYS
from streamfuse.trust.means import blend
from streamfuse.trust.records import (
    ATTRIBUTE,
    EM,
    FIRST_REFIT,
    NOBODY,
    SOURCE,
    USUAL_ACCURACY,
    Record,
    Table,
)
from streamfuse.trust.regression import USUAL_STRENGTH

TRUTH_WEIGHT = 20.0
"""A report judged by a known truth counts as this many judged by other sources."""
LEAST_NOISE = 0.01
"""In typical changes. This caps any source's weight."""
NOISE_PER_CHANGE = 0.8
"""Noise shows in a source's own changes, so they bound it. Unbounded, it could explain any wrong mapping."""
UNPROVEN_RISK, JUNK_RISK = 1.0, 0.1
"""What a short record, and a habit of junk, add to the square of a source's typical error."""
LEAST_ERROR_RATE, LEAST_MISS, MOST_IN_ROUND = 0.005, 0.05, 0.97
SCEPTICISM = 5
"""Even false changes are often confirmed by chance, so the confirmed share is raised to this power."""
COINCIDENCE = 0.2
"""The chance that two rounded but inexact reports are equal all the same."""
RIGHT_WITHIN = 0.5
"""A number is right if it is within this share of the entity's typical change."""


@cache
def blank_source(numeric: bool) -> Table:
    source: Table = np.zeros((), SOURCE)
    source["copies"] = NOBODY
    source["independence"], source["heard"] = 1, -math.inf
    source["suspects"]["source"] = NOBODY
    source["prior"] = (0.97 if numeric else 0.8, 0.3, 0, 0.2, 3)
    source["expected_right"] = USUAL_ACCURACY
    return source


def blank_attribute() -> Table:
    attribute: Table = np.zeros((), ATTRIBUTE)
    attribute["consensus_weight"] = 1
    attribute["refit_at"] = FIRST_REFIT
    facts = attribute["facts"]
    facts["ways"], facts["sharpness"], facts["models"]["strength"] = USUAL_WAYS, 1, USUAL_STRENGTH
    facts["log_scale_variance"] = UNLIKE
    return attribute


@kernel
def _weigh(source: Record, name: str, consensus: float, prior: float, strength: float) -> float:
    """One of the ERRORS, from both judges and all instances."""
    own, peers = source.own, source.peers
    weight = consensus * (own.errors[name].weight + peers.errors[name].weight)
    total = consensus * (own.errors[name].total + peers.errors[name].total)
    weight += TRUTH_WEIGHT * (own.judged[name].weight + peers.judged[name].weight)
    total += TRUTH_WEIGHT * (own.judged[name].total + peers.judged[name].total)
    return float((total + prior * strength) / (weight + strength))


@kernel
def _chance_of_being_right(source: Record, bias: float) -> float:
    near = bell_tail((-RIGHT_WITHIN - bias) / source.noise) - bell_tail((RIGHT_WITHIN - bias) / source.noise)
    return float(source.right * (source.exact + (1 - source.exact) * near))


@kernel
def fact_accuracy(source: Record, facts: Record, learner: int) -> float:
    own, peers, strength = source.own, source.peers, facts.models[learner].strength
    right = own.judged.right.total + peers.judged.right.total
    reports = own.judged.right.weight + peers.judged.right.weight
    if learner == EM:
        right += own.errors.right.total + peers.errors.right.total
        reports += own.errors.right.weight + peers.errors.right.weight
    mean = (right + strength * source.expected_right[learner]) / (max(reports, 0.0) + strength)
    return float(min(max(mean, LEAST_ERROR_RATE), 1 - LEAST_ERROR_RATE))


@kernel
def estimate_fact_source(source: Record, attribute: Record) -> None:
    """Totals of fixed facts do not forget, and their `noise` is a variance."""
    prior, consensus = source.prior, attribute.consensus_weight
    if not attribute.is_numeric:
        source.reliability = source.right = fact_accuracy(source, attribute.facts, attribute.facts.learner)
        return
    right = _weigh(source, "right", consensus, prior.right, 5 * prior.strength)
    source.right = min(max(right, 0.02), 1 - LEAST_ERROR_RATE)
    source.exact = min(max(_weigh(source, "exact", consensus, 0.2, 1.0), 1e-4), 1 - LEAST_ERROR_RATE)
    square = _weigh(source, "noise", consensus, prior.noise, prior.strength / 2)
    bias = _weigh(source, "bias", consensus, 0.0, 10.0)
    # Only a bias that stands out from the noise is taken off.
    source.bias = bias * min(max(5 * bias * bias / max(square, 1e-9) - 0.1, 0.0), 1.0)
    source.noise = math.sqrt(max(square - source.bias * bias, 0.02 * square, LEAST_NOISE**2))
    source.reliability = _chance_of_being_right(source, bias)


@kernel
def _estimate_errors(source: Record, attribute: Record) -> None:
    prior, consensus = source.prior, attribute.consensus_weight
    right = _weigh(
        source, "right", consensus, prior.right, prior.strength * (5 if attribute.is_numeric else 1)
    )
    source.reliability = source.right = min(max(right, 0.02), 1 - LEAST_ERROR_RATE)
    source.exact = min(max(_weigh(source, "exact", consensus, 0.6, 0.5), 1e-4), 1 - LEAST_ERROR_RATE)
    source.exact_gain = math.log(source.exact / (1 - source.exact) / COINCIDENCE)
    noise = _weigh(source, "noise", consensus, prior.noise, prior.strength / 6)
    change = blend(source.own.habits.change, source.peers.habits.change, 1.0, 1.0)
    source.noise = max(min(noise, NOISE_PER_CHANGE * change), LEAST_NOISE)
    # A bias carries over to other entities only as far as it is the same on all of them.
    bias = _weigh(source, "bias", consensus, 0.0, 5.0)
    square = _weigh(source, "bias_square", consensus, 0.05, 5.0)
    source.bias = bias * min(max(3 * bias * bias / (square + 1e-9) - 1, 0.0), 1.0)
    judged = source.own.judged.right.weight + source.peers.judged.right.weight
    unproven = UNPROVEN_RISK / (1 + source.lessons + TRUTH_WEIGHT * judged)
    source.risk = ((1 - source.exact) * source.noise) ** 2 + JUNK_RISK * (1 - source.right) + unproven
    if attribute.is_numeric:
        source.reliability = _chance_of_being_right(source, bias)


@kernel
def _estimate_habits(source: Record) -> None:
    prior, own, peers = source.prior, source.own.habits, source.peers.habits
    source.on_beat = blend(own.on_beat, peers.on_beat, 0.0, 1.0)
    in_round = blend(own.in_round, peers.in_round, MOST_IN_ROUND if source.on_beat > 0.5 else 0.5, 0.5)
    source.in_round = min(in_round, MOST_IN_ROUND)
    source.earned = max(blend(own.confirmed, peers.confirmed, 1.0, 5.0), 0.1) ** SCEPTICISM
    lag = prior.lag * (1 - source.in_round)
    source.jitter = max(blend(own.jitter, peers.jitter, lag, 0.3), 0.0)
    source.lag = max(blend(own.lag, peers.lag, lag, 0.3), 0.0)
    source.delay = max(source.lag - source.jitter, 0.0)
    source.miss = min(max(blend(own.miss, peers.miss, prior.miss, prior.strength), LEAST_MISS), 0.99)
    source.spread = blend(own.spread, peers.spread, 0.3, 1.0)
    source.stale = min(max(blend(own.stale, peers.stale, 0.2, 3.0), 0.02), 0.999)
    source.repeats = blend(own.repeats, peers.repeats, 0.0, 1.0)


@kernel
def estimate_source(source: Record, attribute: Record) -> None:
    if attribute.is_static:
        estimate_fact_source(source, attribute)
        return
    _estimate_errors(source, attribute)
    _estimate_habits(source)
    if source.is_truth:
        source.right, source.noise, source.bias, source.delay = 1 - 1e-6, LEAST_NOISE, 0.0, 0.0
