"""Whole kinds of fault that fool simple fusers, each in sizes that vary by seed."""

import numpy as np
import pytest

from streamfuse import AttributeSettings, Fuser, FusionSettings, Reports
from tests.engine.world import START, ratings, reasons, send


class Feed:
    """Sources that are polled in turn, in a unit and with a period that depend on the seed."""

    def __init__(self, seed):
        self.rng, self.fuser, self.turn = np.random.default_rng(seed), Fuser(), 0
        self.unit = 10.0 ** int(self.rng.integers(-4, 5))
        self.period = float(self.rng.choice([0.5, 1, 10, 60]))
        self.count = (3, 5, 4, 7)[seed % 4]
        self.sources = [f"s{index}" for index in self.rng.permutation(self.count)]
        self.minority = sorted(self.sources)[: (self.count - 1) // 2]
        self.majority = sorted(self.sources)[len(self.minority) :]

    @property
    def now(self):
        return START + self.turn * self.period

    def near(self, level, noise):
        return {source: level + self.rng.normal(0, noise) for source in self.sources}

    def play(self, rounds, ahead=None, entity="e"):
        """Each round has a value for each source that speaks. Returns the value after the last, in units."""
        rows = []
        for values in rounds:
            self.turn += 1
            for place, (source, value) in enumerate(values.items()):
                time = self.now + self.period * place / 20 + (ahead or {}).get(source, 0)
                rows.append((source, value * self.unit if isinstance(value, float) else value, time))
        self.fused = send(self.fuser, rows, entity)
        return self.fused.value / self.unit if isinstance(self.fused.value, float) else self.fused.value


@pytest.fixture(params=range(4))
def feed(request):
    return Feed(request.param)


@pytest.mark.parametrize("history", [3, 40])
def test_a_bad_print_after_a_lull_is_ignored(feed, history):
    feed.play(feed.near(250, 0.03) for _ in range(history))
    feed.turn += int(10 ** feed.rng.uniform(1, 6))
    for source in feed.minority:
        assert feed.play([{source: float(feed.rng.choice([0, 25, 275, 25_000, -250]))}]) == pytest.approx(
            250, abs=0.5
        )


@pytest.mark.parametrize("since", [0, 30])
def test_a_fast_clock_gains_nothing_and_is_shown(feed, since):
    fast, skew = feed.minority[0], feed.period * feed.rng.uniform(20, 500)
    for turn in range(100):
        values = feed.near(20 + turn / 50, 0.05)
        values[fast] += 5 * (turn >= since)
        value = feed.play([values], {fast: skew * (turn >= since)})
        assert turn < 3 or value == pytest.approx(20 + turn / 50, abs=0.25)
    assert ratings(feed.fuser)[fast].skew_seconds == pytest.approx(skew, rel=0.15)


@pytest.mark.parametrize("before", [0, 1, 30])
def test_one_stamp_in_the_future_freezes_nothing(feed, before):
    for turn in range(before + 30):
        ahead = {feed.sources[0]: 1800.0} if turn == before else None
        value = feed.play([feed.near(turn / 2, 0.05)], ahead)
        assert turn < before + 3 or value == pytest.approx(turn / 2, abs=0.6)
        feed.play([dict.fromkeys(feed.sources, 1.0)], entity="other")
        feed.fuser.tick(feed.fuser.newest_time)
        assert feed.fuser.get("other").time < feed.now + feed.period
    assert reasons(feed.fuser)[feed.sources[0]] in (None, "stale")


def test_since_recovers_from_a_stamp_in_the_future(feed):
    feed.play(feed.near(5, 0.05) for _ in range(20))
    feed.play([feed.near(5, 0.05)], {feed.sources[0]: 3600.0})
    feed.play(feed.near(5, 0.05) for _ in range(10))
    assert feed.fused.since < feed.now + feed.period


@pytest.mark.parametrize("flips", [0, 10])
def test_a_lone_dissenter_loses_to_those_who_keep_saying_otherwise(feed, flips):
    for flip in range(flips):
        feed.play([dict.fromkeys(feed.sources, ("up", "down")[flip % 2])] * 7)
    feed.play([dict.fromkeys(feed.sources, "up")] * 20)
    dissent = dict.fromkeys(feed.sources, "up") | {feed.sources[-1]: "down"}
    feed.play([dissent] * 2)
    assert {feed.play([dissent]) for _ in range(20)} == {"up"}


@pytest.mark.parametrize("noise", [0.0, 0.0005])
def test_a_frozen_minority_is_stuck_and_left_behind(feed, noise):
    frozen = dict.fromkeys(feed.minority, 1.0)
    feed.play(feed.near(1, noise) for _ in range(60))
    assert feed.play(feed.near(1 - turn / 500, noise) | frozen for turn in range(41)) == pytest.approx(
        0.92, abs=0.006
    )
    states = {source: rating.state for source, rating in ratings(feed.fuser).items()}
    assert states == dict.fromkeys(feed.majority, "ok") | dict.fromkeys(frozen, "stuck")
    assert {reasons(feed.fuser)[source] for source in frozen} == {"stuck"}


@pytest.mark.parametrize("rate", [0.002, 0.02])
def test_the_quietest_source_is_not_followed_when_it_drifts(feed, rate):
    best, drifts = feed.sources[0], np.r_[np.zeros(200), np.arange(0, 2, rate)]
    rounds = [feed.near(1000, 0.1) | {best: 1000 + drift + feed.rng.normal(0, 0.01)} for drift in drifts]
    feed.play(rounds[:-10])
    assert np.mean([feed.play([each]) for each in rounds[-10:]]) == pytest.approx(1000, abs=0.2)
    for source, rating in ratings(feed.fuser).items():
        assert rating.bias > 0 if source == best else abs(rating.bias) < 0.15 * feed.unit


@pytest.mark.parametrize("reports", [12, 50])
def test_devices_that_spoke_once_long_ago_lose_to_a_new_one(feed, reports):
    feed.play([dict.fromkeys(feed.sources, 1000)])
    feed.turn += 40_000
    feed.play({"new": 50_000 + turn} for turn in range(reports))
    assert feed.fused.value == 50_000 + reports - 1


@pytest.mark.parametrize("slower", [20, 300])
def test_a_quick_source_is_followed_between_the_reports_of_slow_ones(feed, slower):
    quick, last = feed.sources[0], int(slower * 3.9)
    rounds = [
        {
            source: value
            for source, value in feed.near(20 + turn / 100, 0.003).items()
            if source == quick or turn % slower == 0
        }
        for turn in range(last + 1)
    ]
    assert feed.play(rounds) == pytest.approx(20 + last / 100, abs=0.05)


@pytest.mark.parametrize("outlier", [97.0, -3.0, 1e9])
def test_a_steady_outlier_is_outside_the_interval_and_rated_last(feed, outlier):
    values = {source: feed.rng.uniform(4.1, 4.2) for source in feed.sources} | {feed.minority[0]: outlier}
    feed.play([values])
    for _ in range(40):
        assert 4.1 <= feed.play([values]) <= 4.2
        assert feed.fused.status == "disputed" or not feed.fused.low <= outlier * feed.unit <= feed.fused.high
    assert feed.minority[0] not in feed.fused.sources
    assert reasons(feed.fuser)[feed.minority[0]] in ("outlier", "stuck")
    assert min(feed.fuser.ratings(), key=lambda rating: rating.reliability).source == feed.minority[0]


def test_learned_biases_do_not_outlast_agreement(feed):
    biases = feed.near(0, 0.5)
    feed.play(
        {source: value + biases[source] for source, value in feed.near(10, 0.02).items()} for _ in range(100)
    )
    for _ in range(5):
        feed.play([dict.fromkeys(feed.sources, 10.0)])
        assert (feed.fused.value, feed.fused.status) == (10 * feed.unit, "ok")


@pytest.mark.parametrize("base", [289_000_000, 2**53 + 1, 2**63 - 9999])
@pytest.mark.parametrize("lag", [1, 6])
def test_a_height_that_most_nodes_agree_on_is_exact_though_one_lags(feed, base, lag):
    heights = [base + height for height in np.cumsum(feed.rng.integers(1, 6, 70)).tolist()]
    rounds = [
        dict.fromkeys(feed.sources, now) | {feed.minority[0]: then}
        for now, then in zip(heights[lag:], heights, strict=False)
    ]
    feed.play(rounds[:-10])
    for values in rounds[-10:]:
        send(feed.fuser, [(source, value, feed.now + feed.period) for source, value in values.items()])
        feed.turn += 1
        assert feed.fuser.get("e").value == max(values.values())


@pytest.mark.parametrize(("right", "wrong"), [(100.5, 9000.5), ("up", "down")])
@pytest.mark.parametrize("count", [30, 200])
def test_a_fifth_of_a_crowd_does_not_win_by_speaking_last(count, right, wrong):
    rows = [
        (f"s{index}", wrong if index >= 0.8 * count else right, START + turn + index / 1000)
        for turn in range(5)
        for index in range(count)
    ]
    assert send(Fuser(), rows).value == right


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_repeat_stamped_in_the_future_does_not_freeze_its_source(feed, count):
    feed.sources = feed.sources[:count]
    feed.play([feed.near(100, 0)] * 30)
    feed.play([feed.near(100, 0)], {feed.sources[0]: 3600.0})
    assert feed.play(feed.near(101 + turn, 0) for turn in range(10)) == pytest.approx(110)
    assert set(feed.fused.sources) == set(feed.sources)


def test_a_known_truth_stamped_in_the_future_does_not_block_later_ones(feed):
    feed.play([feed.near(100, 0)] * 30)
    feed.fuser.truth("e", 100 * feed.unit, feed.now + 86_400)
    for truth in (101, 99, 102, 98, 103):
        feed.play([feed.near(100, 0)] * 5)
        fused = feed.fuser.truth("e", truth * feed.unit, feed.now + feed.period / 2)
    assert fused.value == truth * feed.unit


def test_a_shadow_that_goes_on_alone_silences_nobody(feed):
    feed.fuser = Fuser(FusionSettings(AttributeSettings(shadow_sources=("shadow",))))
    value = feed.play(feed.near(100, 0.1) | {"shadow": 100.0} for _ in range(30))
    assert feed.play({"shadow": 500.0 + turn} for turn in range(30)) == pytest.approx(value, abs=0.3)


# An account of every source


@pytest.mark.parametrize("value", [7.5, "up"])
def test_the_only_voter_has_all_the_weight(feed, value):
    feed.play(
        feed.near(turn / 10, 0.01) if value == 7.5 else dict.fromkeys(feed.sources, f"v{turn // 3}")
        for turn in range(40)
    )
    feed.play([dict.fromkeys(feed.sources), {"s0": value}])
    assert feed.fuser.explain("e").sources[0][::2] == ("s0", 1.0)


@pytest.mark.parametrize(("old", "new"), [(7.5, 9.5), ("up", "down")])
def test_sources_that_have_yet_to_speak_of_a_change_are_not_stuck(feed, old, new):
    feed.play([dict.fromkeys(feed.sources, old)] * 30)
    feed.play([dict.fromkeys(feed.majority, new)])
    assert "stuck" not in reasons(feed.fuser).values() and feed.fused.status != "disputed"


@pytest.mark.parametrize("skew", [3600, -3600])
def test_of_two_sources_whose_clocks_differ_neither_is_silent(feed, skew):
    feed.sources = ["a", "b"]
    feed.play((feed.near(turn, 0.1) for turn in range(60)), {"a": skew})
    assert {rating.state for rating in feed.fuser.ratings()} == {"ok"}


def test_explain_gives_each_source_a_weight_or_a_reason(feed):
    settings = AttributeSettings(shadow_sources=("shadow",))
    feed.fuser, good = Fuser(FusionSettings(settings)), [f"good{index}" for index in range(5)]
    for turn in range(60):
        values = {
            source: turn + feed.rng.normal(0, 0.1) for source in (*good, "shadow", "silent", "withdrawn")
        }
        values |= {"stuck": float(min(turn, 20)), "outlier": turn + 500.0 * (turn > 20)}
        if turn > 20:
            del values["silent"]
            values["withdrawn"] = None
        feed.play([values])
    accounts = feed.fuser.explain("e").sources
    assert sum(account.weight for account in accounts) == pytest.approx(1, abs=0.01)
    assert {account.source for account in accounts} == {*values, "silent"}
    for account in accounts:
        assert (account.weight > 0) == (account.reason is None)
        assert account.reason in ((None, "stale") if account.source in good else (account.source,))


@pytest.mark.parametrize("value", [7.5, "up"])
def test_sources_that_have_just_agreed_all_have_weight(feed, value):
    other = 8.5 if value == 7.5 else "down"
    for flip in range(21):
        feed.play([dict.fromkeys(feed.sources, (value, other)[flip % 2])] * 5)
    assert set(reasons(feed.fuser).values()) == {None}


@pytest.mark.parametrize("value", [7.5, "up"])
@pytest.mark.parametrize("static", [False, True])
def test_a_rating_that_is_only_a_prior_is_null(value, static):
    fuser = Fuser(FusionSettings(AttributeSettings(static=static)))
    for entity in range(20):
        send(fuser, [("alone", value, START + turn) for turn in range(3)], f"e{entity}")
    (rating,) = fuser.ratings()
    assert (rating.reliability, rating.noise, rating.accuracy, rating.bias, rating.lag_seconds) == (None,) * 5


def test_ratings_rank_sources_by_their_noise_on_a_steady_value(feed):
    noises = dict(zip(feed.sources, [0.1, 0.1, 0.4, 1.6, 0.1, 0.4, 1.6], strict=False))
    feed.play(
        {source: 50 + feed.rng.normal(0, noise) for source, noise in noises.items()} for _ in range(600)
    )
    rated = ratings(feed.fuser)
    for source, noise in noises.items():
        assert noise / 6 < rated[source].noise / feed.unit < noise * 3
        assert all(
            rated[source].reliability > rated[other].reliability for other in noises if noises[other] > noise
        )


@pytest.mark.parametrize("signal", ["wave", "walk"])
@pytest.mark.parametrize("noise", [0.2, 1.0])
def test_a_noisy_source_that_is_an_hour_late_does_not_outrank_an_exact_one(feed, signal, noise):
    feed.period, late = 600.0, 6
    path = 8 * np.sin(np.arange(700) / 23) if signal == "wave" else np.cumsum(feed.rng.normal(0, 0.3, 700))
    exact, slow = feed.sources[:2]
    feed.play(
        feed.near(now, 0.2) | {exact: now, slow: then + feed.rng.normal(0, noise)}
        for now, then in zip(path[late:].tolist(), path.tolist(), strict=False)
    )
    rated = ratings(feed.fuser)
    assert rated[exact].reliability > rated[slow].reliability and rated[exact].noise < rated[slow].noise


@pytest.mark.parametrize("kind", ["number", "label"])
@pytest.mark.parametrize("seed", range(3))
def test_copiers_of_fixed_facts_are_found_and_count_once(seed, kind):
    rng, fuser = np.random.default_rng(seed), Fuser(FusionSettings(AttributeSettings(static=True)))
    truths, rows = rng.integers(0, 50, 600).tolist(), []
    spell = (lambda number: f"v{number}") if kind == "label" else (lambda number: 100.5 + 10 * number)
    copiers, independent = ["origin", "copy1", "copy2"], ["a", "b", "c", "d"]
    for entity, truth in enumerate(truths):
        said = {source: truth if rng.random() < 0.85 else rng.integers(0, 50) for source in independent}
        said |= dict.fromkeys(copiers, truth if rng.random() < 0.6 else rng.integers(0, 50))
        rows += [(f"e{entity}", source, spell(int(value)), START + entity) for source, value in said.items()]
    fuser.ingest(Reports(*map(list, zip(*rows, strict=True))))
    fuser.revisit()
    rated = ratings(fuser)
    assert sum(rated[source].copies in copiers for source in copiers) == 2
    assert not any(rated[source].copies for source in independent)
    rows = [(source, spell(7 if source in copiers else 9), START + 999) for source in (*copiers, "a", "b")]
    assert send(fuser, rows, "contested").value == spell(9)
