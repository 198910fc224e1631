"""Tables as named columns. A reader ignores the columns that it does not know, and fills in missing ones."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Document = dict[str, Any]
"""It holds JSON's types, bytes and numpy arrays."""
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Values = Floats | list[Any]
"""An array if all are floats, with NaN for no value. Otherwise plain values, with None for no value."""


def optional(fill: object) -> Any:
    """Declares a column that may be left out. Every row then holds `fill`."""
    return field(default=None, metadata={"fill": fill})


@dataclass(eq=False)
class Columns:
    """Columns of equal length. To store more, add an `optional` one: older state still opens."""

    def __post_init__(self) -> None:
        for column in fields(self):
            if column.default is not MISSING and getattr(self, column.name) is None:
                fill = column.metadata["fill"]
                is_number = type(fill) in (int, float)
                setattr(self, column.name, np.full(len(self), fill) if is_number else [fill] * len(self))

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def document(self) -> Document:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    @classmethod
    def read(cls, document: Document) -> Self:
        return cls(
            **{column.name: document[column.name] for column in fields(cls) if column.name in document}
        )


def picked(column: Sequence[Any], rows: Integers) -> list[Any]:
    return list(map(column.__getitem__, rows.tolist()))


def plain(values: Values) -> list[Any]:
    """Values as a list, with None for no value."""
    if isinstance(values, list):
        return values
    return [None if value != value else value for value in values.tolist()]


def values_from(numbers: Floats, is_label: Flags, labels: Sequence[Any]) -> Values:
    """Values from numbers of which some are indexes into `labels`. NaN is no value."""
    if not is_label.any():
        return numbers
    values = numbers.astype(object)
    rows = np.flatnonzero(is_label & ~np.isnan(numbers))
    values[rows] = np.fromiter(picked(labels, numbers[rows].astype(np.int64)), object, len(rows))
    values[np.isnan(numbers)] = None
    return values.tolist()  # type: ignore[no-any-return]
