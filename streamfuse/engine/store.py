"""The arrays that hold all state, and how they grow."""

import math
from functools import cache
from typing import Any

import numpy as np

from streamfuse.engine import layout
from streamfuse.engine.batch import Ids, Tables
from streamfuse.model.jit import Table
from streamfuse.sources.records import ATTRIBUTE, LABEL, SOURCE

GROWTH = 1.03
"""Tables grow in place, which is cheap, and all their room is resident. So they grow by little."""
MOST_HOLES = 0.08
MOVED_AT_ONCE = 4096
"""Blocks. Compaction goes in steps, so that it needs no second copy of the streams."""


def block_rows(starts: Ids, lengths: Ids) -> Ids:
    """The rows of several blocks, one block after another."""
    offsets = np.cumsum(lengths) - lengths
    rows: Ids = np.repeat(starts - offsets, lengths) + np.arange(lengths.sum())
    return rows


@cache
def _opaque(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


def raw(table: Table) -> Table:
    """Records as opaque bytes, which numpy copies many times faster."""
    return table.view(_opaque(table.dtype.itemsize))


def gather(table: Table, rows: Ids) -> Table:
    return raw(table)[rows].view(table.dtype)


def points_in(entities: Table, streams: Table) -> tuple[list[Table], Table]:
    """Views of every point that these records hold, with a row for each entity and for each stream."""
    names = ("value", "poll_mean", "estimates", "earlier")
    held = [*(entities[name] for name in names), entities["published"]["value"], entities["updates"]["value"]]
    return held, streams["reports"]["value"]


class Store:
    """Arrays are resized in place, so no view of one may outlive a call that can grow it."""

    def __init__(self, most_streams: int) -> None:
        self.ledger: Any = np.zeros(1, layout.LEDGER)
        self.ledger["open_time"] = self.ledger["newest_time"] = -math.inf
        self.attributes: Any = np.zeros(0, ATTRIBUTE)
        self.sources: Any = np.zeros(0, SOURCE)
        self.labels: Any = np.zeros(1, LABEL)
        self.confusions: Any = np.zeros((0, 2, 0, 1), np.float32)
        """By source, of all instances together. See `slimfast.confusion`."""
        self.peer_confusions: Any = self.confusions.copy()
        self.entities: Any = np.zeros(0, layout.ENTITY)
        self.streams: Any = np.zeros(0, layout.STREAM)
        self.touched = np.zeros(0, np.int64)
        self.answers: Any = np.zeros(0, layout.ANSWER)
        self.scratch = layout.new_scratch(most_streams)
        blank = np.zeros(1, layout.STREAM)
        blank["heard"] = blank["reports"]["time"] = blank["reports"]["until"] = -math.inf
        blank["leapt_from"] = blank["joined"] = -math.inf
        blank["claimed"], blank["standing"] = math.inf, layout.WITHDRAWN
        named = {name: getattr(self, name) for name in Tables._fields[:-2]}
        self.tables = Tables(**named, blank_stream=blank, most_streams=most_streams)

    def count(self, name: str) -> int:
        return int(self.ledger[name][0])

    @staticmethod
    def ensure(table: Table, rows: int) -> None:
        if len(table) < rows:
            table.resize((int(rows * GROWTH) + 1, *table.shape[1:]), refcheck=False)

    def fit_confusions(self, classes: int = 0) -> None:
        """Make room for every source, and for so many classes."""
        rows, _, width, _ = self.confusions.shape
        if rows < len(self.sources) or width < classes:
            wider = (0, max(classes - width, 0))
            more = ((0, len(self.sources) - rows), (0, 0), wider, wider)
            self.confusions, self.peer_confusions = (
                np.pad(self.confusions, more),
                np.pad(self.peer_confusions, more),
            )
            self.tables = self.tables._replace(confusions=self.confusions)

    def expect_changes(self, count: int) -> None:
        waiting = self.count("touched") + count
        self.ensure(self.touched, waiting)
        self.ensure(self.answers, waiting + self.count("answers"))

    def make_room(self, streams: int = 0) -> None:
        """For so many more streams, and for any one block to grow."""
        used, more = self.count("streams_used"), streams + self.tables.most_streams
        if used + more <= len(self.streams):
            return
        if self.entities["room"].sum() * (1 + MOST_HOLES) < used:
            used = self.ledger["streams_used"] = self._compact()
        if (used + more) * (1 + GROWTH) / 2 > len(self.streams):
            self.ensure(self.streams, max(used + more + 1024, len(self.streams) + 1))

    def _compact(self) -> int:
        """Close the holes that outgrown and deleted blocks have left."""
        starts, used = self.entities["start"], 0
        owners = np.flatnonzero(self.entities["room"])
        owners = owners[np.argsort(starts[owners])]
        for begin in range(0, len(owners), MOVED_AT_ONCE):
            moving = owners[begin : begin + MOVED_AT_ONCE]
            rooms = self.entities["room"][moving].astype(np.int64)
            rows = block_rows(starts[moving], rooms)
            raw(self.streams)[used : used + len(rows)] = raw(self.streams)[rows]
            starts[moving] = used + np.cumsum(rooms) - rooms
            used += len(rows)
        return used

    def streams_of(self, entities: Ids) -> tuple[Ids, Ids]:
        """The rows of these entities' streams, and for each the place of its entity in `entities`."""
        counts = self.entities["streams"][entities].astype(np.int64)
        return block_rows(self.entities["start"][entities], counts), np.repeat(np.arange(len(counts)), counts)
