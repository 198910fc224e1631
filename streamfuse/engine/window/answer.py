"""The fused value that a window stands for."""

from streamfuse.engine.window.edit import agrees, is_counted, is_firm
from streamfuse.engine.window.interval import SHARED_ERROR, Sides, best_number, rounded, set_interval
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
from streamfuse.model.jit import kernel
from streamfuse.trust.records import NOBODY, Record

WIDTH_SLACK, CONFIDENCE_SLACK = 0.25, 0.03
"""A record with the same value stands until its interval, or its confidence, has changed this much."""
NEAR, UNTRIED = 0.05, 0.05
"""Before an entity has changed: the share by which numbers that agree may differ; a label's least doubt."""
DISPUTE = 0.75
"""A value is disputed when the sources against it weigh this much of those for it."""


@kernel
def _current_update(window: Window) -> int:
    index = window.entity.updates.count - 1
    while index > 0 and not is_firm(window.updates[index]):
        index -= 1
    return int(index)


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
def _backs(window: Window, voice: Record, report: float, value: float) -> bool:
    entity = window.entity
    if entity.is_tracked or not window.attribute.is_numeric:
        return agrees(window, voice, report, value)
    tolerance = entity.scale if window.attribute.is_static else max(entity.scale / 2, NEAR * abs(value))
    return bool(report == value or abs(report - voice.bias - value) <= tolerance)


@kernel
def _span_backers(window: Window, answer: Record) -> None:
    """Until an entity has a scale, its interval is the range of the numbers that back it."""
    answer.low = answer.high = answer.value
    for voice_index in range(window.entity.voices.count):
        voice = window.voices[voice_index]
        report = window.reports[voice_index, max(voice.held - 1, 0)].value
        if is_counted(window, voice) and _backs(window, voice, report, answer.value):
            answer.low, answer.high = min(answer.low, report), max(answer.high, report)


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
        if _backs(window, voice, report.value, answer.value):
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
        answer.value = best_number(window, index)
        sides = _take_sides(window, index, answer)
        if entity.is_tracked or window.attribute.is_static or updates[index].is_known:
            set_interval(window, index, sides, answer)
        else:
            _span_backers(window, answer)
    else:
        index = _answer_label(window, index, answer)
        doubt = SHARED_ERROR * _take_sides(window, index, answer).contest
        if not (entity.is_tracked or window.attribute.is_static or updates[index].is_known):
            doubt = max(doubt, UNTRIED)
        answer.confidence = rounded(answer.confidence * (1 - doubt), 1000.0)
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
