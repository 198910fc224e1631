"""The contract that both clients keep, on real Kafka."""

import queue
import threading
import time
import tomllib
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import pytest
from confluent_kafka.admin import NewPartitions
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.partitioner import murmur2

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.answers import real_bounds
from streamfuse.daemon.clients.interface import (
    KafkaFaultError,
    OffsetGoneError,
    Partition,
    StaleTicketError,
    Topic,
    Write,
)
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError
from tools.local_kafka import free_port
from tools.traffic import wait_until


@pytest.fixture
def client(brokers, client_name, name):
    return client_for(DaemonSettings(brokers=brokers, client=client_name, name=name))


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@contextmanager
def joined(client, topic):
    """A member polled on a thread. Gives a function that waits until it holds so many shards."""
    events, stop = queue.Queue(), threading.Event()
    member = client.member(topic, SimpleNamespace(assigned=lambda *told: events.put(told), lost=lambda: None))

    def poll():
        with closing(member):
            while not stop.is_set():
                member.poll(0.2)

    def holding(count):
        while len((told := events.get(timeout=60))[0]) != count:
            pass
        return told

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield holding
    finally:
        stop.set()
        thread.join()


def read_to(reader, partition, end):
    records = []

    def arrived():
        records.extend(reader.poll(1000, 0.1).get(partition, []))
        return (reader.position(partition) or 0) >= end

    wait_until(arrived, "the end", 30)
    return records


def test_topics_are_created_once_with_their_settings(client, keep, name):
    cluster, topic = keep(client.cluster()), Topic(name, 3, {"cleanup.policy": "compact"})
    assert name not in cluster.topics()
    assert cluster.create(topic, trial=True) is None
    assert name not in cluster.topics()
    assert cluster.create(topic) is None
    assert cluster.create(topic) is None
    assert wait_until(lambda: cluster.topics().get(name)) == 3
    assert cluster.configs([name])[name]["cleanup.policy"] == "compact"
    assert (cluster.live_brokers(), cluster.replicas()[name]) == (1, 1)
    assert "eplication" in cluster.create(Topic(f"{name}.wide", 1, {}, replicas=5))
    with pytest.raises(KafkaFaultError):
        cluster.configs([f"{name}.wide"])


def test_a_topic_made_anew_has_another_id_and_both_clients_spell_it_alike(brokers, keep, traffic, name):
    clusters = [
        keep(client_for(DaemonSettings(brokers=brokers, client=client)).cluster())
        for client in ("kafka-python", "confluent")
    ]
    traffic.create(name)
    [first] = {cluster.topic_ids([name])[name] for cluster in clusters}
    traffic.admin.delete_topics([name])[name].result()
    wait_until(lambda: not traffic.partitions(name))
    for cluster in clusters:
        assert cluster.topic_ids([]) == {}
        with pytest.raises(KafkaFaultError):
            cluster.topic_ids([name])
    traffic.create(name)
    [second] = {cluster.topic_ids([name])[name] for cluster in clusters}
    assert UUID(first) != UUID(second)


@pytest.mark.parametrize(("first", "end"), [(-1001, -1001), (0, -1001), (-1001, 7), (0, -1), (9, 7)])
def test_only_real_offsets_are_bounds(first, end):
    place = Partition("state", 0)
    with pytest.raises(KafkaFaultError, match=r"leader of state\[0\]"):
        real_bounds([place], {place: first}, {place: end})


def test_an_absent_broker_is_a_fault_and_no_hang(client_name):
    settings = DaemonSettings(brokers=f"127.0.0.1:{free_port()}", client=client_name, session_timeout=1)
    with pytest.raises(KafkaFaultError):
        client_for(settings).cluster().topics()


