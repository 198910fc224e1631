import socket

import pytest

from streamfuse.daemon.checkup import check_cluster
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError


def findings(**settings):
    return "\n".join(f"{verdict} {text}" for verdict, text in check_cluster(DaemonSettings(**settings)))


def test_it_tries_the_newest_records_and_writes_nothing(brokers, traffic, name, client_name):
    topic = traffic.create(f"{name}-feed", partitions=2)
    traffic.send(topic, [{"entity": "SFO", "source": "metar", "value": 14.2}, b"<xml/>"])
    found = findings(brokers=brokers, name=name, inputs=[topic], client=client_name)
    assert (
        f"note run will create {name}.fused (partitions=6, cleanup.policy=compact, max.compaction.lag"
        in found
    )
    assert "entity 'SFO', source 'metar', value 14.2" in found
    assert "1 of them would be rejected" in found
    assert not traffic.partitions(f"{name}.fused")


def test_a_mapping_that_fits_no_record_fails_the_command(streamfuse, brokers, traffic, name):
    traffic.send(traffic.create(f"{name}.reports"), [{"station": "SFO", "source": "metar", "value": 14.2}])
    checked = streamfuse("check-config", "--brokers", brokers, "--name", name)
    [line] = checked.stderr.splitlines()
    assert checked.returncode == 1 and "gives a report" in line and "entity" in line


def test_an_unknown_client_option_is_named(brokers, name, client_name):
    with pytest.raises(UserError, match="lingering"):
        findings(brokers=brokers, name=name, client=client_name, options={"producer": {"lingering": 5}})


def test_an_absent_broker_is_named(client_name):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(UserError, match=f"cannot reach Kafka at {address}"):
            findings(brokers=address, client=client_name, session_timeout=1)
