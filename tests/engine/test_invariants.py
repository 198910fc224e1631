"""What must hold after every report, whatever the reports are."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse import AttributeSettings, Fuser, FusionSettings, Limits, Reports
from streamfuse.analysis.simulate import simulate

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
numbers = st.sampled_from([0.0, 1.0, 1.5, 2.0, -3.0, 1e30, 1e-30, None]) | st.floats(-5, 5)
labels = st.sampled_from(["red", "Red", "rad", "green", "gr.", "blue", True, None])


@st.composite
def feeds(draw):
    """Few entities and sources, with repeats, corrections, withdrawals, truths and times out of order."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    pool = draw(st.lists(draw(st.sampled_from([numbers, labels])), min_size=2, max_size=12))
    count = draw(st.integers(20, 150))
    times = np.cumsum(rng.choice([0, 0, 1, 1, 5], count)) - rng.choice([0, 0, 0, 0, 3, 20], count)
    return Reports(
        rng.choice(["x", "x", "y"], count).tolist(),
        [("a", "b", "c", "d", "a", "b", "c", None)[at] for at in rng.integers(8, size=count)],
        [pool[at] for at in rng.integers(len(pool), size=count)],
        times.astype(float),
    )


def in_batches(reports, cuts, **options):
    fuser, changes = Fuser(**options), []
    for start, end in zip([0, *cuts], [*cuts, len(reports)], strict=True):
        fuser.ingest(reports.rows_from(start, end))
        changes += fuser.drain(final=not options)
    return fuser, [*changes, *fuser.drain()]


def check_window(explanation):
    """Definition 3, and the order of Definition 1."""
    times = [update.time for update in explanation.updates]
    assert times == sorted(set(times))
    reached = {}
    for report in explanation.reports:
        if report.update is not None:
            assert reached.get(report.source, 0) <= report.update < len(times)
            assert times[report.update] <= report.time
            reached[report.source] = report.update


@seeded
@given(feeds())
def test_mappings_keep_their_constraints_and_answers_stay_sane(reports):
    fuser, newest = Fuser(FusionSettings(limits=Limits(sources_per_entity=3))), {}
    for row in range(len(reports)):
        fuser.ingest(reports.rows_from(row, row + 1))
        if explanation := fuser.explain(reports.entity[row]):
            check_window(explanation)
        for fused in fuser.drain():
            assert fused.since <= fused.time >= newest.get(fused.entity, -math.inf)
            newest[fused.entity] = fused.time
            if fused.low is not None:
                assert -math.inf < fused.low <= fused.value <= fused.high < math.inf
            elif fused.value is not None:
                assert 0 <= fused.confidence <= 1.002 - sum(chance for _, chance in fused.alternatives)
    assert all(0 <= (each.reliability or 0) <= 1 and (each.lag_seconds or 0) >= 0 for each in fuser.ratings())


@pytest.mark.parametrize("kind", ["number", "label"])
def test_mappings_keep_their_constraints_on_simulated_feeds(kind):
    reports, fuser = simulate(entities=2, updates=150, kind=kind, seed=3).reports, Fuser()
    for row in range(len(reports)):
        fuser.ingest(reports.rows_from(row, row + 1))
        check_window(fuser.explain(reports.entity[row]))


@seeded
@given(feeds(), st.lists(st.integers(0, 20), max_size=8))
def test_batch_size_changes_no_answer(reports, lengths):
    cuts = np.minimum(np.cumsum(lengths), len(reports)).tolist()
    assert in_batches(reports, cuts, every_change=True)[1] == in_batches(reports, [], every_change=True)[1]
    (cut, _), (whole, _) = in_batches(reports, cuts), in_batches(reports, [])
    assert [cut.get(entity) for entity in "xy"] == [whole.get(entity) for entity in "xy"]
    assert sorted(cut.ratings()) == sorted(whole.ratings())


@pytest.mark.parametrize("kind", ["number", "label"])
def test_batch_size_changes_no_answer_on_simulated_feeds(kind):
    reports = simulate(entities=300, updates=12, kind=kind, seed=1).reports
    cuts = np.sort(np.random.default_rng(0).integers(len(reports), size=40)).tolist()
    assert in_batches(reports, cuts, every_change=True)[1] == in_batches(reports, [], every_change=True)[1]


@seeded
@given(feeds(), st.booleans())
def test_windows_move_whole_to_another_fuser(reports, static):
    fuser, heir = (Fuser(FusionSettings(AttributeSettings(static=static))) for _ in range(2))
    fuser.ingest(reports)
    fuser.revisit()  # the heir learns from all examples at once
    heir.report("other", "d", "unrelated", 0.0, "other")
    heir.absorb(fuser.experience())
    heir.load(fuser.dump(fuser.keys()))
    for entity in "xy":
        before, after = fuser.explain(entity), heir.explain(entity)
        assert (before is None) == (after is None)
        if before:
            assert (before.fused.value, before.updates) == (after.fused.value, after.updates)
            assert before.reports == after.reports
    assert heir.counters()["reports"] == fuser.counters()["reports"] + 1
