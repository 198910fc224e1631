"""The Fuser as its users see it: kinds, controls, limits, truths and what it learns."""

import numpy as np
import pytest
from pytest import approx

from streamfuse import AttributeSettings, Fuser, FusionSettings, Limits, Reports
from streamfuse.analysis.baselines import median
from streamfuse.analysis.scoring import current_error
from streamfuse.analysis.simulate import simulate
from streamfuse.engine.records import Key
from tests.engine.scene import Scene


def fused_from(reports):
    fuser = Fuser(every_change=True)
    assert fuser.ingest(reports) == []
    return fuser


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_noise_misses_and_lags_are_learned(seed):
    world = simulate(entities=40, updates=150, seed=seed)
    before_the_end = int(np.searchsorted(world.reports.time, np.quantile(world.reports.time, 0.85)))
    ratings = {
        rating.source: rating for rating in fused_from(world.reports.rows_from(0, before_the_end)).ratings()
    }
    for source in world.sources:
        assert ratings[source.name].noise == approx(source.noise, rel=0.25 if source.lag < 30 else 1)
        assert ratings[source.name].miss_rate == approx(source.miss, abs=0.2)
    lags = [(source.lag, ratings[source.name].lag_seconds) for source in world.sources]
    assert np.corrcoef(np.log(lags).T)[0, 1] > 0.94


@pytest.mark.parametrize("kind", ["number", "label"])
def test_it_beats_the_median(kind):
    world = simulate(entities=20, kind=kind, seed=4)
    error = current_error(fused_from(world.reports).drain(), world.truth)
    assert error < 0.7 * current_error(median(world.reports), world.truth)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2987.24", "2987.24", "2987"], 2987.0),
        (["02134", "02134"], "02134"),
        (["0"], "0"),
        ([True], True),
        (["error", 4, 4], 4.0),
        ([7, "seven", "seven", 7], 7),
        ([None, "NaN", 3.5], 3.5),
    ],
)
def test_the_kind_follows_most_first_reports_and_labels_keep_their_type(values, expected):
    fuser = Fuser()
    fuser.ingest(
        Reports(["e"] * len(values), ["a"] * len(values), values, np.arange(len(values), dtype=float))
    )
    value = fuser.get("e").value
    assert (value, type(value)) == (expected, type(expected))


def test_a_change_of_kind_keeps_withdrawals_and_names_what_it_drops(caplog):
    fuser = Fuser()
    values = ["seven", None, "error", 1.5, 1.5, 1.5]
    fuser.ingest(Reports(list("aabccc"), ["s"] * 6, values, np.arange(6.0)))
    assert fuser.get("a").value is None
    assert fuser.get("c").low is not None
    assert "'error' from 's' for 'b' no longer counts" in caplog.text


def test_attributes_are_fused_and_rated_apart():
    fuser = Fuser(FusionSettings(attributes={"zip": AttributeSettings(kind="label")}))
    fuser.ingest(Reports(["e"] * 2, ["a"] * 2, [14.5, 2134], [1.0, 1.0], ["temperature", "zip"]))
    assert [(fused.attribute, fused.value, fused.low is None) for fused in fuser.drain()] == [
        ("temperature", 14.5, False),
        ("zip", 2134, True),
    ]
    assert [rating.attribute for rating in fuser.ratings(attribute="zip")] == ["zip"]


def test_bad_rows_and_rows_past_a_limit_are_refused_and_the_rest_count():
    limits = Limits(attributes=1, entities=2, sources=2)
    fuser = Fuser(FusionSettings(AttributeSettings(kind="number"), limits=limits))
    rows = [
        ("x", "a", 1.0, 1.0, ""),
        ("x", "a", "warm", 2.0, ""),
        ("x", "a", 1e31, 2.0, ""),
        ("x", "a", 1.0, float("nan"), ""),
        ("x", "a", 1.0, 2.0, "other"),
        ("y", "b", 2.0, 2.0, ""),
        ("z", "b", 2.0, 2.0, ""),
        ("x", "c", 2.0, 2.0, ""),
    ]
    refusals = fuser.ingest(Reports(*zip(*rows, strict=True)))
    reasons = {1: "value", 2: "value", 3: "time", 4: "attribute_limit", 6: "entity_limit", 7: "source_limit"}
    assert {refusal.row: refusal.reason for refusal in refusals} == reasons
    assert "'warm'" in refusals[0].detail
    assert [(fused.entity, fused.value) for fused in fuser.drain()] == [("x", 1.0), ("y", 2.0)]
    with pytest.raises(ValueError, match="warm"):
        fuser.report("x", "a", "warm", 3.0)
    with pytest.raises(ValueError, match="differ in length"):
        Reports(["x"], [], [], [])


