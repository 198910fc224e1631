"""The brokers of a run: who leads what, the faults that strike them, and whether they compact."""

import time
from collections import Counter
from contextlib import suppress
from functools import reduce

from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, TopicMetadata

from tools.local_kafka import FAILOVER_SECONDS, LocalCluster
from tools.traffic import Traffic, wait_until

REPLICAS = 3
COMPACTED = ("state", "forwarded", "trust", "fused", "ratings")
EAGER = {"segment.ms": "5000", "min.cleanable.dirty.ratio": "0.3"}
AWAY_SECONDS = FAILOVER_SECONDS + 1.5
"""Long enough to lose its partitions, and for the daemons' requests to time out."""


class Brokers:
    def __init__(self, cluster: LocalCluster, name: str) -> None:
        self._cluster, self._name = cluster, name
        self._admin = Traffic(cluster.address).admin

    def hasten_compaction(self) -> None:
        """All other settings stay as the daemon made them."""
        entries = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in EAGER.items()]
        topics = [
            ConfigResource("topic", f"{self._name}.{part}", incremental_configs=entries) for part in COMPACTED
        ]
        for answer in self._admin.incremental_alter_configs(topics).values():
            answer.result()

    def await_health(self) -> None:
        """Kafka is built to lose one broker of three, so each fault waits until the last is over."""
        self._topics = wait_until(self._in_sync, "all replicas to be in sync")

    def leader(self, topic: str, partition: int) -> int:
        """As of `await_health`."""
        return self._topics[topic].partitions[partition].leader

    def coordinator(self, log: str, identity: str) -> int:
        """The leader of the partition that Java's hash of a group or transactional id picks in its log."""
        code = reduce(lambda code, letter: (31 * code + ord(letter)) % 2**32, identity, 0)
        return self.leader(log, min(code, 2**32 - code) % len(self._topics[log].partitions))

    def take_down(self, node: int, how: str) -> None:
        broker = self._cluster.brokers[node]
        broker.kill() if how == "kill" else broker.pause()

    def bring_back(self, node: int, how: str) -> None:
        broker = self._cluster.brokers[node]
        if how == "kill":
            time.sleep(FAILOVER_SECONDS)  # starting takes the rest
            broker.launch()
        else:
            time.sleep(AWAY_SECONDS)
            broker.resume()

    def shortcomings(self) -> list[str]:
        """Whatever made the run easier than it claims to be."""
        self.await_health()
        cleaned: Counter[tuple[str, int]] = Counter()
        for broker in self._cluster.brokers.values():
            # After two lines of heading, a line for each partition: how far the cleaner has come.
            for line in (broker.data / "cleaner-offset-checkpoint").read_text().splitlines()[2:]:
                topic, partition, offset = line.split()
                cleaned[topic, int(partition)] += int(offset) > 0
        compacted = [f"{self._name}.{part}" for part in COMPACTED]
        found = [
            f"{topic} was not compacted on every broker"
            for topic in compacted
            if any(cleaned[topic, number] < REPLICAS for number in self._topics[topic].partitions)
        ]
        return found + [
            f"{name} has too few replicas"
            for name, topic in self._topics.items()
            if any(len(partition.replicas) < REPLICAS for partition in topic.partitions.values())
        ]

    def _in_sync(self) -> dict[str, TopicMetadata] | None:
        with suppress(KafkaException):
            topics = self._admin.list_topics(timeout=2).topics
            partitions = [partition for topic in topics.values() for partition in topic.partitions.values()]
            return topics if all(len(each.isrs) == len(each.replicas) for each in partitions) else None
        return None
