"""Source features as the columns of a regression."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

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
        self._names: list[tuple[str, ...]] = [()]
        # Row 0 stands for every source without features. Key 0 is an empty slot.
        self._keys = np.zeros((1, 0), np.int64)
        self._values = np.zeros((1, 0))

    def set(self, source: str, features: Features) -> None:
        found = terms(features)
        row = self._rows.setdefault(source, len(self._names))
        if row == len(self._names):
            self._names.append(())
        height, width = self._keys.shape
        if row >= height or len(found) > width:
            more = ((0, height * (row >= height)), (0, max(len(found) - width, 0)))
            self._keys, self._values = np.pad(self._keys, more), np.pad(self._values, more)
        self.by_source[source] = dict(features)
        if not features:
            del self.by_source[source]
        self._names[row] = tuple(name for name, _ in found)
        self._keys[row] = [hash(name) for name, _ in found] + [0] * (width - len(found))
        self._values[row, : len(found)] = [value for _, value in found]

    def rows(self, sources: Iterable[str | None]) -> Integers:
        return np.array([self._rows.get(source, 0) for source in sources], np.int64)

    def columns(self, rows: Integers) -> Columns:
        """The columns worth fitting on these sources."""
        counts = Counter(name for row in rows.tolist() for name in self._names[row])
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
        keys = self._keys[rows]
        column = order[np.searchsorted(wanted, keys, sorter=order).clip(max=len(names) - 1)]
        row, slot = np.nonzero((wanted[column] == keys) & (keys != 0))
        return row, column[row, slot], self._values[rows[row], slot]
