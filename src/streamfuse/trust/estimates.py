"""From totals and priors to the parameters that fusion reads."""

import math

import numpy as np

from streamfuse.model.densities import bell_tail
from streamfuse.model.jit import kernel
from streamfuse.trust.calibration import UNLIKE, USUAL_WAYS
from streamfuse.trust.means import blend
from streamfuse.trust.records import (
    ATTRIBUTE,
    CLASSES,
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
LEAST_ERROR_RATE = 0.005
COINCIDENCE = 0.2
"""The chance that two rounded but inexact reports are equal all the same."""
RIGHT_WITHIN = 0.5
"""A number is right if it is within this share of the entity's typical change."""
OPEN_LABELS = 2000.0
"""How many labels an open vocabulary is taken to have."""


def blank_source(attribute: int, numeric: bool, own_id: int) -> Table:
    source: Table = np.zeros((), SOURCE)
    source["attribute"], source["family"], source["copies"] = attribute, own_id, NOBODY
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
    from streamfuse.tune import TUNE

    for k, v in TUNE.items():
        attribute["tune"][k] = v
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
    low, high = (-RIGHT_WITHIN - bias) / source.noise, (RIGHT_WITHIN - bias) / source.noise
    source.reliability = source.right * (
        source.exact + (1 - source.exact) * (bell_tail(low) - bell_tail(high))
    )


@kernel
def estimate_source(source: Record, attribute: Record) -> None:
    if attribute.is_static:
        estimate_fact_source(source, attribute)
        return
    prior, consensus = source.prior, attribute.consensus_weight
    strength = prior.strength * (5 if attribute.is_numeric else 1)
    source.right = min(
        max(_weigh(source, "right", consensus, prior.right, strength), 0.02), 1 - LEAST_ERROR_RATE
    )
    source.exact = min(max(_weigh(source, "exact", consensus, 0.6, 0.5), 1e-4), 1 - LEAST_ERROR_RATE)
    source.exact_gain = math.log(source.exact / (1 - source.exact) / COINCIDENCE)
    source.noise = max(_weigh(source, "noise", consensus, prior.noise, prior.strength / 6), LEAST_NOISE)
    source.noise = min(
        source.noise,
        attribute.tune[0] * blend(source.own.habits.change, source.peers.habits.change, 1.0, 1.0),
    )
    bias, square = (
        _weigh(source, "bias", consensus, 0.0, 5.0),
        _weigh(source, "bias_square", consensus, 0.05, 5.0),
    )
    # A bias carries over to other entities only as far as it is the same on all of them.
    source.bias = bias * max(0.0, 2 * bias * bias / (square + 1e-9) - 1)
    judged = source.own.judged.right.weight + source.peers.judged.right.weight
    unproven = 0.3 / (1 + source.lessons + TRUTH_WEIGHT * judged)
    source.risk = ((1 - source.exact) * source.noise) ** 2 + attribute.tune[9] * (1 - source.right) + unproven
    source.reliability = source.right
    if attribute.is_numeric:
        low, high = (-RIGHT_WITHIN - bias) / source.noise, (RIGHT_WITHIN - bias) / source.noise
        source.reliability *= source.exact + (1 - source.exact) * (bell_tail(low) - bell_tail(high))

    own, peers = source.own.habits, source.peers.habits
    source.on_beat = blend(own.on_beat, peers.on_beat, 0.0, 1.0)
    source.in_round = min(
        blend(own.in_round, peers.in_round, 0.97 if source.on_beat > 0.5 else 0.5, 0.5), 0.97
    )
    source.earned = max(blend(own.confirmed, peers.confirmed, 1.0, 5.0), 0.1) ** attribute.tune[49]
    lag = prior.lag * (1 - source.in_round)
    source.jitter = max(blend(own.jitter, peers.jitter, lag, 0.3), 0.0)
    source.lag = max(blend(own.lag, peers.lag, lag, 0.3), 0.0)
    source.delay = max(source.lag - source.jitter, 0.0)
    source.miss = min(max(blend(own.miss, peers.miss, prior.miss, prior.strength), attribute.tune[1]), 0.99)
    source.spread = blend(own.spread, peers.spread, 0.3, 1.0)
    source.stale = min(max(blend(own.stale, peers.stale, 0.2, 3.0), 0.02), 1.0)
    source.repeats = blend(own.repeats, peers.repeats, 0.0, 1.0)
    if source.is_truth:
        source.right, source.noise, source.bias, source.delay = 1 - 1e-6, LEAST_NOISE, 0.0, 0.0


@kernel
def estimate_attribute(attribute: Record) -> None:
    own, peers = attribute.own.dynamics, attribute.peers.dynamics
    attribute.step = min(max(blend(own.step, peers.step, 1.0, 1.0), attribute.tune[4]), 1.25)
    attribute.wide = min(max(blend(own.wide, peers.wide, 0.05, 10.0), 0.01), 0.5)
    attribute.drift = blend(own.drift, peers.drift, 0.0, 10.0)
    attribute.still = min(max(blend(own.still, peers.still, 0.1, 5.0), 0.01), 0.9)
    attribute.novel = min(max(blend(own.novel, peers.novel, 0.5, 4.0), 0.01), 0.999)
    attribute.typo = min(blend(own.typo, peers.typo, 0.2, 3.0), 0.97)
    attribute.two_typos = min(blend(own.two_typos, peers.two_typos, 0.05, 3.0), 0.99 - attribute.typo)
    attribute.typo_step = min(blend(own.typo_step, peers.typo_step, 0.1, 5.0), 0.9)
    attribute.respelled = blend(own.respelled, peers.respelled, 0.95, 10.0)
    attribute.abbreviated = blend(own.abbreviated, peers.abbreviated, 0.8, 5.0)
    attribute.log_pace = blend(own.log_pace, peers.log_pace, 0.0, 1e-9)
    if not attribute.is_numeric:
        _estimate_classes(attribute)


@kernel
def _estimate_classes(attribute: Record) -> None:
    own, peers = attribute.own, attribute.peers
    seen = 2.0
    for label in range(CLASSES):
        seen += own.frequency[label] + peers.frequency[label]
    for label in range(CLASSES):
        share = (own.frequency[label] + peers.frequency[label]) / seen
        attribute.chance[label] = (1 - attribute.novel) * share + attribute.novel / OPEN_LABELS
    for label in range(CLASSES):
        total, most = 3.0, 5.0
        attribute.successor[label] = NOBODY
        for following in range(CLASSES):
            count = own.transitions[label, following] + peers.transitions[label, following]
            if count > most:
                most, attribute.successor[label] = count, attribute.class_labels[following]
            count += attribute.declared_transitions[label, following]
            attribute.next_chance[label, following] = count
            total += count
        attribute.next_rest[label] = 3 / total
        for following in range(CLASSES):
            attribute.next_chance[label, following] /= total
