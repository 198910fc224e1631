"""Brings each row to the instance that holds its shard, and keeps instances in step during a backlog.

Rows of one input partition reach their shard in the partition's order, since there is only one way at a
time. With several instances every row goes through the forwarded topic, even to a shard held here, and waits
there until all senders have reached its time. A sole instance fuses rows at once, but takes none from a
partition whose earlier rows are still on that way.
"""

import math
import time
from collections import deque
from collections.abc import Collection, Mapping
from operator import itemgetter
from uuid import uuid4

import numpy as np

from streamfuse.daemon.clients.interface import Batch, Cluster, Partition, Reader
from streamfuse.daemon.flow.inbox import Inbox
from streamfuse.daemon.flow.inputs import HELD_ROWS, STEP_ROWS
from streamfuse.daemon.flow.parcel import pack
from streamfuse.daemon.flow.rows import NO_ROWS, Rows
from streamfuse.daemon.transaction import Transaction
from streamfuse.state.documents import Document

HEARTBEAT_SECONDS = 1.0
LEAD_ROWS, LEAD_COMMITS = 40_000, 20
"""How far an instance may forward ahead of the slowest one."""


class Exchange:
    def __init__(self, cluster: Cluster, reader: Reader, topic: str, shards: int, patience: float) -> None:
        """`patience` is how long a silent sender may hold up a backlog: enough for another to take over."""
        self._cluster, self._reader, self._topic = cluster, reader, topic
        self._shards, self._patience = shards, patience
        self.inboxes: dict[int, Inbox] = {}
        self.frontier = -math.inf
        """All senders have passed this event time. Infinite if there is no backlog."""
        self.released_to = -math.inf
        """The frontier, or less while rows before it still wait here."""
        self._own_frontier = self._announced = -math.inf
        self._announced_at = -math.inf
        self._outgoing: list[Rows] = []
        self._lead: deque[tuple[float, int]] = deque()

    @property
    def alone(self) -> bool:
        return len(self.inboxes) == self._shards

    @property
    def accepting(self) -> bool:
        """Whether more input may be routed."""
        if self.alone:  # what others forwarded before they left comes first
            read = all(inbox.read >= inbox.end for inbox in self.inboxes.values())
            return read and self.released_to >= self._own_frontier
        while self._lead and self._lead[0][0] <= self.frontier:
            self._lead.popleft()
        too_far = len(self._lead) >= LEAD_COMMITS or sum(rows for _, rows in self._lead) >= LEAD_ROWS
        return not too_far or self._own_frontier <= self.frontier

    @property
    def waiting(self) -> dict[Partition, float]:
        """Partitions that must give nothing until their forwarded rows, up to this order, have been fused."""
        inboxes = self.inboxes.values() if self.alone else ()
        lasts = [pair for inbox in inboxes for pair in inbox.waiting.items()]
        return dict(sorted(lasts, key=itemgetter(1)))

    def open(self, shard: int, bookmark: Document | None, held: range) -> None:
        inbox = self.inboxes[shard] = Inbox(Partition(self._topic, shard), self._shards, bookmark, held)
        self._reader.add({inbox.partition: inbox.read})
        self._own_frontier = self.released_to = self._announced_at = -math.inf
        if self.alone:
            ends = self._cluster.bounds([each.partition for each in self.inboxes.values()])
            for partition, bounds in ends.items():
                self.inboxes[partition.number].end = bounds.stop

    def close(self, shards: Collection[int]) -> None:
        if self.alone:  # it has told itself nothing
            for inbox in self.inboxes.values():
                inbox.frontiers[:], inbox.heard[:] = self._own_frontier, time.monotonic()
        self._reader.remove([self.inboxes.pop(shard).partition for shard in shards])

    def receive(self, polled: Mapping[Partition, Batch]) -> None:
        share = HELD_ROWS // max(1, len(self.inboxes))
        for inbox in self.inboxes.values():
            if batch := polled.get(inbox.partition):
                inbox.add(batch.records)
            if inbox.read < inbox.end:
                inbox.read = max(inbox.read, self._reader.position(inbox.partition) or 0)
            if (pause := inbox.held > share) != inbox.paused:
                inbox.paused = pause
                self._reader.pause(inbox.partition, pause)

    def route(self, rows: Rows, frontier: float | None, transaction: Transaction) -> Rows:
        """Takes input up to `frontier`, or none if that is None. Returns the rows to fuse now."""
        self._own_frontier = self._own_frontier if frontier is None else frontier
        inboxes = self.inboxes.values()
        if self.alone:
            self.frontier = self._own_frontier
        else:
            self.frontier = min((inbox.frontier(self._patience) for inbox in inboxes), default=math.inf)
            self._outgoing += [rows] if rows else []
            rows = NO_ROWS
        # One cut for all shards, since they share the engine's clock. A full inbox cannot read on to hear
        # from the sender that it waits for, so then nobody is waited for.
        cuts = [inbox.limit(STEP_ROWS) for inbox in inboxes]
        cut = min(cuts if any(inbox.paused for inbox in inboxes) else [*cuts, self.frontier])
        self.released_to = cut
        return Rows.merged([*(part for inbox in inboxes for part in inbox.release(cut, transaction)), rows])

    def flush(self, transaction: Transaction) -> None:
        rows, self._outgoing = Rows.joined(self._outgoing), []
        if self.alone or not self.inboxes:
            return
        news = {"senders": sorted(self.inboxes), "frontier": self._own_frontier}
        parcels = dict(_in_turn(rows).by_shard())
        for shard, part in parcels.items():
            transaction.store(Partition(self._topic, shard), uuid4().hex, news | {"rows": pack(part)})
        if rows:
            self._lead.append((float(rows.order.max()), len(rows)))
            transaction.forwarded += len(rows)
        if self._own_frontier != self._announced or time.monotonic() > self._announced_at + HEARTBEAT_SECONDS:
            self._announced, self._announced_at = self._own_frontier, time.monotonic()
            for shard in set(range(self._shards)) - parcels.keys():
                transaction.store(Partition(self._topic, shard), f"from-{min(self.inboxes)}", news)


def _in_turn(rows: Rows) -> Rows:
    """Sorted by order, after raising that of any row that would pass an earlier one from its partition."""
    if (rows.order[1:] >= rows.order[:-1]).all():
        return rows
    partitions, index = rows.partitions()
    for own in (index == number for number in range(len(partitions))):
        rows.order[own] = np.maximum.accumulate(rows.order[own])
    return rows.take(np.argsort(rows.order, kind="stable"))