def test_an_entity_past_its_limit_of_sources_forgets_the_quietest():
    fuser = Fuser(FusionSettings(limits=Limits(sources_per_entity=3)))
    for time, source in enumerate("abcde"):
        fuser.report("e", source, 1.0, float(time))
    assert {report.source for report in fuser.explain("e").reports} == set("cde")
    assert fuser.counters()["evictions"] == 2


def test_a_second_value_for_the_same_time_corrects_the_first():
    scene = Scene(0, "A").history()
    scene.send("A", 20.5)
    assert scene.value == 20.5


def test_a_late_report_lands_where_it_belongs():
    scene = Scene(0).history(step=0.5)
    scene.round({"A": 21.0, "B": 21.0}, 0.01)
    scene.round(21.8, 0.01)
    scene.send("C", 21.01, scene.time - scene.period)
    explanation = scene.fuser.explain("e")
    [late] = [report for report in explanation.reports if report.value == 21.01]
    assert explanation.updates[late.update].value == approx(21, abs=0.05)
    assert scene.value == approx(21.8, abs=0.05)


def test_since_is_when_the_value_changed():
    scene = Scene(0)
    for label in ["red"] * 5 + ["blue"] * 5 + ["green"] * 5:
        scene.round(label)
    assert scene.fused.since == approx(scene.time - 4 * scene.period, abs=scene.period)


def test_the_deadband_holds_back_small_changes():
    scene = Scene(0, deadband=1.0).history(step=0.05)
    scene.round(20.0, 0.01)
    scene.fuser.drain()
    published = []
    for value in np.linspace(20, 23.5, 70).tolist():
        scene.round(value, 0.01)
        published += [fused.value for fused in scene.fuser.drain()]
    assert 3 <= len(published) <= 4


def test_stale_after_expire_after_and_null_markers():
    scene = Scene(0, stale_after=100.0, expire_after=500.0, null_markers=(-999.0, "down"))
    scene.round({"A": 5.0, "B": -999.0, "C": " DOWN"})
    assert scene.fused.sources.keys() == {"A"}
    assert (scene.fuser.tick(scene.time + 99), scene.fused.status) == ([], "ok")
    assert (scene.fuser.tick(scene.time + 101), scene.fused.status) == ([], "stale")
    assert (scene.fuser.tick(scene.time + 501), scene.fused) == ([Key("e")], None)


def test_min_sources():
    scene = Scene(0, min_sources=3)
    scene.round({"A": "red", "B": "red"})
    assert scene.fused.status == "unconfirmed"
    scene.send("C", "red")
    assert scene.fused.status == "ok"


def test_a_shadow_source_is_rated_but_not_used():
    plain, shadowed = Scene(1, "AB"), Scene(1, "AB", shadow_sources=("S",))
    for turn, value in enumerate(np.cumsum(np.random.default_rng(5).normal(0, 1, 100)).tolist()):
        for scene in (plain, shadowed):
            scene.round(value, 0.05)
        shadowed.send("S", value + 0.4 * (-1) ** turn)
        assert shadowed.value == approx(plain.value, abs=0.05)
    assert shadowed.rating("S").state == "shadow"
    assert shadowed.rating("S").noise / shadowed.unit == approx(0.45, rel=0.3)


def test_a_declared_group_counts_once():
    claims = {"A": "red", "B": "red", "X": "blue", "Y": "blue", "Z": "blue"}
    assert Scene(0).round(claims)[-1] == "blue"
    assert Scene(0, groups=(("X", "Y", "Z"),)).round(claims)[-1] == "red"


def test_declared_transitions_resist_one_source_but_not_all():
    def reopening(**settings):
        scene = Scene(0, **settings)
        for label in ("planned", "open", "closed"):
            for source in "ABC":
                scene.round({source: label})
        return [scene.round({source: "open"})[0] for source in "ABC"], scene.answers[-3]

    table = {"planned": {"open": 1.0}, "open": {"closed": 1.0}, "closed": {"demolished": 1.0, "open": 0.001}}
    (values, first), (_, first_without) = reopening(transitions=table), reopening()
    assert (values[0], values[-1]) == ("closed", "open")
    assert first.confidence > dict([first_without[2:6:3], *first_without.alternatives]).get("closed", 0)


