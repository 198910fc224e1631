"""One pass of EMA or of Gibbs over blocks of updates. Blocks have a bounded size, so time is linear."""

import math

import numpy as np
from numpy.typing import NDArray

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.analysis.history import chances
from streamfuse.analysis.history.realign import Room, realign
from streamfuse.analysis.history.records import Model, Record, Records, Window
from streamfuse.analysis.history.solve import ABSENT, log_likelihood, solve
from streamfuse.model.jit import entry, kernel

BUILD, SAMPLE, CLIMB = range(3)
# Streams are taken out together once an update has this many reports, or a pass would be quadratic in them.
FOLDS = 10
MERGE, SWAP = range(2)


@entry
def crude_slots(entity: Integers, stream: NDArray[np.int32], time: Floats, streams: int) -> Integers:
    """A crude Z: a new update starts at the instant at which some stream reports again."""
    slots, seen = np.zeros(len(time), np.int64), np.zeros(streams, np.int64)
    instant = 0
    for row in range(len(time)):
        if row == 0 or entity[row] != entity[row - 1]:
            instant, slot = row, 1
        elif time[row] != time[row - 1]:
            instant = row
        if seen[stream[row]] == slot:
            slot += 1
            for earlier in range(instant, row):
                slots[earlier] = seen[stream[earlier]] = slot
        slots[row] = seen[stream[row]] = slot
    return slots


@entry
def sweep_blocks(
    model: Model, blocks: Records, reports: Records, room: Room, spare: Integers, mode: int, seed: int
) -> None:
    """Each block's reports are sorted by stream, best first, with the pinned ones in their places."""
    np.random.seed(seed)
    for block in blocks:
        own = reports[block.start : block.end]
        _realign_streams(model, block, own, room, mode)
        _rearrange(model, block, own, room, spare)


@entry
def solve_entities(
    model: Model, blocks: Records, reports: Records, window: Window, updates: Records, scores: Floats
) -> None:
    """Solve whole entities, one a block, into `updates`, and score each."""
    done = 0
    for index, block in enumerate(blocks):
        own = reports[block.start : block.end]
        scores[index] = _score(model, block, own, window)
        for slot in range(1, block.updates + 1):
            updates[done] = window.updates[slot]
            done += 1


@kernel
def _realign_streams(model: Model, block: Record, reports: Records, room: Room, mode: int) -> None:
    entity = model.entities[block.entity]
    if mode == BUILD:
        for report in reports:
            report.slot = ABSENT
        _close_up(model, block, reports, room.slots)
    solve(model, entity, reports, room.window, block.updates, True)
    start = 0
    while start < len(reports):
        fold = start + 1 + len(reports) // FOLDS * (len(reports) > FOLDS * (block.updates + 1))
        end = _stream_end(reports, min(fold, len(reports)) - 1)
        for report in reports[start:end]:
            if not report.pinned:
                report.slot = ABSENT
        _close_up(model, block, reports, room.slots)
        stale = True
        while start < end:
            stream_end = free_end = _stream_end(reports, start)
            while start < free_end and reports[start].pinned:
                start += 1
            while start < free_end and reports[free_end - 1].pinned:
                free_end -= 1
            if start < free_end:
                if stale:
                    solve(model, entity, reports, room.window, block.updates, False)
                hush = start / len(reports) if mode == BUILD else 1.0
                stale = realign(model, block, reports, reports[start:free_end], room, mode == SAMPLE, hush)
            start = stream_end


@kernel
def _stream_end(reports: Records, row: int) -> int:
    end = row + 1
    while end < len(reports) and reports[end].stream == reports[row].stream:
        end += 1
    return end


@kernel
def _close_up(model: Model, block: Record, reports: Records, slots: Integers) -> None:
    """Remove the updates that no report maps to."""
    for slot in range(block.updates + 1):
        slots[slot] = 0
    for report in reports:
        if report.slot != ABSENT and not report.stray:
            slots[report.slot] = 1
    for slot in range(1, block.updates + 1):
        slots[slot] += slots[slot - 1]
    left = slots[block.updates]
    if left < block.updates:
        for report in reports:
            if report.slot != ABSENT:
                report.slot = slots[report.slot]
        model.entities[block.entity].updates -= block.updates - left
        block.updates = left


@kernel
def _rearrange(model: Model, block: Record, reports: Records, room: Room, before: Integers) -> None:
    """Try what no one stream can do: merge two updates, or swap them. Keep what is likelier."""
    score = math.nan
    slot = 1 + block.pinned_first
    while slot < block.updates - block.pinned_last:
        voices, shared, changed = _overlap(reports, slot)
        for move in (MERGE, SWAP):
            if not (2 * changed < voices if move == MERGE else model.discrete and shared == 0):
                continue
            if math.isnan(score):
                score = _score(model, block, reports, room.window)
            count = block.updates
            for row, report in enumerate(reports):
                before[row] = report.slot
                if report.slot == slot + 1:
                    report.slot = slot
                elif report.slot == slot and move == SWAP:
                    report.slot = slot + 1
            _close_up(model, block, reports, room.slots)
            moved = _score(model, block, reports, room.window)
            if moved > score:
                score = moved
                break
            for row, report in enumerate(reports):
                report.slot = before[row]
            model.entities[block.entity].updates += count - block.updates
            block.updates = count
        slot += 1


@kernel
def _overlap(reports: Records, slot: int) -> tuple[int, int, int]:
    """Streams on the smaller of an update and the next, on both, and on both with a change between."""
    these = those = shared = changed = 0
    this = that = -1
    for report in reports:
        if report.slot == slot and report.stream != this:
            these, this = these + 1, report.stream
        elif report.slot == slot + 1 and report.stream != that:
            those, that = those + 1, report.stream
            shared += that == this
            changed += that == this and not report.unchanged
    return min(these, those), shared, changed


@kernel
def _score(model: Model, block: Record, reports: Records, window: Window) -> float:
    entity = model.entities[block.entity]
    prior = chances.log_length_prior(model.length, entity.updates)
    return prior + log_likelihood(model, entity, reports, window, block.updates)
