"""What the clients and the topics' settings must withstand on three brokers."""

import time
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient, TopicPartition

from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import Partition, Write
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.topics import Topics
from tests.daemon.test_clients import read_to
from tests.daemon.test_topics import prepare, setting
from tools.local_kafka import LocalCluster
from tools.traffic import Traffic, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kafka(java, tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as kafka:
        kafka.traffic = Traffic(kafka.address)
        yield kafka


@pytest.fixture
def settings(kafka, name, client_name):
    topics = {"shards": 1, "partitions": 1}
    return DaemonSettings(
        brokers=kafka.address, name=name, client=client_name, topics=topics, session_timeout=30
    )


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def placed(kafka, topic):
    """Its first partition's leader, replicas and in-sync replicas."""
    return kafka.traffic.admin.list_topics(timeout=60).topics[topic].partitions[0]


def revive(kafka, node, topic):
    kafka.brokers[node].start()
    wait_until(lambda: node in placed(kafka, topic).isrs, "the broker to catch up")


def test_topics_made_while_a_broker_is_down_still_get_three_replicas(kafka, settings, name):
    kafka.brokers[3].kill()
    wait_until(lambda: len(kafka.traffic.admin.list_topics(timeout=60).brokers) == 2)
    prepare(settings)
    kafka.brokers[3].start()
    for topic in Topics(settings).needed():
        assert len(placed(kafka, topic.name).replicas) == 3
        assert setting(kafka.traffic, topic.name, "min.insync.replicas") == 2
        wait_until(lambda topic=topic: len(placed(kafka, topic.name).isrs) == 3)


def test_one_in_sync_replica_is_not_enough_for_state_that_exists(kafka, settings, name):
    state = kafka.traffic.create(f"{name}.state", cleanup_policy="compact")
    prepare(settings)
    wait_until(lambda: setting(kafka.traffic, state, "min.insync.replicas") == 2, "the setting", 10)


def test_bounds_are_true_when_the_leader_has_just_died(kafka, settings, keep, name):
    traffic = kafka.traffic
    places = [Partition(traffic.create(name, 3), 0), Partition(name, 1), Partition(name, 2)]
    traffic.send(name, [b"state"] * 30, partitions=[0, 1, 2] * 10)
    for _ in range(3):
        cluster, leader = keep(client_for(settings).cluster()), placed(kafka, name).leader
        assert cluster.bounds(places) == dict.fromkeys(places, range(10))
        kafka.brokers[leader].kill()
        try:
            assert cluster.bounds(places) == dict.fromkeys(places, range(10))
        finally:
            revive(kafka, leader, name)


def test_bounds_follow_a_leader_that_has_moved(kafka, settings, keep, name):
    place, cluster = Partition(kafka.traffic.create(name), 0), keep(client_for(settings).cluster())
    kafka.traffic.send(name, [b"state"] * 10)
    assert cluster.bounds([place]) == {place: range(10)}
    first, *others = placed(kafka, name).replicas
    admin = keep(KafkaAdminClient(bootstrap_servers=kafka.address))
    admin.alter_partition_reassignments({TopicPartition(*place): others})
    wait_until(lambda: placed(kafka, name).leader in others, f"broker {first} to hand over")
    assert cluster.bounds([place]) == {place: range(10)}


def test_a_follower_that_missed_a_marker_and_a_compaction_can_lead(kafka, settings, keep, name):
    """Two seconds stand for the ten minutes that the first release kept transaction markers."""
    traffic, client = kafka.traffic, client_for(settings)
    eager = {"segment_ms": "100", "min_cleanable_dirty_ratio": "0", "delete_retention_ms": "2000"}
    place = Partition(state := traffic.create(f"{name}.state", cleanup_policy="compact", **eager), 0)
    prepare(settings)
    writer = keep(client.writer(name))
    writer.open()
    away = placed(kafka, state).replicas[1]  # the next in line to lead

    traffic.send(state, [b"stays"], [b"first"])
    writer.begin([Write(state, [b"k"], [b"aborted"])])
    kafka.brokers[away].kill()
    wait_until(lambda: away not in placed(kafka, state).isrs)
    keep(client.writer(name)).open()  # which aborts it, as after a crash
    producer = traffic.producer()
    for _ in range(75):  # time for the cleaner to drop the record, and then to drop its marker
        producer.produce(state, b"last", b"k")
        producer.flush(60)
        time.sleep(0.2)
    revive(kafka, away, state)

    leader = placed(kafka, state).leader
    kafka.brokers[leader].kill()
    try:
        wait_until(lambda: placed(kafka, state).leader == away, "the follower to lead")
        reader, held = keep(client.reader()), keep(client.cluster()).bounds([place])[place]
        reader.add({place: 0})
        assert {record.value for record in read_to(reader, place, held.stop)} == {b"stays", b"last"}
    finally:
        revive(kafka, leader, state)
