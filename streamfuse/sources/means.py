"""Forgetting means: the one way in which anything is learned from values that change."""

import math
from typing import Any

import numpy as np

from streamfuse.model.constants import (
    COLLAPSE,
    ENTITY_MEMORY,
    MEMORY,
    NOISE_MEMORY,
    OUTLIER_CLIP,
    WILD_RUN,
    YOUNG_MEMORY,
    YOUTH,
)
from streamfuse.model.jit import Record, Table, kernel

MEAN = np.dtype(
    [
        (name, "f4")
        for name in ("value", "samples", "weight", "total", "peer_weight", "peer_total", "prior", "strength")
    ]
)
"""`value` rests on this instance's sums, on those of its peers, and on a prior that weighs `strength`."""

USUAL = np.dtype([("value", "f4"), ("samples", "u1"), ("run", "i1")])
"""The usual size of something positive, which no single sample can spoil. Zero until the first one."""

LEAST_NOISE_SHARE = 0.03
"""Of an error's variance. Below this a deviation learns too little from the error to recover."""
NORMAL_SIZE = 0.8
"""The mean size of a normal error, in deviations."""


@kernel
def estimate(mean: Record) -> None:
    total = mean.total + mean.peer_total + mean.strength * mean.prior
    mean.value = total / (mean.weight + mean.peer_weight + mean.strength)


def estimate_all(means: Table, rows: Any) -> None:
    """What `estimate` does, for these rows of a column of means."""
    its = means[rows]
    total = its["total"] + its["peer_total"] + its["strength"] * its["prior"]
    means["value"][rows] = total / np.maximum(its["weight"] + its["peer_weight"] + its["strength"], 1e-30)


@kernel
def _add(mean: Record, total: float, weight: float, samples: float, memory: float) -> None:
    mean.samples += samples
    keep = max(1 - samples / min(YOUNG_MEMORY + YOUTH * mean.samples, memory), 0.0)
    mean.weight, mean.total = keep * mean.weight + weight, keep * mean.total + total
    estimate(mean)


@kernel
def learn(mean: Record, sample: float, weight: float = 1.0, memory: float = MEMORY) -> None:
    _add(mean, weight * sample, weight, weight, memory)


@kernel
def climb(mean: Record, slope: float, information: float, memory: float = MEMORY) -> None:
    """One Newton step up a log likelihood with this slope and curvature."""
    _add(mean, information * mean.value + slope, information, 1.0, memory)


@kernel
def learn_deviation(mean: Record, deviation: float, error: float, doubt: float, weight: float = 1.0) -> None:
    """Learn a standard deviation from an error that also holds a known variance, `doubt`.

    This is Fisher scoring on the absolute error: it is quick even where the doubt is most of the error.
    """
    variance = deviation * deviation + doubt
    share = max(deviation * deviation / variance, LEAST_NOISE_SHARE)
    surprise = min(abs(error) / (NORMAL_SIZE * math.sqrt(variance)), OUTLIER_CLIP) - 1
    _add(mean, weight * share * deviation * (share + surprise), weight * share * share, weight, NOISE_MEMORY)


@kernel
def restart(mean: Record, value: float, samples: float) -> None:
    mean.samples = mean.weight = samples
    mean.total = samples * value
    estimate(mean)


@kernel
def track(usual: Record, sample: float) -> None:
    """`run` counts the samples in a row that were far too large or, below zero, far too small."""
    side = 1 if sample > OUTLIER_CLIP * usual.value else -1 if sample * COLLAPSE < usual.value else 0
    usual.run = usual.run + side if usual.run * side > 0 else side
    if not -2 * WILD_RUN < usual.run < WILD_RUN:
        usual.samples = usual.run = 0
    if usual.samples:
        sample = min(sample, OUTLIER_CLIP * usual.value)
    usual.samples = min(usual.samples + 1, int(ENTITY_MEMORY))
    usual.value = max(usual.value + (sample - usual.value) / usual.samples, 1e-37)
