"""What instances know of sources and share through the trust topic: features, and learned totals.

Totals are absolute, never increments. An instance saves its own under the number of one shard that it holds,
so whoever next holds that shard takes them over, and nothing learned is lost or counted twice.
"""

import time
from collections.abc import Collection, Iterable

from streamfuse.daemon.clients.interface import Partition, Record
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import Features
from streamfuse.state.documents import Assembler, Document

FEATURES, TOTALS = "features/", "totals/"
BYTES_PER_SECOND = 200_000
"""Large totals are saved less often, to keep to this."""


class Trust:
    def __init__(self, fuser: Fuser, topic: str, interval: float) -> None:
        self._fuser, self._interval = fuser, interval
        self.place = Partition(topic, 0)
        self._read = Assembler(str(self.place))
        self._held: set[int] = set()
        self._own: dict[str, int] = {}  # the chunks of each saved document that is part of our totals
        self._peers: dict[str, Document] = {}
        self._peers_changed = False
        self._next_save = 0.0

    def catch_up(self, read: Assembler) -> None:
        """Takes the whole topic, as read before a restore."""
        self._read, self._peers, self._peers_changed = read, {}, bool(self._peers)
        self._update(list(read.documents))
        self.share()

    def receive(self, records: Iterable[Record]) -> None:
        self._update(dict.fromkeys(self._read.add(each.offset, each.key, each.value) for each in records))

    def open(self, shard: int) -> None:
        self._held.add(shard)
        name = f"{TOTALS}{shard}"
        if stored := self._read.documents.get(name):
            self._fuser.absorb(stored.decode())
            self._own[name] = stored.count
            del self._peers[name]
            self._peers_changed = True
            self.share()

    def close(self, shards: Collection[int]) -> None:
        self._held.difference_update(shards)
        if not self._held:
            self._fuser.forget_experience()
            self._own = {}

    def set_features(self, source: str, features: Features, transaction: Transaction) -> None:
        self._fuser.set_features(source, features)
        transaction.store(self.place, FEATURES + source, features)

    def share(self) -> None:
        """Lets the engine know what the other instances have learned."""
        if self._peers_changed:
            self._fuser.set_peers(list(self._peers.values()))
            self._peers_changed = False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, shard: int, transaction: Transaction) -> None:
        name = f"{TOTALS}{shard}"
        for old, count in self._own.items():
            if old != name or count > 1:  # fewer chunks may follow
                transaction.erase(self.place, old, count)
        chunks = transaction.store(self.place, name, self._fuser.experience())
        self._own = {name: len(chunks)}
        self._next_save = time.monotonic() + max(self._interval, sum(map(len, chunks)) / BYTES_PER_SECOND)

    def _update(self, names: Iterable[str]) -> None:
        for name in names:
            stored = self._read.documents.get(name)
            if stored and not stored.whole:
                continue
            if stored and name.startswith(FEATURES):
                self._fuser.set_features(name.removeprefix(FEATURES), self._read.documents.pop(name).decode())
            elif name not in {f"{TOTALS}{shard}" for shard in self._held}:
                self._peers.pop(name, None)
                self._peers |= {name: stored.decode()} if stored else {}
                self._peers_changed = True
