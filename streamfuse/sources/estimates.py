"""From a source's record, by the other sources and by known truths, to what SLiMFast believes of it."""

import math

from streamfuse.model.constants import LEAST_NOISE, RIGHT_WITHIN, TRUTH_WEIGHT
from streamfuse.model.densities import student_tail
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import EM

ERM_CONSENSUS_WEIGHT = 0.02
"""Not quite none, so that a source which no known truth has judged is still rated."""
LEAST_ERROR_RATE = 0.005
"""No source is trusted further."""
USUALLY_SOUND, USUALLY_EXACT = 0.97, 0.2
"""Of a new source's fixed numbers: the share that is not junk, and that is right to the last digit."""


@kernel
def _weigh(agreed: Record, judged: Record, learner: int, prior: float, strength: float) -> float:
    consensus = 1.0 if learner == EM else ERM_CONSENSUS_WEIGHT
    weight = consensus * (agreed.weight + agreed.peer_weight) + TRUTH_WEIGHT * (
        judged.weight + judged.peer_weight
    )
    total = consensus * (agreed.total + agreed.peer_total) + TRUTH_WEIGHT * (judged.total + judged.peer_total)
    return float((total + prior * strength) / (weight + strength))


@kernel
def _possible(chance: float) -> float:
    return min(max(chance, LEAST_ERROR_RATE), 1 - LEAST_ERROR_RATE)


@kernel
def chance_within(reach: float, noise: float, bias: float) -> float:
    return student_tail((-reach - bias) / noise) - student_tail((reach - bias) / noise)


@kernel
def fact_accuracy(source: Record, facts: Record, learner: int) -> float:
    """Of its labels, where they never change."""
    judged, agreed, strength = source.judged.right, source.agreed.right, facts.models[learner].strength
    right, reports = judged.total + judged.peer_total, judged.weight + judged.peer_weight
    if learner == EM:
        right, reports = (
            right + agreed.total + agreed.peer_total,
            reports + agreed.weight + agreed.peer_weight,
        )
    return _possible(
        (right + strength * source.facts.expected_right[learner]) / (max(reports, 0.0) + strength)
    )


@kernel
def _estimate_fixed_numbers(source: Record, learner: int) -> None:
    agreed, judged, facts = source.agreed, source.judged, source.facts
    facts.right = _possible(_weigh(agreed.right, judged.right, learner, USUALLY_SOUND, 15.0))
    facts.exact = min(
        max(_weigh(agreed.exact, judged.exact, learner, USUALLY_EXACT, 1.0), 1e-4), _possible(1.0)
    )
    square = _weigh(agreed.square, judged.square, learner, source.noise.prior, 1.5)
    bias = _weigh(agreed.bias, judged.bias, learner, 0.0, 10.0)
    # Only a bias that stands out from the noise is taken off.
    facts.bias = bias * min(max(5 * bias * bias / max(square, 1e-9) - 0.1, 0.0), 1.0)
    facts.noise = math.sqrt(max(square - facts.bias * bias, 0.02 * square, LEAST_NOISE**2))
    near = chance_within(RIGHT_WITHIN, facts.noise, bias)
    source.reliability = facts.right * (facts.exact + (1 - facts.exact) * near)


@kernel
def estimate_reliability(source: Record, attribute: Record) -> None:
    if source.is_truth:
        return
    if not attribute.is_static:
        agreed = source.agreed.right
        source.reliability = _weigh(
            agreed, source.judged.right, attribute.learner, agreed.prior, agreed.strength
        )
    elif attribute.is_label:
        source.reliability = source.facts.right = fact_accuracy(source, attribute.facts, attribute.learner)
    else:
        _estimate_fixed_numbers(source, attribute.learner)
