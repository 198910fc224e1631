"""State survives crashes and moves, stays bounded, and is refused if it is damaged or too new."""

import random
from collections import Counter

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.analysis.simulate import simulate
from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.flow import inputs
from streamfuse.daemon.state import outbox, reading, store, trust
from streamfuse.state import documents
from tests.daemon.memory import FORWARDED, STATE, Instance, Logs, Reader, settle
from tools.traffic import payloads


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(store, "LEAST_WEIGHT", 300)
    monkeypatch.setattr(store, "PAGE_KEYS", 2)
    monkeypatch.setattr(outbox, "MOST_PUBLISHED", 20)
    monkeypatch.setattr(inputs, "HELD_ROWS", 500)
    monkeypatch.setattr(documents, "CHUNK_BYTES", 1_500)
    monkeypatch.setattr(trust, "BYTES_PER_SECOND", np.inf)


def fed(reports, bad_every=None):
    logs, chance = Logs(), random.Random(0)
    for number, payload in enumerate(payloads(reports)):
        place = ("in", chance.randrange(5))
        logs.append(place, payload)
        if bad_every and number % bad_every == 0:
            logs.append(place, b"bad %d" % number)
    return logs


def rated_reports(instance):
    return sum(rating.reports for rating in instance.fuser.ratings())


@pytest.mark.parametrize("seed", range(4))
def test_every_report_counts_once_through_crashes_and_moves(seed):
    reports, chance = (
        simulate(24, 4, 50, kind=["number", "label"][seed % 2], seed=seed).reports,
        random.Random(seed),
    )
    logs, options = fed(reports, bad_every=50), {"poll": 40, "defaults": {"stale_after": 30}}
    instances = [Instance(logs, shards, **options) for shards in ([0, 1, 2], [3])]
    for _ in range(250):
        one, other = chance.sample(instances, 2)
        event, held = chance.random(), sorted(one.pipeline.held)
        if held and event < 0.04:
            one.pipeline.step(0)
            one.pipeline.seal()  # and it is never committed
            instances = [other, Instance(logs, held, **options)]
        elif held and event < 0.12:
            moved = chance.sample(held, chance.randint(1, len(held)))
            one.give(moved)
            if other.pipeline.held:
                other.turn(0)
            other.take(moved)
        elif held:
            one.turn(chance.randint(1, 3))
    assert sum(each.fuser.counters()["reports"] for each in instances) > len(reports) / 5
    settle(*(each for each in instances if each.pipeline.held))

    restored, calm = Instance(logs), Instance(fed(reports))
    settle(calm)
    assert restored.fuser.counters()["reports"] == len(reports)
    assert rated_reports(restored) == pytest.approx(rated_reports(calm), rel=0.01)
    assert set(Counter(record.value for record in logs.of("streamfuse.rejected")).values()) == {1}
    assert len(logs.of("streamfuse.rejected")) == len(range(0, len(reports), 50))
    last = {}
    for record in logs.of("streamfuse.fused"):
        time = np.datetime64(orjson.loads(record.value)["time"][:-1])
        assert time >= last.get(record.key, time)
        last[record.key] = time


def test_values_and_tombstones_that_wait_for_a_later_commit_survive_a_crash():
    logs = Logs()
    for number in range(90):
        logs.append(("in", 0), {"entity": f"e{number}", "source": "s", "value": 1.5})
    settle(instance := Instance(logs))
    for number in range(90):
        topic = "streamfuse.deletions" if number % 2 else "in"
        told = {"entity": f"e{number}"} | ({} if number % 2 else {"source": "s", "value": 9.5})
        logs.append((topic, 0), told, None, None, 1.7e12 + 1e6)
    before = len(logs.of("streamfuse.fused"))
    instance.turn(5)
    assert len(logs.of("streamfuse.fused")) == before + 20
    settle(restored := Instance(logs))
    published = {
        record.key.decode(): orjson.loads(record.value)["value"] for record in logs.live("streamfuse.fused")
    }
    assert published == pytest.approx({f"e{n}": restored.fuser.get(f"e{n}").value for n in range(0, 90, 2)})
    assert min(published.values()) > 2


def test_instances_share_ratings_and_features():
    logs = fed(simulate(24, 4, 30).reports)
    logs.append(("streamfuse.sources", 0), {"source": "source-1", "features": {"age": 3}})
    instances = [Instance(logs, [0, 1]), Instance(logs, [2, 3])]
    settle(*instances)
    for each in instances:
        each.pipeline._trust.share()
    whole = Instance(logs)
    for each in (*instances, whole):
        assert rated_reports(each) == rated_reports(whole) > 1_000
        assert each.fuser.features == {"source-1": {"age": 3}}


def test_stored_state_does_not_grow_with_time():
    logs, sizes = fed(simulate(24, 4, 300).reports), []
    instance = Instance(logs)
    while instance.turn():
        sizes.append(sum(len(record.value) for record in logs.live(STATE)))
    early, late = np.array_split(sizes, 2)
    assert late.max() < 1.3 * early.max()
    assert len(logs.live(STATE)) < len(logs.of(STATE)) / 5


