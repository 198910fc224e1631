"""librdkafka's built-in broker. It speaks Kafka's protocol but guarantees nothing, so it is for demos."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from streamfuse.errors import UserError


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Listens on a free loopback port while entered, and gives its address."""
    try:
        from confluent_kafka import Producer
    except ImportError:
        raise UserError(
            "the embedded broker comes with the `fast` extra: install that, or give --brokers HOST:PORT"
        ) from None
    host = Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("kafka.librdkafka")})
    [broker] = host.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"
    del host  # the broker lives as long as this client
