"""Known truths of values that change: they teach whenever they come, and never do harm."""

import numpy as np
import pytest
from pytest import approx

from streamfuse import AttributeSettings, Fuser, FusionSettings, Reports
from streamfuse.engine.records import Key
from streamfuse.engine.room import MOST_PAST_ROWS, PAST_ROWS
from streamfuse.state import documents
from streamfuse.state.evidence import Page
from streamfuse.state.experience import Experience

START, PERIOD = 1.7e9, 60.0
seeds = pytest.mark.parametrize("seed", [1, 2, 3])


class Site:
    """Three sensors on each of some entities. `read` gives what one says of a true value."""

    def __init__(self, seed, read=lambda true, entity, source: true + 3, sizes=(1.0,), ticks=600):
        self.rng, self.read, self.sizes, self.ticks = np.random.default_rng(seed), read, sizes, ticks
        phases = self.rng.uniform(0, 6, (len(sizes), 1))
        waves = (
            20 + 8 * np.sin(np.arange(ticks) / 15 + phases) + self.rng.normal(0, 0.05, (len(sizes), ticks))
        )
        self.true, self.noise = waves, self.rng.normal(0, 0.1, (len(sizes), ticks, 3))

    def reports(self, tick):
        return [
            (
                f"e{e}",
                f"s{s}",
                size * (self.read(self.true[e, tick], e, s) + self.noise[e, tick, s]),
                self.time(tick),
            )
            for e, size in enumerate(self.sizes)
            for s in range(3)
        ]

    def truths(self, tick):
        return [
            (f"e{e}", None, size * self.true[e, tick], self.time(tick)) for e, size in enumerate(self.sizes)
        ]

    def time(self, tick):
        return START + PERIOD * tick

    def play(self, fuser, late=None, ticks=None):
        """Every third truth comes `late` ticks after its time. Gives the last third's error and coverage."""
        errors, covered = [], []
        for tick in ticks or range(self.ticks):
            assert send(fuser, self.reports(tick)) == []
            if tick >= 2 * self.ticks // 3:
                for entity, _, true, _ in self.truths(tick):
                    fused = fuser.get(entity)
                    errors.append(abs(fused.value - true))
                    covered.append(fused.low <= true <= fused.high)
            if late is not None and tick >= late and (tick - late) % 3 == 0:
                send(fuser, self.truths(tick - late))
        by_entity = np.reshape(errors, (-1, len(self.sizes))) / self.sizes
        return (by_entity.mean(axis=0).max(), np.mean(covered)) if errors else None


def send(fuser, rows):
    return fuser.ingest(Reports(*zip(*rows, strict=True)))


def stored(document):
    read = documents.Assembler("memory")
    chunks = documents.encode("name", document)
    for key, chunk in zip(documents.chunk_keys("name", len(chunks)), chunks, strict=True):
        read.add(0, key, chunk)
    return read.documents["name"].decode()


@seeds
@pytest.mark.parametrize("late", [0, 5, 120])
def test_a_bias_that_all_share_is_learned_however_late_the_truths(seed, late):
    error, coverage = Site(seed).play(Fuser(), late)
    assert error < 0.15
    assert 0.8 < coverage < 0.98


def test_each_sources_offset_gain_and_true_delay_are_rated():
    site = Site(1, lambda true, _, source: (0.5 * true, true + 2, true)[source])
    rows, fuser = [], Fuser()
    for tick in range(2, site.ticks):
        late = ("e0", "s2", site.reports(tick - 2)[2][2], site.time(tick))
        rows += [*site.reports(tick)[:2], late, *site.truths(tick)]
    send(fuser, rows)
    halved, raised, delayed = sorted(fuser.ratings())
    assert (halved.gain, raised.gain) == approx((0.5, 1), abs=0.03)
    assert (raised.bias, raised.noise) == approx((2, 0.1), abs=0.03)
    assert (raised.lag_seconds, delayed.lag_seconds) == approx((0, 2 * PERIOD), abs=PERIOD / 4)


@seeds
def test_a_gain_and_each_entitys_offset_are_corrected(seed):
    site = Site(seed, lambda true, entity, _: 0.8 * true + entity, sizes=[1.0] * 4, ticks=450)
    assert site.play(Fuser(), late=20)[0] < 0.25


@seeds
@pytest.mark.parametrize("sizes", [(1.0,), (1.0, 1e6)])
def test_truths_do_no_harm_where_there_is_nothing_to_learn(seed, sizes):
    site = Site(seed, lambda true, *_: true, sizes)
    assert site.play(Fuser(), late=20)[0] < 1.05 * site.play(Fuser())[0]


def test_a_large_entitys_offset_is_not_taken_off_a_small_one():
    site = Site(1, lambda true, entity, _: true + 3 * entity, (1.0, 1e6))
    fuser = Fuser()
    site.play(fuser, late=20)
    assert fuser.get("e0").value == approx(site.true[0, -1], abs=0.5)


