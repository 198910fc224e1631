"""Simulated feeds, played in real time, and what a plain median makes of them."""

import statistics
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from streamfuse.analysis.simulate import SourceProfile, simulate

ENTITIES = 500
"""Enough for the ratings to take shape within seconds."""
INTERVAL_SECONDS = 4.0
"""Between two changes of an entity, on average: slow enough to follow by eye."""
ROUND_SECONDS = 240.0
"""Simulated at a time."""
SOURCES = [
    SourceProfile("quick", noise=0.15, lag=0.2, miss=0.2),
    SourceProfile("exact", noise=0.03, lag=1.5, miss=0.1),
    SourceProfile("noisy", noise=1.0, lag=0.5, miss=0.1),
    SourceProfile("patchy", noise=0.3, lag=1.0, miss=0.6),
    SourceProfile("slow", noise=0.3, lag=3.0, miss=0.2),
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
        self._rounds = (_round(start + n * ROUND_SECONDS, seed + n, self.truth) for n in count())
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


def _round(start: float, seed: int, truth: dict[str, float]) -> deque[Event]:
    """Each entity goes on from its value in `truth`, if it has one."""
    updates = int(1.5 * ROUND_SECONDS / INTERVAL_SECONDS)
    simulation = simulate(ENTITIES, SOURCES, updates, interval=INTERVAL_SECONDS, start=start, seed=seed)
    events = [
        Event(float(time), entity, source, float(value))  # type: ignore[arg-type]
        for rows in (simulation.truth, simulation.reports)
        for time, entity, source, value in zip(rows.time, rows.entity, rows.source, rows.value, strict=True)
        if time < start + ROUND_SECONDS
    ]
    first = {event.entity: event.value for event in reversed(events) if event.source is None}
    shift = {entity: truth.get(entity, value) - value for entity, value in first.items()}
    events.sort(key=lambda event: event.time)
    return deque(Event(*event[:3], round(event.value + shift[event.entity], 2)) for event in events)
