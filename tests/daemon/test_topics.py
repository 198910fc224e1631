"""The settings of topics, and what the daemon makes of those that it finds, on real Kafka."""

import random
from contextlib import closing

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streamfuse.daemon.checkup import check_cluster
from streamfuse.daemon.clients import client_for
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.topics import Topics
from streamfuse.errors import UserError
from streamfuse.state import documents
from tests.daemon.test_service import report, serving
from tools.traffic import wait_until

DAY, NEVER = 86_400_000, 2**63 - 1
FIRST_RELEASE = {"cleanup_policy": "compact", "segment_ms": "600000", "delete_retention_ms": "600000"}


@pytest.fixture
def settings(brokers, name, client_name):
    return DaemonSettings(
        brokers=brokers, name=name, client=client_name, topics={"shards": 1, "partitions": 1}
    )


def prepare(settings):
    with closing(client_for(settings).cluster()) as cluster:
        Topics(settings).prepare(cluster)


def setting(traffic, topic, key):
    [answer] = traffic.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return int(answer.result()[key].value)


def alter(traffic, topic, key, value):
    entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    traffic.admin.incremental_alter_configs([resource])[resource].result()
    wait_until(lambda: setting(traffic, topic, key) == value)


def test_new_topics_keep_markers_for_a_day_and_are_compacted_within_one(settings, traffic, name):
    prepare(settings)
    for part in ("state", "forwarded", "trust", "fused", "ratings"):
        assert setting(traffic, f"{name}.{part}", "delete.retention.ms") == DAY
        assert setting(traffic, f"{name}.{part}", "max.compaction.lag.ms") == DAY


def test_topics_of_the_first_release_are_mended_and_an_operators_choice_stands(
    settings, traffic, name, caplog
):
    state = traffic.create(f"{name}.state", **FIRST_RELEASE)
    slow = traffic.create(f"{name}.forwarded", **FIRST_RELEASE, min_compaction_lag_ms=str(2 * DAY))
    chosen = traffic.create(f"{name}.fused", cleanup_policy="compact", max_compaction_lag_ms=str(30 * DAY))
    assert ("note", f"run will set delete.retention.ms={DAY} on {state}") in check_cluster(settings)
    assert setting(traffic, state, "max.compaction.lag.ms") == NEVER

    prepare(settings)
    wait_until(lambda: setting(traffic, slow, "max.compaction.lag.ms") == 7 * DAY, "the second best", 10)
    assert setting(traffic, state, "delete.retention.ms") == DAY
    assert setting(traffic, state, "max.compaction.lag.ms") == DAY
    assert setting(traffic, chosen, "max.compaction.lag.ms") == 30 * DAY

    alter(traffic, state, "delete.retention.ms", 1000)
    prepare(
        DaemonSettings(**settings.model_dump(include={"brokers", "name", "client"}), topics={"create": False})
    )
    assert f"Set delete.retention.ms={DAY} on {state}, or" in caplog.text
    assert setting(traffic, state, "delete.retention.ms") == 1000


@pytest.mark.parametrize(
    ("part", "policy", "cause"),
    [
        ("fused", "delete", "would vanish"),
        ("ratings", "compact,delete", "would vanish"),
        ("rejected", "compact", "without a key"),
    ],
)
def test_an_output_that_would_lose_records_stops_it(settings, traffic, name, part, policy, cause):
    traffic.create(f"{name}.{part}", cleanup_policy=policy)
    for attempt in (lambda: list(check_cluster(settings)), lambda: prepare(settings)):
        with pytest.raises(UserError, match=f"{name}.{part} has cleanup.policy={policy}, .*{cause}"):
            attempt()


def test_an_output_may_keep_its_whole_history(settings, traffic, name):
    traffic.create(f"{name}.fused", cleanup_policy="delete", retention_ms="-1")
    prepare(settings)
    assert traffic.partitions(f"{name}.state")


def test_what_was_erased_leaves_a_partition_that_has_fallen_idle(brokers, traffic, name, monkeypatch):
    monkeypatch.setattr("streamfuse.daemon.compaction.NUDGE_SECONDS", 0.3)
    forwarded = traffic.create(f"{name}.forwarded", 2, cleanup_policy="compact", max_compaction_lag_ms="500")
    [chunk] = documents.encode("news", {"senders": [1], "frontier": 0.0})
    with serving(brokers=brokers, name=name):
        traffic.send(forwarded, [chunk, None], documents.chunk_keys("news", 1) * 2, [0, 0])
        wait_until(lambda: not any(each.value() for each in traffic.read(forwarded)), "compaction", 30)
    with serving(brokers=brokers, name=name) as metric:
        traffic.send(f"{name}.reports", [report()])
        wait_until(lambda: metric("held_reports") == 1, "a report after the restore")


@pytest.mark.parametrize(
    "lowered", ["before the start", pytest.param("while it runs", marks=pytest.mark.slow)]
)
def test_all_that_is_written_fits_a_small_max_message_bytes(settings, traffic, name, lowered, caplog):
    def lower():
        for part in ("state", "rejected"):
            alter(traffic, f"{name}.{part}", "max.message.bytes", 1 << 18)

    noise = random.Random(0)
    bad = [b"?" * 100] * 1500 + [b"?" * 600_000]
    bulky = [report(f"e{number}", value=noise.randbytes(400).hex()) for number in range(1500)]
    prepare(settings)
    if lowered == "before the start":
        lower()
    with serving(**settings.model_dump(include={"brokers", "name", "client"}), commit_interval=0.5) as metric:
        lower()
        traffic.send(f"{name}.reports", bad + bulky)
        wait_until(lambda: metric("records_rejected_total", reason="json") and metric("held_reports") == 1500)
    rejected = traffic.read(f"{name}.rejected")
    assert len(rejected) == 1501 and ("streamfuse.truncated", b"true") in rejected[-1].headers()
    assert len(traffic.latest(f"{name}.fused")) == 1500
    assert ("Lowering topics.message_bytes" in caplog.text) == (lowered == "while it runs")
