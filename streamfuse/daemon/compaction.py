"""Keeps Kafka compacting the internal topics when nothing else is written to them.

Kafka never compacts a partition's open segment, and closes it only when a record arrives. Reports that were
erased just before a partition fell idle would stay for good, whatever `max.compaction.lag.ms` says.
"""

import time
from collections.abc import Collection, Sequence
from itertools import product

from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.transaction import Transaction

NUDGE_SECONDS = 600.0


class Nudges:
    """Now and then, writes a tombstone for a name that no document has."""

    def __init__(self, topics: Sequence[str]) -> None:
        self._topics, self._last = topics, time.monotonic()

    def flush(self, shards: Collection[int], transaction: Transaction) -> None:
        if time.monotonic() >= self._last + NUDGE_SECONDS:
            self._last = time.monotonic()
            for topic, shard in product(self._topics, shards):
                transaction.erase(Partition(topic, shard), "nudge", 1)
