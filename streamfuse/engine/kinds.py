"""Whether an attribute holds numbers or labels, and what a raw value means under each."""

import math
from collections.abc import Sequence

import numpy as np

from streamfuse.engine.records import Value
from streamfuse.engine.settings import AttributeSettings, Kind
from streamfuse.model.mapping import Floats

FIRST_REPORTS = 25
"""The kind follows the majority of an attribute's values, until it has had this many."""
LARGEST_NUMBER = 1e30
NOT_A_NUMBER = math.inf


def _parse(text: str) -> float:
    try:
        return NOT_A_NUMBER if "_" in text else float(text)
    except ValueError:
        return NOT_A_NUMBER


class ValueReader:
    """Reads one attribute's raw values."""

    def __init__(self, settings: AttributeSettings) -> None:
        markers = settings.null_markers
        self._null_words = {marker.strip().casefold() for marker in markers if isinstance(marker, str)}
        self._null_numbers = [marker for marker in markers if not isinstance(marker, str)]

    def is_null(self, value: Value) -> bool:
        if isinstance(value, str):
            return value.strip().casefold() in self._null_words
        return (
            value is None or value != value or (not isinstance(value, bool) and value in self._null_numbers)
        )

    def kind_of(self, value: Value) -> Kind:
        if isinstance(value, str):
            return "number" if "." in value and math.isfinite(_parse(value)) else "label"
        return "label" if isinstance(value, bool) else "number"

    def numbers(self, values: Sequence[Value] | Floats) -> Floats:
        """NaN for a withdrawal, and infinity for what is no number or too large a one."""
        if isinstance(values, np.ndarray) or set(map(type, values)) == {float}:
            numbers = np.array(values, np.float64)
        else:
            numbers = np.array([self.number(value) for value in values], np.float64)
        numbers[np.abs(numbers) > LARGEST_NUMBER] = NOT_A_NUMBER
        if self._null_numbers:
            numbers[np.isin(numbers, self._null_numbers)] = math.nan
        return numbers

    def number(self, value: Value) -> float:
        if isinstance(value, str):
            return math.nan if self.is_null(value) else _parse(value)
        if value is None:
            return math.nan
        return NOT_A_NUMBER if isinstance(value, bool) or abs(value) > LARGEST_NUMBER else value
