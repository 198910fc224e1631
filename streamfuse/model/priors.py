"""Domain priors on steps. They are soft: what they rule out stays possible."""

from streamfuse.model.densities import bell
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import Floats

SOFTNESS = 0.02
"""The share of steps that may break a declared prior."""


@kernel
def listed_step_density(step: float, variance: float, sizes: Floats, chances: Floats, unit: float) -> float:
    """The density of a step under a table of sizes. `step` and `variance` are in `unit`s."""
    density = 0.0
    for entry in range(len(sizes)):
        if chances[entry] > 0:
            density += chances[entry] * bell(step - sizes[entry] / unit, variance)
    return density
