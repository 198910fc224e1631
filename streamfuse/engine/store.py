"""The arrays that hold all state, and how they grow."""

import math
from functools import cache
from typing import Any

import numpy as np

from streamfuse.engine import layout
from streamfuse.engine.room import MOST_PAST_ROWS
from streamfuse.engine.tables import Ids, Tables
from streamfuse.model.jit import Table
from streamfuse.sources.records import ATTRIBUTE, LABEL, SOURCE

GROWTH = 1.03
"""Tables grow in place, which is cheap, and all their room is resident. So they grow by little."""
MOST_HOLES = 0.08
EXAMPLES_AT_ONCE = 256
MOVED_AT_ONCE = 32_768
"""Rows. Compaction goes in steps, so that it needs no second copy of a table."""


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


def _compact(table: Table, starts: Ids, rooms: Ids) -> int:
    """Close the holes that outgrown and deleted blocks have left. Returns the rows in use."""
    owners, used = np.flatnonzero(rooms), 0
    owners = owners[np.argsort(starts[owners])]
    steps = np.cumsum(rooms[owners], dtype=np.int64) // MOVED_AT_ONCE
    for moving in np.split(owners, np.flatnonzero(np.diff(steps)) + 1):
        lengths = rooms[moving].astype(np.int64)
        rows = block_rows(starts[moving], lengths)
        raw(table)[used : used + len(rows)] = raw(table)[rows]
        starts[moving] = used + np.cumsum(lengths) - lengths
        used += len(rows)
    return used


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
        self.moments: Any = np.zeros(0, layout.MOMENT)
        self.examples: Any = np.zeros(EXAMPLES_AT_ONCE, layout.EXAMPLE)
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
        self._make_room(self.streams, "start", "room", "streams_used", streams + self.tables.most_streams)

    def make_room_in_past(self, rows: int = 0) -> None:
        self._make_room(self.moments, "past_start", "past_room", "moments_used", rows + MOST_PAST_ROWS)

    def drop_pasts(self, entities: Ids) -> None:
        rooms = self.entities["past_room"][entities]
        self.ledger["pasts"] -= np.count_nonzero(rooms)
        self.ledger["past_rooms"] -= int(rooms.sum())
        self.entities["past_room"][entities] = self.entities["past_length"][entities] = 0

    def _make_room(self, table: Table, start: str, room: str, counter: str, more: int) -> None:
        """In a table of blocks, given their fields in an entity and the ledger's count of used rows."""
        used = self.count(counter)
        if used + more <= len(table):
            return
        if self.entities[room].sum() * (1 + MOST_HOLES) < used:
            used = self.ledger[counter] = _compact(table, self.entities[start], self.entities[room])
        if (used + more) * (1 + GROWTH) / 2 > len(table):
            self.ensure(table, max(used + more + 1024, len(table) + 1))

    def streams_of(self, entities: Ids) -> tuple[Ids, Ids]:
        """The rows of these entities' streams, and for each the place of its entity in `entities`."""
        counts = self.entities["streams"][entities].astype(np.int64)
        return block_rows(self.entities["start"][entities], counts), np.repeat(np.arange(len(counts)), counts)
