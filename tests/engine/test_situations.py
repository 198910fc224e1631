"""What real feeds do, each on default settings and with varied units, periods, histories and noise."""

import numpy as np
import orjson
import pytest
from pytest import approx

from streamfuse import Fuser, Reports
from streamfuse.analysis.simulate import simulate
from streamfuse.config import Settings
from tests.engine.scene import Scene

pytestmark = pytest.mark.parametrize("seed", range(9))
STREETS = [
    "Monet Road",
    "Degas Lane",
    "Klimt Square",
    "Goya Drive",
    "Vermeer Court",
    "Munch Way",
    "Miro Hill",
]


def label_history(scene, labels, hold=4, changes=12):
    for change in range(changes):
        for _ in range(hold):
            scene.round(labels[change % len(labels)])


def test_a_source_that_stops_turns_silent_and_if_all_stop_the_value_turns_stale(seed):
    scene = Scene(seed).history()
    for value in np.linspace(20, 23, 16).tolist():
        scene.round({"A": value, "B": value}, 0.03)
    assert scene.value == approx(23, abs=0.15)
    assert scene.states() == {"A": "ok", "B": "ok", "C": "silent"}
    standing = scene.fused
    scene.fuser.drain()
    scene.fuser.tick(scene.time + 2 * scene.period)
    assert not len(scene.fuser.drain())
    scene.fuser.tick(scene.time + 30 * scene.period)
    [stale] = scene.fuser.drain()
    assert (stale.value, stale.status) == (standing.value, "stale")


def test_feeds_that_send_only_on_change_do_not_turn_stale(seed):
    scene = Scene(seed)
    scene.period = 60
    for gate in scene.rng.permutation(["A3", "C40", "D7", "B2", "E15", "A21", "C9", "F1"]).tolist():
        scene.time += scene.rng.exponential(300) * (seed % 2)
        scene.round(gate)
    scene.round("B12")
    scene.fuser.tick(scene.time + 7200)
    assert (scene.value, scene.fused.status) == ("B12", "ok")


def test_a_stuck_source_is_left_behind_and_counts_again_once_it_recovers(seed):
    scene = Scene(seed).history(18.0)
    for value in np.linspace(18, 24, 30).tolist():
        scene.round({"A": value + scene.rng.normal(0, 0.03), "B": value + scene.rng.normal(0, 0.03), "C": 18})
    assert scene.value == approx(24, abs=0.15)
    assert scene.states()["C"] == "stuck"
    assert "C" not in scene.fused.sources
    for value in (24 + np.cumsum(scene.rng.normal(0, 0.2, 15))).tolist():
        scene.round(value, 0.01)
    assert scene.states()["C"] == "ok"
    assert "C" in scene.fused.sources


def test_a_value_that_all_hold_flags_nobody(seed):
    scene = Scene(seed).history(0.5)
    for _ in range(60):
        scene.round(0.0)
    assert (scene.value, scene.fused.status) == (0.0, "ok")
    assert set(scene.states().values()) == {"ok"}


@pytest.mark.parametrize("nonsense", [27.0, 0.0, 2000.0, -1e6])
@pytest.mark.parametrize(
    ("sources", "liars"), [("ABC", "A"), ("ABC", "C"), ("ABCDE", "AB"), ("ABCDEFG", "ABD")]
)
def test_nonsense_from_a_minority_never_moves_the_value(seed, nonsense, sources, liars):
    scene = Scene(seed, sources).history()
    for lying in [True, False, False, *[True] * 12, False]:
        honest = {source: 20 + scene.rng.normal(0, 0.03) for source in sources}
        for value in scene.round(honest | dict.fromkeys(liars * lying, nonsense)):
            assert value == approx(20, abs=0.3)


def test_a_crash_that_all_report_is_followed_at_no_cost_in_trust(seed):
    scene = Scene(seed, "ABCDE").history(1.0, step=0.002, noise=0.0003)
    before = {source: scene.rating(source).reliability for source in scene.sources}
    for value in (0.6, 0.2, 0.01, 0.01, 0.01):
        scene.round(value, 0.0003)
        assert scene.value == approx(value, abs=0.002)
    assert all(scene.rating(source).reliability > before[source] - 0.05 for source in scene.sources)


