"""The four factors of Eq. 5 that depend on a distribution: the engine's, or the paper's own (§5.1)."""

import math

import numpy as np

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.analysis.history.records import Model, PairTable, Record, Records
from streamfuse.model import densities
from streamfuse.model.constants import SOFTNESS
from streamfuse.model.densities import (
    junk_density,
    lag_density,
    lag_survival,
    student,
    student_weight,
)
from streamfuse.model.jit import entry, kernel
from streamfuse.model.likeness import likeness
from streamfuse.model.priors import listed_step_density

OBLIVIOUS = 0.05  # the chance that a stream which repeats itself does not catch up
TINY = 1e-300  # keeps a logarithm finite


@kernel
def gaussian(error: float, variance: float) -> float:
    return math.exp(-0.5 * error * error / variance) / math.sqrt(2 * math.pi * variance) + TINY


@kernel
def log_pair(table: PairTable, given: float, label: float) -> float:
    low, end = table.starts[int(given)], table.starts[int(given) + 1]
    high = end
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.others[middle] < label else (low, middle)
    if low < end and table.others[low] == label:
        return float(table.log_chances[low])
    return float(table.log_rest[int(given)] + table.log_frequency[int(label)])


@kernel
def label_chance(confusions: PairTable, stream: Record, true: float, told: float) -> float:
    return float(
        1 - stream.wild if told == true else stream.wild * math.exp(log_pair(confusions, true, told))
    )


@kernel
def noise(paper: bool, entity: Record, stream: Record, error: float, doubt: float) -> tuple[float, float]:
    """The density of an error, given the true value's variance, and the chance that it is ordinary noise."""
    variance = stream.variance + doubt
    if paper:
        return gaussian(error, variance), 1.0
    ordinary = (1 - stream.wild) * student(error, variance)
    density = ordinary + stream.wild * junk_density(error / entity.step) / entity.step + TINY
    return density, ordinary / density


@kernel
def weigh(paper: bool, entity: Record, stream: Record, report: Record, value: float, doubt: float) -> None:
    """Give a report the precision that it earns beside this true value."""
    error = report.value - value
    report.ordinary = noise(paper, entity, stream, error, doubt)[1]
    kept = 1.0 if paper else report.ordinary * student_weight(error, stream.variance + doubt)
    report.weight = kept / stream.variance


@kernel
def step_density(model: Model, entity: Record, step: float, doubt: float, seconds: float) -> float:
    variance = entity.step**2 + doubt
    if model.paper:
        density = gaussian(step, variance)
    else:
        density = densities.step_density(step - entity.drift, variance)
    if len(model.step_sizes):
        blur = doubt + entity.quantum**2 / 12
        listed = listed_step_density(step, blur, model.step_sizes, model.step_chances)
        density = (1 - SOFTNESS) * listed + SOFTNESS * density
    if model.max_rate and abs(step) > model.max_rate * seconds + 2 * math.sqrt(doubt):
        density *= SOFTNESS
    return density + TINY


@kernel
def wait_density(paper: bool, wait: float, lag: float, blur: float) -> float:
    """The wait runs from the others' first report, which itself came about `blur` after the update."""
    if paper:
        return math.exp(-wait / lag if wait >= 0 else wait / blur) / (lag + blur)
    return lag_density(wait, lag, blur)


@kernel
def still_waiting(paper: bool, wait: float, lag: float) -> float:
    return math.exp(-max(wait, 0.0) / lag) if paper else lag_survival(wait, lag)


@kernel
def on_schedule(density: float, stream: Record, report: Record) -> float:
    """An unchanged value may just be the next poll, so a well-timed one is no sign of an update."""
    return float(min(density, stream.repeat_rate)) if report.unchanged else density


@kernel
def unaware(wait: float, lag: float) -> float:
    """The chance that a stream still tells of one update, `wait` after the next one happened."""
    return OBLIVIOUS + (1 - OBLIVIOUS) * lag_survival(wait, lag)


@kernel
def poisson(count: int, mean: float) -> float:
    return math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))


@kernel
def log_length_prior(length: float, updates: int) -> float:
    """Within about 2% of `length`. Its tails are straight, so that reports can overrule it."""
    if not length:
        return 0.0
    return -4 * math.hypot(updates - length, 1 + 0.02 * length)


@entry
def log_students(errors: Floats) -> Floats:
    """The log density of each of a table of errors, which are in deviations."""
    logs = np.empty(errors.shape)
    for row in range(errors.shape[0]):
        for column in range(errors.shape[1]):
            logs[row, column] = math.log(student(errors[row, column], 1.0) + TINY)
    return logs


@entry
def likenesses(spellings: Records, one: Integers, other: Integers) -> Integers:
    ways = np.empty(len(one), np.int64)
    for pair in range(len(one)):
        ways[pair] = likeness(spellings[one[pair]], spellings[other[pair]])
    return ways
