"""The fused value that a window stands for."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.engine.window.edit import is_counted, is_firm
from streamfuse.engine.window.layout import (
    ALTERNATIVES,
    BACKERS,
    DISPUTED,
    NO_LABEL,
    OK,
    STALE,
    UNCONFIRMED,
    Window,
)
from streamfuse.engine.window.review import agrees
from streamfuse.model.densities import bell_tail
from streamfuse.model.jit import kernel
from streamfuse.trust.records import NOBODY, Record

SHARED_ERROR = 0.35
"""Polled sources are rarely independent: their errors are taken to correlate this much."""
TAIL = 0.05
"""On each side of the interval."""
WIDTH_SLACK, CONFIDENCE_SLACK = 0.25, 0.03
"""A record with the same value stands until its interval, or its confidence, has changed this much."""
DISPUTE = 0.75
"""A value is disputed when the sources against it weigh this much of those for it."""


class Sides(NamedTuple):
    polled: float
    """How many polled sources have a say."""
    contest: float
    """The share of those that are against the value."""


@kernel
def _current_update(window: Window) -> int:
    index = window.entity.updates.count - 1
    while index > 0 and not is_firm(window.updates[index]):
        index -= 1
    return int(index)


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
def _best_number(window: Window, index: int) -> float:
    """The median over both cases, near enough."""
    entity, update = window.entity, window.updates[index]
    if update.confidence:
        return float(update.value)
    other, doubt = _other_case(window, index)
    distance = window.updates[other].value - update.value
    reach = 1.25 * math.sqrt(update.variance) * entity.scale / (1 - doubt)
    return _rounded(
        update.value + math.copysign(doubt * min(reach, abs(distance)), distance), entity.decimals
    )


@kernel
def _set_interval(window: Window, index: int, sides: Sides, answer: Record) -> None:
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
        answer.low = min(_rounded(answer.value - below * entity.scale, entity.decimals), answer.value)
    if above > 0:
        answer.high = max(_rounded(answer.value + above * entity.scale, entity.decimals), answer.value)


@kernel
def _rank(ranking: Record, name: int, thousandths: int) -> None:
    """Keep the highest scores in order."""
    place = len(ranking)
    while place > 0 and ranking[place - 1].thousandths < thousandths:
        place -= 1
        if place + 1 < len(ranking):
            ranking[place + 1] = ranking[place]
    if place < len(ranking):
        ranking[place].id, ranking[place].thousandths = name, thousandths


@kernel
def _rounded(number: float, decimals: float) -> float:
    """Digits far below the noise only lengthen records."""
    if decimals < 1:
        return float(np.rint(number * decimals) * np.rint(1 / decimals))
    return float(np.rint(number * decimals) / decimals)


@kernel
def _label_chance(window: Window, label: float) -> float:
    """Over the newest updates, each as far as it is believed."""
    total, rest = 0.0, 1.0
    for index in range(window.entity.updates.count - 1, -1, -1):
        update = window.updates[index]
        weight = rest * (update.belief if index else 1.0)
        total += weight * update.confidence * (update.value == label)
        total += weight * update.rival_confidence * (update.reading == label)
        rest -= weight
        if rest < 1e-3:
            break
    return total


@kernel
def _answer_label(window: Window, index: int, answer: Record) -> int:
    """Returns the newest update with the chosen label."""
    count, lasting = window.entity.updates.count, 1 - window.entity.unseen * (1 - window.attribute.still)
    answer.value = window.updates[index].value
    answer.confidence = lasting * _label_chance(window, answer.value)
    for other in range(count - 1, max(index - 2, -1), -1):
        for label in (window.updates[other].value, window.updates[other].reading):
            listed = label in (NO_LABEL, answer.value)
            for place in range(ALTERNATIVES):
                listed |= answer.alternatives[place].id == label
            chance = 0.0 if listed else lasting * _label_chance(window, label)
            if chance > answer.confidence:
                label, answer.value = answer.value, label
                chance, answer.confidence = answer.confidence, chance
                index = other
            if chance >= 0.001:
                _rank(answer.alternatives, int(label), int(1000 * chance))
    return index


@kernel
def _take_sides(window: Window, index: int, answer: Record) -> Sides:
    """Name the backers, and set the status by who is for the value and who against."""
    update, backing, dissent, voters = window.updates[index], 0.0, 0.0, 0.0
    polled = against = 0.0
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        if not is_counted(window, voice):
            continue
        source, report = window.sources[voice.source], window.reports[voice_index, voice.held - 1]
        weight = 1.0 if source.family == voice.source else source.independence
        voters += weight
        if report.update < index and report.until < update.first_seen and report.value != answer.value:
            continue
        if voice.round_width and not update.is_known:
            polled += weight
            against += (
                weight
                * (report.value != answer.value)
                * (source.exact if window.attribute.is_numeric else 1.0)
            )
        if agrees(window, voice, report.value, answer.value):
            if report.update >= index or report.until > report.time or report.value == answer.value:
                backing += max(weight, 1 - backing)
                _rank(answer.backers, voice.source, 10 * int(100 * source.reliability))
        elif report.update >= index or (report.until > report.time and source.stale < 0.5):
            dissent += weight
    needed = window.attribute.min_sources or min(2.0, voters)
    if window.entity.is_stale:
        answer.status = STALE
    elif update.is_known:
        answer.status = OK
    elif dissent > 0 and dissent >= DISPUTE * backing:
        answer.status = DISPUTED
    else:
        answer.status = OK if backing >= needed - 0.25 else UNCONFIRMED
    return Sides(polled, against / max(polled, 1.0))


@kernel
def read_answer(window: Window, answer: Record) -> None:
    entity, updates = window.entity, window.updates
    answer.time = answer.since = entity.shown_time
    answer.value = answer.low = answer.high = answer.confidence = 0.0
    for place in range(BACKERS):
        answer.backers[place].id = answer.backers[place].thousandths = NOBODY
    for place in range(ALTERNATIVES):
        answer.alternatives[place].id = answer.alternatives[place].thousandths = NOBODY
    answer.has_value, answer.status = entity.updates.count > 0, STALE
    answer.attribute, answer.is_label = entity.attribute, not window.attribute.is_numeric
    if not answer.has_value:
        return
    index = _current_update(window)
    if window.attribute.is_numeric:
        answer.value = _best_number(window, index)
        _set_interval(window, index, _take_sides(window, index, answer), answer)
    else:
        index = _answer_label(window, index, answer)
        doubt = SHARED_ERROR * _take_sides(window, index, answer).contest
        answer.confidence = _rounded(answer.confidence * (1 - doubt), 1000.0)
        rival = answer.alternatives[0]
        rival.thousandths = min(rival.thousandths, int(1000 * answer.confidence))
    while index > 0 and updates[index - 1].value == updates[index].value:
        index -= 1
    if updates[index].time > -1e300:
        answer.since = min(updates[index].time, answer.time)


@kernel
def has_moved(window: Window, answer: Record) -> bool:
    """Whether the value or the status differs from the published one."""
    published = window.entity.published
    deadband = window.attribute.deadband if window.attribute.is_numeric else 0.0
    if not answer.has_value or not published.has_value:
        return bool(answer.has_value != published.has_value)
    return bool(abs(answer.value - published.value) > deadband or answer.status != published.status)


@kernel
def is_news(window: Window, answer: Record) -> bool:
    """Whether the answer differs enough from the published one to replace it, in which case it does."""
    published, attribute = window.entity.published, window.attribute
    if attribute.is_numeric:
        sureness, slack = answer.high - answer.low, WIDTH_SLACK * published.sureness + 2 * attribute.deadband
    else:
        sureness, slack = answer.confidence, CONFIDENCE_SLACK
    if not has_moved(window, answer) and abs(sureness - published.sureness) <= slack:
        return False
    published.value, published.sureness = answer.value, sureness
    published.status, published.has_value = answer.status, answer.has_value
    return True
