"""The number that an update's votes point to: a weighted median, refined, and exact where sources are."""

import math
from typing import NamedTuple

from streamfuse.engine.window.edit import believed_before
from streamfuse.engine.window.layout import Ballot, Window
from streamfuse.engine.window.steps import is_plausible
from streamfuse.model.densities import bell, bell_weight, junk_density
from streamfuse.model.jit import kernel
from streamfuse.model.order import middle_pair
from streamfuse.trust.estimates import COINCIDENCE
from streamfuse.trust.records import NOBODY

REFINEMENTS = 2
LEAST_PRECISION = 1e-9
RETRIES = 3
"""How many implausible values may be set aside before an update counts as doubted."""


class Reading(NamedTuple):
    value: float
    precision: float
    exactness: float
    """The chance that `value` is right to the last digit."""
    middle: float
    """The median vote, as it was reported."""


@kernel
def _fit(window: Window, ballot: Ballot, count: int) -> tuple[int, float, float]:
    """The median vote, then the level and the precision of the votes that agree with it."""
    votes, step_variance = ballot.votes, window.entity.step**2
    for position in range(count):
        vote = votes[position]
        ballot.keys[position] = vote.level
        risk = vote.risk + vote.stale**2 * step_variance
        ballot.weights[position] = vote.share * vote.right * (1 - vote.stale) / risk
    lower, upper = middle_pair(ballot.keys, ballot.weights, ballot.order, count)
    middle = lower if abs(votes[lower].level) <= abs(votes[upper].level) else upper
    level, doubt, precision = votes[middle].level, votes[middle].variance, 0.0
    for _ in range(REFINEMENTS if count > 1 else 1):
        precision = total = 0.0
        for position in range(count):
            vote = votes[position]
            error, variance = vote.level - level, vote.variance + vote.stale * step_variance
            sound = vote.right * bell(error, variance + doubt)
            vote.agreement = sound / (sound + (1 - vote.right) * junk_density(error))
            weight = vote.share * (1 - vote.stale) * vote.agreement / variance
            weight *= min(bell_weight(error, variance + doubt), 1.0)
            precision += weight
            total += weight * error
        if precision > 0:
            level, doubt = level + total / precision, min(doubt, 1 / precision)
    return middle, level, precision


@kernel
def _exactness(window: Window, ballot: Ballot, count: int, middle: int) -> float:
    """The chance that the median vote is right to the last digit, or zero where that is unlikely."""
    if window.entity.voters == 1:
        return 0.5
    same = total = 0.0
    log_odds = math.log(COINCIDENCE) + min(ballot.votes[middle].exact_gain, 0.0)
    for position in range(count):
        vote = ballot.votes[position]
        share = vote.share * (1 - vote.stale)
        total += share
        if vote.value == ballot.votes[middle].value:
            same += share
            log_odds += share * max(vote.exact_gain, 0.0)
    if same > 1.5 and same > total / 2:
        return (same + 1) / (total + 1.1)
    return 1 / (1 + math.exp(-min(log_odds, 5.0))) if log_odds > 1 else 0.0


@kernel
def read_number(window: Window, ballot: Ballot, count: int, index: int) -> Reading:
    """Sets each vote's `agreement`. If every vote is doubted, the precision is zero."""
    votes, entity = ballot.votes, window.entity
    before = believed_before(window, index)
    origin = window.updates[before if before >= 0 else index].value
    for position in range(count):
        votes[position].level = (votes[position].level - origin) / entity.scale
    doubted = origin
    for _ in range(RETRIES):
        middle, level, precision = _fit(window, ballot, count)
        if precision < LEAST_PRECISION:
            break
        if before < 0 or entity.voters == 1 or is_plausible(window, ballot, count, index, before, level):
            # Errors within a polling round have heavy tails, which calls for something nearer the median.
            polled = 0.0 if votes[middle].source == NOBODY else window.sources[votes[middle].source].in_round
            level += polled / 2 * (votes[middle].level - level)
            if not entity.is_tracked:
                level = votes[middle].level
            exactness = _exactness(window, ballot, count, middle)
            value = votes[middle].value if exactness else origin + level * entity.scale
            return Reading(value, precision, exactness, votes[middle].value)
        doubted = origin + level * entity.scale
        for position in range(count):
            if votes[position].agreement > 0.5 or position == middle:
                votes[position].share = 0.0
    for position in range(count):
        votes[position].agreement = 0.0
    return Reading(doubted, 0.0, 0.0, doubted)
