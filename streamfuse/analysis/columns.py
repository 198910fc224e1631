"""Rows as arrays, grouped by entity and in time order, which is how every analysis wants them."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import filterfalse, islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.records import NO_ATTRIBUTE, FusedValues, Refusal, Reports, Value
from streamfuse.engine.settings import AttributeSettings, FusionSettings
from streamfuse.errors import quoted
from streamfuse.kinds.interface import UNFIT
from streamfuse.kinds.label import either_order
from streamfuse.kinds.number import Number
from streamfuse.kinds.telling import FIRST_REPORTS, tell_kind

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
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
        rows = locate(self.entity, self.time, entity, time) - 1
        return np.where(np.append(self.entity, -1)[rows] == entity, rows, -1)

    def at(self, entity: Integers, time: Floats) -> Floats:
        return np.append(self.value, np.nan)[self.standing(entity, time)]


def locate(track_entity: Integers, track_time: Floats, entity: Integers, time: Floats) -> Integers:
    """How many rows of a sorted track come up to each instant."""
    # Complex numbers sort by their real part and then by their imaginary part.
    return np.searchsorted(_pair(track_entity, track_time), _pair(entity, time), side="right")


def group_medians(group: Integers, values: Floats, groups: int, default: float | Floats) -> Floats:
    ordered = np.append(values[np.lexsort((values, group))], np.nan)
    counts = np.bincount(group, minlength=groups)
    starts = np.cumsum(counts) - counts
    return np.where(
        counts > 0, ordered[starts + (counts - 1) // 2] / 2 + ordered[starts + counts // 2] / 2, default
    )


def by_attribute(reports: Reports) -> dict[str, Integers]:
    """The rows of each attribute."""
    names = Names[str]()
    codes = names.codes(reports.attribute or [NO_ATTRIBUTE] * len(reports))
    parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    return dict(zip(names, parts, strict=False))


def select(reports: Reports, rows: Integers) -> Reports:
    indexes = rows.tolist()

    def picked(column: Any) -> Any:
        return column[rows] if isinstance(column, np.ndarray) else column and [column[row] for row in indexes]

    return Reports(
        *map(
            picked,
            (reports.entity, reports.source, reports.value, reports.time, reports.attribute, reports.known),
        )
    )


def join(*tracks: Track) -> Track:
    return Track._make(map(np.concatenate, zip(*tracks, strict=True))).sorted()


def run_starts(*keys: NDArray[Any]) -> Flags:
    """Whether each row differs from the one before it in any key."""
    starts = np.ones(len(keys[0]), np.bool_)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts


def _pair(entity: Integers, time: Floats) -> NDArray[np.complex128]:
    return np.column_stack([entity, time]).view(np.complex128).ravel()


class Codebook:
    """Codes shared by one attribute's reports, truths and answers. Values are read as the engine does."""

    def __init__(self, sample: Reports | FusedValues, settings: AttributeSettings | None = None) -> None:
        """The kind is that of most of the sample's first values, unless the settings give it."""
        self._settings = settings = settings or AttributeSettings()
        self._reader = reader = Number(settings.null_markers)
        told = (sample.value[row] for row in np.argsort(sample.time, kind="stable").tolist())
        kind, _ = tell_kind(islice(filterfalse(reader.is_null, told), FIRST_REPORTS))
        self.numeric = (settings.kind or kind) != "label"
        self.entities = Names[str]()
        self.sources = Names[str | None]()
        self._labels = Names[tuple[Value, bool]]()  # Python takes True for 1, but they are different labels

    def track(self, rows: Reports | FusedValues) -> Track:
        """Leaves out what is no number in a numeric attribute."""
        count = len(rows)
        source = self.sources.codes(rows.source) if isinstance(rows, Reports) else np.zeros(count, np.int64)
        time, value = np.asarray(rows.time, np.float64), self.encode(rows.value)
        track = Track(self.entities.codes(rows.entity), time, value, source, np.arange(count))
        return track.take(value != UNFIT).sorted()

    def encode(self, values: Sequence[Value] | Floats) -> Floats:
        if self.numeric:
            return self._reader.points(values).real.copy()
        raw = Names[tuple[Value, type]]()
        plain = values.tolist() if isinstance(values, np.ndarray) else values
        codes = raw.codes(zip(plain, map(type, plain), strict=True))
        return np.array([self._code(value) for value, _ in raw], np.float64)[codes]

    def _code(self, value: Value) -> float:
        if self._reader.is_null(value):
            return np.nan
        return self._labels[either_order(value, self._settings.either_order), isinstance(value, bool)]

    def decode(self, values: Floats) -> list[Value]:
        labels = [label for label, _ in self._labels]
        return [None if v != v else v if self.numeric else labels[int(v)] for v in values.tolist()]

    def rows(self, track: Track) -> Reports:
        """Back to names, in time order, as rows without a source."""
        track = track.take(np.argsort(track.time, kind="stable"))
        entities = self.entities.spell(track.entity)
        return Reports(entities, [None] * len(entities), self.decode(track.value), track.time)


def not_numbers(rows: Reports, reports: Reports, settings: FusionSettings) -> list[Refusal]:
    """The rows that every analysis leaves out: what is no number, where the reports are of numbers."""
    refusals, samples = [], by_attribute(reports)
    for attribute, own in by_attribute(rows).items():
        if (
            attribute in samples
            and (book := Codebook(select(reports, samples[attribute]), settings.of(attribute))).numeric
        ):
            for row in own[book.encode(select(rows, own).value) == UNFIT].tolist():
                refusals.append(
                    Refusal(
                        row, "value", f"the attribute holds numbers, and {quoted(rows.value[row])} is not one"
                    )
                )
    return sorted(refusals)
