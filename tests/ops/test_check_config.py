import socket

import pytest


@pytest.fixture
def check(streamfuse, brokers, name):
    return lambda *arguments, **settings: streamfuse(
        "check-config", *arguments, brokers=brokers, name=name, **settings
    )


def test_it_tries_the_newest_records_and_writes_nothing(check, traffic, name, client_name):
    topic = traffic.create(f"{name}-feed", partitions=2)
    traffic.send(topic, [{"entity": "SFO", "source": "metar", "value": 14.2}, b"<xml/>"])
    checked = check("--input", topic, "--client", client_name)
    assert checked.returncode == 0, checked.stderr
    assert f"note run will create {name}.fused (partitions=6, cleanup.policy=compact)" in checked.stdout
    assert "entity 'SFO', source 'metar', value 14.2" in checked.stdout
    assert "1 of them would be rejected" in checked.stdout
    assert not traffic.partitions(f"{name}.fused")


def test_a_mapping_that_fits_no_record_fails(check, traffic, name):
    traffic.send(traffic.create(f"{name}.reports"), [{"station": "SFO", "source": "metar", "value": 14.2}])
    checked = check()
    assert checked.returncode == 1
    assert "gives a report" in checked.stderr and "entity" in checked.stderr


def test_an_unknown_client_option_is_named(check, client_name):
    checked = check(client=client_name, options__producer__lingering="5")
    [line] = checked.stderr.splitlines()
    assert checked.returncode == 1 and "lingering" in line


def test_an_absent_broker_is_one_line(streamfuse, client_name):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        checked = streamfuse("check-config", brokers=address, client=client_name, session_timeout=1)
    [line] = checked.stderr.splitlines()
    assert checked.returncode == 1 and line.startswith(f"error: cannot reach Kafka at {address}")
