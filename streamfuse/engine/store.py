"""The arrays that hold all state, and how they grow."""

import math
from functools import cache
from typing import Any

import numpy as np

from streamfuse.engine.batch import Ids, Tables
from streamfuse.engine.window import layout
from streamfuse.trust.records import ATTRIBUTE, LABEL, SOURCE, Table

GROWTH = 1.03
"""Tables grow in place, which is cheap, and all their room is resident. So they grow by little."""
MOST_HOLES = 0.08
MOVED_AT_ONCE = 4096
"""Blocks. Compaction goes in steps, so that it needs no second copy of a pool."""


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


class Store:
    """Arrays are resized in place, so no view of one may outlive a call that can grow it."""

    def __init__(self, most_voices: int) -> None:
        self.ledger: Any = np.zeros(1, layout.LEDGER)
        self.ledger["open_time"] = self.ledger["newest_time"] = -math.inf
        self.attributes: Any = np.zeros(0, ATTRIBUTE)
        self.sources: Any = np.zeros(0, SOURCE)
        self.labels: Any = np.zeros(0, LABEL)
        self.confusions: Any = np.zeros((0, 2, 0, 1), np.float32)
        """By source, of all instances together. See `trust.confusion`."""
        self.peer_confusions: Any = self.confusions.copy()
        self.entities: Any = np.zeros(0, layout.ENTITY)
        self.voices: Any = np.zeros(0, layout.VOICE)
        self.reports: Any = np.zeros((0, layout.HELD_REPORTS), layout.REPORT)
        self.updates: Any = np.zeros(0, layout.UPDATE)
        self.touched = np.zeros(0, np.int64)
        self.answers: Any = np.zeros(0, layout.ANSWER)
        self.scratch = layout.new_scratch(most_voices)
        blank_voice = np.zeros(1, layout.VOICE)
        blank_voice["heard"] = blank_voice["passed"] = -math.inf
        blank_voice["patience"], blank_voice["roughness"] = math.inf, 1
        named = {name: getattr(self, name) for name in Tables._fields[:-2]}
        self.tables = Tables(**named, blank_voice=blank_voice, most_voices=most_voices)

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

    def make_room(self, voices: int = 0, updates: int = 0) -> None:
        """For so many more records, and for any one block to grow."""
        self._make_room("voices", [self.voices, self.reports], voices + self.tables.most_voices)
        self._make_room("updates", [self.updates], updates + layout.MOST_UPDATES)

    def _make_room(self, name: str, pools: list[Table], more: int) -> None:
        used = self.count(f"{name}_used")
        if used + more <= len(pools[0]):
            return
        blocks = self.entities[name]
        if blocks["room"].sum() * (1 + MOST_HOLES) < used:
            used = self.ledger[f"{name}_used"] = self._compact(blocks, pools)
        if (used + more) * (1 + GROWTH) / 2 > len(pools[0]):
            for pool in pools:
                self.ensure(pool, max(used + more + 1024, len(pool) + 1))

    @staticmethod
    def _compact(blocks: Table, pools: list[Table]) -> int:
        """Close the holes that outgrown and deleted blocks have left."""
        owners = np.flatnonzero(blocks["room"])
        owners = owners[np.argsort(blocks["start"][owners])]
        used = 0
        for begin in range(0, len(owners), MOVED_AT_ONCE):
            moving = owners[begin : begin + MOVED_AT_ONCE]
            rooms = blocks["room"][moving].astype(np.int64)
            rows = block_rows(blocks["start"][moving], rooms)
            for pool in pools:
                raw(pool)[used : used + len(rows)] = raw(pool)[rows]
            blocks["start"][moving] = used + np.cumsum(rooms) - rooms
            used += len(rows)
        return used

    def held(self, name: str, entities: Ids) -> Ids:
        """The rows of `voices` or of `updates` that these entities fill."""
        blocks = self.entities[name]
        return block_rows(blocks["start"][entities], blocks["count"][entities].astype(np.int64))
