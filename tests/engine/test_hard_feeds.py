"""Feeds whose sources lag, queue and spike, where the truth is known."""

import numpy as np
import pytest
from pytest import approx

from streamfuse import Fuser, Reports
from streamfuse.analysis.simulate import SourceProfile, simulate

pytestmark = pytest.mark.parametrize("seed", range(3))
QUICK = [SourceProfile(f"quick-{n}", 0.1 * n, 3.0 * n, 0.2) for n in (1, 2, 3, 4)]


def rows_of(reports):
    return list(zip(reports.entity, reports.source, reports.value.tolist(), reports.time, strict=True))


def fuser_after(rows):
    fuser = Fuser()
    fuser.ingest(Reports(*map(list, zip(*sorted(rows, key=lambda row: row[3]), strict=True))))
    return fuser


def ratings_after(rows):
    return {rating.source: rating for rating in fuser_after(rows).ratings()}


def test_a_slow_source_whose_reports_queue_is_found_slow(seed):
    world = simulate(40, [*QUICK, SourceProfile("slow", 0.05, 150, 0.1)], 120, seed=seed)
    rows = rows_of(world.reports)
    rating = ratings_after(rows[: len(rows) * 4 // 5])["slow"]
    assert rating.lag_seconds > 60
    assert rating.noise < 1


def test_no_independent_source_is_named_a_copier_beside_copiers_of_a_slow_one(seed):
    rows = rows_of(simulate(40, [*QUICK, SourceProfile("slow", 1.0, 100, 0.1)], 60, seed=seed).reports)
    copiers = [f"copier-{n}" for n in range(5)]
    copies = [
        (entity, copier, value, time + 3 * (place + 1))
        for entity, source, value, time in rows
        for place, copier in enumerate(copiers if source == "slow" else [])
    ]
    named = {name for name, rating in ratings_after(rows + copies).items() if rating.copies}
    assert named <= set(copiers)


@pytest.mark.parametrize("spike", [9, 15])
def test_a_spike_from_the_best_source_loses_to_two_that_agree(seed, spike):
    sources = [SourceProfile(name, noise, 3, 0) for name, noise in [("best", 0.02), ("b", 0.3), ("c", 0.3)]]
    sources += [SourceProfile(name, 0.1, 60, 0) for name in "de"]
    world = simulate(1, sources, 600, seed=seed)
    fuser, value, time = fuser_after(rows_of(world.reports)), world.truth.value[-1], world.reports.time[-1]
    for second, (source, change) in enumerate([("b", 1.0), ("c", 1.1), ("best", spike)]):
        fused = fuser.report("entity-0", source, value + change, time + 120 + second)
    assert fused.value == approx(value + 1, abs=0.5)


@pytest.mark.parametrize(("first", "then"), [(1e-15, 1.0), (1e-30, 1e25)])
def test_first_changes_that_are_only_rounding_do_not_set_the_scale(seed, first, then):
    fuser, rng, value = Fuser(), np.random.default_rng(seed), 0.0
    for update in range(100):
        step = first if update < 20 else then
        value += rng.normal(0, step)
        for source in "abcde":
            fused = fuser.report(
                "e", source, value + rng.normal(0, step / 5), 10 * update + seed * rng.random()
            )
        assert all(0 <= each.belief <= 1 for each in fuser.explain("e").updates)
    assert 0.05 * then < fused.high - fused.low < 5 * then
