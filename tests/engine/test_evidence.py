"""Pages and experience hold what was reported and learned, whatever the engine's own records are."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from streamfuse import AttributeSettings, Fuser, FusionSettings, Limits, Reports
from streamfuse.analysis.simulate import simulate
from streamfuse.state.evidence import Page
from streamfuse.state.experience import Experience
from tests.engine import other_layout
from tests.engine.other_layout import SETTINGS, filled, summary, through_bytes


@pytest.fixture(scope="module")
def veteran():
    return filled()


def heir_of(page, experience):
    heir = Fuser(SETTINGS)
    heir.absorb(Experience.read(through_bytes(experience)))
    assert heir.load(Page.read(through_bytes(page))) == []
    return heir


@pytest.mark.parametrize("layout", ["the same", "another", None])
def test_entities_carry_over_with_or_without_the_cache(veteran, layout):
    page = veteran.dump(veteran.keys())
    if layout != "the same":
        page = replace(page, layout=layout, cache=layout and {"windows": b"of another engine"})
    heir = heir_of(page.document(), veteran.experience().document())
    assert len(heir.drain()) == 0
    assert summary(heir) == summary(veteran)
    again = heir_of(heir.dump(heir.keys()).document(), heir.experience().document())
    assert summary(again) == summary(veteran)


def test_a_published_value_stands_until_the_next_report():
    fuser, heir = Fuser(), Fuser()
    for source in "abc":
        fuser.report("e", source, 5.5, 10.0)
    fuser.drain()
    page = replace(fuser.dump(fuser.keys()), layout=None, cache=None)
    page.entities.value[0], page.entities.time[0] = 5.25, 12.0  # as another engine might have had it
    heir.load(page)
    heir.revisit()
    heir.republish(heir.keys())
    assert [(fused.value, fused.time) for fused in heir.drain()] == [(5.25, 12.0)]
    assert heir.report("e", "a", 5.5, 11.0).value == 5.5
    assert [(fused.value, fused.time) for fused in heir.drain()] == [(5.5, 12.0)]


def test_unknown_names_are_ignored_and_missing_ones_have_defaults(veteran):
    page, experience = veteran.dump(veteran.keys()).document(), veteran.experience().document()
    page = {"attributes": page["attributes"], "sources": page["sources"], "later": 1} | {
        "entities": {name: page["entities"][name] for name in ("name", "attribute")} | {"later": [1]},
        "held": {name: page["held"][name] for name in ("entity", "source", "time", "value")},
    }
    sources = {name: experience["sources"][name] for name in ("name", "attribute")} | {"later": [1]}
    heir = heir_of(page, {"attributes": experience["attributes"], "sources": sources})
    assert sorted(heir.keys()) == sorted(veteran.keys())
    assert heir.get("known", "fact").value == "certain"


@pytest.mark.parametrize("kind", ["number", "label"])
def test_an_engine_that_does_not_know_the_totals_starts_from_the_ratings(kind):
    fuser, heir = Fuser(), Fuser()
    fuser.ingest(simulate(entities=30, updates=80, kind=kind, seed=2).reports)
    heir.absorb(replace(fuser.experience(), method="another", totals={"sums": [1]}))
    for before, after in zip(sorted(fuser.ratings()), sorted(heir.ratings()), strict=True):
        assert (after.source, after.reports) == (before.source, before.reports)
        assert (after.noise or 0) == approx(before.noise or 0, rel=0.2)
        assert after.accuracy == approx(before.accuracy, abs=0.05)
        assert after.lag_seconds == approx(before.lag_seconds, rel=0.2)


def test_a_page_with_more_sources_than_the_limit_is_reported():
    fuser, small = Fuser(), Fuser(FusionSettings(limits=Limits(sources_per_entity=2)))
    fuser.ingest(Reports(["e"] * 300, [f"s{n}" for n in range(300)], np.arange(300.0), np.arange(300.0)))
    refusals = small.load(fuser.dump(fuser.keys()))
    small.report("e", "s0", 1.5, 400.0)
    assert [refusal.reason for refusal in refusals] == ["sources_per_entity"]


def test_only_a_report_that_is_held_has_exact_repeats():
    fuser, times = Fuser(), [10.0, 40.0, 20.0, 30.0]
    for time in [*times, 10.0, 40.0]:
        fuser.report("e", "a", 1.5, time)
    assert (fuser.ratings()[0].reports, fuser.counters()["duplicates"]) == (len(times), 2)


@pytest.mark.parametrize("kind", ["number", "label"])
def test_distinct_reports_all_count_in_any_order(kind):
    chance, fuser = np.random.default_rng(0), Fuser(FusionSettings(AttributeSettings(kind=kind)))
    times = np.arange(3_000.0)[np.argsort(np.arange(3_000) + chance.normal(0, 60, 3_000))]
    entities, sources = chance.choice(list("xy"), 3_000).tolist(), chance.choice(list("abc"), 3_000).tolist()
    fuser.ingest(Reports(entities, sources, (times // 25 % 3).tolist(), times))
    assert {rating.source: rating.reports for rating in fuser.ratings()} == {
        s: sources.count(s) for s in "abc"
    }


def test_freeing_idle_sources_leaves_the_others_as_they_were():
    settings, reports = (
        FusionSettings(AttributeSettings(expire_after=1e6)),
        simulate(20, 4, 30, seed=1).reports,
    )
    fuser, start = Fuser(settings), reports.time[0]
    fuser.report("gone", "early", "word", start - 1e6, "brief")
    fuser.report(reports.entity[0], "early", reports.value[0], start - 1e6)
    fuser.set_features("early", {"age": 3})
    fuser.ingest(reports)
    ratings = [rating[:-1] for rating in fuser.ratings() if rating.source != "early"]
    assert fuser.tick(reports.time[-1]) == [("gone", "brief")]
    assert [rating[:-1] for rating in fuser.ratings()] == ratings
    assert (fuser.attributes(), fuser.features) == ([""], {})
    assert {report.source for report in fuser.explain(reports.entity[0]).reports} == set(reports.source)
    assert fuser.counters()["reports"] == len(reports) + 1


@pytest.mark.slow
def test_state_opens_after_fields_of_the_engines_records_are_added_dropped_and_reordered(veteran, tmp_path):
    """The other engine has a field more in each record, and all in reverse. State goes there and back."""
    other_layout.write(veteran, tmp_path / "ours")
    command = [sys.executable, other_layout.__file__, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    for name in ("reopened", "theirs"):
        heir, layout, expected = other_layout.read(tmp_path / name)
        assert layout != Fuser.layout
        assert summary(heir) == expected
        assert name == "theirs" or expected == summary(veteran)
