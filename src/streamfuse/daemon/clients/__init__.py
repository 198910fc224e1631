"""Two Kafka clients behind one small interface. Nothing outside this package imports either."""

from importlib import import_module
from importlib.util import find_spec
from typing import cast

from streamfuse.daemon.clients.interface import Client
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError


def client_for(settings: DaemonSettings) -> Client:
    if not settings.brokers:
        raise UserError("no brokers: give --brokers HOST:PORT, or set STREAMFUSE_BROKERS or `brokers`")
    fast = find_spec("confluent_kafka") is not None
    if settings.client == "confluent" and not fast:
        raise UserError("confluent-kafka is not installed: install streamfuse with its `fast` extra")
    module = "confluent" if fast and settings.client != "kafka-python" else "kafka_python"
    return cast(Client, import_module(f"{__name__}.{module}").Client(settings))
