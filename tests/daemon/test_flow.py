"""Backlogs are merged in event time, within one instance and across several."""

import random

import numpy as np
import orjson
import pytest

from streamfuse import Fuser
from streamfuse.analysis.simulate import simulate
from streamfuse.daemon import pipeline, timers
from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.flow import exchange, inputs
from streamfuse.daemon.timers import Clock
from tests.daemon.memory import FORWARDED, Instance, Logs, settle
from tools.traffic import payloads

PLACES = [("in-a", 0), ("in-b", 0), ("in-b", 1), ("in-b", 2), ("in-c", 0), ("in-c", 1)]
START = 1.7e9


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(inputs, "HELD_ROWS", 1_800)
    monkeypatch.setattr(exchange, "LEAD_ROWS", 500)


def watch(instance):
    """The reports that its engine is given from now on, as (time, source)."""
    seen, ingest = [], instance.fuser.ingest

    def watched(reports, **options):
        seen.extend(zip(reports.time.tolist(), reports.source, strict=True))
        return ingest(reports, **options)

    instance.fuser.ingest = watched
    return seen


def report(second, source="s"):
    return {"entity": f"e{int(second) % 7}", "source": source, "value": 1.5, "time": START + second}


def scattered(reports):
    logs, chance = Logs(), random.Random(0)
    for payload in payloads(reports):
        logs.append(chance.choice(PLACES), payload)
    return logs


def test_catching_up_gives_the_answers_of_running_live():
    reports = simulate(20, 5, 60).reports
    instance, live = Instance(scattered(reports)), Fuser()
    seen = watch(instance)
    while instance.pipeline.step(0):
        assert sum(instance.pipeline._inputs.lanes[Partition(*place)].held for place in PLACES) < 3_500
    live.ingest(reports)
    assert [time for time, _ in seen] == reports.time.tolist()
    ours, theirs = ({each.entity: each.value for each in fuser.drain()} for fuser in (instance.fuser, live))
    assert ours == pytest.approx(theirs, abs=0.01)


def test_instances_keep_in_step_however_unevenly_they_run():
    reports = simulate(20, 5, 60).reports
    logs = scattered(reports)
    instances = [Instance(logs, shards) for shards in ([0], [1, 2], [3])]
    seen, chance = list(map(watch, instances)), random.Random(1)
    for _ in range(300):
        chance.choices(instances, [10, 3, 1])[0].turn(3)
    settle(*instances)
    assert sum(map(len, seen)) == len(reports)
    assert all(rows and rows == sorted(rows, key=lambda row: row[0]) for rows in seen)
    assert all(record.key.startswith(b"from-") for record in logs.live(FORWARDED)), "batches are erased"


def test_a_sole_instance_forwards_nothing():
    logs = scattered(simulate(5, 3, 20).reports)
    settle(Instance(logs))
    assert not logs.of(FORWARDED)


@pytest.mark.parametrize("error", [-1e9, 86_400])
@pytest.mark.parametrize("every", [7, 200])
def test_a_wrong_clock_among_others_moves_no_other_report(error, every):
    logs = Logs()
    for second in range(3_000):
        logs.append(("in", second % 2), report(second))
        if second % every == 0 and second:
            logs.append(("in", 0), report(second + error, "wrong"))
    instance = Instance(logs)
    seen = watch(instance)
    settle(instance)
    times = np.array([time for time, source in seen if source == "s"])
    assert len(times) == 3_000
    assert (np.maximum.accumulate(times) - times).max() <= 6


def test_a_partition_that_is_idle_far_ahead_or_stuck_stalls_nothing(monkeypatch):
    logs = Logs()
    for second in range(1_000):
        logs.append(("in", 0), report(second))
        logs.append(("in", 2), report(second + 1e6, "ahead"))
    logs.append(("in", 3), report(0, "stuck"))
    instance = Instance(logs)
    instance.reader.stuck.add(("in", 3))
    seen = watch(instance)
    settle(instance)
    assert not seen, "at first it waits"
    instance.pipeline._inputs.receive({}, waited=inputs.PATIENCE_SECONDS)
    settle(instance)
    assert [source for _, source in seen] == ["s"] * 1_000 + ["ahead"] * 1_000


def test_a_flood_of_bad_records_is_bounded_and_stalls_nothing():
    logs = Logs()
    for value in [report(5), *[b"bad"] * 3_000, report(6)]:
        logs.append(("in", 0), value)
    logs.append(("in", 1), report(7))
    instance = Instance(logs)
    settle(instance)
    assert (instance.fuser.counters()["reports"], len(logs.of("streamfuse.rejected"))) == (3, 3_000)


def test_the_holder_of_a_shard_rejects_a_forwarded_record_once_with_its_bytes():
    logs, mapping = Logs(), {"values": {"x": "x", "y": "y"}}
    records = [orjson.dumps({"entity": f"e{n}", "source": "s", "x": "word", "y": "word"}) for n in range(9)]
    for record in records:
        logs.append(("in", 0), record, b"key", [("own", b"header")])
    settle(*(Instance(logs, [shard], mappings=[mapping], defaults={"kind": "number"}) for shard in range(4)))
    rejected = logs.of("streamfuse.rejected")
    assert sorted(record.value for record in rejected) == records
    assert {(record.key, record.headers[0]) for record in rejected} == {(b"key", ("own", b"header"))}


def test_the_clock_goes_on_without_reports_but_not_in_a_backlog_or_past_the_wall():
    clock = Clock()
    assert clock.now(newest=100, frontier=np.inf, wall=1_000) == 100
    assert clock.now(newest=100, frontier=np.inf, wall=1_030) == 130
    assert clock.now(newest=100, frontier=105, wall=1_060) == 100
    assert clock.now(newest=900, frontier=110, wall=1_061) == 110
    assert clock.now(newest=5_000, frontier=np.inf, wall=1_062) == 1_062


def test_timers_wait_for_a_shard_that_was_taken_over_from_a_slower_instance(monkeypatch):
    """A timer's record bears the engine's newest time, which must not pass reports that still wait."""
    monkeypatch.setattr(exchange, "STEP_ROWS", 20)
    monkeypatch.setattr(pipeline, "TICK_SECONDS", 0)
    monkeypatch.setattr(timers, "CPU_SHARE", np.inf)
    logs = Logs()
    for second in range(1_500):
        logs.append(("in", 0), report(second) | {"entity": f"e{second % 23}", "value": second + 0.5})
    reading = inputs.reader_of(Partition("in", 0), 4)
    late = (reading + 1) % 4
    quick, slow = Instance(logs, {0, 1, 2, 3} - {late}), Instance(logs, [late])
    slow.turn(5)
    settle(quick)
    assert quick.fuser.newest_time > START + 1_000
    slow.give([late])
    quick.take([late])
    while quick.turn():
        pass
    assert quick.fuser.counters()["reports"] == 1_500
    for fused in (orjson.loads(record.value) for record in logs.of("streamfuse.fused")):
        second = np.datetime64(fused["time"][:-1], "s").astype(int) - START
        assert second - fused["value"] < 200
