"""The one robust centre: a weighted median, for kernels that may not allocate."""

import math

import numpy as np

from streamfuse.model.jit import entry, kernel, summing
from streamfuse.model.mapping import Floats

TIE = 1e-9
"""Weights that differ by less than this share of their total are equal."""


@summing
def middle_pair(keys: Floats, weights: Floats, count: int) -> tuple[float, float]:
    """The lower and the upper weighted median of the first `count` keys. They differ only in a tie.

    Each key that could still be the median is tried as a pivot. Counting has no branch to mispredict, so on
    a few keys this is several times quicker than sorting.
    """
    half = 0.0
    for place in range(count):
        half += 0.5 * weights[place]
    low, high, tried = -math.inf, math.inf, count // 2
    # Keys often come in order. A long stride that visits them all makes the pivots as good as random.
    stride = 1 if count < 16 else 1_000_003 % count
    for _ in range(count):
        pivot = keys[tried]
        tried += stride - (count if tried + stride >= count else 0)
        if low < pivot < high:
            below = up_to = 0.0
            for place in range(count):
                below += weights[place] if keys[place] < pivot else 0.0
                up_to += weights[place] if keys[place] <= pivot else 0.0
            if up_to < half * (1 + TIE):
                low = pivot
                if up_to > half * (1 - TIE):
                    return _around(keys, weights, count, pivot)
            elif below > half * (1 - TIE):
                high = pivot
            else:
                return pivot, pivot
    return keys[0], keys[0]


@kernel
def _around(keys: Floats, weights: Floats, count: int, cut: float) -> tuple[float, float]:
    lower, upper = -math.inf, math.inf
    for place in range(count):
        if weights[place] > 0:
            lower = max(lower, keys[place]) if keys[place] <= cut else lower
            upper = min(upper, keys[place]) if keys[place] > cut else upper
    return lower, upper


@kernel
def lower_median(keys: Floats, weights: Floats, count: int) -> float:
    return middle_pair(keys, weights, count)[0]


@kernel
def weighted_choice(keys: Floats, weights: Floats, count: int, is_label: bool) -> float:
    """The weighted median of numbers, or the label with the most weight. Zero if nothing has any."""
    choice = most = 0.0
    for place in range(count if is_label else min(count, 1)):
        total = 0.0
        for other in range(count):
            total += weights[other] if keys[other] == keys[place] or not is_label else 0.0
        choice, most = (keys[place], total) if total > most else (choice, most)
    if is_label or most == 0:
        return choice
    lower, upper = middle_pair(keys, weights, count)
    return (lower + upper) / 2


@entry
def weighted_choices(keys: Floats, weights: Floats, is_label: bool) -> Floats:
    """For each row."""
    choices = np.zeros(len(keys))
    for row in range(len(keys)):
        choices[row] = weighted_choice(keys[row], weights[row], keys.shape[1], is_label)
    return choices