def test_a_source_that_is_always_first_and_right_is_followed_at_once(seed):
    scene = Scene(seed)
    for value in scene.path(20, 0.5):
        scene.time += scene.period * scene.rng.uniform(1, 3)
        for source, lag in {"A": 0, "B": 0.3, "C": 0.6}.items():
            scene.send(source, value + scene.rng.normal(0, 0.02), scene.time + lag * scene.period)
    scene.send("A", 20.7, scene.time + 2 * scene.period)
    assert (scene.value, scene.fused.status) == (approx(20.7, abs=0.05), "unconfirmed")


@pytest.mark.parametrize("behind", [2, 5])
def test_a_slow_source_does_not_take_the_value_back(seed, behind):
    scene = Scene(seed)
    path = scene.path(20, 0.5, 240)
    for now in range(behind, len(path)):
        values = scene.round({"A": path[now], "B": path[now], "C": path[now - behind]}, 0.02)
        assert now < 30 or values[-1] == approx(path[now], abs=0.15)
    lag = scene.rating("C").lag_seconds - scene.rating("A").lag_seconds
    assert lag == approx(behind * scene.period, abs=scene.period)


def test_the_papers_two_tables(seed):
    def belief_in_4444(*rows):
        scene = Scene(seed)
        for number in scene.rng.integers(1000, 9999, 10 * (seed % 4)).tolist():
            scene.round(f"555-{number}")
        for row in rows:
            scene.round({source: f"555-{number}" for source, number in zip("ABC", row, strict=True)})
        fused = scene.fused
        return fused.value, dict([(fused.value, fused.confidence), *fused.alternatives]).get("555-4444", 0)

    value, first = belief_in_4444((4444, 8566, 4444), (8566, 1234, 4444), (1234, 1234, 4444))
    _, second = belief_in_4444((8566, 8566, 8566), (1233, 1234, 1234), (1234, 1234, 4444))
    assert value == "555-1234"
    assert second > 3 * first


@pytest.mark.parametrize("jumper", "AB")
def test_of_two_sources_the_one_that_jumps_a_thousandfold_is_disputed(seed, jumper):
    scene = Scene(seed).history()
    for _ in range(10):
        scene.round({"A": 20.0, "B": 20.0}, 0.03)
    for _ in range(3):
        scene.round({"A": 20.0, "B": 20.0} | {jumper: 20_000.0}, 0.03)
        assert (scene.value, scene.fused.status) == (approx(20, abs=0.2), "disputed")


@pytest.mark.parametrize(("step", "noise"), [(0, 0), (0, 0.03), (0.1, 0.03)])
def test_the_value_does_not_jump_when_an_offset_source_drops_out(seed, step, noise):
    scene = Scene(seed)
    for value in scene.path(21, step):
        scene.round({"A": value - 1, "B": value, "C": value + 1}, noise)
    for _ in range(30):
        assert scene.round({"A": 20.0, "B": 21.0}, noise)[-1] == approx(21, abs=0.25)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_source_gains_nothing_by_repeating_itself(seed, noise):
    scene = Scene(seed).history()
    for _ in range(6):
        scene.round({"A": 20.0, "B": 20.0}, noise)
        for moment in np.linspace(0.15, 0.99, 100).tolist():
            scene.send("C", 25 + scene.rng.normal(0, noise), scene.time + moment * scene.period)
            assert scene.value == approx(20, abs=0.2)


def test_three_copiers_of_numbers_lose_to_two_good_sources(seed):
    scene = Scene(seed)
    for value in scene.path(20, 0.5, 100):
        copied = value + scene.rng.normal(0, 0.03) + (scene.rng.random() < 0.2) * scene.rng.normal(0, 1)
        good = {source: value + scene.rng.normal(0, 0.03) for source in "AB"}
        scene.round(good | dict.fromkeys("XYZ", copied))
    scene.round({"A": 20.1, "B": 20.12} | dict.fromkeys("XYZ", 21.0))
    assert scene.value == approx(20.1, abs=0.15)
    assert [scene.rating(source).copies in set("XYZ") for source in "ABXYZ"].count(True) == 2
    assert scene.rating("A").copies is scene.rating("B").copies is None


