"""Facts that never change, through the Fuser."""

import logging
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest

from streamfuse import Reports
from tools.crowds import as_truths, crowd, error_rate, fact_fuser, fuse_facts


def reports_of(rows):
    entities, sources, values = zip(*rows, strict=True)
    return Reports(entities, sources, values, np.arange(len(rows), dtype=float))


def majority_error(reports, truths):
    votes = defaultdict(Counter)
    for entity, value in zip(reports.entity, reports.value, strict=True):
        votes[entity][value] += 1
    return np.mean([votes[entity].most_common(1)[0][0] != truth for entity, truth in truths.items()])


def accuracies(fuser):
    return {rating.source: rating.accuracy for rating in fuser.ratings()}


def bloc(entities=300):
    """Five sources make the same mistakes, on most entities. Three are mostly right."""
    random, rows = np.random.default_rng(0), []
    truths = {f"e{index}": f"true {index * 7919}" for index in range(entities)}
    for entity, truth in truths.items():
        shared = truth if random.random() < 0.3 else f"bloc {random.integers(10**6)}"
        rows += [(entity, f"bloc-{member}", shared) for member in range(5)]
        rows += [(entity, f"good-{n}", truth if random.random() < 0.9 else f"slip {n}") for n in range(3)]
    return reports_of(rows), truths


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_em_beats_the_majority_rates_the_sources_and_is_calibrated(classes):
    world = crowd(entities=1_500, sources=40, classes=classes)
    fuser = fuse_facts(world.reports)
    error = error_rate(fuser, world.truths)
    assert error < 0.75 * majority_error(world.reports, world.truths)
    assert accuracies(fuser) == pytest.approx(world.accuracies, abs=0.12)
    assert np.mean([fuser.get(entity).confidence for entity in world.truths]) == pytest.approx(
        1 - error, abs=0.04
    )


def test_confusion_by_class_is_learned():
    """Most sources miss half of the rare "yes", so a single "yes" from one of them outweighs two "no"."""
    random = np.random.default_rng(0)
    truths = {f"e{index}": "yes" if random.random() < 0.3 else "no" for index in range(2_000)}
    rows = [
        (entity, f"s{source}", "yes" if random.random() < (0.5 if truth == "yes" else 0.01) else "no")
        for entity, truth in truths.items()
        for source in random.choice(10, 5, replace=False)
    ]
    assert error_rate(fuse_facts(reports_of(rows)), truths) < 0.4 * majority_error(reports_of(rows), truths)


def test_confidence_falls_where_sources_err_together():
    random, rows = np.random.default_rng(0), []
    truths = {f"e{index}": str(random.choice(["yes", "no"])) for index in range(1_000)}
    for entity, truth in truths.items():
        ease, wrong = random.beta(3, 1), "no" if truth == "yes" else "yes"
        rows += [(entity, f"s{source}", truth if random.random() < ease else wrong) for source in range(15)]
    fuser = fuse_facts(reports_of(rows), dict(islice(truths.items(), 0, None, 5)))
    hidden = {entity: truth for at, (entity, truth) in enumerate(truths.items()) if at % 5}
    confidence = np.mean([fuser.get(entity).confidence for entity in hidden])
    # Taken as independent, fifteen such reports would give over 0.95.
    assert confidence == pytest.approx(1 - error_rate(fuser, hidden), abs=0.07)


def test_features_rate_a_source_that_was_never_seen():
    world = crowd(entities=1_000, sources=2_000)
    fuser = fuse_facts(world.reports, features=world.features)
    assert error_rate(fuser, world.truths) < 0.6 * majority_error(world.reports, world.truths)
    (report,) = fuser.learners()
    assert report.weights["tier=gold"] - report.weights["tier=tin"] == pytest.approx(3, abs=0.7)
    assert report.weights["age"] == pytest.approx(0.5, abs=0.2)

    for source, tier in (("first", "tin"), ("second", "tin"), ("third", "gold")):
        fuser.set_features(source, {"tier": tier})
        fused = fuser.report("new", source, "class-0" if tier == "gold" else "class-1", 1e6)
    assert fused.value == "class-0"
    fuser.set_features("third", {"tier": "tin"})
    assert accuracies(fuser)["third"] < 0.5
    while fuser.revisit(500):
        pass
    assert fuser.get("new").value == "class-1"


