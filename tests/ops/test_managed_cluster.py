"""Apache Kafka with a policy that refuses topics, as managed clusters do."""

import subprocess
from pathlib import Path

import pytest

from streamfuse.daemon.checkup import check_cluster
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError
from tests.daemon.test_topics import DAY, prepare, setting
from tools import local_kafka
from tools.traffic import Traffic

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def managed(java, program, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("managed"), Path(__file__).with_name("ManagedPolicy.java")
    (jars := folder / "jars").mkdir()
    for jar in local_kafka._jars().iterdir():
        (jars / jar.name).symlink_to(jar)
    subprocess.run([program("javac"), "-proc:none", "-cp", f"{jars}/*", "-d", folder, source], check=True)
    subprocess.run([program("jar"), "cf", jars / "policy.jar", "ManagedPolicy.class"], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_kafka, "_jars", lambda: jars)
        with local_kafka.LocalKafka(
            folder, properties={"create.topic.policy.class.name": source.stem}
        ) as kafka:
            yield Traffic(kafka.address)


@pytest.fixture
def under(managed, client_name):
    return lambda rule: DaemonSettings(
        brokers=managed.brokers, client=client_name, name=f"{rule}-{client_name}"
    )


def test_a_floor_on_one_setting_keeps_the_others(managed, under):
    settings = under("floor")
    assert "segment.bytes=52428800" in str(list(check_cluster(settings)))
    assert not managed.partitions(state := f"{settings.name}.state")
    prepare(settings)
    assert setting(managed, state, "segment.bytes") == 50 << 20
    assert setting(managed, state, "segment.ms") == 600_000
    assert setting(managed, state, "max.compaction.lag.ms") == DAY


def test_a_cluster_that_allows_no_tuning_gets_its_topics(managed, under):
    settings = under("fixed")
    state = f"{settings.name}.state"
    assert f"run will create {state} (partitions=12, cleanup.policy=compact)" in str(
        list(check_cluster(settings))
    )
    prepare(settings)
    assert len(managed.partitions(state)) == 12


def test_check_config_finds_a_refusal_beforehand_and_asks_only_for_what_is_needed(managed, under):
    settings = under("quota")
    with pytest.raises(
        UserError, match=r"too many partitions.*state \(partitions=12, cleanup.policy=compact\)"
    ):
        list(check_cluster(settings))
    assert not managed.partitions(f"{settings.name}.reports")
