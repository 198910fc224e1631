"""Simulated feeds, played in real time, and what a plain median makes of them."""

import statistics
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from streamfuse.analysis.simulate import SourceProfile, simulate

ENTITIES = 40
INTERVAL_SECONDS = 3.0
"""Between two changes of an entity, on average: slow enough to follow by eye."""
ROUND_SECONDS = 900.0
"""Simulated at a time. Each round starts from new values."""
SOURCES = [
    SourceProfile("quick", noise=0.15, lag=0.2, miss=0.2),
    SourceProfile("exact", noise=0.03, lag=1.5, miss=0.1),
    SourceProfile("noisy", noise=1.0, lag=0.5, miss=0.1),
    SourceProfile("patchy", noise=0.3, lag=1.0, miss=0.6),
    SourceProfile("slow", noise=0.3, lag=4.0, miss=0.2),
]


class Event(NamedTuple):
    time: float
    entity: str
    source: str | None
    """None for a change of the truth, which the daemon never sees."""
    value: float


class Feeds:
    def __init__(self, start: float, seed: int) -> None:
        self.truth: dict[str, float] = {}
        self.latest: dict[str, dict[str, float]] = {}
        """Each source's last report, by entity."""
        self.sent = 0
        self._rounds = (_round(start + n * ROUND_SECONDS, seed + n) for n in count())
        self._coming = next(self._rounds)
        self.entities = {event.entity for event in self._coming}

    def due(self, now: float) -> Iterator[Event]:
        """The reports up to `now` that have not been given yet."""
        while self._coming[0].time <= now:
            event = self._coming.popleft()
            self._coming = self._coming or next(self._rounds)
            if event.source is None:
                self.truth[event.entity] = event.value
            else:
                self.latest.setdefault(event.entity, {})[event.source] = event.value
                self.sent += 1
                yield event

    def median(self, entity: str) -> float:
        return statistics.median(self.latest[entity].values())


def _round(start: float, seed: int) -> deque[Event]:
    updates = int(1.2 * ROUND_SECONDS / INTERVAL_SECONDS)
    simulation = simulate(ENTITIES, SOURCES, updates, interval=INTERVAL_SECONDS, start=start, seed=seed)
    events = [
        Event(float(time), entity, source, float(value))  # type: ignore[arg-type]
        for rows in (simulation.truth, simulation.reports)
        for time, entity, source, value in zip(rows.time, rows.entity, rows.source, rows.value, strict=True)
        if time < start + ROUND_SECONDS
    ]
    return deque(sorted(events, key=lambda event: event.time))
