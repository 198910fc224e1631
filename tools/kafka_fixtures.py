"""Pytest fixtures: one real broker a session, both clients, and daemons as processes."""

import os
import uuid
from contextlib import ExitStack

import pytest

from tools.daemon_process import DaemonProcess
from tools.local_kafka import LocalKafka, missing_program
from tools.traffic import Traffic


@pytest.fixture(scope="session")
def java():
    """For tests that start a broker of their own."""
    if reason := missing_program():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def brokers(request, tmp_path_factory):
    """The address of Apache Kafka. Set TEST_BROKERS to reuse the one that `make kafka` runs."""
    if address := os.environ.get("TEST_BROKERS"):
        yield address
        return
    request.getfixturevalue("java")
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as kafka:
        yield kafka.address


@pytest.fixture(scope="session")
def traffic(brokers):
    return Traffic(brokers)


@pytest.fixture(params=["kafka-python", "confluent"])
def client_name(request):
    return request.param


@pytest.fixture
def name():
    """A `--name` that no other test has."""
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def start_daemon(brokers, name, tmp_path):
    """Call with arguments of `run` and settings. Its daemons are killed after the test."""
    usual = {"brokers": brokers, "name": name, "topics__shards": 3, "topics__partitions": 2}
    daemons = []

    def start(*arguments, **settings):
        log = tmp_path / f"daemon-{len(daemons)}.log"
        daemons.append(stack.enter_context(DaemonProcess(log, arguments, **(usual | settings))))
        return daemons[-1]

    with ExitStack() as stack:
        yield start
    for daemon in daemons:
        print(daemon.log)
