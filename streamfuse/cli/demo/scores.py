"""What the daemon has published, held against the truth and the median."""

from collections import deque
from statistics import fmean
from typing import Any, NamedTuple

from streamfuse.cli.demo.feeds import SOURCES, Feeds

SAMPLES_A_SECOND = 10
TRACE_SAMPLES = 25 * SAMPLES_A_SECOND
RECENT_SECONDS = 10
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
        self._errors: deque[tuple[float, float]] = deque(maxlen=RECENT_SECONDS * SAMPLES_A_SECOND)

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
        """Call `SAMPLES_A_SECOND` times a second, so that errors are averages over time."""
        if self.featured is None:
            return
        now = {
            name: Sample(self.feeds.truth[name], fused, self.feeds.median(name))
            for name, fused in self._fused.items()
        }
        self.trace.append(now[self.featured])
        fused_error = fmean(abs(each.fused - each.truth) for each in now.values())
        self._errors.append((fused_error, fmean(abs(each.median - each.truth) for each in now.values())))

    @property
    def errors(self) -> tuple[float, float] | None:
        """Mean absolute errors of the fused values and of the median, over all entities of late."""
        if not self._errors:
            return None
        fused, median = zip(*self._errors, strict=True)
        return fmean(fused), fmean(median)
