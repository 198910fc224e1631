"""One shard's state: a numbered log of entries in its partition of the state topic.

An entry holds what a commit did to the shard, and where its inputs then stood. Now and then, entries also
carry pages of evidence. Once every entity has been on a page, the entries before the first page are erased.
"""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.transaction import Transaction
from streamfuse.state.documents import Assembler, Document, StateError, Stored
from streamfuse.state.evidence import Attributes, Nature

ENTRY_WEIGHT = 50
"""Reading an entry back costs about as much as replaying so many reports."""


class Setup(NamedTuple):
    """What a journal was written under. An entry repeats it when it changes, and when a snapshot starts."""

    natures: dict[str, Nature]
    topic_ids: dict[str, str | None]
    """Of the internal topics, and of the inputs that it has positions in."""
    limits: dict[str, int]

    def document(self) -> Document:
        attributes = Attributes.of(self.natures).document()
        return {
            "attributes": attributes,
            "topic_ids": self.topic_ids,
            "limits": self.limits,
        }

    @classmethod
    def read(cls, document: Document) -> "Setup":
        natures = Attributes.read(document["attributes"]).natures()
        return cls(natures, document.get("topic_ids", {}), document.get("limits", {}))


class Journal:
    def __init__(self, place: Partition, shards: int) -> None:
        self.place, self._shards = place, shards
        self.keys: set[tuple[str, str]] = set()
        self.positions: dict[Partition, int] = {}
        self.topic_ids: dict[str, str | None] = {}
        self.setup: Setup | None = None
        """As it was last written. None if the next entry must have it."""
        self.bookmark: Document | None = None
        self.reached = -math.inf
        """How far in event time the merge has brought it."""
        self.freed_to = -math.inf
        """The event time at which idle sources were last freed. Older entries still have their reports."""
        self.weight = 0
        """The work of replaying all since the last snapshot began, in reports."""
        self.snapshot_bytes = 0
        self._unwritten: list[tuple[str, str]] | None = None  # by the snapshot under way
        self._oldest = self._learned = self._next = self._setup_entry = 0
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
    def has_taught(self) -> bool:
        """Whether the trust topic must hold totals that some of its reports went into."""
        return self._learned > 0

    @property
    def paging(self) -> bool:
        return bool(self._unwritten)

    def next_page(self, size: int) -> list[tuple[str, str]]:
        """Keys whose evidence must go in the next entry. Starts a snapshot if none is under way."""
        if self._unwritten is None:
            # By attribute, since a page of numbers alone is stored best.
            self._unwritten, self._snapshot_start = sorted(self.keys, key=itemgetter(1)), self._next
            self.setup = None
            self.weight = self.snapshot_bytes = 0
        page = self._unwritten[-size:]
        del self._unwritten[-size:]
        return [key for key in page if key in self.keys]

    def append(self, entry: Document, setup: Setup, totals_saved: bool, transaction: Transaction) -> int:
        """`totals_saved` says that this transaction also saves all that was learned. Returns the bytes."""
        self._unlearned = (self._unlearned or "rows" in entry) and not totals_saved
        if totals_saved:
            self._learned = self._next + 1
            if self._unwritten == []:
                for number in range(self._oldest, self._snapshot_start):
                    transaction.erase(self.place, str(number), self._chunks.pop(number))
                self._oldest, self._unwritten = self._snapshot_start, None
        if setup != self.setup:
            self.setup, self._setup_entry, entry = setup, self._next, entry | {"setup": setup.document()}
        head = {
            "shards": self._shards,
            "oldest": self._oldest,
            "learned": self._learned,
            "setup_entry": self._setup_entry,
            "positions": [(*partition, offset) for partition, offset in self.positions.items()],
            "bookmark": self.bookmark,
            "reached": self.reached,
            "freed_to": self.freed_to,
        }
        chunks = transaction.store(self.place, str(self._next), head | entry)
        self._chunks[self._next] = len(chunks)
        self._next += 1
        self.weight += _weight(entry)
        size = sum(map(len, chunks))
        self.snapshot_bytes += size if "page" in entry else 0
        return size

    def open(self, read: Assembler) -> None:
        """Takes up where the newest entry left off."""
        if (newest := _newest(read)) is None:
            return
        self._next, head = newest + 1, _entry(read, newest).decode()
        if head["shards"] != self._shards:
            fault = f"was written for {head['shards']} shards, but the topic has {self._shards} partitions"
            raise StateError(read.place, fault)
        self._oldest, self._learned, self.bookmark = head["oldest"], head["learned"], head["bookmark"]
        self.positions = {Partition(topic, number): offset for topic, number, offset in head["positions"]}
        self.reached, self.freed_to = head["reached"], head.get("freed_to", -math.inf)
        self._unlearned = self._learned < self._next
        if "setup_entry" in head:
            self._setup_entry = head["setup_entry"]
            self.setup = Setup.read(_entry(read, self._setup_entry).decode()["setup"])
            self.topic_ids = dict(self.setup.topic_ids)

    def entries(self, read: Assembler) -> Iterator[tuple[Document, bool]]:
        """After `open`: the entries in order, each with whether the saved totals lack what it taught."""
        for number in range(self._oldest, self._next):
            entry = (stored := _entry(read, number)).decode()
            del read.documents[stored.name]
            self._chunks[number] = stored.count
            self.weight += _weight(entry)
            yield entry, number >= self._learned


def holds_whole_journal(read: Assembler) -> bool:
    """Whether the end of a partition, read so far, has every entry that a restore needs."""
    newest = _newest(read)
    if newest is None or not _entry(read, newest).whole:
        return False
    oldest = read.documents.get(str(_entry(read, newest).decode()["oldest"]))
    return bool(oldest and oldest.whole)


def _newest(read: Assembler) -> int | None:
    return max((int(name) for name in read.documents if name.isdecimal()), default=None)


def _entry(read: Assembler, number: int) -> Stored:
    if (stored := read.documents.get(str(number))) is None:
        raise StateError(read.place, f"is damaged: entry {number} is missing")
    return stored


def _weight(entry: Document) -> int:
    return ENTRY_WEIGHT + sum(len(entry[part]["entity"]) for part in ("rows", "stamps") if part in entry)
