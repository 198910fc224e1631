"""History's samplers and solvers, against enumeration and against general solvers."""

from collections import Counter
from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import pytest
from scipy import optimize, stats

from streamfuse import AttributeSettings, Reports
from streamfuse.analysis.columns import Codebook
from streamfuse.analysis.history.blocks import solve_all
from streamfuse.analysis.history.labels import LabelTables
from streamfuse.analysis.history.particles import filter_values
from streamfuse.analysis.history.problem import pose
from streamfuse.analysis.history.records import UPDATE
from streamfuse.analysis.history.result import pull_in_last_updates
from streamfuse.model.constants import SOFTNESS
from streamfuse.model.mapping import BEFORE, new_lattice, sweep, trace


@pytest.mark.parametrize("poisson", [True, False])
def test_gibbs_frequencies_match_enumeration(poisson):
    """Eq. 6 for three reports on three updates. Even states are gaps, where a report creates an update."""
    random = np.random.default_rng(0)
    steps = stats.poisson(1.3).pmf(np.arange(8))
    lattice = new_lattice(3, 3, steps if poisson else None)
    lattice.arrive[:], lattice.again[:] = random.uniform(0.1, 1, (2, 3, 7))
    lattice.skip[1::2] = 0.4

    def chance(path):
        total = 1.0
        for row, (before, state) in enumerate(pairwise((BEFORE, *path))):
            skipped = sum(between % 2 for between in range(before + 1, state))
            passage = steps[skipped + 1] if poisson else 0.4**skipped
            total *= lattice.again[row, state] if state == before else lattice.arrive[row, state] * passage
        return total

    paths = list(combinations_with_replacement(range(7), 3))
    exact = np.array([chance(path) for path in paths])
    sweep(lattice, 3, 0, 7, BEFORE)
    seen = Counter()
    for draws in random.random((30_000, 3)):
        trace(lattice, 3, 0, 7, draws)
        seen[tuple(lattice.path.tolist())] += 1
    assert stats.chisquare([seen[path] for path in paths], 30_000 * exact / exact.sum()).pvalue > 0.001


def test_particle_filter_matches_the_exact_solver():
    random = np.random.default_rng(0)
    counts = random.integers(1, 4, 30)
    update = np.repeat(np.arange(30), counts)
    readings = random.normal(size=30).cumsum()[update] + random.normal(0, 0.8, len(update))
    differences = np.diff(np.eye(30), axis=0)
    covariance = np.linalg.inv(np.diag(counts / 0.8**2) + differences.T @ differences)
    exact = covariance @ np.bincount(update, readings) / 0.8**2

    guesses = np.zeros(30, UPDATE)
    guesses["value"], guesses["variance"] = readings[np.cumsum(counts) - 1], 1.0
    bounds = np.append(0, np.cumsum(counts))
    mean, variance = filter_values(
        readings, readings, bounds, guesses, stats.norm(), stats.norm(0, 0.8), random
    )
    deviation = np.sqrt(np.diag(covariance))
    assert np.sqrt(np.mean(((mean - exact) / deviation) ** 2)) < 0.15
    assert np.sqrt(variance) == pytest.approx(deviation, rel=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_labels_given_the_mapping_are_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    names, told = ["north", "east", "west"], random.integers(3, size=(5, 2))
    told[:3, 0] = range(3)
    table = random.dirichlet([0.3] * 3, 3)
    settings = AttributeSettings(
        transitions={a: dict(zip(names, table[i], strict=True)) for i, a in enumerate(names)}
    )
    reports = Reports(
        ["e"] * 10, ["a", "b"] * 5, [names[code] for code in told.ravel()], np.arange(10.0) // 2
    )
    book = Codebook(reports)
    book.encode(names)
    problem = pose(book.track(reports), True, True, 0, settings)
    LabelTables(problem, names, settings)
    problem.model.streams["wild"] = wild = [0.3, 0.45]
    problem.reports["slot"] = problem.reports["time"] + 1
    solve_all(problem)

    frequency = np.exp(problem.model.transitions.log_frequency)
    other = frequency / np.maximum(1 - frequency, 0.5)[:, None] * (1 - np.eye(3)) + 1e-3 * np.diag(frequency)
    follows = (1 - SOFTNESS) * table + SOFTNESS * other

    def chance(z):
        noise = (
            1 - wild[k] if x == v else wild[k] * other[v, x]
            for v, row in zip(z, told, strict=True)
            for k, x in enumerate(row)
        )
        return frequency[z[0]] * np.prod(follows[z[:-1], z[1:]]) * np.prod(list(noise))

    best = max(map(chance, product(range(3), repeat=5)))
    assert chance(tuple(problem.updates["value"].astype(int))) == pytest.approx(best)


@pytest.mark.parametrize("rate", [0.01, 1.0, 2.5, 100.0])
def test_times_minimise_equation_8_beyond_the_lemma(rate):
    random = np.random.default_rng(1)
    latest, haste = np.sort(random.uniform(0, 100, 6)), random.uniform(0.3, 0.9, 6)
    cost = rate * (np.eye(6)[-1] - np.eye(6)[0]) - haste
    best = optimize.linprog(
        cost, -np.diff(np.eye(6), axis=0), np.zeros(5), bounds=[(None, t) for t in latest]
    )
    times = latest.copy()
    pull_in_last_updates(times, haste, rate)
    assert (np.diff(times) > 0).all() and (times <= latest).all()
    assert cost @ times == pytest.approx(best.fun, abs=1e-2)
    assert (times == latest).all() == (rate < haste[-1])