@pytest.mark.parametrize("prior", [{"steps": {3.0: 1.0, 7.0: 1.0}}, {"max_rate": 0.75}])
def test_priors_on_steps_resist_one_source_but_not_all(prior):
    def values_after(**settings):
        scene, score = Scene(0, **settings), 0.0
        scene.period, scene.stagger = 10.0, 0.5
        for step in [3, 7, 7, 3, 7] * 6:
            scene.round(score := score + step)
        return [value - score for value in scene.round(score + 10)]

    assert values_after()[0] > 0
    assert values_after(**prior)[::2] == [0, 10]


def test_scores_in_either_order_are_one_value():
    scene = Scene(0, either_order="-")
    assert scene.round({"A": "7-0", "B": "0-7", "C": "3-0"})[-1] == "7-0"
    assert scene.fused.sources.keys() == {"A", "B"}


def test_known_truths_correct_the_value_and_anchor_a_shared_bias():
    scene = Scene(0)
    for turn, value in enumerate(scene.path(20, 0.5, 80)):
        scene.round(value + 1, 0.05)
        if turn < 30:
            assert scene.fuser.truth("e", value, scene.time).value == value
    assert scene.value == approx(20, abs=0.15)
    assert scene.rating("A").bias == approx(1, abs=0.15)


def test_known_truths_anchor_a_shared_lag():
    def lag(with_truths):
        scene, rng = Scene(0), np.random.default_rng(0)
        for value in scene.path(20, 1, 300):
            scene.time += rng.uniform(30, 90)
            if with_truths:
                scene.fuser.truth("e", value, scene.time)
            for source in "ABC":
                scene.send(source, value + rng.normal(0, 0.02), scene.time + rng.uniform(19, 21))
        return scene.rating("A").lag_seconds

    assert lag(True) == approx(20, abs=3)
    assert lag(False) < 10


def test_a_fixed_fact_is_known_from_the_start():
    fuser = Fuser()
    assert fuser.truth("e", "red") is None
    assert fuser.report("e", "a", "blue", 5.0).value == "red"


def test_labels_that_no_window_holds_are_forgotten():
    fuser = Fuser()
    for start in range(0, 100_000, 5_000):
        turns = np.arange(start, start + 5_000)
        fuser.ingest(Reports(["e"] * 5_000, ["a"] * 5_000, [f"label {turn}" for turn in turns], turns * 1.0))
    assert fuser.get("e").value == "label 99999"
    assert len(fuser._catalog.vocabulary.labels) < 30_000


def test_deleted_entities_give_their_room_back():
    fuser, sizes = Fuser(), []
    for turn in range(8):
        reports = simulate(entities=300, updates=8, seed=turn, start=turn * 1e4).reports
        fuser.ingest(reports)
        kept = fuser.explain("entity-7")
        fuser.delete(key for key in fuser.keys() if key.entity != "entity-7")  # noqa: SIM118
        assert fuser.explain("entity-7") == kept
        sizes.append(len(fuser._store.streams))
    assert sizes[-1] < 2 * sizes[0]


def test_windows_stored_as_labels_are_rebuilt_when_the_kind_is_set_to_numbers():
    old, new = Fuser(), Fuser(FusionSettings(AttributeSettings(kind="number")))
    old.report("e", "a", "21", 1.0)
    new.load(old.dump(old.keys()))
    assert (new.get("e").value, new.counters()["reports"]) == (21.0, 1)


def test_peers_share_what_they_have_learned():
    veteran, newcomer = fused_from(simulate(entities=20, kind="label").reports), Fuser()
    for _ in range(2):
        newcomer.set_peers([veteran.experience()])
        for theirs, ours in zip(sorted(veteran.ratings()), sorted(newcomer.ratings()), strict=True):
            assert (ours.reports, ours.accuracy) == (theirs.reports, approx(theirs.accuracy, abs=0.02))


def test_first_reports_that_are_near_each_other_agree():
    scene = Scene(0)
    scene.round({"A": 14.2, "B": 14.0})
    assert 13.5 < scene.fused.low <= 14.0 < 14.2 <= scene.fused.high < 15
    scene.send("C", 41.0)
    assert 13.5 < scene.fused.low <= 14.0 < 14.2 <= scene.fused.high < 15
    assert scene.fused.status == "ok"
    assert scene.fused.sources.keys() == {"A", "B"}


def test_a_label_published_before_the_kind_turned_to_numbers_is_withdrawn():
    fuser = Fuser()
    fuser.report("x", "a", "error", 1.0)
    assert [fused.value for fused in fuser.drain()] == ["error"]
    fuser.ingest(Reports(["y", "y"], ["a", "a"], [5, 5.5], [2.0, 3.0]))
    assert {fused.entity: fused.value for fused in fuser.drain()} == {"x": None, "y": 5.5}
    assert fuser.counters()["reports"] == 3
