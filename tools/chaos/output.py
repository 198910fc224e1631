"""The output topics, followed as a user's consumer does. So it sees all that compaction removes later."""

import threading
from collections import Counter
from contextlib import closing
from datetime import datetime

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from tools.traffic import Traffic, wait_until

PARTS = ("fused", "ratings", "rejected")


class Output:
    def __init__(self, traffic: Traffic, name: str) -> None:
        self._traffic, self._name = traffic, name
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._times: dict[str, datetime] = {}

        self.values: dict[str, float] = {}
        """Each entity's last value, even if a tombstone has followed."""
        self.deleted: set[str] = set()
        self.times_gone_back = 0
        self.tracked: list[Message] = []
        self.reports: dict[str, int] = {}
        """By source, as its last rating has it."""
        self.rejected: Counter[bytes] = Counter()

    def start(self) -> None:
        """Once the daemons have made the topics."""
        topics = [f"{self._name}.{part}" for part in PARTS]
        places = [(topic, number) for topic in topics for number in self._traffic.partitions(topic)]
        self._offsets = dict.fromkeys(places, OFFSET_BEGINNING)
        self._thread.start()

    def read_to_end(self) -> None:
        """Once the daemons have stopped."""
        self.close()
        unfinished = set(self._offsets)
        with closing(self._consumer()) as consumer:
            wait_until(
                lambda: unfinished.difference_update(self._poll(consumer)) or not unfinished, "the end"
            )

    def close(self) -> None:
        if self._thread.is_alive():
            self._stop.set()
            self._thread.join()

    def _consumer(self) -> Consumer:
        consumer = self._traffic.consumer(enable_partition_eof=True, fetch_wait_max_ms=200)
        consumer.assign([TopicPartition(*place, offset) for place, offset in self._offsets.items()])
        return consumer

    def _follow(self) -> None:
        with closing(self._consumer()) as consumer:
            while not self._stop.is_set():
                self._poll(consumer)

    def _poll(self, consumer: Consumer) -> set[tuple[str, int]]:
        """Returns the partitions whose end it met."""
        ended = set()
        for message in consumer.consume(10_000, 0.1):
            place = (message.topic(), message.partition())
            if not message.error():
                getattr(self, f"_take_{message.topic().rpartition('.')[2]}")(message)
                self._offsets[place] = message.offset() + 1
            elif message.error().code() == KafkaError._PARTITION_EOF:
                ended.add(place)
        return ended

    def _take_fused(self, message: Message) -> None:
        entity = _name(message)
        if message.value() is None:
            self.deleted.add(entity)
            self._times.pop(entity, None)
            return
        record = orjson.loads(message.value())
        time = datetime.fromisoformat(record["time"])
        self.times_gone_back += time < self._times.get(entity, time)
        self._times[entity], self.values[entity] = time, record["value"]
        self.deleted.discard(entity)
        if entity.startswith("tracked"):
            self.tracked.append(message)

    def _take_ratings(self, message: Message) -> None:
        self.reports[_name(message)] = orjson.loads(message.value())["reports"] if message.value() else 0

    def _take_rejected(self, message: Message) -> None:
        self.rejected[message.value()] += 1


def _name(message: Message) -> str:
    """The entity or the source. In the feed, each has only one attribute."""
    return message.key().decode().partition("/")[0]
