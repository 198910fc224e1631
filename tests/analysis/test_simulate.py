from collections import defaultdict

import numpy as np
import pytest

from streamfuse.analysis.simulate import SourceProfile, simulate


def by_source(reports):
    rows = defaultdict(list)
    for source, value, time in zip(reports.source, reports.value, reports.time, strict=True):
        rows[source].append((time, value))
    return rows


def test_the_seed_decides_the_feeds():
    one, same, other = (simulate(3, 4, 20, seed=seed).reports for seed in (1, 1, 2))
    assert by_source(one) == by_source(same) != by_source(other)
    assert (np.diff(one.time) >= 0).all()


def test_sources_have_the_stated_noise_lag_and_misses():
    profiles = [SourceProfile("whole", 0.5, 2.0, 0.0), SourceProfile("patchy", 0.1, 1.0, 0.4)]
    made = simulate(1, profiles, 5000, interval=1000)
    rows = by_source(made.reports)
    time, value = np.array(rows["whole"]).T
    assert np.std(value - made.truth.value) == pytest.approx(0.5, rel=0.05)
    assert np.mean(time - made.truth.time) == pytest.approx(2.0, rel=0.05)
    assert (time >= made.truth.time).all()
    assert len(rows["patchy"]) == pytest.approx(3000, rel=0.05)


def test_labels_change_at_each_update_and_are_wrong_as_often_as_stated():
    made = simulate(1, [SourceProfile("s", 0.2, 100.0, 0.0)], 5000, kind="label", attribute="colour")
    true = np.array(made.truth.value)
    assert (true[1:] != true[:-1]).all()
    assert np.mean(np.array(made.reports.value) != true) == pytest.approx(0.2, abs=0.02)
    assert set(made.reports.attribute) == {"colour"}
