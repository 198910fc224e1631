"""An entity that changes: incremental EMA for each changed report, and a vote for each repeat."""

import math

from streamfuse.engine.learning.probe import probe_lag
from streamfuse.engine.learning.settle import judge_votes, learn_from_ripe, settle
from streamfuse.engine.learning.timing import learn_long_lag
from streamfuse.engine.window.align import align, question_lone_update
from streamfuse.engine.window.decide import decide_from
from streamfuse.engine.window.edit import STUCK_AFTER, agrees, in_order, jitter_of, slide, update_at
from streamfuse.engine.window.layout import EXPIRED, LIVE_REPORTS, UNMAPPED, Scratch, Window
from streamfuse.engine.window.rest import rest
from streamfuse.engine.window.survey import survey
from streamfuse.model.jit import kernel
from streamfuse.trust.means import MEMORY, observe


@kernel
def _map_as_copy(window: Window, voice_index: int, slot: int) -> bool:
    """A copier's report goes wherever its original went, and needs no alignment."""
    report, source = window.reports[voice_index, slot], window.sources[window.voices[voice_index].source]
    since = window.reports[voice_index, slot - 1].time if slot else -math.inf
    for other in range(window.entity.voices.count):
        relative = window.sources[window.voices[other].source]
        if other == voice_index or relative.family != source.family:
            continue
        if min(source.independence, relative.independence) > 0.5:
            continue
        for other_slot in range(window.voices[other].held - 1, -1, -1):
            original = window.reports[other, other_slot]
            if original.value != report.value or original.is_copy or original.update == UNMAPPED:
                continue
            if since - source.jitter < original.time <= report.time and in_order(
                window, voice_index, slot, original.update
            ):
                report.update, report.is_copy = original.update, True
                return True
    return False


@kernel
def take_repeat(window: Window, scratch: Scratch, voice_index: int, time: float, learning: bool) -> None:
    """The same value again says that it still holds: a vote against any update since."""
    entity, voice = window.entity, window.voices[voice_index]
    report, source = window.reports[voice_index, voice.held - 1], window.sources[voice.source]
    report.until = time
    if entity.updates.count == 0 or not entity.is_tracked:
        survey(window, scratch.ballot, False)
        rest(window, scratch)
        if learning and not entity.is_fixed and not window.attribute.is_static:
            settle(window, scratch.ballot, voice_index, voice.held - 1)
        return
    newest = entity.updates.count - 1
    if report.update == newest and window.updates[newest].precision > 0:
        voice.contradictions = 0 if report.value == window.updates[newest].value else voice.contradictions
        decide_from(window, scratch, newest)
        return
    decide_from(window, scratch, max(report.update, newest - 1))
    due = update_at(window, time - source.delay - 4 * jitter_of(window, source))
    newest = update_at(window, math.inf)
    if newest >= 0 and agrees(window, voice, report.value, window.updates[newest].value):
        voice.contradictions = 0
    elif due > report.update and window.updates[due].backers > 1:
        left_behind = not agrees(window, voice, report.value, window.updates[due].value)
        voice.contradictions = min(voice.contradictions + left_behind, STUCK_AFTER)


@kernel
def _has_caught_up(window: Window, voice_index: int, slot: int) -> bool:
    """Whether a source has changed to a value that others gave while it still repeated its old one."""
    voice, report = window.voices[voice_index], window.reports[voice_index, slot]
    earlier = window.reports[voice_index, slot - 1]
    if earlier.until == earlier.time or earlier.update >= report.update:
        return False
    if earlier.until >= window.updates[report.update].time + window.sources[voice.source].delay:
        return True
    ahead = 0
    for other in range(window.entity.voices.count if voice.round_width else 0):
        for other_slot in range(window.voices[other].held):
            said = window.reports[other, other_slot]
            ahead += said.value == report.value and abs(said.time - earlier.until) <= voice.round_width
    return bool(ahead > 1)


@kernel
def track(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity, voice = window.entity, window.voices[voice_index]
    source, newest = window.sources[voice.source], slot == voice.held - 1
    while entity.updates.count > 2 and entity.updates.count + LIVE_REPORTS > entity.updates.room:
        slide(window)
    report = window.reports[voice_index, slot]
    if source.is_truth and learning and update_at(window, report.time) >= 0:
        judge_votes(window, scratch, update_at(window, report.time), report.value)
    was_stuck = voice.contradictions > 0
    voice.contradictions = 0 if newest else voice.contradictions
    if was_stuck and newest and slot > 0:
        window.reports[voice_index, slot - 1].is_settled = True
    backers_before = window.updates[entity.updates.count - 1].backers if entity.updates.count else 0
    if newest and source.has_family and _map_as_copy(window, voice_index, slot):
        if report.update >= 0 and source.independence > 0:
            decide_from(window, scratch, report.update)
    else:
        align(window, scratch, voice_index, slot)
        last = entity.updates.count - 1
        if last - 2 <= report.update < last and not source.is_shadow:
            question_lone_update(window, scratch, voice_index)
        if backers_before == 1 and last >= 0 and window.updates[entity.updates.count - 1].backers == 2:
            for other in range(entity.voices.count):
                window.voices[other].unanswered += window.voices[other].unanswered < 255
    if learning:
        if slot > 0 and not source.is_truth and not was_stuck:
            probe_lag(window, voice_index, slot - 1)
        if report.update == EXPIRED and entity.updates.count:
            learn_long_lag(window, source, report.time)
        elif slot > 0 and report.update > 0 and _has_caught_up(window, voice_index, slot):
            observe(source.own.habits.stale, 1.0, 1.0, MEMORY)
        learn_from_ripe(window, scratch, voice_index)
