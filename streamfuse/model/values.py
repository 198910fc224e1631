"""Z's values for numbers, given the mappings: Eq. 9, which is tridiagonal."""

from typing import NamedTuple

import numpy as np

from streamfuse.model.jit import kernel
from streamfuse.model.mapping import Floats

VAGUE = 1e12
"""The variance of the first update before any report: the paper's uniform prior."""


class Chain(NamedTuple):
    """One entry an update. The caller fills the first four."""

    reading: Floats
    """The weighted mean of the reports mapped to it."""
    precision: Floats
    """Their total precision, which may be zero."""
    drift: Floats
    """The mean of the step that leads to it."""
    step_variance: Floats
    mean: Floats
    variance: Floats


def new_chain(updates: int) -> Chain:
    return Chain(*(np.zeros(updates) for _ in Chain._fields))


@kernel
def solve_values(chain: Chain, first: int, end: int) -> None:
    """Fill `mean` and `variance` for updates first..end-1, in one pass forward and one back."""
    mean, variance = chain.reading[first], VAGUE
    for update in range(first, end):
        if update > first:
            mean += chain.drift[update]
            variance += chain.step_variance[update]
        variance /= 1 + variance * chain.precision[update]
        mean += variance * chain.precision[update] * (chain.reading[update] - mean)
        chain.mean[update], chain.variance[update] = mean, variance
    for update in range(end - 2, first - 1, -1):
        step_variance = chain.step_variance[update + 1]
        gain = chain.variance[update] / (chain.variance[update] + step_variance)
        chain.mean[update] += gain * (chain.mean[update + 1] - chain.drift[update + 1] - chain.mean[update])
        chain.variance[update] = gain * (step_variance + gain * chain.variance[update + 1])
