"""Topics and records from the outside, as a user's own producers and consumers see them."""

import time
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from streamfuse.engine.records import Reports

Found = TypeVar("Found")

PATIENCE = 120.0


def wait_until(look: Callable[[], Found], what: str = "", seconds: float = PATIENCE) -> Found:
    """The first true result of `look`."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what or look}")
        time.sleep(0.1)
    return found


def payloads(reports: Reports) -> list[bytes]:
    values = reports.value.tolist() if isinstance(reports.value, np.ndarray) else reports.value
    columns = {"entity": reports.entity, "source": reports.source, "value": values}
    columns["time"] = np.asarray(reports.time).tolist()
    if reports.attribute is not None:
        columns["attribute"] = reports.attribute
    rows = zip(*columns.values(), strict=True)
    return [bytes(memoryview(orjson.dumps(dict(zip(columns, row, strict=True))))) for row in rows]


def fused_reports(messages: Iterable[Message]) -> Reports:
    """Fused records as columns in time order, which is what scoring takes."""
    documents = [orjson.loads(message.value()) for message in messages if message.value() is not None]
    times = np.array([each["time"].removesuffix("Z") for each in documents], "datetime64[us]").astype(int)
    order = np.argsort(times, kind="stable")
    entity, value = ([documents[row][name] for row in order.tolist()] for name in ("entity", "value"))
    return Reports(entity, [None] * len(order), value, times[order] / 1e6)


class Traffic:
    def __init__(self, brokers: str) -> None:
        self.brokers = brokers
        self._config = {"bootstrap.servers": brokers, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self._config)

    def create(self, topic: str, partitions: int = 1, **config: str) -> str:
        settings = {name.replace("_", "."): value for name, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
        wait_until(lambda: self.partitions(topic), topic)
        return topic

    def partitions(self, topic: str) -> list[int]:
        found = self.admin.list_topics(timeout=PATIENCE).topics.get(topic)
        return sorted(found.partitions) if found else []

    def producer(self, **options: Any) -> Producer:
        own = {"enable.idempotence": True, "retry.backoff.ms": 10, "queue.buffering.max.messages": 0}
        return Producer(self._config | own | {name.replace("_", "."): v for name, v in options.items()})

    def consumer(self, **options: Any) -> Consumer:
        own = {"group.id": "traffic", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
        own |= {"fetch.queue.backoff.ms": 10}
        return Consumer(self._config | own | {name.replace("_", "."): v for name, v in options.items()})

    def send(
        self,
        topic: str,
        values: Iterable[bytes | dict[str, Any] | None],
        keys: Iterable[bytes | str | None] | None = None,
        partitions: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        producer, failures = self.producer(delivery_report_only_error=True, **options), []
        producer.list_topics(topic, timeout=PATIENCE)
        for value, key, number in zip(values, keys or repeat(None), partitions or repeat(-1), strict=False):
            payload = orjson.dumps(value) if isinstance(value, dict) else value
            producer.produce(topic, payload, key, number, lambda error, _: error and failures.append(error))
        if producer.flush(PATIENCE) or failures:
            raise RuntimeError(f"records for {topic} were not taken: {failures[:1]}")

    def read(self, topic: str) -> list[Message]:
        """All committed records that can be read now."""
        consumer = self.consumer(enable_partition_eof=True)
        unfinished = set(self.partitions(topic))
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        messages, deadline = [], time.monotonic() + PATIENCE
        while unfinished and time.monotonic() < deadline:
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        consumer.close()
        return messages

    def latest(self, topic: str) -> dict[str, Any]:
        """The last JSON value of each key; None for a tombstone."""
        last = {message.key().decode(): message.value() for message in self.read(topic)}
        return {key: value and orjson.loads(value) for key, value in last.items()}
