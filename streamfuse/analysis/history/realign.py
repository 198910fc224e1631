"""One stream's mapping, given Z from the others: the scores for Algorithm 1 and for the Gibbs step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.analysis.history import chances
from streamfuse.analysis.history.records import Model, Record, Records, Window
from streamfuse.analysis.history.solve import ABSENT, value_chance
from streamfuse.model.jit import kernel
from streamfuse.model.mapping import BEFORE, Lattice, sweep, trace

# A stray report could stand in any gap. Each step from the gap of its time makes it this much less likely.
ADRIFT = 0.01
NEGLIGIBLE = 1e-9  # a wait this unlikely, against a lag's usual density, is not worth a look at the value


class Room(NamedTuple):
    lattice: Lattice
    window: Window
    creates: NDArray[np.bool_]
    """By report, state and whether the report before is in that gap too: a new update, or else a stray?"""
    draws: Floats
    slots: Integers


@kernel
def realign(
    model: Model, block: Record, reports: Records, own: Records, room: Room, sample: bool, hush: float
) -> bool:
    """Map a stream's `own` reports, which were taken out. Returns whether that created updates.

    `hush` is the share of the other streams whose silence counts against a new update.
    """
    first, end = 2 * block.pinned_first, 2 * (block.updates - block.pinned_last) + 1
    lattice = room.lattice
    for jump in range(len(lattice.advance)):
        lattice.advance[jump] = chances.poisson(jump, model.streams[own[0].stream].stride) + 1e-12
    vacant = lattice.arrive.shape[1] // 2 - block.updates
    for row, report in enumerate(own):
        birth = 0.0
        if vacant > 0 and (row == 0 or not report.unchanged):
            vacant -= 1
            birth = _birth_rate(model, model.entities[block.entity], report, hush)
        _score_updates(model, block, report, room, row, first, end)
        _score_gaps(model, block, own, room, row, first, end, sample, birth)
        room.draws[row] = np.random.random()
    sweep(lattice, len(own), first, end, BEFORE)
    trace(lattice, len(own), first, end, room.draws[: len(own) * sample])
    return _place(model, block, reports, own, room)


@kernel
def _birth_rate(model: Model, entity: Record, report: Record, hush: float) -> float:
    """How often an update happens that this stream alone reports."""
    stream = model.streams[report.stream]
    longer = chances.log_length_prior(model.length, entity.updates + 1)
    longer -= chances.log_length_prior(model.length, entity.updates)
    return float(entity.rate * stream.odds * math.exp(hush * report.silence + longer)) if stream.vote else 0.0


@kernel
def _score_updates(
    model: Model, block: Record, report: Record, room: Room, row: int, first: int, end: int
) -> None:
    stream, entity, lattice = model.streams[report.stream], model.entities[block.entity], room.lattice
    for state in range(first + 1, end, 2):
        update = room.window.updates[state // 2 + 1]
        wait, blur = report.time - update.latest, 1 / update.haste
        timely = chances.wait_density(model.paper, wait, stream.lag, blur)
        arrive = again = 0.0
        if stream.vote and (wait >= 0 or timely * stream.lag > NEGLIGIBLE):
            fits = value_chance(model, entity, report, update)
            # Before the update ahead of it, a report would drag that one back too.
            earlier = room.window.updates[state // 2]
            if report.time < earlier.time:
                timely *= chances.still_waiting(model.paper, earlier.time - report.time, 1 / earlier.haste)
            if model.paper:
                arrive, again = timely * fits, timely * fits * lattice.advance[0]
            else:
                arrive = stream.odds * chances.on_schedule(timely, stream, report) * fits
                again = stream.repeat_rate if report.unchanged else stream.revise_rate * fits
                again *= chances.unaware(report.time - room.window.updates[state // 2 + 2].time, stream.lag)
        lattice.arrive[row, state], lattice.again[row, state] = arrive, again


@kernel
def _score_gaps(
    model: Model,
    block: Record,
    own: Records,
    room: Room,
    row: int,
    first: int,
    end: int,
    sample: bool,
    birth: float,
) -> None:
    report, updates = own[row], room.window.updates
    stream, entity = model.streams[report.stream], model.entities[block.entity]
    home = first
    while home + 2 < end and updates[home // 2 + 1].time <= report.time - stream.lag:
        home += 2
    for state in range(first, end, 2):
        left, right = updates[state // 2], updates[state // 2 + 1]
        timely = chances.still_waiting(model.paper, report.time - right.time, stream.lag)
        timely -= chances.still_waiting(model.paper, report.time - left.time, stream.lag)
        # Reports of one instant are a round, and a round shows one update.
        if not birth or timely < NEGLIGIBLE or report.time == left.first or report.time == right.first:
            timely = 0.0
        stray = stream.stray_rate * report.background * ADRIFT ** min(abs(state - home) // 2, 8)
        new = anew = 0.0
        if timely:
            new = (
                birth
                * timely
                * _new_value(model, entity, report, left.value, left.variance, left.time, right)
            )
        room.creates[row, state, 0] = _prefers(new, stray, sample)
        follows = row > 0 and room.creates[row - 1, state, 0]
        if follows and timely:
            before = own[row - 1]
            anew = _new_value(
                model, entity, report, before.value, stream.variance, before.time - stream.lag, right
            )
            anew *= birth * timely * (room.lattice.advance[1] if model.paper else 0.5)
        else:
            anew = new
        if report.unchanged and not model.paper:
            anew, again = 0.0, stream.repeat_rate * (1.0 if follows or state == home else ADRIFT)
            again *= chances.unaware(report.time - right.time, stream.lag)
        else:
            again = stray
        room.creates[row, state, 1] = _prefers(anew, again, sample)
        room.lattice.arrive[row, state] = new + stray if sample else max(new, stray)
        room.lattice.again[row, state] = anew + again if sample else max(anew, again)


@kernel
def _prefers(score: float, rival: float, sample: bool) -> bool:
    return bool(score > (np.random.random() * (score + rival) if sample else rival))


@kernel
def _new_value(
    model: Model, entity: Record, report: Record, before: float, doubt: float, since: float, right: Record
) -> float:
    """The chance of a report's value as that of a new update, which splits one step in two."""
    stream, value = model.streams[report.stream], report.value
    has_left, has_right = since > -math.inf, right.time < math.inf
    if model.discrete:
        table = model.transitions
        score = chances.log_pair(table, before, value) if has_left else table.log_frequency[int(value)]
        if has_right:
            score += chances.log_pair(table, value, right.value)
            score -= (
                chances.log_pair(table, before, right.value)
                if has_left
                else table.log_frequency[int(right.value)]
            )
        return float((1 - stream.wild) * math.exp(score))
    if not has_left and not has_right:
        return float(report.background)
    chance = entity.quantum
    moment = min(max(report.time - stream.lag, since), right.time)
    if has_left:
        chance *= chances.step_density(
            model, entity, value - before, doubt + stream.variance, report.time - since
        )
    if has_right:
        onward = right.value - value
        chance *= chances.step_density(
            model, entity, onward, right.variance + stream.variance, right.time - moment
        )
    if has_left and has_right:
        chance /= chances.step_density(
            model, entity, right.value - before, doubt + right.variance, right.time - since
        )
    return float(chance)


