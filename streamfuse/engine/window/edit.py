"""Small questions about a window, and edits that keep its mappings consistent."""

from streamfuse.engine.window.layout import EXPIRED, UNMAPPED, Window
from streamfuse.model.jit import kernel
from streamfuse.trust.labels import resemblance, sameness
from streamfuse.trust.records import Record

STUCK_AFTER = 4
"""Repeats in a row of a value that the others have left behind."""
BELIEVED = 0.5
TIME_GRAIN = 0.02
"""No lag is taken to be sharper than this share of the entity's pace."""


@kernel
def is_silent(window: Window, voice: Record) -> bool:
    """A source that sends on a beat is silent once overdue; one that sends on change, once far behind."""
    if voice.patience < 1e30:
        return bool(window.entity.time - voice.heard > voice.patience)
    return bool(voice.unanswered * (1 - window.sources[voice.source].miss) > 6)


@kernel
def is_counted(window: Window, voice: Record) -> bool:
    """Whether a voice's latest value has a say in the present."""
    source = window.sources[voice.source]
    if voice.held == 0 or voice.contradictions >= STUCK_AFTER or source.is_shadow or source.is_truth:
        return False
    return not is_silent(window, voice)


@kernel
def is_firm(update: Record) -> bool:
    return bool(update.belief >= BELIEVED and update.precision > 0)


@kernel
def believed_before(window: Window, index: int) -> int:
    """The nearest earlier update that probably happened, or -1."""
    index -= 1
    while index >= 0 and window.updates[index].belief < BELIEVED:
        index -= 1
    return index


@kernel
def jitter_of(window: Window, source: Record) -> float:
    return float(max(source.jitter, TIME_GRAIN * window.entity.pace))


@kernel
def is_queued(window: Window, voice: int, slot: int) -> bool:
    """Whether a report came on the heels of the one before, which must have held it back."""
    quiet = window.reports[voice, slot].time - window.reports[voice, max(slot - 1, 0)].time
    return bool(slot > 0 and quiet < TIME_GRAIN / 10 * window.entity.pace)


@kernel
def _renumber(window: Window, first: int, shift: int) -> None:
    for voice in range(window.entity.voices.count):
        for slot in range(window.voices[voice].held):
            report = window.reports[voice, slot]
            if report.update >= first:
                report.update += shift
            elif shift < 0 and report.update == first - 1:
                report.update = EXPIRED if first == 1 else UNMAPPED


@kernel
def remove_update(window: Window, index: int) -> None:
    window.entity.updates.count -= 1
    for later in range(index, window.entity.updates.count):
        window.updates[later] = window.updates[later + 1]
    _renumber(window, index + 1, -1)


@kernel
def insert_update(window: Window, index: int, time: float, value: float) -> None:
    for later in range(window.entity.updates.count, index, -1):
        window.updates[later] = window.updates[later - 1]
    if index < window.entity.updates.count:
        _renumber(window, index, 1)
    window.entity.updates.count += 1
    update = window.updates[index]
    update.time = update.first_seen = time
    update.value = update.reading = value
    update.kept_value = update.kept_weight = update.blur = update.variance = update.precision = 0
    update.confidence = update.rival_confidence = update.backers = 0
    update.belief = update.lone_belief = 1
    update.author = -1
    update.is_jump = update.is_known = update.is_reviewed = False


@kernel
def slide(window: Window) -> None:
    """Drop the oldest update, unless the value would then rest on a doubtful one."""
    window.entity.has_slid = True
    remove_update(window, 0 if is_firm(window.updates[1]) else 1)


@kernel
def map_report(window: Window, voice: int, slot: int, update: int) -> None:
    """Copies of the report go with it."""
    report, source = window.reports[voice, slot], window.sources[window.voices[voice].source]
    if source.has_family and not report.is_copy:
        for other in range(window.entity.voices.count):
            if window.sources[window.voices[other].source].family == source.family:
                _move_copy(window, other, report, update)
    report.update = update


@kernel
def _move_copy(window: Window, voice: int, original: Record, update: int) -> None:
    held = window.voices[voice].held
    for slot in range(held):
        copy = window.reports[voice, slot]
        if copy.is_copy and copy.update == original.update and copy.value == original.value:
            copy.update = update if in_order(window, voice, slot, update) else UNMAPPED


@kernel
def in_order(window: Window, voice: int, slot: int, update: int) -> bool:
    """Whether this mapping keeps the voice's reports in the order of their updates (Definition 3)."""
    for other in range(window.voices[voice].held):
        mapped = window.reports[voice, other].update
        if mapped != UNMAPPED and (mapped > update if other < slot else other > slot and mapped < update):
            return False
    return True


@kernel
def update_at(window: Window, time: float) -> int:
    """The update that was current at a time, or -1."""
    index = window.entity.updates.count - 1
    while index >= 0 and (window.updates[index].time > time or window.updates[index].belief < BELIEVED):
        index -= 1
    return int(index)


@kernel
def agrees(window: Window, voice: Record, report: float, value: float) -> bool:
    if window.attribute.is_numeric:
        return bool(report == value or abs(report - voice.bias - value) <= voice.tolerance)
    return sameness(window.attribute, resemblance(window.labels, report, value)) > 0.5
