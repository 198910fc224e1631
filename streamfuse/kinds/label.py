"""Labels.

A point is two ids: that of the label which stands for its meaning, and that of its own spelling.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from streamfuse.kinds.interface import WITHDRAWN, Kind, Points, Value, Values


def either_order(label: Value, separator: str | None) -> Value:
    """One spelling for all orders of a label's parts: 7-0 for both 7-0 and 0-7."""
    if not separator or not isinstance(label, str):
        return label
    parts = [part.strip() for part in label.split(separator)]
    return separator.join(sorted(parts, key=lambda part: (len(part), part), reverse=True))


def _key(label: Value) -> Hashable:
    """Python takes True for 1, but each must come back as it was sent."""
    return (label,) if isinstance(label, bool) else label


class Label(Kind):
    name = "label"
    holds = "labels"

    def __init__(
        self,
        null_markers: Sequence[str | float],
        separator: str | None,
        labels: list[Value],
        add: Callable[[Value], int],
    ) -> None:
        """`labels` are those of all attributes by id, and `add` puts a new one there."""
        super().__init__(null_markers)
        self._separator, self._labels, self._add = separator, labels, add
        self.ids: dict[Hashable, int] = {}

    def id(self, label: Value) -> int:
        label = either_order(label, self._separator)
        if (key := _key(label)) not in self.ids:
            self.ids[key] = self._add(label)
        return self.ids[key]

    def point(self, value: Value) -> complex:
        return WITHDRAWN if self.is_null(value) else self.id(value) * (1 + 1j)

    def points(self, values: Values) -> Points:
        labels = values.tolist() if isinstance(values, np.ndarray) else values
        ids: list[Any] = list(
            map(self.ids.get, labels if set(map(type, labels)) == {str} else map(_key, labels))
        )
        if None in ids:
            for row, label in enumerate(labels):
                if ids[row] is None:
                    ids[row] = math.nan if self.is_null(label) else self.id(label)
        return np.asarray(np.array(ids, np.float64) * (1 + 1j), np.complex128)

    def describe(self, points: Points) -> list[Value]:
        return list(map(self._labels.__getitem__, points.imag.astype(np.int64).tolist()))