@kernel
def _place(model: Model, block: Record, reports: Records, own: Records, room: Room) -> bool:
    """Write the path into the slots, and renumber the other streams' around the updates that it created."""
    path, shifts, created = room.lattice.path, room.slots, 0
    entity = model.entities[block.entity]
    for slot in range(block.updates + 2):
        shifts[slot] = 0
    for row, report in enumerate(own):
        state = path[row]
        stays = row > 0 and path[row - 1] == state
        report.stray = state % 2 == 0 and not room.creates[row, state, int(stays)]
        if state % 2 == 0 and not report.stray:
            shifts[state // 2 + 1] += 1
    for slot in range(1, block.updates + 2):
        shifts[slot] += shifts[slot - 1]
    if shifts[block.updates + 1]:
        for report in reports:
            if report.slot != ABSENT:
                report.slot += shifts[report.slot]
    for row, report in enumerate(own):
        state, stream = path[row], model.streams[report.stream]
        report.weight = 1 / stream.variance
        if state % 2 == 0:
            created += not report.stray
            if report.stray and report.unchanged and row > 0 and path[row - 1] == state:
                report.stray = own[row - 1].stray
        elif not model.discrete:
            update = room.window.updates[state // 2 + 1]
            chances.weigh(model.paper, entity, stream, report, update.value, update.variance)
        report.slot = (state + 1) // 2 + created
    block.updates += created
    entity.updates += created
    return created > 0
