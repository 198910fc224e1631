"""Forgetting means: the one way in which anything is learned."""

from streamfuse.model.jit import kernel
from streamfuse.trust.records import Record

MEMORY = 400.0
"""In observations. Enough for estimates within a tenth, and short enough to follow a change in quality."""
YOUTH = 0.25
"""A young mean remembers about this share of its observations, as the first rest on poor mappings."""


@kernel
def observe(mean: Record, value: float, weight: float, memory: float) -> None:
    keep = 1 - weight / memory
    mean.weight = mean.weight * keep + weight
    mean.total = mean.total * keep + weight * value


@kernel
def memory_after(lessons: float, attribute: Record) -> float:
    """Instances pool their means, so each remembers only its share."""
    return float(min(8 + YOUTH * lessons, MEMORY / (1 + attribute.peer_count)))


@kernel
def blend(own: Record, peers: Record, prior: float, strength: float) -> float:
    return float((own.total + peers.total + prior * strength) / (own.weight + peers.weight + strength))


@kernel
def observe_spread(
    mean: Record, spread: float, error: float, doubt: float, weight: float, memory: float
) -> None:
    """Learn a standard deviation from an error that also holds a known variance, `doubt`.

    This is Fisher scoring on the absolute error: it is quick even where the doubt is most of the error.
    """
    variance = spread * spread + doubt
    share = max(spread * spread / variance, 0.03)
    surprise = min(1.25 * abs(error) / variance**0.5, 4.0) - 1
    observe(mean, spread * (1 + surprise / share), weight * share * share, memory)
