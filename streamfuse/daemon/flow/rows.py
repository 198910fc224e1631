"""Reports, known truths and deletions on their way to the engine, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streamfuse.daemon.clients.interface import Batch, Partition
from streamfuse.state.documents import Document

ENTITY, ATTRIBUTE, SOURCE, VALUE, ORIGIN = range(5)
TIME, ORDER, SHARD, SIZE, DELETES, PLACE = range(6)


def shards_of(entities: Sequence[str], count: int) -> NDArray[np.int64]:
    """This is part of the stored format: an entity's state is in its shard."""
    return np.fromiter(map(crc32, map(str.encode, entities)), np.int64, len(entities)) % count


@dataclass(slots=True, eq=False)
class Origin:
    """Some records of one input partition."""

    partition: Partition
    offsets: Sequence[int]
    milliseconds: int
    """Kafka's timestamp of the first, or -1."""
    batch: Batch | None = None
    """The records themselves, unless their rows were forwarded."""


@dataclass(slots=True)
class Rows:
    """Two blocks of columns, so that cutting and merging cost few calls.

    A row came in the record at PLACE in ORIGIN, and SIZE is its share of that record's bytes. ORDER is the
    time by which it is merged with rows from elsewhere.
    """

    cells: NDArray[np.object_]
    numbers: NDArray[np.float64]

    @classmethod
    def of(cls, cells: Sequence[Any], origin: Any, numbers: Sequence[Any]) -> "Rows":
        """One origin, or one number, may stand for its whole column."""
        count = len(cells[ENTITY])
        rows = cls(np.empty((5, count), object), np.empty((6, count)))
        rows.cells[ORIGIN] = origin
        for column, given in enumerate(cells):
            rows.cells[column] = np.fromiter(given, object, count)
        for column, given in enumerate(numbers):
            rows.numbers[column] = given
        return rows

    @classmethod
    def deleting(
        cls,
        keys: Sequence[tuple[str, str]],
        shards: int,
        time: Any,
        origin: Origin | None = None,
        places: Any = 0,
    ) -> "Rows":
        entity, attribute = [key[0] for key in keys], [key[1] for key in keys]
        nothing = [None] * len(keys)
        cells = (entity, attribute, nothing, nothing)
        return cls.of(cells, origin, (time, time, shards_of(entity, shards), 0, True, places))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        parts = [part for part in parts if part]
        if len(parts) < 2:
            return parts[0] if parts else NO_ROWS
        return cls(np.hstack([part.cells for part in parts]), np.hstack([part.numbers for part in parts]))

    @classmethod
    def merged(cls, parts: Sequence["Rows"]) -> "Rows":
        rows = cls.joined(parts)
        return rows if sum(map(bool, parts)) < 2 else rows.take(np.argsort(rows.order, kind="stable"))

    @property
    def order(self) -> NDArray[np.float64]:
        order: NDArray[np.float64] = self.numbers[ORDER]
        return order

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    def offset(self, row: int) -> int:
        return int(self.cells[ORIGIN, row].offsets[int(self.numbers[PLACE, row])])

    def partitions(self) -> tuple[list[Partition], NDArray[np.intp]]:
        """The input partitions that the rows came from, and each row's index among them."""
        origins = self.cells[ORIGIN].tolist()
        found: dict[Partition, int] = {}
        index = {each: found.setdefault(each.partition, len(found)) for each in dict.fromkeys(origins)}
        return list(found), np.fromiter(map(index.__getitem__, origins), np.intp, len(origins))

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        return Rows(self.cells.take(rows, axis=1), self.numbers.take(rows, axis=1))

    def where(self, wanted: NDArray[np.bool_]) -> "Rows":
        return self.take(np.flatnonzero(wanted))

    def without(self, rows: Sequence[int]) -> "Rows":
        return self.take(np.delete(np.arange(len(self)), rows)) if rows else self

    def cut(self, count: int) -> tuple["Rows", "Rows"]:
        if count in (0, len(self)):  # an empty view would keep all the rows alive
            return (self, NO_ROWS) if count else (NO_ROWS, self)
        head = Rows(self.cells[:, :count], self.numbers[:, :count])
        return head, Rows(self.cells[:, count:], self.numbers[:, count:])

    def due(self, frontier: float) -> int:
        """How many come no later than the frontier."""
        return int(self.order.searchsorted(frontier, "right"))

    def by_shard(self) -> Iterator[tuple[int, "Rows"]]:
        shards = self.numbers[SHARD].astype(np.uint16)
        rest = self.take(np.argsort(shards, kind="stable"))
        for shard, count in enumerate(np.bincount(shards).tolist()):
            if count:
                rows, rest = rest.cut(count)
                yield shard, rows

    def document(self) -> Document:
        """What the engine needs of the rows."""
        entity, attribute, source, value = self.cells[:ORIGIN].tolist()
        return {
            "entity": entity,
            "attribute": attribute,
            "source": source,
            "value": value,
            "time": self.numbers[TIME].tolist(),
            "deletes": np.flatnonzero(self.numbers[DELETES]).tolist(),
        }


NO_ROWS = Rows(np.empty((5, 0), object), np.empty((6, 0)))
