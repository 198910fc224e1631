"""The rows that instances have forwarded to one shard, until their turn comes in event time."""

import math
import time
from dataclasses import dataclass

import numpy as np

from streamfuse.daemon.clients.interface import Partition, Record
from streamfuse.daemon.flow.parcel import unpack
from streamfuse.daemon.flow.rows import NO_ROWS, Rows
from streamfuse.daemon.transaction import Transaction
from streamfuse.state.documents import Assembler, Document, StateError


@dataclass(slots=True)
class _Parcel:
    name: str
    chunks: int
    rows: Rows


class Inbox:
    def __init__(self, partition: Partition, shards: int, bookmark: Document | None, held: range) -> None:
        self.partition = partition
        self.read: int = max(bookmark["offset"] if bookmark else 0, held.start)
        if self.read > held.stop:
            raise StateError(str(partition), "is damaged: the topic was made anew")
        self.end = held.stop
        """All that was forwarded before this instance took on its present shards lies before this offset."""
        self.paused = False
        self.moved = False
        """Whether it has given rows since the last bookmark."""
        self.frontiers = np.full(shards, -math.inf)
        """By shard: up to what event time the inputs that it reads have been forwarded."""
        self.heard = np.full(shards, time.monotonic())
        self.waiting: dict[Partition, float] = {}
        """The input partitions that have rows here, each with the order of its last."""
        self._done: dict[int, int] = dict(bookmark["done"]) if bookmark else {}
        self._parcels: dict[int, _Parcel] = {}
        self._assembler = Assembler(str(partition))

    @property
    def held(self) -> int:
        return sum(len(parcel.rows) for parcel in self._parcels.values())

    def bookmark(self) -> Document:
        """Where to read from again, and how many rows of each parcel from there on were fused."""
        partial_offsets = (stored.offset for stored in self._assembler.documents.values())
        offset = min((self.read, *self._parcels, *partial_offsets))
        self.moved = False
        self._done = {at: count for at, count in self._done.items() if at >= offset}
        return {"offset": offset, "done": dict(self._done)}

    def add(self, records: list[Record]) -> None:
        documents = self._assembler.documents
        for record in records:
            name = self._assembler.add(record.offset, record.key, record.value)
            if name not in documents or not documents[name].whole:
                continue
            stored = documents.pop(name)
            message = stored.decode()
            # That a sender had no backlog before this shard was restored says nothing about now.
            if message["frontier"] < math.inf or record.offset >= self.end:
                self.frontiers[message["senders"]] = message["frontier"]
                self.heard[message["senders"]] = time.monotonic()
            if "rows" in message:
                rows = unpack(message["rows"], self.partition.number)
                _, rows = rows.cut(self._done.get(stored.offset, 0))
                if rows:
                    self._queue(rows)
                    self._parcels[stored.offset] = _Parcel(name, stored.count, rows)
        self.read = records[-1].offset + 1

    def frontier(self, patience: float) -> float:
        return float(self.frontiers.min(initial=math.inf, where=self.heard > time.monotonic() - patience))

    def limit(self, rows: int) -> float:
        """The event time up to which about so many rows wait."""
        if self.held <= rows:
            return math.inf
        return float(
            np.partition(np.hstack([each.rows.order for each in self._parcels.values()]), rows)[rows]
        )

    def release(self, frontier: float, transaction: Transaction) -> list[Rows]:
        """A parcel that is used up gets a tombstone, so Kafka keeps it for as long as it is needed."""
        released = []
        for offset, parcel in list(self._parcels.items()):
            if parcel.rows.order[0] <= frontier:
                rows, parcel.rows = parcel.rows.cut(parcel.rows.due(frontier))
                released.append(rows)
                self.moved = True
                self._done[offset] = self._done.get(offset, 0) + len(rows)
                if parcel.rows is NO_ROWS:
                    transaction.erase(self.partition, parcel.name, parcel.chunks)
                    del self._parcels[offset]
        self.waiting = {partition: last for partition, last in self.waiting.items() if last > frontier}
        return released

    def _queue(self, rows: Rows) -> None:
        """Whatever its time, a row takes its turn after those from its partition that are already here."""
        partitions, index = rows.partitions()
        last = np.array([self.waiting.get(partition, -math.inf) for partition in partitions])
        np.maximum.accumulate(np.maximum(rows.order, last[index]), out=rows.order)
        np.maximum.at(last, index, rows.order)
        self.waiting.update(zip(partitions, last.tolist(), strict=True))
