"""What goes into the engine and what comes out. Times are epoch seconds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.kinds.interface import Value as Value

Features = dict[str, float | int | str | bool]
Status = Literal["ok", "unconfirmed", "disputed", "stale"]
SourceState = Literal["ok", "new", "silent", "stuck", "copier", "shadow"]
Reason = Literal["outlier", "stale", "stuck", "silent", "copier", "shadow", "withdrawn"]

NO_ATTRIBUTE = ""
ALWAYS = -math.inf
"""The time of a fixed fact, which is known from the start."""


class Key(NamedTuple):
    entity: str
    attribute: str = NO_ATTRIBUTE


@dataclass(slots=True)
class Reports:
    """Reports as columns of equal length. A row without a source is a known truth."""

    entity: Sequence[str]
    source: Sequence[str | None]
    value: Sequence[Value] | NDArray[np.float64]
    time: Sequence[float] | NDArray[np.float64]
    attribute: Sequence[str] | None = None
    known: NDArray[np.float64] | None = None
    """For backtests: when each known truth came to be known. NaN for at its `time`."""

    def known_times(self) -> NDArray[np.float64]:
        times = np.array(self.time, np.float64)
        return times if self.known is None else np.fmax(times, self.known)

    def __len__(self) -> int:
        return len(self.entity)

    def __post_init__(self) -> None:
        lengths = {
            name: len(column) for name in self.__slots__ if (column := getattr(self, name)) is not None
        }
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length: {lengths}")

    def rows_from(self, start: int, end: int | None = None) -> "Reports":
        if start == 0 and end in (None, len(self)):
            return self
        rows = slice(start, end)
        attribute = None if self.attribute is None else self.attribute[rows]
        known = None if self.known is None else self.known[rows]
        return Reports(
            self.entity[rows], self.source[rows], self.value[rows], self.time[rows], attribute, known
        )


class Refusal(NamedTuple):
    """A row that the engine did not take."""

    row: int
    reason: str
    """One of a few fixed words, fit for a metric label."""
    detail: str


class FusedValue(NamedTuple):
    """Numbers have `low` and `high`; labels have `confidence` and `alternatives`."""

    entity: str
    attribute: str
    value: Value
    low: float | None
    high: float | None
    confidence: float | None
    alternatives: list[tuple[Value, float]] | None
    status: Status
    time: float
    since: float
    sources: dict[str, float]


@dataclass(slots=True)
class FusedValues:
    """The fields of `FusedValue` as columns, which is how encoders want them. Iterating gives rows."""

    entity: list[str]
    attribute: list[str]
    value: list[Value]
    low: list[float | None]
    high: list[float | None]
    confidence: list[float | None]
    alternatives: list[list[tuple[Value, float]] | None]
    status: list[Status]
    time: NDArray[np.float64]
    since: NDArray[np.float64]
    sources: list[dict[str, float]]

    def __len__(self) -> int:
        return len(self.entity)

    def __iter__(self) -> Iterator[FusedValue]:
        columns = (getattr(self, name) for name in FusedValue._fields)
        lists = (column.tolist() if isinstance(column, np.ndarray) else column for column in columns)
        return map(FusedValue._make, zip(*lists, strict=True))


class Rating(NamedTuple):
    """Numbers have `noise` and `bias`; labels have `accuracy`.

    A figure is None until there is evidence for it.
    """

    source: str
    attribute: str
    reliability: float | None
    noise: float | None
    accuracy: float | None
    bias: float | None
    lag_seconds: float | None
    miss_rate: float | None
    reports: int
    copies: str | None
    state: SourceState
    skew_seconds: float | None
    """How far its clock is ahead of the others'. Negative if its reports arrive stamped behind theirs."""
    gain: float | None = None
    """How far its numbers move when the truth moves by 1. Only known truths can show it."""


class Proof(NamedTuple):
    """Mean absolute errors, or shares of wrong labels, of what stood at the times of known truths."""

    attribute: str
    truths: int
    error: float
    median_error: float
    """Of a plain median, or majority, of the live sources."""
    best_source: str | None
    best_source_error: float
    coverage: float | None
    """Numbers: the share of truths from `low` to `high`, which should be 0.9."""
    overconfidence: float | None
    """Labels: mean confidence less accuracy, which should be 0."""


class WindowReport(NamedTuple):
    source: str
    time: float
    value: Value
    update: int | None
    """Its entry in the mapping vector: an index into `Explanation.updates`, or None if it backs none."""


class WindowUpdate(NamedTuple):
    time: float
    value: Value
    belief: float
    """The chance that this update really happened."""


class SourceAccount(NamedTuple):
    source: str
    value: Value
    weight: float
    """Its share in the fused value."""
    reason: Reason | None
    """Why it has none."""


class Explanation(NamedTuple):
    """An entity's window: why its value is what it is."""

    fused: FusedValue
    updates: list[WindowUpdate]
    reports: list[WindowReport]
    sources: list[SourceAccount]
