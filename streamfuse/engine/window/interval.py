"""The number to publish, and its 90% interval."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.engine.window.layout import Window
from streamfuse.model.densities import bell_tail
from streamfuse.model.jit import kernel
from streamfuse.trust.records import Record

SHARED_ERROR = 0.35
"""Polled sources are rarely independent: their errors are taken to correlate this much."""
TAIL = 0.05
"""On each side of the interval."""


class Sides(NamedTuple):
    polled: float
    """How many polled sources have a say."""
    contest: float
    """The share of those that are against the value."""


@kernel
def rounded(number: float, decimals: float) -> float:
    """Digits far below the noise only lengthen records."""
    if decimals < 1:
        return float(np.rint(number * decimals) * np.rint(1 / decimals))
    return float(np.rint(number * decimals) / decimals)


@kernel
def _reach(sharp: float, spread: float, chance: float, shift: float, wide: float) -> float:
    """How far the interval must go on one side. The truth is within `spread` of the value (or on it, with
    chance `sharp`), unless with `chance` it has moved by `shift`, give or take `wide`."""
    near = (1 - chance) * (1 - sharp)
    low, high = 0.3 * spread, 3 * (spread + wide) + max(shift, 0.0)
    if near / 2 + chance * bell_tail(-shift / wide) < TAIL:
        return 0.0
    for _ in range(6):
        middle = math.sqrt(low * high)
        if near * bell_tail(middle / spread) + chance * bell_tail((middle - shift) / wide) > TAIL:
            low = middle
        else:
            high = middle
    return math.sqrt(low * high)


@kernel
def _other_case(window: Window, index: int) -> tuple[int, float]:
    """The update that holds the truth if this one does not, and that chance."""
    newest = window.entity.updates.count - 1
    if index < newest:
        return newest, window.updates[newest].belief if window.updates[newest].precision > 0 else 0.0
    return max(index - 1, 0), 1 - window.updates[index].belief if index else 0.0


@kernel
def best_number(window: Window, index: int) -> float:
    """The median over both cases, near enough."""
    entity, update = window.entity, window.updates[index]
    if update.confidence:
        return float(update.value)
    other, doubt = _other_case(window, index)
    distance = window.updates[other].value - update.value
    reach = 1.25 * math.sqrt(update.variance) * entity.scale / (1 - doubt)
    return rounded(update.value + math.copysign(doubt * min(reach, abs(distance)), distance), entity.decimals)


@kernel
def set_interval(window: Window, index: int, sides: Sides, answer: Record) -> None:
    entity, update = window.entity, window.updates[index]
    variance = update.variance * (1 + SHARED_ERROR * max(sides.polled - 1, 0.0)) + entity.disunity**2
    sharp = update.confidence * (1 - SHARED_ERROR * sides.contest)
    if update.is_known:
        variance, sharp = 0.0, 1.0
    elif update.confidence:
        variance += sides.contest * entity.step**2
    moved, shift = entity.unseen, entity.drift
    wide = math.sqrt(entity.step**2 + variance + (0.4 * shift) ** 2)
    other, doubt = _other_case(window, index)
    if doubt > 0:
        distance = (window.updates[other].value - update.value) / entity.scale
        either = moved + doubt * (1 - moved)
        shift = (moved * shift + (either - moved) * distance) / either
        wide = math.sqrt(
            (moved * wide**2 + (either - moved) * (window.updates[other].variance + variance)) / either
        )
        moved = either
    spread = math.sqrt(variance) + 1e-9
    below = _reach(sharp, spread, moved, -shift, wide + 1e-9)
    above = _reach(sharp, spread, moved, shift, wide + 1e-9) if abs(shift) > 0.1 * wide else below
    answer.low = answer.high = answer.value
    if below > 0:
        answer.low = min(rounded(answer.value - below * entity.scale, entity.decimals), answer.value)
    if above > 0:
        answer.high = max(rounded(answer.value + above * entity.scale, entity.decimals), answer.value)
