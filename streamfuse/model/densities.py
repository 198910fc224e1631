"""Distributions of noise, steps and lags. All are rational functions: heavy in the tails, and cheap."""

import math

from streamfuse.model.constants import WIDE_SHARE
from streamfuse.model.jit import kernel

JUNK_WIDTH = 10.0
"""How far junk typically lands from the truth, in typical changes."""
WIDE_STEP = 3.0
"""How much larger than usual the occasional large step is."""
LAG_SHAPE = 4.0
"""Lags have a Lomax tail of this power: an exponential whose rate varies."""


@kernel
def _closeness(error: float, variance: float) -> float:
    return 7 * variance / (7 * variance + error * error)


@kernel
def student(error: float, variance: float) -> float:
    """Student's t with seven degrees of freedom, for ordinary noise and ordinary steps."""
    base = _closeness(error, variance)
    return 0.385 * (base * base) * (base * base) / math.sqrt(variance)


@kernel
def student_weight(error: float, variance: float) -> float:
    """How much of its precision an observation keeps under `student`."""
    return 8 / 7 * _closeness(error, variance)


@kernel
def student_tail(distance: float) -> float:
    """Roughly the chance that a unit student exceeds `distance`."""
    base = 1 / (1 + abs(distance) * (0.2 + 0.09 * abs(distance)))
    tail = 0.5 * (base * base) * (base * base)
    return tail if distance >= 0 else 1 - tail


@kernel
def wide_student(error: float, variance: float) -> float:
    """Student's t with three degrees of freedom, for large steps. Far out, junk is still likelier."""
    variance *= WIDE_STEP**2
    base = 3 * variance / (3 * variance + error * error)
    return 0.3676 * base * base / math.sqrt(variance)


@kernel
def junk_density(error: float) -> float:
    """Cauchy. The error is in typical changes."""
    return JUNK_WIDTH / (math.pi * (JUNK_WIDTH**2 + error * error))


@kernel
def lag_survival(wait: float, mean: float) -> float:
    """The chance that the variable part of a lag exceeds `wait`."""
    scale = (LAG_SHAPE - 1) * mean
    base = scale / (scale + max(wait, 0.0))
    return (base * base) * (base * base)


@kernel
def lag_quantile(survival: float, mean: float) -> float:
    return (LAG_SHAPE - 1) * mean * (1 / math.sqrt(math.sqrt(survival)) - 1)


@kernel
def lag_density(wait: float, mean: float, blur: float) -> float:
    """The density of that wait, measured from a time which is itself unsure by `blur`."""
    side = mean if wait >= 0 else blur
    scale = (LAG_SHAPE - 1) * side
    base = scale / (scale + abs(wait))
    return LAG_SHAPE / (LAG_SHAPE - 1) * (base * base) * (base * base) * base / (mean + blur)


@kernel
def step_density(surprise: float, variance: float) -> float:
    """Of a true step that is `surprise` away from the usual one. Most are ordinary, and a few are wide."""
    return (1 - WIDE_SHARE) * student(surprise, variance) + WIDE_SHARE * wide_student(surprise, variance)
