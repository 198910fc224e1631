"""The input partitions that this instance reads, merged in event time."""

import logging
import math
import time
from collections.abc import Collection, Mapping
from zlib import crc32

from streamfuse.daemon.clients.interface import Batch, Partition, Reader
from streamfuse.daemon.flow.intake import Aside, Intake
from streamfuse.daemon.flow.lane import Lane
from streamfuse.daemon.flow.rows import Rows
from streamfuse.errors import UserError

log = logging.getLogger(__name__)

HELD_ROWS = 500_000
"""Shared among the lanes. One that has more than its share waiting is paused, which wastes what the client
has fetched ahead. So a usual share holds a few of a producer's largest batches."""
STEP_ROWS = 4_000
"""The most that one lane gives in a step, unless more have one time."""
LIVE_SECONDS = 1.0
"""Input this close to the wall clock is no backlog."""
PATIENCE_SECONDS = 2.0
"""How long the others wait for a partition that has records but gives none, as under an open transaction."""


def reader_of(partition: Partition, shards: int) -> int:
    """The shard whose owner reads the partition, and whose state holds its offset."""
    return (crc32(partition.topic.encode()) + partition.number) % shards


class Inputs:
    def __init__(self, reader: Reader, intake: Intake, skip_expired: bool) -> None:
        self._reader, self._intake, self._skip_expired = reader, intake, skip_expired
        self.lanes: dict[Partition, Lane] = {}
        self.frontier = -math.inf
        """All up to this event time has been released. Infinite if there is no backlog."""

    def open(self, bounds: Mapping[Partition, range], positions: Mapping[Partition, int]) -> None:
        """A partition without a position is read from its oldest record."""
        for partition, held in bounds.items():
            position = positions.get(partition, held.start)
            if not held.start <= position <= held.stop:
                self._report_gap(partition, position, held)
                position = held.start
            self.lanes[partition] = Lane(position, held.stop)
            self._reader.add({partition: position})

    def close(self, partitions: Collection[Partition]) -> None:
        self._reader.remove(partitions)
        for partition in partitions:
            del self.lanes[partition]

    def skip_gap(self, partition: Partition, held: range) -> None:
        lane = self.lanes[partition]
        self._report_gap(partition, lane.read, held)
        self._reader.remove([partition])
        self._reader.add({partition: held.start})
        lane.read, lane.end, lane.paused = held.start, held.stop, False

    def receive(self, polled: Mapping[Partition, Batch], waited: float) -> None:
        """`waited` is how long the reader had too little to give."""
        share = max(HELD_ROWS // max(1, len(self.lanes)), 100)
        for partition, lane in self.lanes.items():
            if batch := polled.get(partition):
                lane.add(*self._intake.read(partition, batch), read=batch.offsets[-1] + 1)
            lane.end = max(lane.end, self._reader.end(partition) or 0)
            if lane.read < lane.end:
                lane.read = max(lane.read, self._reader.position(partition) or 0)
                lane.starved += 0 if lane.paused or batch else waited
            else:
                lane.starved = 0.0
            if (pause := lane.held > (share // 2 if lane.paused else share)) != lane.paused:
                lane.paused = pause
                self._reader.pause(partition, pause)

    def release(self, waiting: Mapping[Partition, float]) -> tuple[Rows, list[Aside]]:
        """The rows that no unread record should come before.

        A partition in `waiting` gives none, and holds the others at its time.
        """
        live = time.time() - LIVE_SECONDS
        frontier = min(waiting.values(), default=math.inf)
        lanes = [lane for partition, lane in self.lanes.items() if partition not in waiting]
        for lane in lanes:
            if lane.read < lane.end and lane.reached < live and lane.starved < PATIENCE_SECONDS:
                # A lane paused by bad records alone must give up the few rows before them.
                frontier = min(frontier, lane.rows.order[-1] if lane.paused and lane.rows else lane.reached)
            if len(lane.rows) > STEP_ROWS:
                frontier = min(frontier, lane.rows.order[STEP_ROWS])
        self.frontier = float(frontier) if frontier < live else math.inf
        released = [lane.release(frontier) for lane in lanes if lane.held]
        return Rows.merged([rows for rows, _ in released]), [one for _, asides in released for one in asides]

    def lag(self) -> dict[tuple[str, int], int]:
        return {partition: max(0, lane.end - lane.position) for partition, lane in self.lanes.items()}

    def _report_gap(self, partition: Partition, position: int, held: range) -> None:
        cause = "Kafka has deleted records never read" if position < held.start else "the topic was made anew"
        gap = f"{partition} was read up to offset {position}, but holds {held.start} to {held.stop}: {cause}"
        if not self._skip_expired:
            raise UserError(f"{gap}. To go on from its oldest record, run with --skip-expired")
        log.error("%s. Going on from its oldest record", gap)
