"""What every kind offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

KindName = Literal["number", "label"]
KINDS: tuple[KindName, ...] = get_args(KindName)
Value = float | int | str | bool | None
Values = Sequence[Value] | NDArray[np.float64]
Points = NDArray[np.complex128]

WITHDRAWN, UNFIT = math.nan, math.inf
"""As points: the source has no value, and the value is not of this kind."""


class Kind(ABC):
    """Reads and describes the values of one attribute."""

    name: ClassVar[KindName]
    holds: ClassVar[str]
    """What its values are, for an error message."""

    def __init__(self, null_markers: Sequence[str | float]) -> None:
        self._null_words = {marker.strip().casefold() for marker in null_markers if isinstance(marker, str)}
        self._null_numbers = [marker for marker in null_markers if not isinstance(marker, str)]

    def is_null(self, value: Value) -> bool:
        """Whether the value withdraws a report under every kind."""
        if isinstance(value, str):
            return value.strip().casefold() in self._null_words
        is_marker = not isinstance(value, bool) and value in self._null_numbers
        return value is None or value != value or is_marker

    @abstractmethod
    def point(self, value: Value) -> complex: ...

    @abstractmethod
    def points(self, values: Values) -> Points:
        """What `point` gives for each, but quicker."""

    @abstractmethod
    def describe(self, points: Points) -> list[Value]:
        """The values that these points stand for. None may be WITHDRAWN."""