def test_hurried_snapshots_leave_no_long_journal():
    logs = fed(simulate(200, 4, 3).reports)
    instance = Instance(logs)
    instance.turn(500)
    while instance.pipeline.hurry_snapshots():
        instance.turn(0)
    instance.give(instance.pipeline.held)
    entries = [each for n in range(4) for each in logs.assembled(Partition(STATE, n)).documents.values()]
    assert sum("rows" in entry.decode() for entry in entries) <= 1
    assert Instance(logs).fuser.counters()["reports"] == sum(len(logs.records["in", n]) for n in range(5))


def test_a_restore_reads_back_only_as_far_as_its_entries_go(monkeypatch):
    monkeypatch.setattr(reading, "FIRST_TAIL", 3)
    logs, later, place = fed(simulate(24, 4, 60).reports), Logs(), Partition(STATE, 1)
    settle(Instance(logs))
    later.append(place, b"so far back that it is never read, or it would be refused", b"0#0")
    for _ in range(5 * len(logs.records[place])):
        later.append(place, None, b"erased#0")
    for record in logs.records[place]:
        later.append(place, record.value, record.key)
    tail = reading.Reading(Reader(later, 7), 1.0, lambda: None).journal(place, later.bounds([place])[place])
    whole = logs.assembled(place).documents
    assert {name: each.chunks for name, each in tail.documents.items()} == {
        name: each.chunks for name, each in whole.items()
    }


def test_a_published_time_stands_where_the_replay_judges_sources_otherwise():
    logs = Logs()
    for entity, source, second in (("e", "a", 0), ("e", "b", 1), ("f", "a", 5), ("f", "b", 5)):
        logs.append(("in", 0), {"entity": entity, "source": source, "value": second, "time": 1.7e9 + second})
    settle(first := Instance(logs))
    assert first.fuser.get("e").time == 1.7e9 + 1
    settle(restored := Instance(logs, defaults={"shadow_sources": ["b"]}))
    assert restored.fuser.get("e").time == 1.7e9 + 1


def test_a_restore_brings_back_no_deleted_entity_and_no_earlier_time():
    def report(entity, second):
        return {"entity": entity, "source": "s", "value": second + 0.5, "time": 1.7e9 + second}

    logs, options = Logs(), {"defaults": {"stale_after": 10, "expire_after": 500}}
    for value in (report("expired", 0), report("deleted", 900), report("stale", 901), report("fresh", 1_000)):
        logs.append(("in", 0), value)
    logs.append(("streamfuse.deletions", 0), {"entity": "deleted"}, milliseconds=1_700_000_950_000)
    instance = Instance(logs, **options)
    while instance.pipeline.step(0):
        pass
    instance.turn()

    logs.append(("in", 0), report("stale", 902))
    restored = Instance(logs)
    settle(restored)
    assert sorted(key.entity for key in restored.fuser.keys()) == ["fresh", "stale"]  # noqa: SIM118
    assert sorted(record.key for record in logs.live("streamfuse.fused")) == [b"fresh", b"stale"]
    assert restored.fuser.get("stale").time >= 1.7e9 + 1_000


@pytest.mark.parametrize("shape", [(0,), (1,), (900,), (40, 3), (0, 2)])
@pytest.mark.parametrize("dtype", ["f8", "?", np.dtype([("a", "i1"), ("b", "f4", (2, 3))], align=True)])
def test_documents_come_back_from_their_chunks(shape, dtype):
    random_bytes = np.random.default_rng(0).integers(0, 2, 50_000, np.uint8)
    array = np.frombuffer(random_bytes, dtype, int(np.prod(shape))).reshape(shape)[::-1]
    plain = [None, True, 1, 1.0, 2**64 - 1, -np.inf, "é#", b"\xff", {1: 2}]
    read, chunks = documents.Assembler("here"), documents.encode("a#b", {"array": array, "plain": plain})
    for offset, chunk in enumerate(zip(documents.chunk_keys("a#b", len(chunks)), chunks, strict=True)):
        read.add(offset, *chunk)
    document = read.documents["a#b"].decode()
    assert repr(document["plain"]) == repr(plain)
    assert document["array"].dtype == array.dtype and np.array_equal(document["array"], array)


def flipped(value, at):
    return value[:at] + bytes([value[at] ^ 2]) + value[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda value: value[:6] + b"\x03" + value[7:], "has format 3, and this release reads 2"),
        (lambda value: flipped(value, len(value) // 2), "fails its checksum"),
        (lambda value: value[:-1], "fails its checksum"),
        (lambda value: b"{}", "streamfuse did not write"),
        (lambda value: None, "is missing|lacks a chunk"),
    ],
)
def test_damaged_or_newer_state_is_refused(damage, message):
    logs = fed(simulate(24, 4, 20).reports)
    settle(Instance(logs))
    victim = logs.live(STATE)[0]
    logs.records[Partition(STATE, victim.partition)][victim.offset] = victim._replace(
        value=damage(victim.value)
    )
    with pytest.raises(documents.StateError, match=message):
        Instance(logs)


