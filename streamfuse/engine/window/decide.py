"""Z given O: each update's value and time from the reports mapped to it."""

import math

from streamfuse.engine.facts.election import elect_fact
from streamfuse.engine.facts.numbers import measure_scale, read_fact
from streamfuse.engine.window.ballot import gather
from streamfuse.engine.window.edit import jitter_of, remove_update
from streamfuse.engine.window.labels import elect_label
from streamfuse.engine.window.layout import NO_LABEL, Ballot, Scratch, Window
from streamfuse.engine.window.numbers import read_number
from streamfuse.model.jit import kernel
from streamfuse.model.times import solve_times
from streamfuse.model.values import VAGUE, Chain, solve_values
from streamfuse.trust.estimates import LEAST_NOISE
from streamfuse.trust.records import NOBODY


@kernel
def date_update(window: Window, ballot: Ballot, count: int) -> tuple[float, float, float]:
    """The first report's time, the update's own, and how unsure that is. Infinite if none maps to it."""
    first, known, total, precision = math.inf, math.inf, 0.0, 0.0
    for position in range(count):
        vote = ballot.votes[position]
        if vote.stale == 0 and vote.source != NOBODY:
            source = window.sources[vote.source]
            if source.is_truth:
                known = vote.time
                continue
            jitter = jitter_of(window, source) + 1e-9
            weight = vote.share / jitter**2
            first, precision = min(first, vote.time), precision + weight
            total += weight * (vote.time - window.entity.time - source.lag)
    if known < first:
        return known, known, 0.0
    if precision == 0:
        return first, first, math.inf
    return first, min(first, window.entity.time + total / precision), 1 / math.sqrt(precision)


@kernel
def known_value(window: Window, ballot: Ballot, count: int) -> int:
    """The position of a known truth among the votes, or NOBODY."""
    for position in range(count):
        source = ballot.votes[position].source
        if source != NOBODY and window.sources[source].is_truth:
            return position
    return NOBODY


@kernel
def decide(window: Window, ballot: Ballot, index: int) -> bool:
    """Returns whether any report still backs the update."""
    update = window.updates[index]
    count = gather(window, ballot, index, NOBODY)
    first, time, blur = date_update(window, ballot, count)
    if update.kept_weight > 0:
        update.first_seen, update.time = min(update.first_seen, first), min(update.time, first)
    elif first == math.inf:
        return False
    elif window.entity.is_tracked:
        earliest = window.updates[index - 1].time if index else -math.inf
        update.first_seen, update.time, update.blur = first, min(first, max(time, earliest)), blur

    if window.attribute.is_static and window.attribute.is_numeric:
        window.entity.scale = measure_scale(window, ballot, count)
    truth = known_value(window, ballot, count)
    if truth != NOBODY or (update.is_known and update.kept_weight > 0):
        update.value = update.kept_value if truth == NOBODY else ballot.votes[truth].value
        update.reading = update.value if window.attribute.is_numeric else NO_LABEL
        update.precision, update.variance, update.rival_confidence = 1 / LEAST_NOISE**2, 0, 0
        update.confidence = update.belief = 1
        update.is_known, update.backers = True, max(2, min(count, 255))
        return True
    update.is_known = False
    if window.attribute.is_numeric:
        if window.attribute.is_static:
            update.reading, update.precision, update.confidence, _ = read_fact(window, ballot, count)
            update.precision *= window.attribute.facts.sharpness**2
        else:
            update.reading, update.precision, update.confidence, _ = read_number(window, ballot, count, index)
        if update.precision > 0:
            update.value, update.variance = update.reading, 1 / update.precision
        elif index > 0:  # the next update is judged from this one, before any smoothing
            previous = window.updates[index - 1]
            update.value, update.variance = previous.value, previous.variance + window.entity.step**2
    else:
        if window.attribute.is_static:
            election = elect_fact(window, ballot, count, True)
        else:
            election = elect_label(window, ballot, count, index)
        update.value, update.confidence, update.reading, update.rival_confidence = election
        update.precision = 1
    backers = 0.0
    for position in range(count):
        vote = ballot.votes[position]
        if vote.stale == 0 and vote.agreement > 0.5:
            backers += vote.share
    update.backers = min(int(backers + 0.5), 255)
    update.belief = 1.0 if update.backers > 1 or update.is_jump else update.lone_belief
    return True


@kernel
def smooth(window: Window, chain: Chain, first: int) -> None:
    """Put the times in order and, for numbers, let neighbouring updates inform each other."""
    entity, updates, end = window.entity, window.updates, window.entity.updates.count
    solve_times(updates["time"], 0, end, max(1e-6, abs(entity.time) * 1e-15))
    if not window.attribute.is_numeric or end == 0:
        return
    first = max(0, min(first, end - 1))
    while first > 0 and updates[first].precision <= 0:
        first -= 1
    origin, last, last_variance = updates[first].reading, 0.0, 0.0
    for index in range(first, end):
        update = updates[index]
        reading = (update.reading - origin) / entity.scale
        chain.reading[index], chain.precision[index] = reading, update.precision * update.belief
        chain.drift[index] = entity.drift * update.belief
        variance = entity.step**2 * (update.belief + 1e-3)
        if update.precision > 0:
            # Steps have heavy tails: a large one loosens its own link instead of dragging its neighbours.
            surprise = (reading - last - entity.drift) ** 2 / (
                variance + last_variance + 1 / update.precision
            )
            variance *= max(1.0, (3 + surprise) / 7)
            last, last_variance = reading, 1 / update.precision
        chain.step_variance[index] = variance
    solve_values(chain, first, end)
    for index in range(first + (first > 0), end):
        update = updates[index]
        if update.precision > 0 and (update.confidence > 0 or update.belief < 0.5):
            continue
        update.value, update.variance = (
            origin + chain.mean[index] * entity.scale,
            min(chain.variance[index], VAGUE),
        )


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