def test_late_truths_turn_the_optimizer_to_erm_and_old_entities_are_republished(caplog):
    reports, truths = bloc()
    fuser = fuse_facts(reports)
    assert error_rate(fuser, truths) > 0.5
    assert fuser.learners()[0][1:3] == ("em", "no_labels")
    published = {fused.entity: fused.value for fused in fuser.drain()}

    fuser.ingest(as_truths(dict(islice(truths.items(), 10))))
    published |= {fused.entity: fused.value for fused in fuser.drain()}
    with caplog.at_level(logging.INFO):
        waiting = 1
        while waiting:
            waiting = fuser.revisit(40)
            step = fuser.drain()
            assert len(step) <= 40
            published |= {fused.entity: fused.value for fused in step}
    assert np.mean([published[entity] != truth for entity, truth in truths.items()]) < 0.05
    (report,) = fuser.learners()
    assert (report.learner, report.reason, report.labels) == ("erm", "cross_validation", 10)
    assert report.erm_error < report.em_error
    assert "learned by ERM (cross validation): 10 known truths" in caplog.text
    assert accuracies(fuser)["good-0"] > 0.7 > 0.5 > accuracies(fuser)["bloc-0"]


def test_the_learner_can_be_set():
    reports, _ = bloc(50)
    (report,) = fuse_facts(reports, learner="erm").learners()
    assert (report.learner, report.reason, report.rule) == ("erm", "setting", "em")


def test_corrections_withdrawals_and_truths_leave_each_entity_counted_once():
    world, random = crowd(entities=300, sources=8, votes=4), np.random.default_rng(0)
    fuser = fuse_facts(world.reports)
    standing = dict(
        zip(zip(world.reports.entity, world.reports.source, strict=True), world.reports.value, strict=True)
    )
    for time in range(2_000, 3_000):
        key = f"entity-{random.integers(300)}", f"source-{random.integers(8)}"
        standing[key] = [None, "class-0", "class-1", "class-2"][random.integers(4)]
        fuser.report(*key, standing[key], time)
    for value in ("class-0", "class-1"):
        fuser.ingest(as_truths(dict.fromkeys(world.truths, value)))

    store, ids = fuser._store, fuser._catalog.attributes[""].sources
    for source in world.accuracies:
        said = [value for (_, name), value in standing.items() if name == source and value]
        totals = store.sources[ids[source]]
        assert totals["judged"]["right"][["weight", "total"]].tolist() == pytest.approx(
            (len(said), said.count("class-1"))
        )
        assert totals["agreed"]["right"][["weight", "total"]].tolist() == pytest.approx((0, 0), abs=0.01)
        assert np.abs(store.confusions[ids[source], 0]).max() < 0.01


def test_spellings_of_one_label_vote_together():
    said = ["Picasso Street", "Seurat Ave.", "picasso street ", "Seurat Ave.", "Pic. St."]
    fuser = fuse_facts(reports_of([("home", f"s{source}", value) for source, value in enumerate(said)]))
    assert fuser.get("home").value in {"Picasso Street", "picasso street ", "Pic. St."}


def test_shadows_are_rated_but_not_used_and_a_group_counts_once():
    reports, truths = bloc(100)
    members = tuple(f"bloc-{member}" for member in range(5))
    shadowed = fuse_facts(reports, shadow_sources=members)
    assert error_rate(shadowed, truths) < 0.1
    assert accuracies(shadowed)["bloc-0"] == pytest.approx(
        np.mean(np.array(reports.value[::8]) == list(truths.values())), abs=0.05
    )
    assert error_rate(fuse_facts(reports, groups=(members,)), truths) < 0.1


def test_batches_change_no_answer():
    world = crowd(entities=300, sources=200)

    def answers(size):
        fuser = fact_fuser(world.features, every_change=True)
        fuser.ingest(as_truths(dict(islice(world.truths.items(), 0, None, 10))))
        for start in range(0, len(world.reports), size):
            fuser.ingest(world.reports.rows_from(start, start + size))
        fuser.revisit()
        return list(fuser.drain()), fuser.ratings(), fuser.learners()

    assert answers(1) == answers(37) == answers(10_000)