@pytest.mark.parametrize("wrong", [0.0, 1e9])
def test_one_wrong_truth_spoils_nothing(wrong):
    site, fuser = Site(1), Fuser()
    site.play(fuser, 5, range(300))
    fuser.truth("e0", wrong, site.time(280))
    error, coverage = site.play(fuser, 5, range(300, 600))
    assert (error < 0.15, coverage < 0.98) == (True, True)


def test_a_source_that_truths_made_trusted_cannot_take_the_value_away():
    site, fuser = Site(1, lambda true, _, source: true + (0, 2, 3)[source]), Fuser()
    site.play(fuser, 5)
    for turn in range(5):
        assert fuser.report("e0", "s0", 1e6, site.time(599) + turn + 1).value == approx(
            site.true[0, -1], abs=4
        )


def test_the_order_of_truths_and_their_repeats_change_nothing():
    def after(order):
        site, fuser = Site(1), Fuser()
        site.play(fuser, 0, range(1))
        site.play(fuser, ticks=range(1, 100))
        send(fuser, [site.truths(tick)[0] for tick in order])
        fuser.revisit()
        return fuser.get("e0"), fuser.proofs()

    fused, (proof,) = after(range(5, 60))
    assert after([*range(59, 4, -1), 7, 30]) == (fused, [proof])
    assert proof.truths == 56


@pytest.mark.parametrize("timed", [True, False])
def test_withdrawing_truths_undoes_them(timed):
    site, taught, plain = Site(1), Fuser(), Fuser()
    site.play(taught, 5, range(100))
    site.play(plain, ticks=range(100))
    assert taught.get("e0").value == approx(plain.get("e0").value - 3, abs=0.2)
    for time in map(site.time, range(0, 100, 3)) if timed else [-np.inf]:
        taught.truth("e0", None, time)
    assert taught.get("e0")[:4] == plain.get("e0")[:4]
    assert [each.bias for each in taught.ratings()] == [each.bias for each in plain.ratings()]
    assert taught.proofs() == []


@pytest.mark.parametrize("ahead", [-np.inf, 0, 86_400])
def test_a_truth_stands_until_it_is_withdrawn_or_passed(ahead):
    site, fuser = Site(1), Fuser()
    site.play(fuser, ticks=range(30))
    plain, time = fuser.get("e0").value, site.time(29) + ahead
    assert fuser.truth("e0", None).value == plain
    assert fuser.truth("e0", 7.0, time).value == fuser.explain("e0").fused.value == 7
    assert fuser.truth("e0", None, time).value == plain
    fuser.truth("e0", 7.0, time)
    site.play(fuser, ticks=range(30, 33))
    assert fuser.get("e0").value == (7 if ahead < 0 else approx(site.true[0, 32] + 3, abs=0.3))


@pytest.mark.parametrize("place", [0, 3])
def test_a_reference_source_gives_truths_wherever_it_comes_in_a_round(place):
    site, fuser = Site(1), Fuser(FusionSettings(AttributeSettings(reference_sources=("lab",))))
    for tick in range(200):
        rows = site.reports(tick)
        if tick % 2 == 0:
            rows.insert(place, ("e0", "lab", site.true[0, tick], site.time(tick)))
        send(fuser, rows)
    assert fuser.get("e0").value == approx(site.true[0, 199], abs=0.25)
    assert [each.noise for each in fuser.ratings()] == approx([0.1] * 3, abs=0.03)


def test_a_truth_from_before_the_past_began_is_counted_as_too_late():
    site, fuser = Site(1), Fuser()
    site.play(fuser, ticks=range(30))
    assert len(fuser._store.moments) == 0, "without truths no past is kept"
    send(fuser, site.truths(10))
    assert (fuser.counters()["truths_too_late"], fuser.proofs()) == (1, [])


def test_the_past_thins_with_age_and_a_steady_value_is_still_found_in_it():
    fuser, count = Fuser(), 3 * MOST_PAST_ROWS
    times, noise = START + np.arange(count), np.random.default_rng(0).uniform(-0.1, 0.1, count)
    for entity, values in (("steady", 5 + 0 * noise), ("moving", 100 * np.sin(np.arange(count) / 3) + noise)):
        fuser.truth(entity, 0.0, START - 1)
        fuser.ingest(Reports([entity] * count, ["s"] * count, values, times))
    assert fuser._store.entities["past_room"].max() == MOST_PAST_ROWS

    def too_late(entity, rows):
        before = fuser.counters()["truths_too_late"]
        send(fuser, [(entity, None, 1.0, time) for time in times[rows]])
        return fuser.counters()["truths_too_late"] - before

    assert (too_late("moving", slice(-5000, -4950)), too_late("steady", slice(50))) == (0, 0)
    assert too_late("moving", slice(50)) > 10


@seeds
def test_the_confidence_of_labels_comes_to_track_their_accuracy(seed):
    """All sources are wrong together a third of the time, which only truths can show."""
    rng, fuser, gaps = np.random.default_rng(seed), Fuser(), []
    true = rng.choice(["red", "green", "blue"], 900).tolist()
    for tick, label in enumerate(true):
        said = "pink" if rng.random() < 1 / 3 else label
        send(fuser, [("e", source, said, START + tick) for source in "abc"])
        gaps.append(fuser.get("e").confidence - (said == label))
        if tick >= 10:
            fuser.truth("e", true[tick - 10], START + tick - 10)
    assert abs(np.mean(gaps[200:])) < 0.06


