"""Source features as the columns of a regression."""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Features = dict[str, float | int | str | bool]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_COLUMNS = 256
"""Only the columns that most sources have are kept, which bounds the time of a fit."""
MIN_SOURCES = 2
"""A feature of one source says nothing that its own weight does not."""
MAX_DEVIATIONS = 3.0
"""Numbers are clipped here, so that one wild feature cannot buy a source certainty."""
LARGEST = 1e150
"""Numbers are clipped here first, so that their squares are finite."""


def dot(one: NDArray[Any], other: NDArray[Any]) -> float:
    """Unlike `@`, this wakes no BLAS threads, which on a busy machine take far longer than the sum."""
    return float((one * other).sum())


def terms(features: Features) -> list[tuple[str, float]]:
    """A number under its name, and a category as a 1 under "name=value"."""
    return [
        (f"{name}={str(value).lower() if isinstance(value, bool) else value}", 1.0)
        if isinstance(value, str | bool)
        else (name, float(max(-LARGEST, min(value, LARGEST))))
        for name, value in sorted(features.items())
    ]


class Columns(NamedTuple):
    """Which terms a regression uses, and how each is centred and scaled."""

    names: list[str]
    centres: Floats
    scales: Floats


NO_COLUMNS = Columns([], np.empty(0), np.empty(0))


class Design(NamedTuple):
    """A sparse matrix of sources by columns."""

    row: Integers
    column: Integers
    value: Floats
    shape: tuple[int, int]

    def times(self, weights: Floats) -> Floats:
        return np.bincount(self.row, self.value * weights[self.column], self.shape[0]).astype(np.float64)

    def transposed_times(self, amounts: Floats) -> Floats:
        return np.bincount(self.column, self.value * amounts[self.row], self.shape[1]).astype(np.float64)


class FeatureTable:
    """Every source's features. Terms are also kept as arrays, to rate a million sources in one step."""

    def __init__(self) -> None:
        self.by_source: dict[str, Features] = {}
        self._rows: dict[str | None, int] = {}
        self._free_rows: list[int] = []
        # Row 0 stands for every source without features.
        self._names: list[tuple[str, ...]] = [()]
        self._starts, self._lengths, self._rooms = array("q", [0]), array("q", [0]), [0]
        self._hashes, self._values = array("q"), array("d")

    def set(self, source: str, features: Features) -> None:
        found = terms(features)
        if source not in self._rows:
            self._rows[source] = self._free_rows.pop() if self._free_rows else len(self._names)
        row = self._rows[source]
        if row == len(self._names):
            self._names.append(())
            for column in (self._starts, self._lengths, self._rooms):
                column.append(0)
        if len(found) > self._rooms[row]:
            self._starts[row], self._rooms[row] = len(self._values), max(len(found), 2 * self._rooms[row])
            for pool in (self._hashes, self._values):
                pool.extend([0] * self._rooms[row])
        self._names[row], self._lengths[row] = tuple(sys.intern(name) for name, _ in found), len(found)
        for place, (name, value) in enumerate(found, self._starts[row]):
            self._hashes[place], self._values[place] = hash(name), value
        self.by_source[source] = dict(features)
        if not features:
            del self.by_source[source]
            self._free_rows.append(self._rows.pop(source))

    def rows(self, sources: Iterable[str | None]) -> Integers:
        return np.fromiter(map(self._rows.get, sources, repeat(0)), np.int64)

    def columns(self, rows: Integers) -> Columns:
        """The columns worth fitting on these sources."""
        counts = Counter(chain.from_iterable(map(self._names.__getitem__, rows.tolist())))
        names = sorted(name for name, count in counts.most_common(MAX_COLUMNS) if count >= MIN_SOURCES)
        _, column, value = self._entries(rows, names)
        sources = np.bincount(column, minlength=len(names))
        centres = np.bincount(column, value, len(names)) / sources
        scales = np.sqrt(np.bincount(column, (value - centres[column]) ** 2, len(names)) / sources)
        # A term that never varies, as a category's 1, counts by being there.
        constant = scales <= 1e-12 * np.abs(centres)
        plain = np.where(centres == 0, 1.0, centres)
        return Columns(names, np.where(constant, 0.0, centres), np.where(constant, plain, scales))

    def design(self, rows: Integers, columns: Columns) -> Design:
        """A number that a source lacks counts as average."""
        row, column, value = self._entries(rows, columns.names)
        with np.errstate(over="ignore"):
            deviations = (value - columns.centres[column]) / columns.scales[column]
        clipped = deviations.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        return Design(row, column, clipped, (len(rows), len(columns.names)))

    def _entries(self, rows: Integers, names: list[str]) -> tuple[Integers, Integers, Floats]:
        if not names:
            return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        wanted = np.array([hash(name) for name in names])
        order = wanted.argsort()
        starts, lengths = np.asarray(self._starts)[rows], np.asarray(self._lengths)[rows]
        row = np.repeat(np.arange(len(rows)), lengths)
        places = np.arange(len(row)) + (starts + lengths - np.cumsum(lengths))[row]
        hashes = np.asarray(self._hashes)[places]
        column = order[np.searchsorted(wanted[order], hashes).clip(max=len(names) - 1)]
        used = wanted[column] == hashes
        return row[used], column[used], np.asarray(self._values)[places[used]]