def test_only_committed_records_are_read_and_the_position_passes_markers(client, keep, traffic, name):
    place = Partition(traffic.create(name), 0)
    cluster, reader, first = keep(client.cluster()), keep(client.reader()), keep(client.writer(name))
    first.open()
    first.begin([Write(name, [b"k", b"gone"], [b"kept", None], headers=[("h", b"1")])])
    first.commit()
    first.begin([Write(name, [b"k"], [b"never"], 0)])
    assert cluster.bounds([place]) == {place: range(4)}, "an open transaction counts toward the end"

    keep(client.writer(name)).open()
    with pytest.raises(KafkaFaultError):
        first.commit()
    reader.add({place: 0})
    kept, gone = read_to(reader, place, 5)
    assert (kept.offset, kept.key, kept.value, list(kept.headers)) == (0, b"k", b"kept", [("h", b"1")])
    assert (gone.key, gone.value) == (b"gone", None)
    assert kept.milliseconds > 1e12
    assert reader.end(place) == 5


def test_a_marker_that_compaction_has_emptied_is_read_past(brokers, keep, traffic, name):
    """A crash in a commit leaves a marker as its producer's last word, whose batch the cleaner keeps."""
    eager = {"segment_ms": "1", "delete_retention_ms": "0", "min_cleanable_dirty_ratio": "0"}
    place = Partition(traffic.create(name, cleanup_policy="compact", **eager), 0)
    clients = [
        client_for(DaemonSettings(brokers=brokers, client=each)) for each in ("confluent", "kafka-python")
    ]
    crashed = keep(clients[0].writer(name))
    crashed.open()
    crashed.begin([Write(name, [b"k"], [b"never"])])
    keep(clients[0].writer(name)).open()

    def unmended_client_fails():
        traffic.send(name, [b"kept"], [b"k"])
        with closing(KafkaConsumer(bootstrap_servers=brokers, isolation_level="read_committed")) as consumer:
            consumer.assign([TopicPartition(*place)])
            consumer.seek(TopicPartition(*place), 0)
            try:
                consumer.poll(1000)
            except RuntimeError as error:
                return "StopIteration" in str(error)

    wait_until(unmended_client_fails, "the cleaner", 60)
    for client in clients:
        reader, end = keep(client.reader()), keep(client.cluster()).bounds([place])[place].stop
        reader.add({place: 0})
        assert {record.value for record in read_to(reader, place, end)} == {b"kept"}


def test_only_the_kafka_python_whose_private_parts_were_tried_can_be_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [wanted] = [each for each in project["dependencies"] if each.startswith("kafka-python")]
    assert wanted.endswith(f"]=={version('kafka-python')}")


def test_a_record_that_the_topic_refuses_is_final(client, keep, traffic, name):
    writer = keep(client.writer(traffic.create(name, cleanup_policy="compact")))
    writer.open()
    with pytest.raises(UserError, match="check the settings of the topics"):
        writer.begin([Write(name, [None], [b"no key"])])
        writer.commit()


def test_no_call_makes_a_topic_by_accident(brokers, client_name, keep, traffic, name):
    client = client_for(DaemonSettings(brokers=brokers, client=client_name, session_timeout=1))
    with pytest.raises(KafkaFaultError):
        keep(client.cluster()).bounds([Partition(name, 0)])
    writer = keep(client.writer(name))
    writer.open()
    with pytest.raises(KafkaFaultError):
        writer.begin([Write(name, [b"k"], [b"lost"])])
        writer.commit()
    assert not traffic.partitions(name)


def test_the_longest_session_timeout_works(brokers, client_name, keep, traffic, name):
    client = client_for(DaemonSettings(brokers=brokers, client=client_name, name=name, session_timeout=600))
    assert traffic.create(name) in keep(client.cluster()).topics()
    keep(client.writer(name)).open()
    with joined(client, name) as holding:
        assert holding(1)[0] == {0}


def test_confluent_keeps_to_the_classic_group_protocol_whatever_its_default(
    brokers, monkeypatch, traffic, name
):
    from streamfuse.daemon.clients import confluent

    consumer = confluent.Consumer
    monkeypatch.setattr(
        confluent, "Consumer", lambda config: consumer({"group.protocol": "consumer"} | config)
    )
    client = client_for(DaemonSettings(brokers=brokers, client="confluent", name=name))
    with joined(client, traffic.create(name)) as holding:
        assert holding(1)[0] == {0}


