"""One source's mapping vector O, given the true updates: Algorithm 1 and its Gibbs twin (Eq. 6).

With ℓ updates there are 2ℓ+1 states. State 2i+1 is update i, and state 2i the gap before it. A report
mapped to a gap creates an update, so the length of Z needs no search. Scores are plain products, scaled
row by row, which keeps logarithms out of the inner loop.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.model.jit import kernel

Floats = NDArray[np.float64]

BEFORE = -1
"""As `start`: the source has no earlier report."""
SMALLEST = 1e-200
"""Added to each row's scale, so that a report which fits nowhere divides nothing by zero."""


class Lattice(NamedTuple):
    """The caller fills the first five. Rows are reports and columns are states."""

    arrive: Floats
    """The report's score on a state that the report before it had not reached."""
    again: Floats
    """Its score on the very state of the report before it."""
    skip: Floats
    """The cost of passing over a state between two reports."""
    trail: Floats
    """The cost of a state beyond the last report."""
    advance: Floats
    """If not empty, the chance of advancing by 0, 1, 2... updates, in place of `skip` (§5.1)."""
    best: Floats
    """Row j+1 scores the best path that puts report j on each state."""
    total: Floats
    """The same, summed over all paths."""
    path: NDArray[np.int64]


def new_lattice(reports: int, updates: int, advance: Floats | None = None) -> Lattice:
    states = 2 * updates + 1
    return Lattice(
        arrive=np.zeros((reports, states)),
        again=np.zeros((reports, states)),
        skip=np.ones(states),
        trail=np.ones(states),
        advance=np.empty(0) if advance is None else advance,
        best=np.zeros((reports + 1, states)),
        total=np.zeros((reports + 1, states)),
        path=np.zeros(reports, np.int64),
    )


@kernel
def _advance_chance(lattice: Lattice, origin: int, state: int) -> float:
    passed = state // 2 - (origin + 1) // 2 + 1
    return float(lattice.advance[passed]) if passed < len(lattice.advance) else 0.0


@kernel
def _banded_entry(lattice: Lattice, row: int, first: int, state: int, fresh: bool) -> tuple[float, float]:
    best = total = _advance_chance(lattice, first - 1, state) if fresh else 0.0
    for origin in range(max(first, state - 2 * len(lattice.advance)), state):
        chance = _advance_chance(lattice, origin, state)
        best = max(best, lattice.best[row, origin] * chance)
        total += lattice.total[row, origin] * chance
    return best, total


@kernel
def sweep(lattice: Lattice, reports: int, first: int, end: int, start: int, relapse: float = 0.0) -> None:
    """Fill `best` and `total` for states first..end-1, from the state of the source's previous report.

    With chance `relapse` that state was wrong, and the first report may be anywhere.
    The last row includes the trailing costs and sums to one: it is the posterior of the last report.
    """
    best, total = lattice.best, lattice.total
    for state in range(first, end):
        best[0, state] = total[0, state] = 1.0 if state == start else 0.0
    for row in range(reports):
        fresh = row == 0 and start < first
        best_entry = total_entry = 1.0 if fresh else 0.0
        for state in range(first, end):
            if len(lattice.advance):
                best_entry, total_entry = _banded_entry(lattice, row, first, state, fresh)
            arrive, again = lattice.arrive[row, state], lattice.again[row, state]
            if row == 0:
                best_entry, total_entry = max(best_entry, relapse), max(total_entry, relapse)
            best[row + 1, state] = max(best_entry * arrive, best[row, state] * again)
            total[row + 1, state] = total_entry * arrive + total[row, state] * again
            # Geometric skips let a running maximum stand in for the paper's search over origins.
            best_entry = max(best_entry * lattice.skip[state], best[row, state])
            total_entry = total_entry * lattice.skip[state] + total[row, state]
        beyond, scale = 1.0, SMALLEST
        for state in range(end - 1, first - 1, -1):
            if row == reports - 1:
                best[row + 1, state] *= beyond
                total[row + 1, state] *= beyond
                beyond *= lattice.trail[state]
            scale += total[row + 1, state]
        for state in range(first, end):
            best[row + 1, state] /= scale
            total[row + 1, state] /= scale


@kernel
def _pick_origin(lattice: Lattice, scores: Floats, row: int, first: int, state: int, draw: float) -> int:
    """Where report row-1 was, given that report `row` is on `state`. A negative draw takes the maximum."""
    chosen, weight = state, scores[row, state] * lattice.again[row, state]
    passage = lattice.arrive[row, state]
    for origin in range(state - 1, first - 1, -1):
        if len(lattice.advance):
            passage = lattice.arrive[row, state] * _advance_chance(lattice, origin, state)
        chosen, weight, draw = _contend(chosen, weight, draw, origin, scores[row, origin] * passage)
        passage *= lattice.skip[origin]
    return chosen


@kernel
def _contend(chosen: int, weight: float, draw: float, state: int, score: float) -> tuple[int, float, float]:
    """One step of a running maximum or, with a draw from [0, 1), of weighted reservoir sampling."""
    if draw < 0:
        return (state, score, draw) if score > weight else (chosen, weight, draw)
    if score <= 0:
        return chosen, weight, draw
    share = score / (weight + score)
    if draw < share:
        return state, weight + score, draw / share
    return chosen, weight + score, min((draw - share) / (1 - share), 1 - 1e-16)


@kernel
def trace(lattice: Lattice, reports: int, first: int, end: int, draws: Floats) -> None:
    """After `sweep`, write a mapping to `path`: the best one or, given a uniform draw a report, a sample."""
    scores = lattice.total if len(draws) else lattice.best
    state, weight, draw = end - 1, 0.0, draws[reports - 1] if len(draws) else -1.0
    for candidate in range(end - 1, first - 1, -1):
        state, weight, draw = _contend(state, weight, draw, candidate, scores[reports, candidate])
    lattice.path[reports - 1] = state
    for row in range(reports - 1, 0, -1):
        state = _pick_origin(lattice, scores, row, first, state, draws[row - 1] if len(draws) else -1.0)
        lattice.path[row - 1] = state
