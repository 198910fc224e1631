"""O given Z, for one source: take its live reports out, run Viterbi against the rest, put them back."""

from streamfuse.engine.window.decide import decide, smooth
from streamfuse.engine.window.edit import insert_update, map_report, remove_update
from streamfuse.engine.window.layout import EXPIRED, LIVE_REPORTS, UNMAPPED, Scratch, Window
from streamfuse.engine.window.scores import score_report
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import BEFORE, sweep, trace

FIRM_BACKERS = 3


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
def update_at(window: Window, time: float) -> int:
    """The update that was current at a time, or -1."""
    index = window.entity.updates.count - 1
    while index >= 0 and (window.updates[index].time > time or window.updates[index].belief < 0.5):
        index -= 1
    return int(index)


@kernel
def _align(window: Window, scratch: Scratch, voice: int, begin: int, rows: int) -> None:
    entity, lattice = window.entity, scratch.lattice
    source = window.sources[window.voices[voice].source]
    start = _state_before(window, voice, begin)
    first, end = max(start, 0), 2 * entity.updates.count + 1
    earliest = window.reports[voice, begin].time - source.delay - 2 * source.jitter
    while first > 0 and window.updates[(first - 1) // 2].time > earliest and window.attribute.tune[26]:
        first = max(first - 2, 0)
    if source.is_truth:
        first = max(start, 0)
        first = max(first, 2 * update_at(window, window.reports[voice, begin].time) + 1)
    for row in range(rows):
        score_report(window, lattice, row, voice, begin + row, first)
    if source.is_truth:
        end = min(end, max(first, 2 * update_at(window, window.reports[voice, begin].time) + 1) + 2)
    sweep(lattice, rows, first, end, start, window.attribute.tune[26])
    trace(lattice, rows, first, end, lattice.advance[:0])
    window.ledger.alignments += 1

    created = 0
    for row in range(rows):
        state, report = lattice.path[row], window.reports[voice, begin + row]
        index = state // 2 + created
        if state % 2 == 0:
            if state == 0 and entity.has_slid and entity.updates.count > created:
                map_report(window, voice, begin + row, EXPIRED)
                continue
            if source.is_shadow or entity.updates.count == entity.updates.room:
                continue
            insert_update(window, index, report.time, report.value)
            window.updates[index].author = voice
            if row == rows - 1:
                window.updates[index].lone_belief = _chance_from(scratch, rows, state, end)
            created += 1
        map_report(window, voice, begin + row, index)
    for slot in range(begin - 1, -1, -1):
        if (
            lattice.path[0] < start
            and window.reports[voice, slot].update > window.reports[voice, begin].update > UNMAPPED
        ):
            unmap(window, scratch, voice, slot)
    for row in range(rows):
        index = window.reports[voice, begin + row].update
        if index >= 0 and not decide(window, scratch.ballot, index):
            remove_update(window, index)
    window.ledger.updates_created += created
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
    return bool(index >= 0 and window.updates[index].backers < window.attribute.tune[14])


@kernel
def question_lone_update(window: Window, scratch: Scratch, asker: int) -> None:
    """Realign the one source behind the newest update, now that another has reported without it."""
    newest = window.entity.updates.count - 1
    if (
        not window.attribute.tune[15]
        or newest < 1
        or window.updates[newest].backers > 1
        or window.updates[newest].precision <= 0
    ):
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
