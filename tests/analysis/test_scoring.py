"""The baselines and the scores, against slow and obvious versions."""

import math
import statistics
from collections import Counter
from functools import cache

import numpy as np
import pytest

from streamfuse import Reports
from streamfuse.analysis import baselines, scoring
from streamfuse.analysis.columns import Codebook
from streamfuse.analysis.simulate import SourceProfile, simulate


def timeline(*pairs, entity="e"):
    times, values = zip(*pairs, strict=True)
    return Reports([entity] * len(pairs), [None] * len(pairs), list(values), list(times))


def tracks(*rows):
    book = Codebook(rows[0])
    return [book.track(each) for each in rows]


def slow_consensus(reports, timeout):
    latest, answers = {}, {}
    for entity, source, value, time in zip(
        reports.entity, reports.source, reports.value, reports.time, strict=True
    ):
        own = latest.setdefault(entity, {})
        own.pop(source, None)
        own[source] = time, value
        live = [value for then, value in own.values() if time - then <= timeout and value is not None]
        if not live:
            answers[entity, time] = None
        elif isinstance(live[0], str):
            answers[entity, time] = Counter(reversed(live)).most_common(1)[0][0]
        else:
            answers[entity, time] = pytest.approx(statistics.median(live))
    return answers


@pytest.mark.parametrize("kind", ["number", "label"])
@pytest.mark.parametrize("timeout", [0, 40, math.inf])
def test_median_and_majority(kind, timeout):
    reports = simulate(3, 6, 40, kind=kind).reports
    reports.value = [None if row % 7 == 3 else value for row, value in enumerate(reports.value)]
    found = baselines.median(reports, timeout)
    keys = zip(found.entity, found.time, strict=True)
    assert dict(zip(keys, found.value, strict=True)) == slow_consensus(reports, timeout)


def test_last_update_skips_withdrawals():
    reports = Reports(["e"] * 4, list("abab"), [1.0, 2.0, None, 4.0], [0, 0, 1, 2])
    assert baselines.last_update(reports).value == [2.0, 4.0]


def test_fixed_lags_are_found_and_undone():
    made = simulate(5, [SourceProfile(name, 0.01, 0.001, 0.0) for name in "ab"], 100)
    made.reports.time = made.reports.time + 100 * (np.array(made.reports.source) == "b") + 1
    reports, truth = tracks(made.reports, made.truth)
    lags = baselines.fixed_lags(reports, truth, numeric=True)
    assert sorted(lags) == [pytest.approx(0, abs=2), pytest.approx(101, rel=0.2)]
    errors = [
        scoring.error(baselines.consensus(t, True), truth, True)
        for t in (baselines.aligned(reports, lags), reports)
    ]
    assert errors[0] < errors[1] / 3


def test_error_over_time_and_at_rows():
    truth, answers = timeline((0, 10), (10, 20), (30, 0)), timeline((2, 11), (14, 20), (50, 0))
    assert scoring.current_error(answers, truth) == pytest.approx((8 * 1 + 4 * 9) / 28)
    assert scoring.current_error(answers, truth, at_rows=True) == pytest.approx((9 + 20) / 2)
    assert math.isnan(scoring.current_error(timeline((0, 1), entity="other"), truth))


@pytest.mark.parametrize("seed", range(20))
def test_updates_match_as_the_longest_common_subsequence(seed):
    random = np.random.default_rng(seed)
    true, found = (tuple(np.cumsum(random.integers(1, 4, size)) % 4) for size in (7, 6))

    @cache
    def longest(a, b):
        if not a or not b:
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    answers, truth = tracks(*(timeline(*enumerate(map(float, values))) for values in (found, true)))
    matches = longest(true, found)
    assert scoring.score_updates(answers, truth, hindsight=True) == (matches / 6, matches / 7, matches / 6.5)


def test_a_live_answer_cannot_match_an_update_to_come():
    answers, truth = tracks(timeline((0, "a"), (1, "b")), timeline((0, "a"), (5, "b")))
    assert scoring.score_updates(answers, truth).recall == 0.5


def test_time_to_notice():
    truth = timeline((0, 0), (10, 5), (20, 9), (30, 2))
    answers, true = tracks(timeline((1, 0), (13, 5.2), (27, 9), (31, 4)), truth)
    assert scoring.time_to_notice(answers, true, tolerance=0.5) == 7
    assert scoring.time_to_notice(answers, true, tolerance=0.1) == math.inf
