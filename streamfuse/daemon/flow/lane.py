"""One input partition's rows, from when they are read until their turn comes in event time."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from streamfuse.daemon.flow.intake import Aside
from streamfuse.daemon.flow.rows import NO_ROWS, ORDER, TIME, Rows

NEIGHBOURS = 3
"""A row is ordered by the median time of so many rows on each side, so that a wrong clock moves nothing."""


class Lane:
    def __init__(self, position: int, end: int) -> None:
        self.read = position
        """The offset after all that was read."""
        self.end = end
        self.rows = NO_ROWS
        self.reached = -math.inf
        """Rows not yet read are taken to come after this time."""
        self.paused = False
        self.starved = 0.0
        """Seconds that it has been behind and got nothing."""
        self._asides: deque[Aside] = deque()

    @property
    def position(self) -> int:
        """The offset after all that was released."""
        return self.rows.offset(0) if self.rows else self.read

    @property
    def held(self) -> int:
        return len(self.rows) + len(self._asides)

    def add(self, rows: Rows, asides: list[Aside], read: int) -> None:
        self.read, self.starved = read, 0.0
        self._asides += asides
        if not rows:
            return
        settled = max(0, len(self.rows) - NEIGHBOURS)  # the others now have neighbours on both sides
        context = max(0, settled - NEIGHBOURS)
        self.rows = Rows.joined([self.rows, rows])
        numbers = self.rows.numbers
        numbers[ORDER, settled:] = _smoothed(numbers[TIME, context:])[settled - context :]
        np.maximum.accumulate(numbers[ORDER], out=numbers[ORDER])
        if len(self.rows) > NEIGHBOURS:
            self.reached = float(numbers[ORDER, -NEIGHBOURS - 1])

    def release(self, frontier: float) -> tuple[Rows, list[Aside]]:
        """Whole records only, since an offset cannot point into one."""
        count = self.rows.due(frontier)
        while 0 < count < len(self.rows) and self.rows.offset(count) == self.rows.offset(count - 1):
            count += 1
        rows, self.rows = self.rows.cut(count)
        asides, position = [], self.position
        while self._asides and self._asides[0].record.offset < position:
            asides.append(self._asides.popleft())
        return rows, asides


def _smoothed(times: NDArray[np.float64]) -> NDArray[np.float64]:
    if (times[1:] >= times[:-1]).all():
        return times
    padded = np.pad(times, NEIGHBOURS, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * NEIGHBOURS + 1)
    return np.sort(windows, axis=1)[:, NEIGHBOURS]
