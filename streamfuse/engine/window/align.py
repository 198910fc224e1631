"""O given Z, for one source: take its live reports out, run Viterbi against the rest, put them back."""

from streamfuse.engine.window.decide import decide, smooth
from streamfuse.engine.window.edit import insert_update, map_report, remove_update, update_at
from streamfuse.engine.window.layout import EXPIRED, LIVE_REPORTS, UNMAPPED, Scratch, Window
from streamfuse.engine.window.scores import score_report
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import BEFORE, sweep, trace
from streamfuse.trust.records import Record

RELAPSE = 0.035
"""The chance that a settled mapping is wrong. Without it, one mistake would drag all later reports along."""
FIRM_BACKERS = 9
"""A report stays on an update that this many sources back."""


@kernel
def unmap(window: Window, scratch: Scratch, voice: int, slot: int) -> int:
    """An update that only this report supported disappears. Returns where it was."""
    index = window.reports[voice, slot].update
    map_report(window, voice, slot, UNMAPPED)
    if index >= 0 and not decide(window, scratch.ballot, index):
        remove_update(window, index)
    return int(index)


@kernel
def _state_before(window: Window, voice: int, slot: int) -> int:
    for earlier in range(slot - 1, -1, -1):
        if window.reports[voice, earlier].update >= 0:
            return int(2 * window.reports[voice, earlier].update + 1)
    return BEFORE


@kernel
def _states_in_reach(window: Window, source: Record, time: float, start: int) -> tuple[int, int]:
    """A report may be about any update within its source's lag. A truth is about the one of its time."""
    first, end = max(start, 0), 2 * window.entity.updates.count + 1
    if source.is_truth:
        first = max(first, 2 * update_at(window, time) + 1)
        return first, min(end, first + 2)
    while first > 0 and window.updates[(first - 1) // 2].time > time - source.delay - 2 * source.jitter:
        first = max(first - 2, 0)
    return first, end


@kernel
def _follow_path(window: Window, scratch: Scratch, voice: int, begin: int, rows: int, end: int) -> None:
    """Map the reports as Viterbi has, creating an update for each that falls in a gap."""
    entity, created = window.entity, 0
    for row in range(rows):
        state, report = scratch.lattice.path[row], window.reports[voice, begin + row]
        index = state // 2 + created
        if state == 0 and entity.has_slid and entity.updates.count > created:
            index = EXPIRED
        elif state % 2 == 0:
            if (
                window.sources[window.voices[voice].source].is_shadow
                or entity.updates.count == entity.updates.room
            ):
                continue
            insert_update(window, index, report.time, report.value)
            window.updates[index].author = voice
            if row == rows - 1:
                window.updates[index].lone_belief = _chance_from(scratch, rows, state, end)
            created += 1
        map_report(window, voice, begin + row, index)
    window.ledger.updates_created += created


@kernel
def _align(window: Window, scratch: Scratch, voice: int, begin: int, rows: int) -> None:
    lattice, reports, source = scratch.lattice, window.reports, window.sources[window.voices[voice].source]
    start = _state_before(window, voice, begin)
    first, end = _states_in_reach(window, source, reports[voice, begin].time, start)
    for row in range(rows):
        score_report(window, lattice, row, voice, begin + row, first)
    sweep(lattice, rows, first, end, start, RELAPSE)
    trace(lattice, rows, first, end, lattice.advance[:0])
    window.ledger.alignments += 1
    _follow_path(window, scratch, voice, begin, rows, end)
    for slot in range(begin + rows - 2, -1, -1):
        for later in range(slot + 1, begin + rows):
            if reports[voice, slot].update > reports[voice, later].update > UNMAPPED:
                unmap(window, scratch, voice, slot)
    for row in range(rows):
        index = reports[voice, begin + row].update
        if index >= 0 and not decide(window, scratch.ballot, index):
            remove_update(window, index)
    smooth(window, scratch.chain, first // 2 - 1)


@kernel
def _chance_from(scratch: Scratch, rows: int, state: int, end: int) -> float:
    """The posterior that the last report made an update, and not that it told of one already known."""
    chance = 0.0
    for gap in range(state, end, 2):
        chance += scratch.lattice.total[rows, gap]
    return max(chance, 0.01)


@kernel
def align(window: Window, scratch: Scratch, voice: int, changed: int) -> None:
    """Map a voice's reports from slot `changed` on, and the one before them if it has not settled."""
    held, reports = window.voices[voice].held, window.reports
    rows = 1 if window.sources[window.voices[voice].source].is_truth else LIVE_REPORTS
    begin = changed
    if rows > 1 and begin == held - 1 and begin > 0:
        earlier = reports[voice, begin - 1]
        if not earlier.is_settled and not earlier.is_copy and _may_move(window, earlier.update):
            begin -= 1
    lowest = window.entity.updates.count
    for slot in range(held - 1, begin - 1, -1):
        index = unmap(window, scratch, voice, slot)
        lowest = min(lowest, index) if index >= 0 else lowest
        reports[voice, slot].is_copy = False
    if lowest < window.entity.updates.count:
        smooth(window, scratch.chain, lowest - 2)
    for slot in range(begin, held, rows):
        _align(window, scratch, voice, slot, min(rows, held - slot))


@kernel
def _may_move(window: Window, index: int) -> bool:
    return bool(index >= 0 and window.updates[index].backers < FIRM_BACKERS)


@kernel
def question_lone_update(window: Window, scratch: Scratch, asker: int) -> None:
    """Realign the one source behind the newest update, now that another has reported without it."""
    newest = window.entity.updates.count - 1
    if newest < 1 or window.updates[newest].backers > 1 or window.updates[newest].precision <= 0:
        return
    for voice in range(window.entity.voices.count):
        slot = window.voices[voice].held - 1
        if slot < 0:
            continue
        report = window.reports[voice, slot]
        if report.update == newest and not report.is_copy:
            if voice != asker and report.time < window.entity.time:
                align(window, scratch, voice, slot)
            return
