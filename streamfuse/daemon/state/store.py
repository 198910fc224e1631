"""The shards that this instance holds: their entities in the engine, and their journals in Kafka."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from streamfuse.daemon.flow.rows import DELETES, ORIGIN, SIZE, SOURCE, Rows, shards_of
from streamfuse.daemon.state.journal import Journal, Setup
from streamfuse.daemon.state.outbox import Outbox
from streamfuse.daemon.state.replay import Replay, apply, as_keys
from streamfuse.daemon.topics import Topics
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import FusedValues, Key, Refusal
from streamfuse.engine.settings import FusionSettings
from streamfuse.state.columns import picked
from streamfuse.state.documents import Assembler, Document

STATE_SHARE = 0.9
"""Snapshots wait while state has taken more than this share of the input's bytes."""
MOST_CREDIT = 8 << 20
LEAST_WEIGHT = 20_000
"""A journal this short is replayed in no time."""
DUE_WEIGHT, OVERDUE_WEIGHT = 4, 32
"""Reports for each entity after which a snapshot is worth taking, and is taken whatever it costs."""
PAGE_KEYS, HURRIED_PAGE_KEYS = 500, 5_000
LIMITS = ("sources", "sources_per_entity")
"""Those that a replay must know the earlier values of."""


class Store:
    def __init__(self, fuser: Fuser, settings: FusionSettings, topics: Topics, shards: int) -> None:
        self._fuser, self._settings, self._shards = fuser, settings, shards
        self.journals: dict[int, Journal] = {}
        self.uncommitted = 0
        self._rows: list[Rows] = []
        self._credit = 0.0
        self._hurried = False
        self._outbox = Outbox(topics.fused, shards)
        fuser.on_new_entities(self._adopt)

    def open(self, journal: Journal, read: Assembler, setup: Setup) -> None:
        self.journals[journal.place.number] = journal
        self._forget(Replay(self._fuser, self._settings, journal).run(read, setup))
        self._outbox.add(self._fuser.drain())

    def close(self, shards: Collection[int]) -> None:
        self._outbox.drop(shards)
        for shard in shards:
            self._fuser.delete(as_keys(self.journals.pop(shard).keys))

    def fuse(self, rows: Rows, transaction: Transaction) -> list[Refusal]:
        if not rows:
            return []
        refusals = apply(self._fuser, rows.document())
        rows = rows.without([refusal.row for refusal in refusals])
        if rows and (stamp := rows.cells[ORIGIN, 0].milliseconds) >= 0:
            transaction.oldest_milliseconds = min(transaction.oldest_milliseconds, stamp)
        self._note(rows, transaction)
        return refusals

    def expire(self, keys: Sequence[Key], transaction: Transaction) -> None:
        """For entities that the engine has deleted by itself."""
        if keys:
            self._note(Rows.deleting(keys, self._shards, 0), transaction)

    def hurry(self) -> bool:
        """From now on, snapshots do not wait for input to pay for them. Returns whether any is due."""
        self._hurried = True
        return any(map(_worth_a_page, self.journals.values()))

    def flush(self, transaction: Transaction, moved: Collection[int], totals_saved: bool) -> None:
        """Publishes what changed, and appends an entry for each shard that changed or whose inputs moved."""
        entries: dict[int, Document] = defaultdict(dict, {shard: {} for shard in moved})
        for shard, rows in Rows.joined(self._rows).by_shard():
            journal, entries[shard]["rows"] = self.journals[shard], rows.document()
            journal.reached = max(journal.reached, float(rows.order.max()))
        self._stamp(fused := self._fuser.drain(), entries)
        self._outbox.add(fused)
        self._outbox.flush(transaction)
        if not self._outbox:  # a snapshot would erase the entries that stand for what still waits
            self._add_page(entries)
        natures, limits = (
            self._fuser.natures(),
            {name: getattr(self._settings.limits, name) for name in LIMITS},
        )
        for shard, journal in self.journals.items():
            setup = Setup(natures, dict(journal.topic_ids), limits)
            if shard in entries or setup != journal.setup or (totals_saved and journal.unsettled):
                self._credit -= journal.append(entries[shard], setup, totals_saved, transaction)
        self._rows, self.uncommitted = [], 0
        self._credit = float(np.clip(self._credit, -MOST_CREDIT, MOST_CREDIT))

    def _note(self, rows: Rows, transaction: Transaction) -> None:
        self._rows.append(rows)
        self.uncommitted += len(rows)
        self._credit += STATE_SHARE * rows.numbers[SIZE].sum()
        if deleted := rows.where(rows.numbers[DELETES] > 0):
            self._forget(as_keys(deleted.cells[:SOURCE].T.tolist()))
            transaction.deleted += len(deleted)

    def _adopt(self, entities: list[str], attribute: str) -> None:
        for entity, shard in zip(entities, shards_of(entities, self._shards).tolist(), strict=True):
            self.journals[shard].keys.add((entity, attribute))

    def _forget(self, deleted: list[Key]) -> None:
        """A later report may have brought some back. Their values then replace the tombstones."""
        self._outbox.delete(deleted)
        gone = [key for key in deleted if key not in self._fuser]
        for key, shard in zip(
            gone, shards_of([key.entity for key in gone], self._shards).tolist(), strict=True
        ):
            self.journals[shard].keys.discard(key)

    def _stamp(self, fused: FusedValues, entries: dict[int, Document]) -> None:
        """A replay may not bring a published time back: timers set some, and clocks are judged anew."""
        shards = shards_of(fused.entity, self._shards)
        for shard in np.unique(shards).tolist():
            rows = np.flatnonzero(shards == shard)
            entries[shard]["stamps"] = {
                "entity": picked(fused.entity, rows),
                "attribute": picked(fused.attribute, rows),
                "time": fused.time[rows].tolist(),
            }

    def _add_page(self, entries: dict[int, Document]) -> None:
        """One shard at a time and a page a commit, so that snapshots cause no pause."""
        waiting = [each for each in self.journals.values() if each.paging or not each.snapshotting]
        if not waiting:
            return
        journal = max(waiting, key=lambda each: (each.paging, each.weight / _due(each, DUE_WEIGHT)))
        overdue = journal.weight >= max(_due(journal, OVERDUE_WEIGHT), journal.snapshot_bytes / 16)
        if overdue or (_worth_a_page(journal) and (self._credit > 0 or self._hurried)):
            size = HURRIED_PAGE_KEYS if self._hurried else max(PAGE_KEYS, self.uncommitted // DUE_WEIGHT)
            keys = journal.next_page(self._fuser.page_size(size))
            entries[journal.place.number]["page"] = self._fuser.dump(as_keys(keys)).document()


def _worth_a_page(journal: Journal) -> bool:
    return journal.paging if journal.snapshotting else journal.weight >= _due(journal, DUE_WEIGHT)


def _due(journal: Journal, weight: int) -> int:
    return max(LEAST_WEIGHT, weight * len(journal.keys))