def test_state_that_passes_the_limits_is_refused_and_not_cut_down():
    logs = fed(simulate(24, 2, 2).reports)
    settle(Instance(logs))
    with pytest.raises(documents.StateError, match="does not fit this instance's limits"):
        Instance(logs, limits={"entities": 10})


def finite(stored):
    if isinstance(stored, dict):
        return all(map(finite, stored.values()))
    if isinstance(stored, list):
        return all(map(finite, stored))
    if isinstance(stored, np.ndarray) and stored.dtype.names:
        return all(finite(stored[name]) for name in stored.dtype.names)
    return not (isinstance(stored, float | np.ndarray) and np.isnan(stored).any())


NUMBERS = (
    st.floats() | st.integers(-(2**63), 2**64 - 1) | st.sampled_from([1e30, -1e30, 1e-320, 0, 1.5, 1e19])
)
SCALARS = (
    st.none()
    | st.booleans()
    | NUMBERS
    | st.text(max_size=4)
    | st.sampled_from(["nan", "inf", "1e999", "1.5"])
)
ANYTHING = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2), max_leaves=2)
NAMES = st.sampled_from(["a", "b", "c/%#"])
TIMES = st.floats(1.7e9, 1.7e9 + 100) | st.just(1.7e9)
FIELDS = {"entity": NAMES, "source": NAMES, "value": NUMBERS | SCALARS, "time": TIMES | TIMES | NUMBERS}
FIELDS["features"] = st.dictionaries(NAMES, SCALARS)
DOCUMENTS = st.fixed_dictionaries(FIELDS) | st.fixed_dictionaries(
    {}, optional={name: usual | ANYTHING for name, usual in (FIELDS | {"attribute": NAMES}).items()}
)
BYTES = st.none() | st.binary(max_size=20)
VALUES = DOCUMENTS.map(orjson.dumps) | DOCUMENTS.map(lambda each: orjson.dumps(each)[:-1]) | BYTES
TOPICS = st.sampled_from(
    ["in", "in", "in", "streamfuse.labels", "streamfuse.sources", "streamfuse.deletions"]
)
STAMPS = st.sampled_from([-1, 0, 1_700_000_000_000, 2**63 - 1])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(TOPICS, DOCUMENTS.map(orjson.dumps) | VALUES, BYTES, STAMPS), min_size=10, max_size=40)
)
def test_no_bytes_crash_the_daemon_or_put_nan_into_its_state(records):
    logs = Logs()
    for topic, value, key, stamp in records:
        logs.append((topic, 0), value, key, [("name", key)], stamp)
    instances = [Instance(logs, [0, 1]), Instance(logs, [2, 3])]
    settle(*instances)
    for fuser in (*(each.fuser for each in instances), Instance(logs).fuser):
        # NaN has a meaning in evidence and ratings: a value that is absent, or not known.
        assert finite([fuser.dump(fuser.keys()).cache, fuser.experience().totals, fuser.features])
        assert finite([list(rating) for rating in fuser.ratings()])
    for record in logs.live("streamfuse.fused"):
        fused = orjson.loads(record.value)  # orjson writes NaN as null
        assert None not in (fused.get("low", 0), fused.get("confidence", 0), *fused["sources"].values())


@pytest.mark.parametrize("field", ["setup", "oldest", "positions"])
def test_an_entry_that_lacks_a_field_is_refused(field):
    logs = fed(simulate(4, 4, 3).reports)
    settle(Instance(logs))
    place = Partition(STATE, logs.of(STATE)[0].partition)
    for name, stored in logs.assembled(place).documents.items():
        chunks = documents.encode(name, {key: part for key, part in stored.decode().items() if key != field})
        for key, chunk in zip(documents.chunk_keys(name, len(chunks)), chunks, strict=True):
            logs.append(place, chunk, key)
    with pytest.raises(documents.StateError, match=rf"is damaged: '\d+' lacks the field '{field}'"):
        Instance(logs)


@pytest.mark.parametrize("weight", [0, 10**9], ids=["in pages", "in entries"])
def test_whole_numbers_stay_exact_through_forwarding_and_a_restart(monkeypatch, weight):
    monkeypatch.setattr(store, "LEAST_WEIGHT", weight or 1)
    wholes = {f"e{n}": whole for n, whole in enumerate([2**53 + 1, 2**63 - 1, 1 - 2**63, 2**64 - 1] * 3)}
    logs = Logs()
    for second in range(10):
        for entity, whole in wholes.items():
            logs.append(
                ("in", 0), {"entity": entity, "source": f"s{second % 3}", "value": whole, "time": second}
            )
    settle(Instance(logs, [0, 1]), Instance(logs, [2, 3]))
    settle(restarted := Instance(logs))
    entries = [
        stored.decode()
        for shard in range(4)
        for stored in logs.assembled(Partition(STATE, shard)).documents.values()
    ]
    assert logs.of(FORWARDED) and any("page" in entry for entry in entries) == (not weight)
    assert {entity: restarted.fuser.get(entity).value for entity in wholes} == wholes
    for record in logs.of("streamfuse.fused"):
        assert orjson.loads(record.value)["value"] == wholes[record.key.decode()]
