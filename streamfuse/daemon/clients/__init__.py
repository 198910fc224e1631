"""Two Kafka clients behind one small interface. All traffic with brokers goes through it."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from streamfuse.daemon.clients.interface import Cluster, Listener, Member, Reader, Writer
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError


class Client(NamedTuple):
    name: str
    cluster: Callable[[], Cluster]
    reader: Callable[[], Reader]
    writer: Callable[..., Writer]
    """Takes the transactional id, and maybe the bytes that a batch of records must stay within."""
    member: Callable[[str, Listener], Member]
    """Takes the topic whose partitions the group shares out."""


def client_for(settings: DaemonSettings) -> Client:
    if not settings.brokers:
        raise UserError("no brokers: give --brokers HOST:PORT, or set STREAMFUSE_BROKERS or `brokers`")
    fast = find_spec("confluent_kafka") is not None
    if settings.client == "confluent" and not fast:
        raise UserError("confluent-kafka is not installed: install streamfuse with its `fast` extra")
    name = settings.client or ("confluent" if fast else "kafka-python")
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    kinds = (module.Cluster, module.Reader, module.Writer, module.Member)
    return Client(name, *(partial(kind, module.Connector(settings)) for kind in kinds))
