"""Drives the engine through recorded reports, with event time for a clock."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import ALWAYS, FusedValues, Refusal
from streamfuse.engine.settings import FusionSettings
from streamfuse.formats.decode import Decoded

TICK_REPORTS = 2_048
"""Reports between ticks. A tick costs as much as some tens of reports."""
TICK_SHARE = 16
"""A short input ticks each time it has grown by a sixteenth. A tick also scans every entity, so it waits
for a sixteenth as many reports. A timeout that the user set is checked sixteen times as it runs, which may
make ticks up to sixteen times as frequent."""


class Replay:
    """Merges known truths in as they come to be known, and runs the timer.

    Ticks fall between two timestamps, at points that follow from the input so far alone. So neither
    later input nor the cut into batches changes an answer.
    """

    def __init__(
        self,
        fuser: Fuser,
        settings: FusionSettings,
        truths: Decoded,
        on_refusals: Callable[[Decoded, list[Refusal]], None],
    ) -> None:
        """`fuser` gives every change."""
        self._fuser, self._on_refusals = fuser, on_refusals
        self._truths = truths.take(truths.reports.known_times().argsort(kind="stable"))
        self._known, self._truths_taken = self._truths.reports.known_times(), 0
        attributes = (settings.defaults, *settings.attributes.values())
        timeouts = [
            timeout for each in attributes for timeout in (each.stale_after, each.expire_after) if timeout
        ]
        self._tick_seconds = min(timeouts, default=math.inf) / TICK_SHARE
        self._last_stamp, self._ticked_at = ALWAYS, 0.0
        self._rows = 0
        self._earliest_tick = self._latest_tick = 1

    def run(self, batches: Iterable[Decoded | None]) -> Iterator[FusedValues]:
        """A batch of None says that the input has paused: the last timestamp is then not held open."""
        for batch in batches:
            if batch is None:
                yield self._fuser.drain()
            elif len(batch.reports):
                yield from self._feed(self._with_truths(batch))
        yield from self._feed(self._truths.take(slice(self._truths_taken, None)))
        yield from self._tick()
        self._fuser.revisit()
        yield self._fuser.drain()

    def _with_truths(self, batch: Decoded) -> Decoded:
        """Each truth goes before the first report of a later time than it is known at."""
        newest = np.maximum.accumulate(batch.reports.time)
        waiting = self._known[self._truths_taken :]
        if not (due := int(waiting.searchsorted(newest[-1]))):
            return batch
        truths = self._truths.take(slice(self._truths_taken, self._truths_taken + due))
        self._truths_taken += due
        order = np.concatenate([newest, waiting[:due]]).argsort(kind="stable")
        return Decoded.joined([batch, truths]).take(order)

    def _feed(self, batch: Decoded) -> Iterator[FusedValues]:
        before = np.concatenate([[self._last_stamp], batch.reports.known_times()])
        # Rows that start a later timestamp, and the stamp before each. A pipe's stamps may go back.
        starts = np.flatnonzero((before[1:] > before[:-1]) & (before[:-1] > ALWAYS))
        clocks = before[starts]
        taken = 0
        while True:
            earliest, latest = starts.searchsorted(
                [self._earliest_tick - self._rows, self._latest_tick - self._rows]
            )
            timed_out = np.flatnonzero(clocks[earliest:latest] > self._ticked_at + self._tick_seconds)
            due = earliest + timed_out[0] if len(timed_out) else latest
            end = int(starts[due]) if due < len(starts) else len(batch.reports)
            part = batch.take(slice(taken, end))
            if end > taken and (refusals := self._fuser.ingest(part.reports)):
                self._on_refusals(part, refusals)
            if due == len(starts):
                break
            yield from self._tick()
            self._plan_tick(self._rows + end)
            taken = end
        self._rows += len(batch.reports)
        self._last_stamp = float(before[-1])
        yield self._fuser.drain(final=False)

    def _plan_tick(self, rows: int) -> None:
        least = max(1, self._fuser.counters()["entities"] // TICK_SHARE)
        usual = min(rows // TICK_SHARE, TICK_REPORTS)
        self._earliest_tick = rows + max(least, usual // TICK_SHARE)
        self._latest_tick = rows + max(least, usual)

    def _tick(self) -> Iterator[FusedValues]:
        """By the engine's clock, which a minority of the sources cannot put forward."""
        yield self._fuser.drain()
        if (now := self._fuser.newest_time) > ALWAYS:
            self._fuser.tick(now)
            self._ticked_at = now
