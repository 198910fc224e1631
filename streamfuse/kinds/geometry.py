"""How kernels measure between points. An *offset* is a difference of two values, in the attribute's units."""

import math

from streamfuse.kinds import number
from streamfuse.model.jit import Record, kernel


@kernel
def offset(attribute: Record, value: complex, origin: complex) -> complex:
    """Labels have no offsets."""
    return number.offset(value, origin)


@kernel
def moved(attribute: Record, origin: complex, by: complex) -> complex:
    return number.moved(origin, by)


@kernel
def distance(attribute: Record, one: complex, other: complex) -> float:
    """Between labels, 0 or 1."""
    return 1.0 * (one.real != other.real) if attribute.is_label else size(offset(attribute, one, other))


@kernel
def size(offset: complex) -> float:
    return math.hypot(offset.real, offset.imag) if offset.imag else abs(offset.real)


@kernel
def scaled(offset: complex, factor: float) -> complex:
    return complex(offset.real * factor, offset.imag * factor)


@kernel
def shortened(offset: complex, most: float) -> complex:
    return scaled(offset, most / size(offset)) if size(offset) > most else complex(offset)