def test_the_proof_sets_the_published_values_beside_a_median_and_the_best_source():
    site, fuser = Site(1, lambda true, _, source: true + (3, 1, 2)[source]), Fuser()
    site.play(fuser, 5)
    (proof,) = fuser.proofs()
    assert (proof.median_error, proof.best_source_error) == approx((2, 1), abs=0.05)
    assert (proof.best_source, proof.overconfidence) == ("s1", None)
    assert proof.error < 0.4 and 0.8 < proof.coverage < 0.97


def test_batches_change_no_answer():
    site = Site(1, ticks=200)
    rows = [row for tick in range(200) for row in (*site.reports(tick), *site.truths(max(tick - 7, 0)))]

    def answers(size):
        fuser = Fuser(every_change=True)
        for start in range(0, len(rows), size):
            send(fuser, rows[start : start + size])
        return list(fuser.drain())

    assert answers(1) == answers(5) == answers(len(rows))


@pytest.mark.parametrize("layout", [Fuser.layout, "another"])
def test_the_past_and_the_examples_are_stored(layout):
    site, fuser, heir = Site(1), Fuser(), Fuser()
    site.play(fuser, 30, range(200))
    heir.absorb(Experience.read(stored(fuser.experience().document())))
    heir.load(Page.read(stored(fuser.dump([Key("e0")]).document() | {"layout": layout})))
    assert heir.proofs() == fuser.proofs()
    for each in (fuser, heir):
        assert site.play(each, 30, range(200, 600))[0] < 0.15
    assert heir.counters()["truths_too_late"] == 0
    assert heir.proofs()[0].truths == fuser.proofs()[0].truths


def test_an_instance_without_truths_learns_from_a_peer_that_has_them():
    site, teacher, pupil = Site(1), Fuser(), Fuser()
    site.play(teacher, 5, range(200))
    site.play(pupil, ticks=range(200))
    pupil.set_peers([Experience.read(stored(teacher.experience().document()))])
    pupil.revisit()
    assert pupil.get("e0").value == approx(site.true[0, 199], abs=0.3)


def test_the_setting_em_leaves_the_value_alone():
    error, coverage = Site(1).play(Fuser(FusionSettings(AttributeSettings(learner="em"))), 5)
    assert error == approx(3, abs=0.1)
    assert coverage > 0.8


def test_blanks_from_a_reference_that_is_down_undo_nothing():
    site, fuser = Site(1), Fuser(FusionSettings(AttributeSettings(reference_sources=("lab",))))
    site.play(fuser, 5, range(100))
    before = fuser.get("e0"), fuser.proofs()
    send(fuser, [("e0", "lab", "NA", site.time(99) + 1 + blank) for blank in range(3000)])
    fuser.revisit()
    assert (fuser.get("e0").value, fuser.proofs()) == (approx(before[0].value, abs=0.1), before[1])


def test_a_truth_can_be_corrected_and_put_back():
    site, fuser = Site(1), Fuser()
    site.play(fuser, 0, range(10))
    before = fuser.proofs()
    assert fuser.truth("e0", 99.0, site.time(6)) and fuser.proofs() != before
    send(fuser, site.truths(6))
    assert fuser.proofs() == before


def test_a_truth_without_a_time_outlasts_late_ones():
    site, fuser = Site(1), Fuser()
    site.play(fuser, ticks=range(10))
    fuser.truth("e0", 7.0)
    assert [fuser.truth("e0", value, site.time(3)).value for value in (1.0, None)] == [7, 7]


def test_a_truth_from_an_outage_of_all_sources_teaches_nothing():
    site, fuser = Site(1), Fuser()
    site.play(fuser, 0, [*range(10), 300])
    before = fuser.proofs()
    send(fuser, site.truths(150))
    assert (fuser.proofs(), fuser.counters()["truths_too_late"]) == (before, 1)


def test_entities_that_come_later_get_their_share_of_the_past():
    fuser = Fuser(FusionSettings(AttributeSettings(reference_sources=("lab",))))

    def play(entities, turns):
        times = np.repeat(START + np.array(turns), entities)
        fuser.ingest(
            Reports([f"e{n}" for n in range(entities)] * len(turns), ["s"] * len(times), 0 * times, times)
        )
        return fuser._store.entities["past_room"][:entities].astype(int)

    assert play(50, range(16_500)).sum() > 0.95 * PAST_ROWS
    rooms = play(2_000, range(16_500, 16_800))
    assert 256 <= rooms.min() <= rooms.max() <= PAST_ROWS // 2_000


def test_a_truth_that_a_peer_has_withdrawn_teaches_no_more():
    site, first, second = Site(1), Fuser(), Fuser()
    site.play(first, 5, range(100))
    second.load(first.dump([Key("e0")]))
    second.set_peers([first.experience()])
    second.truth("e0", None)
    second.report("e0", "s0", 20.0, site.time(100))
    first.set_peers([second.experience()])
    assert first.proofs() == second.proofs() == []
