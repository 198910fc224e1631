"""What goes through the forwarded topic, and how a refused record is found again without it."""

from pathlib import Path

import msgpack
import orjson
import pytest

from streamfuse.daemon.clients.interface import Partition
from tests.daemon.memory import FORWARDED, Instance, Logs, settle
from tools.traffic import wait_until

REJECTED = "streamfuse.rejected"
NUMBERS = {"defaults": {"kind": "number"}}


def report(number, value=1.5):
    return {"entity": f"e{number}", "source": "s", "value": value, "time": 1.7e9 + number}


def forwarded_and_not_fused(values):
    """The logs once two instances have forwarded the values, and have stopped before reading them back."""
    logs = Logs()
    for number, value in enumerate(values):
        logs.append(("in", 0), report(number, value) | {"note": "unmapped"}, b"own key", [("own", b"header")])
    for shards in ([0, 1], [2, 3]):
        Instance(logs, shards, **NUMBERS).turn()
    return logs


def test_only_mapped_fields_are_forwarded():
    logs = forwarded_and_not_fused([1.5] * 9)
    stored = [logs.assembled(Partition(FORWARDED, shard)).documents.values() for shard in range(4)]
    text = msgpack.packb([each.decode() for documents in stored for each in documents])
    assert all(b"e%d" % number in text for number in range(9))
    assert [secret for secret in (b"unmapped", b"own key", b"header") if secret in text] == []


@pytest.mark.parametrize("loss", ["retention", "compaction", "topic deleted"])
def test_a_refused_record_that_kafka_no_longer_holds_is_rejected_as_it_was_read(loss):
    logs = forwarded_and_not_fused([1.5, "word", 1.5])
    place, bounds = Partition("in", 0), logs.bounds
    if loss == "retention":
        logs.bounds = lambda places: {at: held[2 * (at == place) :] for at, held in bounds(places).items()}
    elif loss == "compaction":
        logs.records[place][1] = logs.records[place][2]
    else:
        del logs.records[place]
    instance = Instance(logs, **NUMBERS)
    settle(instance)
    (rejected,) = logs.of(REJECTED)
    assert orjson.loads(rejected.value) == report(1, "word") | {"attribute": ""}
    assert b"no longer holds" in dict(rejected.headers)["streamfuse.detail"]
    assert instance.fuser.counters()["reports"] == 2


def test_parcels_of_the_first_release_are_fused_and_their_refused_records_rejected():
    """The file holds the topics as commit 1b25dd4 left them, with nine reports forwarded and none fused."""
    logs = Logs()
    stored = msgpack.unpackb(
        Path(__file__).with_name("format_1_parcels.msgpack").read_bytes(), use_list=False
    )
    for topic, partition, key, value, headers in stored:
        logs.append((topic, partition), value, key, headers)
    instance = Instance(logs, **NUMBERS)
    settle(instance)
    fused = {record.key: orjson.loads(record.value)["value"] for record in logs.live("streamfuse.fused")}
    assert fused == {b"e%d" % number: number + 0.5 for number in range(9) if number != 4}
    assert instance.fuser.counters()["reports"] == 8
    assert [record.value for record in logs.of(REJECTED)] == [logs.of("in")[4].value]


def test_a_refused_record_is_read_again_from_kafka(start_daemon, traffic, name, client_name):
    topic = traffic.create(f"{name}.in", 2)
    settings = {"inputs": topic, "client": client_name, "topics__shards": 2, "defaults__kind": "number"}
    daemons = [start_daemon(**settings) for _ in range(2)]
    wait_until(lambda: [daemon.metric("shards") for daemon in daemons] == [1, 1], "equal shares", 360)
    bad = {}

    def all_rejected():
        return sum(daemon.metric("records_rejected_total") for daemon in daemons) >= len(bad)

    for numbers in (range(300), range(300, 600)):
        values = {b"%d" % n: orjson.dumps(report(n, 1.5 if n % 7 else "word") | {"note": n}) for n in numbers}
        traffic.send(topic, values.values(), values)
        bad |= {key: value for key, value in values.items() if b"word" in value}
        wait_until(all_rejected)
    rejected = [(message.key(), message.value()) for message in traffic.read(f"{name}.rejected")]
    assert sorted(rejected) == sorted(bad.items())
