"""The solvers for Z, and the small kernels, against slow and obvious versions."""

import numpy as np
import pytest
from scipy import integrate, linalg, stats

from streamfuse.model import densities, likeness
from streamfuse.model.times import solve_times
from streamfuse.model.values import new_chain, solve_values


def test_values_equal_a_dense_solve_of_equation_9():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        size = int(rng.integers(1, 12))
        chain = new_chain(size)
        chain.reading[:], chain.drift[:] = rng.normal(0, 5, size), rng.normal(0, 1, size)
        chain.precision[:] = rng.exponential(3, size) * (rng.random(size) < 0.7)
        chain.precision[rng.integers(size)] += 0.5
        chain.step_variance[:] = rng.uniform(0.1, 3, size)
        solve_values(chain, 0, size)

        differences = np.diff(np.eye(size), axis=0)
        weighted = differences.T / chain.step_variance[1:]
        matrix = np.diag(chain.precision) + weighted @ differences
        expected = linalg.solve(matrix, chain.precision * chain.reading + weighted @ chain.drift[1:])
        np.testing.assert_allclose(chain.mean, expected, atol=1e-6)
        np.testing.assert_allclose(chain.variance, np.diag(linalg.inv(matrix)), rtol=1e-6)


def test_times_are_the_latest_that_rise_and_precede_their_reports():
    times = np.array([1.0, 7.0, np.inf, 5.0, 9.0])
    solve_times(times, 0, 5, 0.5)
    assert times.tolist() == [1.0, 4.0, 4.5, 5.0, 9.0]


def test_densities_are_the_distributions_that_they_name():
    for x in (-7.0, -0.3, 0.0, 2.0, 40.0):
        assert densities.student(x, 4.0) == pytest.approx(stats.t(7, scale=2).pdf(x), rel=1e-3)
        assert densities.wide_student(x, 4.0) == pytest.approx(stats.t(3, scale=6).pdf(x), rel=1e-3)
        assert densities.junk_density(x) == pytest.approx(stats.cauchy(scale=10).pdf(x))
        assert densities.lag_survival(x, 2.0) == pytest.approx(stats.lomax(4, scale=6).sf(x))
        assert densities.student_tail(x / 2) == pytest.approx(stats.t(7).sf(x / 2), abs=0.02)
    assert densities.lag_survival(densities.lag_quantile(0.3, 2.0), 2.0) == pytest.approx(0.3)
    assert integrate.quad(densities.lag_density, -np.inf, np.inf, args=(2.0, 0.5))[0] == pytest.approx(
        1, 1e-4
    )


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("Picasso Street", " picasso  STREET ", likeness.RESPELLED),
        ("Picasso Street", "Pic. St.", likeness.ABBREVIATED),
        ("Rembrandt Road", "Rembrandt Rd", likeness.ABBREVIATED),
        ("555-1234", "555-1284", likeness.TYPO),
        ("cloudy", "cluody", likeness.TYPO),
        ("cloudy", "clody", likeness.TYPO),
        ("555-1234", "555-9284", likeness.TWO_TYPOS),
        ("partly cloudy", "cloudy", likeness.UNLIKE),
        ("rain", "rain showers", likeness.UNLIKE),
        ("B1", "B123", likeness.UNLIKE),
        ("0", "1", likeness.UNLIKE),
        ("x" * 40 + "a", "x" * 40 + "b", likeness.UNLIKE),
    ],
)
def test_likeness(one, other, expected):
    first, second = np.frombuffer(bytearray(likeness.spell(one) + likeness.spell(other)), likeness.SPELLING)
    assert likeness.likeness(first, second) == likeness.likeness(second, first) == expected
