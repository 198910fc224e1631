"""Sorting and medians on scratch arrays, for kernels that may not allocate."""

import numpy as np
from numpy.typing import NDArray

from streamfuse.model.jit import kernel
from streamfuse.model.mapping import Floats

Order = NDArray[np.int64]


@kernel
def sort_order(keys: Floats, order: Order, count: int) -> None:
    """Shell sort of the first `count` positions by their keys."""
    for position in range(count):
        order[position] = position
    gap = 1
    while gap < count // 4:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, count):
            moving, at = order[position], position
            while at >= gap and keys[order[at - gap]] > keys[moving]:
                order[at] = order[at - gap]
                at -= gap
            order[at] = moving
        gap //= 3


@kernel
def middle_pair(keys: Floats, weights: Floats, order: Order, count: int) -> tuple[int, int]:
    """The positions of the lower and the upper weighted median, which differ only in a tie."""
    sort_order(keys, order, count)
    half = 0.0
    for position in range(count):
        half += weights[position] / 2
    lower, running = -1, 0.0
    for rank in range(count):
        running += weights[order[rank]]
        if lower < 0 and running >= half * (1 - 1e-6):
            lower = order[rank]
        if running > half * (1 + 1e-6):
            return lower, order[rank]
    return order[0], order[0]


@kernel
def middle_mean(keys: Floats, weights: Floats, order: Order, count: int, reach: float) -> float:
    """The mean of the keys within `reach` of the weighted median, in weight. None gets over a third of it."""
    sort_order(keys, order, count)
    total = 0.0
    for position in range(count):
        total += weights[position]
    cap = total
    for _ in range(4):
        cap, total = total / min(count, 3), 0.0
        for position in range(count):
            total += min(weights[position], cap)
    mean = below = 0.0
    for rank in range(count):
        above = below + min(weights[order[rank]], cap) / total
        mean += keys[order[rank]] * max(min(above, 0.5 + reach) - max(below, 0.5 - reach), 0.0)
        below = above
    return mean / (2 * reach)


@kernel
def median(keys: Floats, order: Order, count: int) -> float:
    sort_order(keys, order, count)
    return float(keys[order[(count - 1) // 2]] + keys[order[count // 2]]) / 2