def test_kafka_python_ends_a_rejoin_that_outlasts_a_poll(brokers, monkeypatch, traffic, name):
    """The group's leader rejoins when its view of the topic changes, as it may when a broker dies."""
    from streamfuse.daemon.clients.kafka_python import _Assignor

    options = {"consumer": {"metadata_max_age_ms": 200}}
    client = client_for(DaemonSettings(brokers=brokers, client="kafka-python", name=name, options=options))
    with joined(client, traffic.create(name)) as holding:
        holding(1)
        assign, delays = _Assignor.assign, [0.5]
        monkeypatch.setattr(
            _Assignor, "assign", lambda *given: time.sleep(delays.pop() if delays else 0) or assign(*given)
        )
        traffic.admin.create_partitions([NewPartitions(name, 2)])[name].result()
        assert holding(2)[0] == {0, 1}


def test_keys_go_where_java_puts_them(client, keep, traffic, name):
    traffic.create(name, 5)
    writer, keys = keep(client.writer(name)), [b"entity-%d" % number for number in range(40)]
    writer.open()
    writer.begin([Write(name, keys, keys)])
    writer.commit()
    wait_until(lambda: len(traffic.read(name)) == 40)
    places = {message.key(): message.partition() for message in traffic.read(name)}
    assert places == {key: (murmur2(key) & 0x7FFFFFFF) % 5 for key in keys}


def test_pausing_and_removing_lose_no_record(client, keep, traffic, name):
    one, other = Partition(traffic.create(name, 2), 0), Partition(name, 1)
    traffic.send(name, [b"a", b"b", b"c"], partitions=[0, 0, 1])
    reader = keep(client.reader())
    reader.add({one: 0, other: 0})
    reader.pause(one, True)
    assert list(wait_until(lambda: reader.poll(10, 0.1))) == [other]
    reader.pause(one, False)
    assert [record.value for record in read_to(reader, one, 2)] == [b"a", b"b"]
    reader.pause(one, True)
    reader.remove([one])
    reader.add({one: 1})
    assert [record.value for record in wait_until(lambda: reader.poll(10, 0.1))[one]] == [b"b"]


def test_an_offset_that_is_gone_is_never_skipped(client, keep, traffic, name):
    place, reader = Partition(traffic.create(name), 0), keep(client.reader())
    reader.add({place: 7})
    with pytest.raises(OffsetGoneError) as raised:
        read_to(reader, place, 8)
    assert raised.value.partition == place


def test_every_compression_is_read(client, keep, traffic, name):
    place, codecs = Partition(traffic.create(name), 0), ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        traffic.send(name, [codec.encode() * 1000] * 3, compression_type=codec)
    reader = keep(client.reader())
    reader.add({place: 0})
    values = [record.value for record in read_to(reader, place, 15)]
    assert values == [codec.encode() * 1000 for codec in codecs for _ in range(3)]


def test_confluent_reads_past_a_header_name_that_is_not_text(brokers, keep, traffic, name):
    class NotText(str):
        def encode(self, _):
            return b"\xff"

    place = Partition(traffic.create(name), 0)
    producer = keep(KafkaProducer(bootstrap_servers=brokers))
    for header in ("before", NotText(), "after"):
        producer.send(name, b"value", headers=[(header, b"1")]).get(30)
    reader = keep(client_for(DaemonSettings(brokers=brokers, client="confluent")).reader())
    reader.add({place: 0})
    headers = [record.headers for record in read_to(reader, place, 3)]
    assert headers == [[("before", b"1")], None, [("after", b"1")]]


def test_members_share_shards_cooperatively_and_old_tickets_are_refused(client, keep, traffic, name):
    place, writer = Partition(traffic.create(name, 4), 0), keep(client.writer(name))
    writer.open()
    with joined(client, name) as first:
        *_, old_ticket = first(4)
        with joined(client, name) as second:
            (kept, *_), (taken, _, ticket) = first(2), second(2)
            assert kept | taken == {0, 1, 2, 3}
            writer.begin([Write(name, [b"k"], [b"stale"], 0)])
            with pytest.raises(StaleTicketError):
                writer.claim({place: 1}, old_ticket)
            writer.begin([Write(name, [b"k"], [b"fresh"], 0)])
            writer.claim({place: 1}, ticket)
            writer.commit()
        first(4)
    assert [message.value() for message in wait_until(lambda: traffic.read(name))] == [b"fresh"]
