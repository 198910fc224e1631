"""The daemon on a thread, on real Kafka: timers, topics, and what it refuses to go on with."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from streamfuse.daemon.clients.embedded import embedded_broker
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.service import serve
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError
from streamfuse.state import documents
from tools.traffic import Traffic, wait_until


def report(entity="a", source="s", **more):
    return {"entity": entity, "source": source, "value": 1.5, **more}


@contextmanager
def serving(**given):
    """Gives a function that reads a metric. Raises what the daemon raised."""
    usual = {"http": {"enabled": False}, "topics": {"shards": 2, "partitions": 1}}
    settings, stop = DaemonSettings(**usual | given), threading.Event()

    def metric(name, **labels):
        if running.done():
            running.result()
        return monitor.metrics.registry.get_sample_value(f"streamfuse_{name}", labels) or 0

    with Monitor(settings.http) as monitor, ThreadPoolExecutor() as pool:
        running = pool.submit(serve, settings, monitor, stop)
        try:
            wait_until(lambda: running.done() or monitor.waiting_for is None)
            metric("ready")
            yield metric
        finally:
            stop.set()
        running.result()


@pytest.fixture
def daemon(brokers, name):
    return lambda **settings: serving(brokers=brokers, name=name, **settings)


def test_timers_run_without_reports_and_entities_can_be_deleted(daemon, traffic, name):
    fused = f"{name}.fused"
    with daemon(attributes={"brief": {"stale_after": 1, "expire_after": 3}}) as metric:
        traffic.send(f"{name}.reports", [report(attribute="brief"), report("b/1"), report("c")])
        wait_until(lambda: len(traffic.latest(fused)) == 3)
        traffic.send(f"{name}.deletions", [{"entity": "b/1"}, {"entity": []}])
        wait_until(lambda: metric("entities_deleted_total") == 2, "an expiry and a deletion", 30)
        assert metric("records_rejected_total", reason="entity") == 1
        assert metric("held_reports") == 1
    brief = [message.value() for message in traffic.read(fused) if message.key() == b"a/brief"]
    assert b'"stale"' not in brief[0] and b'"stale"' in brief[-2] and brief[-1] is None
    assert traffic.latest(fused)["b%2F1"] is None


def test_new_topics_and_partitions_are_found(daemon, traffic, name, client_name):
    first = traffic.create(f"{name}.in-a")
    with daemon(inputs=[f"{name}.*"], client=client_name, metadata_interval=0.2) as metric:
        traffic.admin.create_partitions([NewPartitions(first, 3)])[first].result()
        wait_until(lambda: len(traffic.partitions(first)) == 3)
        traffic.send(first, [report(source=source) for source in "abc"], partitions=[0, 1, 2])
        traffic.send(traffic.create(f"{name}.in-b"), [report(source="d")])
        wait_until(lambda: metric("held_reports") == 4 and traffic.read(f"{name}.fused"), "all reports", 30)
        assert not metric("records_consumed_total", topic=f"{name}.fused"), "a pattern leaves out its outputs"


def test_expired_input_stops_it_unless_told_to_skip(daemon, traffic, name):
    topic = f"{name}.reports"
    with daemon() as metric:
        traffic.send(topic, [report(source="a")])
        wait_until(lambda: metric("held_reports") == 1)
    traffic.send(topic, [report(source=source) for source in "bcd"])
    next(iter(traffic.admin.delete_records([TopicPartition(topic, 0, 3)]).values())).result()
    with pytest.raises(UserError, match=r"up to offset 1, but holds 3 to 4.*--skip-expired"), daemon():
        pass
    with daemon(skip_expired=True) as metric:
        wait_until(lambda: metric("held_reports") == 2, "the report that is left", 30)


def refuses(daemon, message, **settings):
    """An instance is ready at once while it has no shards, so this waits for it to get some."""
    with pytest.raises(UserError, match=message), daemon(**settings) as metric:
        wait_until(lambda: metric("held_reports") < 0, "it to stop", 30)


def make_anew(traffic, topic):
    traffic.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: not traffic.partitions(topic))
    traffic.create(topic)


def test_an_input_that_was_made_anew_and_filled_past_its_old_offset_is_not_skipped(
    daemon, traffic, name, client_name
):
    topic = f"{name}.reports"
    with daemon(client=client_name) as metric:
        traffic.send(topic, [report(source=source) for source in "ab"])
        wait_until(lambda: metric("held_reports") == 2)
    make_anew(traffic, topic)
    traffic.send(topic, [report(source=source) for source in "cde"])
    refuses(daemon, rf"{topic} .*made anew.*--skip-expired", client=client_name)
    with daemon(client=client_name, skip_expired=True) as metric:
        wait_until(lambda: metric("held_reports") == 5, "all of the new topic", 30)


def test_it_stops_when_the_state_topic_alone_was_deleted(daemon, traffic, name):
    with daemon() as metric:
        traffic.send(f"{name}.reports", [report()])
        wait_until(lambda: metric("held_reports") == 1)
    traffic.admin.delete_topics([topic := f"{name}.state"])[topic].result()
    wait_until(lambda: not traffic.partitions(topic))
    refuses(daemon, f"{topic} was deleted.*new --name")
    assert traffic.read(topic) == []


def test_an_instance_with_other_inputs_stops_and_leaves_none_unread(daemon, traffic, name):
    wide, other = traffic.create(f"{name}.in-a", 2), traffic.create(f"{name}.in-b")
    with daemon(inputs=[wide], session_timeout=6) as metric:
        wait_until(lambda: metric("commits_total", outcome="committed"))
        refuses(daemon, f"reads {other}, but another of its group reads {wide}", inputs=[other])
        traffic.send(wide, [report(source=source) for source in "ab"], partitions=[0, 1])
        wait_until(lambda: metric("held_reports") == 2, "both partitions to be read", 30)


def test_state_of_a_newer_release_is_never_overwritten(daemon, traffic, name, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(documents, "FORMAT", 3)
        with daemon() as metric:
            traffic.send(f"{name}.reports", [report()])
            wait_until(lambda: metric("held_reports") == 1)
    traffic.send(f"{name}.reports", [report("b")])

    def stored():
        records = (each for part in ("state", "trust") for each in traffic.read(f"{name}.{part}"))
        return {(each.topic(), each.partition(), each.offset()): each.value() for each in records}

    before = stored()
    with pytest.raises(UserError, match="has format 3, and this release reads 2"), daemon():
        pass
    assert stored() == before != {}


def test_it_names_the_topics_that_are_missing_or_unsafe(daemon, traffic, name):
    needed = rf"{name}.state \(partitions=12, cleanup.policy=compact"
    with pytest.raises(UserError, match=needed), daemon(topics={"create": False}):
        pass
    with pytest.raises(UserError, match="input topic absent does not exist"), daemon(inputs=["absent"]):
        pass
    traffic.create(f"{name}.state", cleanup_policy="delete")
    with pytest.raises(UserError, match="loses state"), daemon():
        pass


def test_it_runs_on_the_broker_built_into_librdkafka():
    with embedded_broker() as address, serving(brokers=address):
        traffic = Traffic(address)
        traffic.send("streamfuse.reports", [report()])
        assert wait_until(lambda: traffic.latest("streamfuse.fused"))["a"]["value"] == pytest.approx(1.5)
