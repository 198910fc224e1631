"""One report's way through its entity's window."""

import math

from streamfuse.engine.window.align import align, question_lone_update, unmap, update_at
from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.decide import decide, smooth
from streamfuse.engine.window.edit import (
    STUCK_AFTER,
    in_order,
    insert_update,
    jitter_of,
    remove_update,
    slide,
)
from streamfuse.engine.window.layout import (
    EXPIRED,
    HELD_REPORTS,
    LIVE_REPORTS,
    UNMAPPED,
    Scratch,
    Window,
)
from streamfuse.engine.window.learn import estimate_bias, judge, learn_long_lag, settle
from streamfuse.engine.window.probe import probe_lag
from streamfuse.engine.window.review import agrees, review
from streamfuse.engine.window.survey import survey
from streamfuse.engine.window.voices import hold_report, note_beat, note_change
from streamfuse.model.jit import kernel
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.means import MEMORY, observe
from streamfuse.trust.records import NOBODY


@kernel
def decide_from(window: Window, scratch: Scratch, first: int) -> None:
    """Decide the updates from `first` on again, and drop those that have lost all their reports."""
    index = max(first, 0)
    while index < window.entity.updates.count:
        if decide(window, scratch.ballot, index):
            index += 1
        else:
            remove_update(window, index)
    smooth(window, scratch.chain, first - 1)


@kernel
def withdraw(window: Window, scratch: Scratch, voice_index: int) -> None:
    """Take back all that a source has said, with any updates that it alone was ahead by."""
    voice = window.voices[voice_index]
    for slot in range(voice.held - 1, -1, -1):
        unmap(window, scratch, voice_index, slot)
    voice.held, voice.is_withdrawn = 0, True
    reached, standing = EXPIRED, False
    for other in range(window.entity.voices.count):
        if not window.sources[window.voices[other].source].is_shadow:
            for slot in range(window.voices[other].held):
                reached, standing = max(reached, window.reports[other, slot].update), True
    while window.entity.updates.count > max(reached + 1, standing):
        remove_update(window, window.entity.updates.count - 1)
    if standing and reached == EXPIRED:
        _rest(window, scratch)
    decide_from(window, scratch, window.entity.updates.count - 1)


@kernel
def _rest(window: Window, scratch: Scratch) -> None:
    """With no sense yet of how the entity changes, every source's latest value votes on a single update."""
    entity = window.entity
    if entity.updates.count == 0:
        insert_update(window, 0, entity.time, 0.0)
    update = window.updates[0]
    update.kept_weight = 0
    for voice in range(entity.voices.count):
        held = window.voices[voice].held
        is_truth = window.sources[window.voices[voice].source].is_truth
        for slot in range(held):
            report = window.reports[voice, slot]
            if not (is_truth and report.update == EXPIRED):
                report.update = 0 if slot == held - 1 else EXPIRED
            if report.update == 0:
                update.time = update.first_seen = min(update.time, max(report.time, -1e300))
                if update.precision == 0:
                    update.value = report.value
    decide_from(window, scratch, 0)