def test_three_copiers_of_labels_lose_to_two_good_sources(seed):
    scene = Scene(seed)

    def claim(truth, error_rate):
        return str(scene.rng.choice(STREETS)) if scene.rng.random() < error_rate else truth

    for turn in range(300):
        truth = STREETS[turn // 5 % len(STREETS)]
        scene.round(
            {"A": claim(truth, 0.04), "B": claim(truth, 0.04)} | dict.fromkeys("XYZ", claim(truth, 0.3))
        )
    scene.round({"A": STREETS[4], "B": STREETS[4]} | dict.fromkeys("XYZ", STREETS[1]))
    assert scene.value == STREETS[4]


@pytest.mark.parametrize("marker", ["unavailable", "NaN", None, float("nan")])
def test_a_null_withdraws_a_value_and_is_never_zero(seed, marker):
    scene = Scene(seed).history(21.3, noise=0.1)
    scene.round({"A": 21.0, "B": f"{21.2 * scene.unit:.6f}", "C": marker})
    assert scene.value == approx(21.1, abs=0.15)
    assert "C" not in scene.fused.sources
    scene.round(marker)
    assert scene.value is None


def test_a_report_from_years_ahead_is_rejected_and_later_ones_count(seed):
    scene = Scene(seed).history()
    times = {25.0: scene.time + (seed + 1) * 4e7, 20.2: scene.time + scene.period}
    payloads = [
        orjson.dumps({"entity": "e", "source": source, "value": float(value * scene.unit), "time": time})
        for value, time in times.items()
        for source in "ABC"
    ]
    decoded = Settings().decoder().reports(payloads, now=scene.time)
    assert [rejection.row for rejection in decoded.rejections] == [0, 1, 2]
    scene.fuser.ingest(decoded.reports)
    assert scene.value == approx(20.2, abs=0.05)


def test_a_duplicate_or_a_very_late_report_changes_nothing(seed):
    scene = Scene(seed).history()
    scene.round({"A": 20.1, "B": 20.15, "C": 20.05})
    scene.fuser.drain()
    before = scene.fused
    scene.send("A", 20.1)
    scene.send("B", 17.0, scene.time - 20.5 * scene.period)
    assert scene.fused == before
    assert not len(scene.fuser.drain())


def test_spellings_of_one_value_back_it_together(seed):
    scene = Scene(seed, "ABCDE")
    label_history(scene, STREETS)
    spellings = ["Picasso Street", "picasso street ", "Pic. St."]
    claims = scene.rng.permutation([*spellings, "Seurat Ave.", "Seurat Ave."]).tolist()
    scene.round(dict(zip(scene.sources, claims, strict=True)))
    assert scene.value in spellings


def test_gates_that_look_alike_stay_different_values(seed):
    scene = Scene(seed, "ABCDE")
    label_history(scene, ["A3", "C40", "D7", "B12"])
    scene.round("B13")
    assert scene.value == "B13"
    scene.round(dict(zip("ABCDE", ["B12", "B14", "C7", "C7", "C7"], strict=True)))
    assert scene.value == "C7"


def test_an_agreed_whole_number_is_published_exactly(seed):
    scene = Scene(seed, "ABCD")
    scene.unit, score = 1, 0
    for turn in range(80):
        score += int(scene.rng.choice([0, 0, 3, 7]))
        scene.round({"A": score, "B": score, "C": score, "D": score + int(scene.rng.random() < 0.2)})
        assert turn < 30 or scene.value == score


def test_units_and_neighbours_change_no_answer(seed):
    feeds = simulate(entities=2, sources=5, updates=60, seed=seed).reports

    def answers(unit=1.0, clock=1.0, neighbour=1.0):
        values = feeds.value * np.where(np.array(feeds.entity) == "entity-0", unit, neighbour)
        fuser = Fuser(every_change=True)
        fuser.ingest(Reports(feeds.entity, feeds.source, values, (feeds.time - feeds.time[0]) * clock))
        return {
            fused.time / clock: fused.value / unit for fused in fuser.drain() if fused.entity == "entity-0"
        }

    plain = answers()
    for other in (answers(unit=2**-10, neighbour=2**-10), answers(clock=2**6), answers(neighbour=2**20)):
        gaps = [abs(plain[time] - other[time]) for time in plain.keys() & other.keys()]
        assert len(gaps) > 0.95 * len(plain)
        assert np.mean(gaps) < 0.01


def test_a_lone_source_is_believed(seed):
    scene = Scene(seed, "A")
    for value in [*scene.path(20, 0.5), 2000.0, 0.0, 0.0, 20.0]:
        scene.round(value)
        assert (scene.fused.value, scene.fused.status) == (value * scene.unit, "ok")
    scene = Scene(seed, "A")
    for label in scene.rng.choice(STREETS, 60).tolist():
        scene.round(label)
        assert scene.value == label