def test_what_was_learned_survives_a_restart():
    world = crowd(entities=500, sources=100)
    before = fuse_facts(world.reports, dict(islice(world.truths.items(), 50)), world.features)
    after = fact_fuser(world.features)
    after.absorb(before.experience())
    after.load(before.dump(before.keys()))
    assert after.learners() == before.learners()
    assert accuracies(after) == pytest.approx(accuracies(before), abs=0.01)
    after.revisit()
    assert accuracies(after) == pytest.approx(accuracies(before), abs=0.01)
    assert error_rate(after, world.truths) == pytest.approx(error_rate(before, world.truths), abs=0.01)


def test_an_instance_without_truths_follows_a_peer_that_has_them():
    reports, truths = bloc()
    half = len(reports) // 2
    peer = fuse_facts(reports.rows_from(0, half), dict(islice(truths.items(), 5)))
    fuser, mine = fuse_facts(reports.rows_from(half)), dict(islice(truths.items(), 150, None))
    assert error_rate(fuser, mine) > 0.5
    fuser.set_peers([peer.experience()])
    while fuser.revisit(500):
        pass
    assert error_rate(fuser, mine) < 0.1


def test_peers_share_confusions_whatever_order_they_met_the_labels_in():
    rows = [
        (f"e{index}", source, "no" if source == "shy" or index % 2 else "yes")
        for index in range(200)
        for source in ("a", "b", "shy")
    ]
    peer, fuser = fuse_facts(reports_of(rows)), fact_fuser()
    fuser.report("first", "a", "no", 0)
    for _ in range(2):
        fuser.set_peers([peer.experience()])
    fuser.report("new", "shy", "no", 1)
    assert fuser.get("new").confidence == pytest.approx(0.5, abs=0.1)
    assert not len(fuser.experience().totals["confusions"])


def measurements(junk=0.0, biased=False, exact=False, scale_spread=0.0):
    """Five of 30 sources measure each of 800 numbers."""
    random, rows, truths, scales = np.random.default_rng(0), [], {}, {}
    noises, biases = np.geomspace(0.1, 3, 30), biased * random.normal(size=30)
    for entity in map(str, range(800)):
        scale = scales[entity] = np.exp(random.normal(0, scale_spread))
        truth = truths[entity] = scale * random.normal(100, 20)
        for source in random.choice(30, 5, replace=False):
            error = random.normal(biases[source], 100 if random.random() < junk else noises[source])
            rows.append((entity, f"s{source}", truth + scale * error * (not exact or random.random() < 0.4)))
    return reports_of(rows), truths, scales


@pytest.mark.parametrize(
    "trouble", [{}, {"junk": 0.05}, {"biased": True}, {"exact": True}, {"scale_spread": 3}], ids=str
)
def test_numbers_beat_the_median_and_their_intervals_hold(trouble):
    reports, truths, scales = measurements(**trouble)
    fuser, medians = fuse_facts(reports), np.median(np.reshape(reports.value, (-1, 5)), axis=1)
    fused, (truth, scale) = (
        [fuser.get(entity) for entity in truths],
        (np.array([*each.values()]) for each in (truths, scales)),
    )
    errors = np.abs([each.value for each in fused] - truth)
    assert np.mean(errors / scale) < 0.85 * np.mean(np.abs(medians - truth) / scale)
    low, high = np.array([(each.low, each.high) for each in fused]).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.85
    assert np.median((high - low) / scale) < 1


def test_the_noise_of_sources_of_numbers_is_learned():
    noises = {rating.source: rating.noise for rating in fuse_facts(measurements()[0]).ratings()}
    assert [noises[f"s{source}"] for source in range(5, 30)] == pytest.approx(
        np.geomspace(0.1, 3, 30)[5:], rel=0.3
    )


def test_known_numbers_expose_a_bias_that_all_sources_share():
    reports, truths, _ = measurements()
    reports.value = [value + 1 for value in reports.value]
    fuser = fuse_facts(reports, dict(islice(truths.items(), 0, None, 10)))
    assert np.mean([abs(fuser.get(entity).value - truth) for entity, truth in truths.items()]) < 0.35


def test_entities_restored_without_their_totals_are_counted_anew():
    reports, truths, _ = measurements()
    before, after = fuse_facts(reports, dict(islice(truths.items(), 20))), fact_fuser()
    after.load(before.dump(before.keys()))
    after.revisit()
    assert np.mean([abs(after.get(entity).value - truth) for entity, truth in truths.items()]) < 0.3
