"""SLiMFast's priors and its choice of learner feed the fusion of values that change."""

from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Fuser, Reports
from streamfuse.analysis.simulate import SourceProfile, simulate

TRAITS = {"fibre": (0.05, 3.0, 0.05), "radio": (0.4, 25.0, 0.5)}


def linked_fuser(every_change=False):
    fuser = Fuser(every_change=every_change)
    for link in TRAITS:
        for name in (*range(4), "new"):
            fuser.set_features(f"{link}-{name}", {"link": link})
    return fuser


def feeds(kind):
    profiles = [
        SourceProfile(f"{link}-{index}", *traits) for link, traits in TRAITS.items() for index in range(4)
    ]
    return simulate(entities=10, sources=profiles, updates=100, kind=kind).reports


@pytest.mark.parametrize("kind", ["number", "label"])
def test_a_new_source_starts_like_those_with_its_features(kind):
    fuser, reports = linked_fuser(), feeds(kind)
    fuser.ingest(reports)
    for link in TRAITS:
        fuser.report("new", f"{link}-new", reports.value[-1], reports.time[-1])
    fibre, radio = (next(each for each in fuser.ratings() if each.source == f"{link}-new") for link in TRAITS)
    assert fibre.reliability > radio.reliability + 0.05
    assert fibre.lag_seconds < radio.lag_seconds / 2
    assert fibre.miss_rate < radio.miss_rate - 0.15
    (report,) = fuser.learners()
    assert report.weights["link=fibre"] > 0 > report.weights["link=radio"]


def test_batches_change_no_answer():
    reports = feeds("number").rows_from(0, 2_000)
    reports = replace(
        reports, source=[*reports.source[:1_500], *(s.replace("0", "new") for s in reports.source[1_500:])]
    )

    def answers(size):
        fuser = linked_fuser(every_change=True)
        for start in range(0, len(reports), size):
            fuser.ingest(reports.rows_from(start, start + size))
        return list(fuser.drain()), fuser.ratings()

    assert answers(7) == answers(2_000)


def test_erm_is_chosen_where_the_consensus_is_wrong():
    random, rows = np.random.default_rng(0), []
    for step in range(400):
        truth, wrong = (
            f"colour {colour}" for colour in random.choice(["red", "green", "blue", "pink"], 2, replace=False)
        )
        rows += [("lamp", f"bloc-{member}", wrong, 60.0 * step) for member in range(4)]
        rows += [("lamp", "good", truth, 60.0 * step)]
        rows += [("lamp", None, truth, 60.0 * step)] * (step >= 390)
    fuser = Fuser()
    fuser.ingest(Reports(*zip(*rows, strict=True)))
    fuser.revisit()
    assert fuser.learners()[0][1:3] == ("erm", "cross_validation")
    assert max(fuser.ratings(), key=lambda rating: rating.accuracy).source == "good"
