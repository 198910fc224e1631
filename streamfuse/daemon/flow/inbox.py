"""The rows that instances have forwarded to one shard, until their turn comes in event time."""

import math
import time
from dataclasses import dataclass
from itertools import compress
from operator import is_not

import msgpack
import numpy as np

from streamfuse.daemon.clients.interface import Batch, Partition, Record
from streamfuse.daemon.flow.rows import DELETES, NO_ROWS, SIZE, Rows
from streamfuse.daemon.transaction import Transaction
from streamfuse.state.documents import Assembler, Document, StateError


def parcel(rows: Rows) -> Document:
    """Rows as they are forwarded. Their records go along, packed, since only the engine can refuse some."""
    records = rows.records()
    first = np.fromiter(map(is_not, records, [None, *records]), bool, len(records))
    return rows.document() | {
        "order": rows.order.tolist(),
        "size": float(rows.numbers[SIZE].mean()),
        "milliseconds": records[0].milliseconds,
        "records": msgpack.packb(list(compress(records, first.tolist()))),
        "origins": (first.cumsum() - 1).tolist(),
    }


def _unpacked(parcel: Document, shard: int) -> Rows:
    packed = parcel["records"]
    batch = Batch([], [], parcel["milliseconds"], lambda: list(map(Record._make, msgpack.unpackb(packed))))
    cells = [parcel[name] for name in ("entity", "attribute", "source", "value")]
    numbers = (parcel["time"], parcel["order"], shard, parcel["size"], False, parcel["origins"])
    rows = Rows.of(cells, batch, numbers)
    rows.numbers[DELETES, parcel["deletes"]] = True
    return rows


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
        self.end_at_start = held.stop
        self.paused = False
        self.moved = False
        """Whether it has given rows since the last bookmark."""
        self.frontiers = np.full(shards, -math.inf)
        """By shard: up to what event time the inputs that it reads have been forwarded."""
        self.heard = np.full(shards, time.monotonic())
        self._done: dict[int, int] = dict(bookmark["done"]) if bookmark else {}
        self._parcels: dict[int, _Parcel] = {}
        self._assembler = Assembler(str(partition))

    @property
    def held(self) -> int:
        return sum(len(waiting.rows) for waiting in self._parcels.values())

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
            if message["frontier"] < math.inf or record.offset >= self.end_at_start:
                self.frontiers[message["senders"]] = message["frontier"]
                self.heard[message["senders"]] = time.monotonic()
            if "rows" in message:
                _, rows = _unpacked(message["rows"], self.partition.number).cut(
                    self._done.get(stored.offset, 0)
                )
                if rows:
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
        for offset, waiting in list(self._parcels.items()):
            if waiting.rows.order[0] <= frontier:
                rows, waiting.rows = waiting.rows.cut(waiting.rows.due(frontier))
                released.append(rows)
                self.moved = True
                self._done[offset] = self._done.get(offset, 0) + len(rows)
                if waiting.rows is NO_ROWS:
                    transaction.erase(self.partition, waiting.name, waiting.chunks)
                    del self._parcels[offset]
        return released
