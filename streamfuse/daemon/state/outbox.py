"""Fused values and tombstones on their way out, a bounded number to a transaction.

What waits here is not lost in a crash: it comes from journal entries, and a replay resends all of those.
"""

from collections.abc import Collection, Sequence
from itertools import islice

from streamfuse.daemon.clients.interface import Write
from streamfuse.daemon.flow.rows import shards_of
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.records import FusedValues
from streamfuse.formats.encode import decode_key, encode_fused, encode_keys

MOST_PUBLISHED = 50_000
"""So that a transaction ends well within its timeout, even if a million values go stale at once."""


class Outbox:
    def __init__(self, topic: str, shards: int) -> None:
        self._topic, self._shards = topic, shards
        self._waiting: dict[bytes, bytes | None] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, fused: FusedValues) -> None:
        self._waiting.update(
            zip(encode_keys(fused.entity, fused.attribute), encode_fused(fused), strict=True)
        )

    def delete(self, keys: Collection[Sequence[str]]) -> None:
        self._waiting |= dict.fromkeys(encode_keys([key[0] for key in keys], [key[1] for key in keys]))

    def drop(self, shards: Collection[int]) -> None:
        homes = shards_of([decode_key(key).entity for key in self._waiting], self._shards).tolist()
        pairs = zip(self._waiting.items(), homes, strict=True)
        self._waiting = dict(record for record, shard in pairs if shard not in shards)

    def flush(self, transaction: Transaction) -> None:
        records, self._waiting = self._waiting, {}
        if len(records) > MOST_PUBLISHED:
            self._waiting = records
            records = {key: records.pop(key) for key in list(islice(records, MOST_PUBLISHED))}
        if records:
            transaction.writes.append(Write(self._topic, list(records), values := list(records.values())))
            transaction.published += len(values) - values.count(None)