@kernel
def _take_at_rest(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity, report = window.entity, window.reports[voice_index, slot]
    is_truth = window.sources[window.voices[voice_index].source].is_truth
    if slot > 0 and not (is_truth or entity.is_fixed or window.attribute.is_static):
        for other in range(entity.voices.count):
            held = window.voices[other].held
            if held and window.sources[window.voices[other].source].is_truth:
                if window.reports[other, held - 1].until < report.time:
                    window.reports[other, held - 1].update = EXPIRED
    _rest(window, scratch)
    report.is_settled = True
    if not learning or entity.updates.count == 0 or window.attribute.is_static:
        return
    if is_truth:
        _judge_votes(window, scratch, 0, report.value)
    elif window.updates[0].is_known:
        settle(window, scratch.ballot, voice_index, slot)


@kernel
def _judge_votes(window: Window, scratch: Scratch, index: int, truth: float) -> None:
    ballot = scratch.ballot
    for position in range(gather(window, ballot, index, NOBODY)):
        vote = ballot.votes[position]
        if vote.source != NOBODY and not window.sources[vote.source].is_truth:
            judge(window, vote.voice, vote.slot, truth)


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
def _take_repeat(window: Window, scratch: Scratch, voice_index: int, time: float, learning: bool) -> None:
    """The same value again says that it still holds: a vote against any update since."""
    entity, voice = window.entity, window.voices[voice_index]
    report, source = window.reports[voice_index, voice.held - 1], window.sources[voice.source]
    report.until = time
    if entity.updates.count == 0 or not entity.is_tracked:
        survey(window, scratch.ballot, False)
        _rest(window, scratch)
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
        if not agrees(window, voice, report.value, window.updates[due].value):
            voice.contradictions = min(voice.contradictions + 1, STUCK_AFTER)


@kernel
def _learn(window: Window, scratch: Scratch, voice_index: int) -> None:
    """From the voice's reports, and the entity's updates, that the other sources have had time to answer."""
    entity, voice, updates = window.entity, window.voices[voice_index], window.updates
    for slot in range(voice.held - 1):
        report = window.reports[voice_index, slot]
        if report.is_settled:
            continue
        ripe = report.update < 0 or entity.time - updates[report.update].time > entity.horizon
        if not ripe and (slot > 0 or voice.held < HELD_REPORTS):
            break
        report.is_settled = True
        settle(window, scratch.ballot, voice_index, slot)
    for index in range(entity.updates.count - 2, 0, -1):
        if updates[index].is_reviewed:
            break
        if entity.time - updates[index].time > entity.horizon or index < entity.updates.count - HELD_REPORTS:
            updates[index].is_reviewed = True
            review(window, scratch.ballot, index)


@kernel
def _track(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity, voice = window.entity, window.voices[voice_index]
    source, newest = window.sources[voice.source], slot == voice.held - 1
    while entity.updates.count > 2 and entity.updates.count + LIVE_REPORTS > entity.updates.room:
        slide(window)
    report = window.reports[voice_index, slot]
    if source.is_truth and learning and update_at(window, report.time) >= 0:
        _judge_votes(window, scratch, update_at(window, report.time), report.value)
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
        elif slot > 0 and report.update > 0:
            earlier = window.reports[voice_index, slot - 1]
            caught_up = earlier.until > earlier.time and earlier.update < report.update
            if caught_up and earlier.until >= window.updates[report.update].time + source.delay:
                observe(source.own.habits.stale, 1.0, 1.0, MEMORY)
        _learn(window, scratch, voice_index)


@kernel
def _take_change(window: Window, scratch: Scratch, voice_index: int, slot: int, learning: bool) -> None:
    entity = window.entity
    entity.survey_in -= not window.sources[window.voices[voice_index].source].is_shadow
    was_tracked = entity.is_tracked
    if entity.survey_in < 0 or window.voices[voice_index].held == 1:
        survey(window, scratch.ballot, window.voices[voice_index].changes > 1)
    if was_tracked:
        _track(window, scratch, voice_index, slot, learning)
    elif entity.is_tracked:
        window.updates[0].blur = entity.pace
        _track(window, scratch, voice_index, slot, learning)
    else:
        _take_at_rest(window, scratch, voice_index, slot, learning)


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
        window.ledger.duplicates += 1
        return False
    behind = time < voice.heard and (slot == 0 or math.isnan(value))
    if behind and (voice.held in (0, HELD_REPORTS) or math.isnan(value) or previous.is_settled):
        window.ledger.late += 1
        return False
    entity.time = max(entity.time, time)
    if math.isnan(value):
        voice.heard = time
        withdraw(window, scratch, voice_index)
        return True

    repeat = slot > 0 and previous.value == value and not source.is_truth
    if learning and voice.held and time > voice.heard:
        observe(source.own.habits.repeats, repeat, 1.0, MEMORY)
        observe(source.own.habits.stuck, repeat and voice.contradictions >= STUCK_AFTER, 1.0, MEMORY / 40)
        if voice.patience < math.inf:
            observe(source.own.habits.patience, voice.patience, 1.0, MEMORY / 40)
        if source.reports < 20 or (repeat and source.repeats < 0.1):
            estimate_source(source, window.attribute)
    if voice.held == 0:
        estimate_bias(window, voice)
    note_beat(window, voice, time)
    if repeat:
        if slot == voice.held:
            _take_repeat(window, scratch, voice_index, time, learning)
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
            note_change(window, voice, previous, time, value)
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
