"""What instances know of sources and share through the trust topic: features, and learned totals.

Totals are absolute, never increments. An instance saves its own under the number of one shard that it holds,
so whoever next holds that shard takes them over, and nothing learned is lost or counted twice.
"""

import time
from collections.abc import Collection, Iterable

from streamfuse.daemon.clients.interface import Partition, Record
from streamfuse.daemon.state.kinds import agree, settled_kinds
from streamfuse.daemon.state.lineage import TopicIds, check_internal
from streamfuse.daemon.state.roster import INPUTS, Roster
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import Features
from streamfuse.state.documents import Assembler, Stored
from streamfuse.state.evidence import Nature
from streamfuse.state.experience import Experience

FEATURES, TOTALS = "features/", "totals/"
BYTES_PER_SECOND = 200_000
"""Large totals are saved less often, to keep to this."""


class Trust:
    def __init__(
        self, fuser: Fuser, topic: str, topic_ids: TopicIds, roster: Roster, interval: float
    ) -> None:
        """`topic_ids` are those of the internal topics."""
        self._fuser, self._topic_ids, self._roster, self._interval = fuser, topic_ids, roster, interval
        self.place = Partition(topic, 0)
        self._read = Assembler(str(self.place))
        self._held: set[int] = set()
        self._own: dict[str, int] = {}  # the chunks of each saved document that is part of our totals
        self._feature_chunks: dict[str, int] = {}  # by source
        self._peers: dict[str, Experience] = {}
        self._peers_changed = False
        self._saved_kinds: dict[str, str | None] = {}
        self._next_save = 0.0
        self.has_forgotten = False
        """Whether the saved totals have sources that the engine has freed since."""
        self.natures: dict[str, Nature] = {}
        """By attribute, what all the totals said at the last `catch_up`. Labels win where they differ."""
        self.has_totals = self.has_reports = False

    def catch_up(self, read: Assembler) -> None:
        """Takes the whole topic, as read before a restore."""
        self._read, self._peers, self._peers_changed = read, {}, bool(self._peers)
        self.has_totals = any(name.startswith(TOTALS) for name in read.documents)
        erased = [FEATURES + source for source in self._feature_chunks]
        self._update(dict.fromkeys([*read.documents, *erased]), is_live=False)
        self.has_reports = any(each.sources.reports.any() for each in self._peers.values())
        claims = [claim for each in self._peers.values() for claim in each.attributes.natures().items()]
        self.natures = dict(
            sorted(claims, key=lambda claim: (claim[1].kind == "label", claim[1].kind is not None))
        )
        self.share()

    def receive(self, records: Iterable[Record]) -> None:
        names = dict.fromkeys(self._read.add(each.offset, each.key, each.value) for each in records)
        self._update(names, is_live=True)

    def open(self, shard: int) -> None:
        self._held.add(shard)
        if learned := self._peers.pop(name := f"{TOTALS}{shard}", None):
            self._fuser.absorb(learned)
            self._own[name] = self._read.documents[name].count
            self._peers_changed = True
            self.share()

    def close(self, shards: Collection[int]) -> None:
        self._held.difference_update(shards)
        if not self._held:
            self._fuser.forget_experience()
            self._own = {}

    def set_features(self, source: str, features: Features, transaction: Transaction) -> None:
        """Empty features are erased."""
        self._fuser.set_features(source, features)
        name, before = FEATURES + source, self._feature_chunks.pop(source, 0)
        if before > 1 or not features:  # fewer chunks may follow
            transaction.erase(self.place, name, max(before, 1))
        if features:
            self._feature_chunks[source] = len(transaction.store(self.place, name, features))

    def erase_freed_features(self, sources: Iterable[str], transaction: Transaction) -> None:
        """Of those sources whose features the engine has freed."""
        for source in (self._feature_chunks.keys() & sources).difference(self._fuser.features):
            self.set_features(source, {}, transaction)

    def share(self) -> None:
        """Lets the engine know what the other instances have learned."""
        if self._peers_changed:
            self._fuser.set_peers(list(self._peers.values()))
            self._peers_changed = False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    @property
    def has_new_kinds(self) -> bool:
        """Whether the engine has settled a kind since the last save, which the others must hear at once."""
        return not settled_kinds(self._fuser).items() <= self._saved_kinds.items()

    def save(self, shard: int, transaction: Transaction) -> None:
        name = f"{TOTALS}{shard}"
        for old, count in self._own.items():
            if old != name or count > 1:  # fewer chunks may follow
                transaction.erase(self.place, old, count)
        document = self._fuser.experience().document() | {"topic_ids": self._topic_ids}
        chunks = transaction.store(self.place, name, document)
        self._own, self._saved_kinds, self.has_forgotten = (
            {name: len(chunks)},
            settled_kinds(self._fuser),
            False,
        )
        self._next_save = time.monotonic() + max(self._interval, sum(map(len, chunks)) / BYTES_PER_SECOND)

    def _update(self, names: Iterable[str], is_live: bool) -> None:
        """Documents with other names are a later release's, and are left alone."""
        for name in names:
            stored = self._read.documents.get(name)
            if stored and not stored.whole:
                continue
            if name.startswith(FEATURES):
                self._take_features(name.removeprefix(FEATURES), self._read.documents.pop(name, None))
            elif name.startswith(TOTALS) and name not in {f"{TOTALS}{shard}" for shard in self._held}:
                self._take_totals(name, stored)
            elif name == INPUTS and stored:
                self._roster.hear(stored.decode(), is_live)

    def _take_features(self, source: str, stored: Stored | None) -> None:
        self._fuser.set_features(source, stored.decode() if stored else {})
        self._feature_chunks.pop(source, None)
        if stored:
            self._feature_chunks[source] = stored.count

    def _take_totals(self, name: str, stored: Stored | None) -> None:
        self._peers.pop(name, None)
        self._peers_changed = True
        if stored:
            document = stored.decode()
            check_internal(document.get("topic_ids", {}), self._topic_ids)
            learned = self._peers[name] = Experience.read(document)
            natures = learned.attributes.natures()
            agree(self._fuser, {attribute: nature for attribute, nature in natures.items() if nature.settled})
