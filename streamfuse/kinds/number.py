"""Numbers. A point is the nearest float, and what a whole number too large for one has beyond that."""

from contextlib import suppress

import numpy as np

from streamfuse.kinds.interface import UNFIT, WITHDRAWN, Kind, Points, Value, Values
from streamfuse.model.jit import kernel

LARGEST = 1e30
EXACT_BELOW = 2.0**53
"""A float holds every whole number up to here."""
WHOLE_BELOW = 2.0**64
MISSING = frozenset(("na", "none", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"))
"""What R, Python and spreadsheets write for no number. Among labels they are words: NA is Namibia."""


def parse(text: str) -> float | int | None:
    for number in () if "_" in text else (float,) if "." in text else (int, float):
        with suppress(ValueError):
            return number(text)
    return None


class Number(Kind):
    name = "number"
    holds = f"numbers up to {LARGEST:g}"

    def point(self, value: Value) -> complex:
        if isinstance(value, str):
            if self.is_null(value) or value.strip().casefold() in MISSING:
                return WITHDRAWN
            if (value := parse(value)) is None:
                return UNFIT
        if value is None or self.is_null(value):
            return WITHDRAWN
        if isinstance(value, bool) or abs(value) > LARGEST:
            return UNFIT
        if isinstance(value, int | np.integer) and EXACT_BELOW < abs(value) <= WHOLE_BELOW:
            return complex(float(value), int(value) - int(float(value)))
        return complex(value)

    def points(self, values: Values) -> Points:
        if isinstance(values, np.ndarray) or set(map(type, values)) <= {float, int}:
            with suppress(OverflowError):
                numbers = np.asarray(values, np.float64)
                if not (np.abs(numbers) >= EXACT_BELOW).any():
                    is_null = np.isin(numbers, self._null_numbers) if self._null_numbers else False
                    return np.where(is_null, WITHDRAWN, numbers).astype(np.complex128)
        return np.fromiter(map(self.point, values), np.complex128, len(values))

    def describe(self, points: Points) -> list[Value]:
        values: list[Value] = points.real.tolist()
        sizes = np.abs(points.real)
        for row in np.flatnonzero((sizes >= EXACT_BELOW) & (sizes <= WHOLE_BELOW)).tolist():
            whole = int(points[row].real) + int(points[row].imag)
            values[row] = whole if -(2**63) <= whole < 2**64 else values[row]
        return values


@kernel
def offset(value: complex, origin: complex) -> complex:
    return complex((value.real - origin.real) + (value.imag - origin.imag), 0.0)


@kernel
def moved(origin: complex, by: complex) -> complex:
    step = origin.imag + by.real
    nearest = origin.real + step
    return complex(
        nearest, step - (nearest - origin.real) if EXACT_BELOW <= abs(nearest) <= WHOLE_BELOW else 0.0
    )
