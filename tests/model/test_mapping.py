"""The Viterbi against every mapping that there is."""

from itertools import combinations_with_replacement

import numpy as np
import pytest

from streamfuse.model.mapping import BEFORE, new_lattice, sweep, trace


def path_score(lattice, path, start, relapse, combine):
    """The product that Eq. 7 gives a mapping, written out."""
    score, previous = 1.0, start
    for row, state in enumerate(path):
        stay = lattice.again[row, state] if state == previous else 0.0
        passage = np.prod(lattice.skip[previous + 1 : state]) if state > previous else 0.0
        if row == 0:
            fresh_starts = [relapse * np.prod(lattice.skip[origin:state]) for origin in range(state + 1)]
            passage = max(passage, *fresh_starts)
        score *= combine([stay, passage * lattice.arrive[row, state]])
        previous = state
    return score * np.prod(lattice.trail[previous + 1 :])


def random_lattice(seed):
    rng = np.random.default_rng(seed)
    reports, updates = rng.integers(1, 5), rng.integers(0, 4)
    lattice = new_lattice(reports, updates)
    lattice.arrive[:], lattice.again[:] = rng.random((2, *lattice.arrive.shape)) ** 3
    lattice.skip[1::2], lattice.trail[1::2] = rng.random((2, updates))
    states = 2 * updates + 1
    paths = list(combinations_with_replacement(range(states), reports))
    return lattice, int(reports), int(states), int(rng.integers(BEFORE, states)), paths


@pytest.mark.parametrize("relapse", [0.0, 0.2])
def test_viterbi_finds_the_best_of_all_mappings(relapse):
    for seed in range(150):
        lattice, reports, states, start, paths = random_lattice(seed)
        sweep(lattice, reports, 0, states, start, relapse)
        trace(lattice, reports, 0, states, np.empty(0))
        best = max(paths, key=lambda path: path_score(lattice, path, start, relapse, max))
        assert tuple(lattice.path) == best, seed


def test_the_last_row_is_the_posterior_of_the_last_report():
    for seed in range(100):
        lattice, reports, states, start, paths = random_lattice(seed)
        sweep(lattice, reports, 0, states, start, 0.0)
        posterior = np.zeros(states)
        for path in paths:
            posterior[path[-1]] += path_score(lattice, path, start, 0.0, sum)
        np.testing.assert_allclose(lattice.total[reports], posterior / posterior.sum(), atol=1e-12)
