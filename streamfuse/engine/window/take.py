"""One report's way through its entity's window."""

import math

from streamfuse.engine.learning.offsets import estimate_bias
from streamfuse.engine.window.align import unmap
from streamfuse.engine.window.decide import decide_from
from streamfuse.engine.window.edit import (
    remove_update,
)
from streamfuse.engine.window.layout import (
    EXPIRED,
    HELD_REPORTS,
    Scratch,
    Window,
)
from streamfuse.engine.window.rest import rest, take_at_rest
from streamfuse.engine.window.survey import survey
from streamfuse.engine.window.track import take_repeat, track
from streamfuse.engine.window.voices import hold_report, learn_rhythm, note_beat, note_change
from streamfuse.model.jit import kernel


@kernel
def withdraw(window: Window, scratch: Scratch, voice_index: int) -> None:
    """Take back all that a source has said, with any updates that it alone was ahead by."""
    voice = window.voices[voice_index]
    for slot in range(voice.held - 1, -1, -1):
        unmap(window, scratch, voice_index, slot)
    voice.held = 0
    reached, standing = EXPIRED, False
    for other in range(window.entity.voices.count):
        if not window.sources[window.voices[other].source].is_shadow:
            for slot in range(window.voices[other].held):
                reached, standing = max(reached, window.reports[other, slot].update), True
    while window.entity.updates.count > max(reached + 1, standing):
        remove_update(window, window.entity.updates.count - 1)
    if standing and reached == EXPIRED:
        rest(window, scratch)
    decide_from(window, scratch, window.entity.updates.count - 1)


@kernel
def _take_change(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity = window.entity
    entity.survey_in -= not window.sources[window.voices[voice_index].source].is_shadow
    was_tracked = entity.is_tracked
    if entity.survey_in < 0 or window.voices[voice_index].held == 1:
        survey(window, scratch.ballot, window.voices[voice_index].changes > 1)
    if was_tracked:
        track(window, scratch, voice_index, slot, learning)
    elif entity.is_tracked:
        window.updates[0].blur = entity.pace
        track(window, scratch, voice_index, slot, learning)
    else:
        take_at_rest(window, scratch, voice_index, slot, learning)


@kernel
def take(
    window: Window, scratch: Scratch, voice_index: int, time: float, value: float, learning: bool
) -> bool:
    """Place a report among its source's others, by event time. NaN withdraws. Returns whether it counts."""
    entity, voice = window.entity, window.voices[voice_index]
    source, reports = window.sources[voice.source], window.reports
    slot = voice.held
    while slot > 0 and reports[voice_index, slot - 1].time > time:
        slot -= 1
    previous = reports[voice_index, max(slot - 1, 0)]
    if slot > 0 and previous.value == value and time <= previous.until and not source.is_truth:
        if time == previous.time or time == previous.until:
            window.ledger.duplicates += 1
            return False
        return True  # a report of its own, inside a run of repeats that already says as much
    behind = time < voice.heard and (slot == 0 or math.isnan(value))
    if behind and (voice.held in (0, HELD_REPORTS) or math.isnan(value) or previous.is_settled):
        window.ledger.late += 1
        source.reports += learning
        return False
    entity.time = max(entity.time, time)
    if math.isnan(value):
        voice.heard = time
        withdraw(window, scratch, voice_index)
        return True

    repeat = slot > 0 and previous.value == value and not source.is_truth
    if learning and voice.held and time > voice.heard:
        learn_rhythm(window, voice, repeat)
    if voice.held == 0:
        estimate_bias(window, voice)
    note_beat(window, voice, time)
    if repeat:
        if slot == voice.held:
            take_repeat(window, scratch, voice_index, time, learning)
        else:
            previous.until = time
        return True

    resumed, until = previous.value, previous.until if slot > 0 else -math.inf
    if slot > 0 and previous.time == time:
        if previous.value == value:
            window.ledger.duplicates += 1
            return False
        slot -= 1
        previous.value, previous.until, previous.is_judged = value, time, False
    else:
        if slot > 0 and slot == voice.held and previous.value != value:
            note_change(window, voice_index, time, value)
        if until >= time:
            previous.until = previous.time
        slot = hold_report(window, voice_index, slot, time, value)
    if until > time:
        # The report fell inside a run of repeats, whose last still stands.
        full = voice.held == HELD_REPORTS
        hold_report(window, voice_index, slot + 1, until, resumed)
        slot = max(slot - full, 0)
    _take_change(window, scratch, voice_index, slot, learning)
    return True
