"""Z's times, given the mappings: Algorithm 2."""

from streamfuse.model.jit import kernel
from streamfuse.model.mapping import Floats


@kernel
def solve_times(times: Floats, first: int, end: int, epsilon: float) -> None:
    """Turn the latest time that each update's reports allow (infinity if it has none) into rising times."""
    for update in range(end - 2, first - 1, -1):
        times[update] = min(times[update], times[update + 1] - epsilon)
