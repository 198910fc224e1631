"""What the daemon has published, held against the truth and the median."""

from collections import deque
from typing import Any, NamedTuple

from streamfuse.cli.demo.feeds import SOURCES, Feeds

TRACE_SAMPLES = 200
GUESTS = 3


class Sample(NamedTuple):
    truth: float
    fused: float
    median: float


class Scores:
    """The median is taken where reports are made, and the fused value after its trip through Kafka."""

    def __init__(self, feeds: Feeds) -> None:
        self.feeds = feeds
        self.featured: str | None = None
        self.trace: deque[Sample] = deque(maxlen=TRACE_SAMPLES)
        """Of the featured entity, which is the first that the daemon answers for."""
        self.ratings: dict[str, dict[str, Any]] = {}
        self.guests: dict[tuple[str, str], dict[str, Any]] = {}
        """The newest fused values of entities that somebody else reported."""
        self._fused: dict[str, float] = {}
        self._fused_error = self._median_error = 0.0
        self._samples = 0

    def take_fused(self, fused: dict[str, Any]) -> None:
        entity, attribute = key = fused["entity"], fused.get("attribute", "")
        if attribute or entity not in self.feeds.entities:
            self.guests.pop(key, None)
            self.guests = dict([*self.guests.items(), (key, fused)][-GUESTS:])
        elif entity in self.feeds.latest and isinstance(fused["value"], int | float):
            self._fused[entity] = fused["value"]
            self.featured = self.featured or entity

    def take_rating(self, rating: dict[str, Any]) -> None:
        if "attribute" not in rating and any(rating["source"] == source.name for source in SOURCES):
            self.ratings[rating["source"]] = rating

    def sample(self) -> None:
        """Call at a steady pace, so that errors are averages over time."""
        for entity, fused in self._fused.items():
            now = Sample(self.feeds.truth[entity], fused, self.feeds.median(entity))
            self._fused_error += abs(now.fused - now.truth)
            self._median_error += abs(now.median - now.truth)
            self._samples += 1
            if entity == self.featured:
                self.trace.append(now)

    @property
    def errors(self) -> tuple[float, float] | None:
        """Mean absolute errors of the fused values and of the median, over all entities so far."""
        if not self._samples:
            return None
        return self._fused_error / self._samples, self._median_error / self._samples
