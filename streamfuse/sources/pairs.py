"""How precise each source is, and how fast a report goes stale, learned from pairs of reports.

Two reports that are `age` apart differ with a variance of spread² × (σ₁² + σ₂² + motion × (age /
beat)^power).
No source is judged against an answer that it has shaped, so none can come to vouch for itself.
"""

import math

from streamfuse.model.constants import (
    COLLAPSE,
    ENTITY_MEMORY,
    LEAST_POWER,
    LEAST_SHARE,
    LOG_RANGE,
    MEMORY,
    MOST_POWER,
    OUTLIER_CLIP,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.means import climb, estimate


@kernel
def staleness(attribute: Record, entity: Record, age: float) -> float:
    """The variance that this age adds to a report, in squared spreads."""
    if age <= 0 or entity.beat == 0:
        return 0.0
    log_motion = _in_range(attribute.log_motion.value) + entity.log_motion
    power = min(max(attribute.power.value, LEAST_POWER), MOST_POWER)
    return math.exp(min(log_motion + power * math.log(age / entity.beat), 100.0))


@kernel
def surprise(attribute: Record, gap: float, variance: float) -> tuple[float, float]:
    """The slope and the curvature of a pair's log likelihood in the logarithm of its variance, times four.

    A gap between numbers is in spreads, and Laplace-distributed. The variance of labels is their odds
    of differing.
    """
    if attribute.is_label:
        expected = variance / (1 + variance)
        return 4 * (gap - expected), 4 * expected * (1 - expected)
    return 2 * (min(gap / math.sqrt(variance), OUTLIER_CLIP) - 1), 1.0


@kernel
def _in_range(logarithm: float) -> float:
    return min(max(logarithm, -LOG_RANGE), LOG_RANGE)


@kernel
def estimate_variance(source: Record) -> None:
    estimate(source.log_variance)
    source.log_variance.value = _in_range(source.log_variance.value)
    source.variance = math.exp(source.log_variance.value)


@kernel
def learn_variance(source: Record, slope: float, information: float, variance: float) -> None:
    """`variance` is the whole pair's."""
    share = source.variance / variance
    memory = (
        ENTITY_MEMORY if source.variance > COLLAPSE else MEMORY
    )  # that is a fault, which may end at any time
    climb(source.log_variance, slope * share, information * share * max(share, LEAST_SHARE), memory)
    estimate_variance(source)


@kernel
def learn_motion(
    attribute: Record, entity: Record, slope: float, information: float, share: float, age: float
) -> None:
    """`share` is the part of the pair's variance that its age accounts for."""
    weight, lever = information * share * share, math.log(age / entity.beat) * share
    climb(attribute.log_motion, slope * share, max(weight, 0.01))
    climb(attribute.power, slope * lever, information * lever * lever)
    attribute.log_motion.value = _in_range(attribute.log_motion.value)
    attribute.power.value = min(max(attribute.power.value, LEAST_POWER), MOST_POWER)
    entity.motion_weight = min(entity.motion_weight + weight, 3 * ENTITY_MEMORY)
    entity.log_motion = _in_range(
        entity.log_motion + slope * share / (entity.motion_weight + ENTITY_MEMORY / 3)
    )
