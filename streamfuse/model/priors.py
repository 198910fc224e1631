"""Declared priors on steps. They are soft: what they rule out stays possible."""

from streamfuse.model.densities import student
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import Floats


@kernel
def listed_step_density(step: float, variance: float, sizes: Floats, chances: Floats) -> float:
    """The density of a step under a table of sizes, when it is measured with this variance."""
    density = 0.0
    for entry in range(len(sizes)):
        if chances[entry] > 0:
            density += chances[entry] * student(step - sizes[entry], variance)
    return density
