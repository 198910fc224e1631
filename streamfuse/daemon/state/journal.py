"""One shard's state: a numbered log of entries in its partition of the state topic.

An entry holds what a commit did to the shard, and where its inputs then stood. Now and then, entries also
carry pages of windows. Once every entity has been on a page, the entries before the first page are erased.
"""

import math
from collections.abc import Iterator

from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.transaction import Transaction
from streamfuse.state.documents import Assembler, Document, StateError

ENTRY_WEIGHT = 50
"""Reading an entry back costs about as much as replaying so many reports."""


class Journal:
    def __init__(self, place: Partition, shards: int) -> None:
        self.place, self._shards = place, shards
        self.keys: set[tuple[str, str]] = set()
        self.positions: dict[Partition, int] = {}
        self.bookmark: Document | None = None
        self.reached = -math.inf
        """How far in event time the merge has brought it."""
        self.weight = 0
        """The work of replaying all since the last snapshot began, in reports."""
        self.snapshot_bytes = 0
        self._unwritten: list[tuple[str, str]] | None = None  # by the snapshot under way
        self._oldest = self._learned = self._next = 0
        self._snapshot_start = 0
        self._unlearned = False
        self._chunks: dict[int, int] = {}

    @property
    def snapshotting(self) -> bool:
        return self._unwritten is not None

    @property
    def unsettled(self) -> bool:
        """Whether saving the totals would let this journal move on."""
        return self._unlearned or self._unwritten == []

    @property
    def paging(self) -> bool:
        return bool(self._unwritten)

    def next_page(self, size: int) -> list[tuple[str, str]]:
        """Keys whose windows must go in the next entry. Starts a snapshot if none is under way."""
        if self._unwritten is None:
            self._unwritten, self._snapshot_start = list(self.keys), self._next
            self.weight = self.snapshot_bytes = 0
        page = self._unwritten[-size:]
        del self._unwritten[-size:]
        return [key for key in page if key in self.keys]

    def append(self, entry: Document, totals_saved: bool, transaction: Transaction) -> int:
        """`totals_saved` says that this transaction also saves all that was learned. Returns the bytes."""
        self._unlearned = (self._unlearned or "rows" in entry) and not totals_saved
        if totals_saved:
            self._learned = self._next + 1
            if self._unwritten == []:
                for number in range(self._oldest, self._snapshot_start):
                    transaction.erase(self.place, str(number), self._chunks.pop(number))
                self._oldest, self._unwritten = self._snapshot_start, None
        head = {
            "shards": self._shards,
            "oldest": self._oldest,
            "learned": self._learned,
            "positions": [(*partition, offset) for partition, offset in self.positions.items()],
            "bookmark": self.bookmark,
            "reached": self.reached,
        }
        chunks = transaction.store(self.place, str(self._next), head | entry)
        self._chunks[self._next] = len(chunks)
        self._next += 1
        self.weight += _weight(entry)
        size = sum(map(len, chunks))
        self.snapshot_bytes += size if "windows" in entry else 0
        return size

    def restore(self, read: Assembler) -> Iterator[tuple[Document, bool]]:
        """The entries in order, each with whether the saved totals lack what it taught."""
        if not read.documents:
            return
        if not all(name.isdecimal() for name in read.documents):
            raise StateError(read.place, "is damaged: it holds a record that is no entry")
        self._next = max(map(int, read.documents)) + 1
        head = read.documents[str(self._next - 1)].decode()
        if head["shards"] != self._shards:
            fault = f"was written for {head['shards']} shards, but the topic has {self._shards} partitions"
            raise StateError(read.place, fault)
        self._oldest, self._learned, self.bookmark = head["oldest"], head["learned"], head["bookmark"]
        self.positions = {Partition(topic, number): offset for topic, number, offset in head["positions"]}
        self.reached = head["reached"]
        self._unlearned = self._learned < self._next
        for number in range(self._oldest, self._next):
            if (stored := read.documents.pop(str(number), None)) is None:
                raise StateError(read.place, f"is damaged: entry {number} is missing")
            entry = stored.decode()
            self._chunks[number] = stored.count
            self.weight += _weight(entry)
            yield entry, number >= self._learned


def _weight(entry: Document) -> int:
    return ENTRY_WEIGHT + sum(len(entry[part]["entity"]) for part in ("rows", "stamps") if part in entry)
