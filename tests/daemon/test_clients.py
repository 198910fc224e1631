"""The contract that both clients keep, on real Kafka."""

import queue
import threading
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace
from uuid import UUID

import pytest
from kafka import KafkaProducer
from kafka.partitioner import murmur2

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import (
    KafkaFaultError,
    OffsetGoneError,
    Partition,
    StaleTicketError,
    Topic,
    Write,
)
from streamfuse.daemon.settings import DaemonSettings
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
    assert cluster.create(topic, None) is None
    assert cluster.create(topic, None) is None
    assert wait_until(lambda: cluster.topics().get(name)) == 3
    assert cluster.cleanup_policy(name) == "compact"
    assert "eplication" in cluster.create(Topic(f"{name}.wide", 1, {}), 5)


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
