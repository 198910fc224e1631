"""The weighted median, against sorting."""

import numpy as np
import pytest

from streamfuse.model.centre import middle_pair


def by_sorting(keys, weights):
    order = np.argsort(keys)
    keys, totals = keys[order], np.cumsum(weights[order])
    half = totals[-1] / 2
    return keys[np.argmax(totals >= half * (1 - 1e-12))], keys[np.argmax(totals > half * (1 + 1e-12))]


@pytest.mark.parametrize("keys_are", ["distinct", "repeated", "sorted", "huge"])
@pytest.mark.parametrize("weights_are", ["equal", "thirds", "some zero", "uneven"])
def test_the_middle_pair_is_that_of_the_sorted_keys(keys_are, weights_are):
    rng = np.random.default_rng(0)
    for count in [*range(1, 70), 1024]:
        keys = {
            "distinct": rng.normal(size=count),
            "repeated": rng.integers(0, 4, count) * 1.0,
            "sorted": np.arange(count) * 1.0,
            "huge": rng.choice([-1e300, -1e30, 0.0, 1e-300, 1.7e9, 1e30], count),
        }[keys_are]
        weights = {
            "equal": np.ones(count),
            "thirds": 1 / rng.integers(1, 4, count),
            "some zero": np.r_[rng.integers(0, 2, count - 1), 1.0],
            "uneven": 10 ** rng.uniform(-3, 3, count),
        }[weights_are]
        # What lies past `count` is scratch space, and must not be read.
        found = middle_pair(np.r_[keys, -7.0], np.r_[weights, 1e9], count)
        assert found == by_sorting(keys, weights), (keys, weights)
