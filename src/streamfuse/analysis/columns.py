"""Rows as arrays, grouped by entity and in time order, which is how every analysis wants them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.records import FusedValues, Reports, Value

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Name = TypeVar("Name", bound=Hashable)


class Names(dict[Name, int], Generic[Name]):
    """Numbers names in the order in which they are first seen."""

    def __missing__(self, name: Name) -> int:
        self[name] = len(self)
        return self[name]

    def codes(self, names: Iterable[Name]) -> Integers:
        return np.fromiter(map(self.__getitem__, names), np.int64)

    def spell(self, codes: Integers) -> list[Name]:
        return list(map(list(self).__getitem__, codes.tolist()))


class Track(NamedTuple):
    """Values over time, sorted by entity and then by time. Labels are codes, and NaN is no value."""

    entity: Integers
    time: Floats
    value: Floats
    source: Integers
    row: Integers
    """Where each row stood in the input."""

    def take(self, rows: NDArray[Any] | slice) -> "Track":
        return Track._make(column[rows] for column in self)

    def sorted(self) -> "Track":
        return self.take(np.lexsort((self.time, self.entity)))

    def bounds(self) -> Integers:
        """The rows at which entities start, and the end."""
        return np.flatnonzero(np.diff(self.entity, prepend=-1, append=-1))

    def standing(self, entity: Integers, time: Floats) -> Integers:
        """For each instant, the entity's last row up to then, or -1."""
        # Complex numbers sort by their real part and then by their imaginary part.
        rows = np.searchsorted(_pair(self.entity, self.time), _pair(entity, time), side="right") - 1
        return np.where(np.append(self.entity, -1)[rows] == entity, rows, -1)

    def at(self, entity: Integers, time: Floats) -> Floats:
        return np.append(self.value, np.nan)[self.standing(entity, time)]


def _pair(entity: Integers, time: Floats) -> NDArray[np.complex128]:
    return np.column_stack([entity, time]).view(np.complex128).ravel()


@dataclass
class Codebook:
    """The codes that the reports, truths and answers of one attribute share."""

    numeric: bool
    entities: Names[str] = field(default_factory=Names)
    sources: Names[str | None] = field(default_factory=Names)
    labels: Names[Value] = field(default_factory=Names)

    @classmethod
    def like(cls, rows: Reports | FusedValues) -> Self:
        return cls(not any(isinstance(value, str | bool) for value in rows.value[:100]))

    def track(self, rows: Reports | FusedValues) -> Track:
        count = len(rows)
        source = self.sources.codes(rows.source) if isinstance(rows, Reports) else np.zeros(count, np.int64)
        time = np.asarray(rows.time, np.float64)
        entity = self.entities.codes(rows.entity)
        return Track(entity, time, self.encode(rows.value), source, np.arange(count)).sorted()

    def encode(self, values: Sequence[Value] | Floats) -> Floats:
        if self.numeric:
            return np.asarray(values, np.float64)
        return np.array([np.nan if value is None else self.labels[value] for value in values], np.float64)

    def decode(self, values: Floats) -> list[Value]:
        labels = list(self.labels)
        return [None if v != v else v if self.numeric else labels[int(v)] for v in values.tolist()]

    def rows(self, track: Track) -> Reports:
        """Back to names, in time order, as rows without a source."""
        track = track.take(np.argsort(track.time, kind="stable"))
        entities = self.entities.spell(track.entity)
        return Reports(entities, [None] * len(entities), self.decode(track.value), track.time)
