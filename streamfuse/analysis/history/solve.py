"""Z given the mappings (§4.1, §5.2), and how likely the whole is (Eq. 5)."""

import math

from streamfuse.analysis.history import chances
from streamfuse.analysis.history.records import Model, Record, Records, Window
from streamfuse.model.jit import kernel
from streamfuse.model.times import solve_times
from streamfuse.model.values import solve_values

CANDIDATES = 8  # different values reported for one update that are weighed as its true value
EPSILON = 1e-6  # seconds between updates that the reports cannot set apart
ABSENT = -1  # the slot of a report that has been taken out


@kernel
def solve(model: Model, entity: Record, reports: Records, window: Window, count: int, afresh: bool) -> float:
    """Fill updates 1..count. Returns the log chance of the values, if it was found by Viterbi.

    Numbers are weighed `afresh` around the reported values that fit best, so that no outlier leads a mean.
    """
    _gather(model, reports, window, count)
    if count == 0:
        return 0.0
    score = 0.0
    if model.discrete or afresh:
        _list_candidates(model, entity, reports, window, count)
        score = _choose(model, entity, window, count)
    if not model.discrete:
        for again in range(2 if afresh else 1):
            if afresh:
                _weigh(model, entity, reports, window, count, again == 1)
            _smooth(model, entity, reports, window, count)
    return score


@kernel
def _gather(model: Model, reports: Records, window: Window, count: int) -> None:
    """Chain each update's reports, leaving out repeats, and find the times."""
    updates = window.updates
    for update in updates[: count + 2]:
        update.first, update.haste, update.head = math.inf, 0.0, -1
    stream, slot = -1, -1
    for row, report in enumerate(reports):
        if report.stray or report.slot == ABSENT:
            continue
        update = updates[report.slot]
        if model.paper or report.stream != stream or report.slot != slot:
            update.first = min(update.first, report.time)
            update.haste += 1 / model.streams[report.stream].lag
            report.next, update.head = update.head, row
        stream, slot = report.stream, report.slot
    times = window.chain.mean
    for slot in range(1, count + 1):
        times[slot] = updates[slot].first
    solve_times(times, 1, count + 1, EPSILON)
    updates[0].time, updates[count + 1].time = -math.inf, math.inf
    crowd = 0
    for slot in range(count, 0, -1):
        update, later = updates[slot], updates[slot + 1].time
        # Algorithm 2 gives the mode. The median lies a little earlier, and leaves the first reporter a lag.
        # Updates that push each other back share that margin, or it would add up without end.
        crowd = crowd + 1 if later < times[slot] else 1
        update.latest, update.time = (
            times[slot],
            min(times[slot], later) - math.log(2) / (crowd**2 * update.haste),
        )


@kernel
def _list_candidates(model: Model, entity: Record, reports: Records, window: Window, count: int) -> None:
    """The values reported, or every label if the window has room for them all."""
    labels, room = len(model.transitions.log_rest), window.candidates.shape[1]
    for slot in range(1, count + 1):
        update, candidates = window.updates[slot], window.candidates[slot]
        update.choices = 0
        if model.discrete and room > CANDIDATES and labels <= room:
            update.choices = labels
            for label in range(labels):
                candidates[label] = label
        row = update.head
        while row >= 0 and update.choices < room:
            known = False
            for candidate in candidates[: update.choices]:
                known |= candidate == reports[row].value
            if not known:
                candidates[update.choices] = reports[row].value
                update.choices += 1
            row = reports[row].next
        for choice in range(update.choices):
            window.fits[slot, choice] = _fit(model, entity, reports, update, candidates[choice])


@kernel
def _fit(model: Model, entity: Record, reports: Records, update: Record, value: float) -> float:
    """The log chance of an update's reports, if this was its value."""
    total, row = 0.0, update.head
    while row >= 0:
        report = reports[row]
        stream = model.streams[report.stream]
        if model.discrete:
            chance = chances.label_chance(model.confusions, stream, value, report.value)
        else:
            chance = chances.noise(model.paper, entity, stream, report.value - value, 0.0)[0] * entity.quantum
        total += stream.vote * math.log(chance)
        row = report.next
    return total


@kernel
def _log_step(model: Model, entity: Record, window: Window, slot: int, before: float, value: float) -> float:
    if model.discrete:
        return chances.log_pair(model.transitions, before, value)
    update, previous = window.updates[slot], window.updates[slot - 1]
    return math.log(chances.step_density(model, entity, value - before, 0.0, update.time - previous.time))


@kernel
def _choose(model: Model, entity: Record, window: Window, count: int) -> float:
    """Viterbi over each update's candidate values."""
    updates, candidates, scores = window.updates, window.candidates, window.scores
    for slot in range(1, count + 1):
        for choice in range(updates[slot].choices):
            value, best = candidates[slot, choice], -math.inf
            if slot == 1:
                best = model.transitions.log_frequency[int(value)] if model.discrete else 0.0
            for origin in range(updates[slot - 1].choices if slot > 1 else 0):
                step = _log_step(model, entity, window, slot, candidates[slot - 1, origin], value)
                best = max(best, scores[slot - 1, origin] + step)
            scores[slot, choice] = best + window.fits[slot, choice]
    score = 0.0
    for slot in range(count, 0, -1):
        update = updates[slot]
        best = second = -math.inf
        total = 0.0
        update.value = update.runner_up = -1.0
        for choice in range(update.choices):
            value = candidates[slot, choice]
            if slot < count:
                scores[slot, choice] += _log_step(
                    model, entity, window, slot + 1, value, updates[slot + 1].value
                )
            if scores[slot, choice] > best:
                second, update.runner_up = best, update.value
                best, update.value = scores[slot, choice], value
            elif scores[slot, choice] > second:
                second, update.runner_up = scores[slot, choice], value
        for choice in range(update.choices):
            total += math.exp(scores[slot, choice] - best)
        update.confidence, update.variance = 1 / total, 0.0
        score = best if slot == count else score
    return score


@kernel
def _weigh(
    model: Model, entity: Record, reports: Records, window: Window, count: int, smoothed: bool
) -> None:
    for update in window.updates[1 : count + 1]:
        row = update.head
        while row >= 0:
            report = reports[row]
            stream = model.streams[report.stream]
            doubt = update.variance if smoothed else stream.variance
            chances.weigh(model.paper, entity, stream, report, update.value, doubt)
            row = report.next


@kernel
def _smooth(model: Model, entity: Record, reports: Records, window: Window, count: int) -> None:
    """Eq. 9. A large step gets a large variance, as Student's t gives it."""
    chain = window.chain
    for slot in range(1, count + 1):
        row = window.updates[slot].head
        anchor, precision, pull = reports[row].value, 1e-9 / entity.step**2, 0.0
        while row >= 0:
            weight = reports[row].weight * model.streams[reports[row].stream].vote
            precision += weight
            pull += weight * (reports[row].value - anchor)
            row = reports[row].next
        chain.reading[slot], chain.precision[slot] = anchor + pull / precision, precision
        chain.drift[slot], chain.step_variance[slot] = entity.drift, entity.step**2
        if slot > 1 and not model.paper:
            surprise = (chain.reading[slot] - chain.reading[slot - 1] - entity.drift) ** 2
            doubt = 1 / precision + 1 / chain.precision[slot - 1]
            chain.step_variance[slot] += max(surprise - doubt - entity.step**2, 0.0) / 4
    solve_values(chain, 1, count + 1)
    for slot in range(1, count + 1):
        window.updates[slot].value, window.updates[slot].variance = chain.mean[slot], chain.variance[slot]


@kernel
def log_likelihood(model: Model, entity: Record, reports: Records, window: Window, count: int) -> float:
    """Eq. 5 with Z's times and numbers integrated out, so that lengths of Z compare whatever the units."""
    total = solve(model, entity, reports, window, count, True)
    if not model.discrete:
        total = _log_numbers(model, entity, reports, window, count)
    for update in window.updates[1 : count + 1]:
        total += math.log(entity.rate / update.haste)
        total += 0.0 if model.paper else reports[update.head].silence
    last_stream, last_slot = -1, 0
    for report in reports:
        stream = model.streams[report.stream]
        if report.stream != last_stream:
            last_stream, last_slot = report.stream, 0
        if report.stray:
            total += math.log(stream.stray_rate * report.background + stream.repeat_rate * report.unchanged)
            continue
        if model.paper or report.slot != last_slot:
            wait = report.time - window.updates[report.slot].latest
            chance = chances.wait_density(model.paper, wait, stream.lag, 0.0)
            if model.paper:
                chance *= chances.poisson(report.slot - last_slot, stream.stride)
            else:
                chance = chances.on_schedule(chance, stream, report) * stream.odds
        else:
            chance = chances.unaware(report.time - window.updates[report.slot + 1].time, stream.lag)
            if report.unchanged:
                chance *= stream.repeat_rate
            else:
                chance *= stream.revise_rate * value_chance(
                    model, entity, report, window.updates[report.slot]
                )
        total += math.log(chance + chances.TINY)
        last_slot = report.slot
    return total


@kernel
def _log_numbers(model: Model, entity: Record, reports: Records, window: Window, count: int) -> float:
    """Laplace's approximation, which is exact for Gaussian steps and noise."""
    total, doubt = 0.0, 0.0
    for slot in range(1, count + 1):
        update = window.updates[slot]
        total += _fit(model, entity, reports, update, update.value)
        precision = window.chain.precision[slot]
        if slot == 1:
            total += math.log(reports[update.head].background / entity.quantum)
        else:
            total += _log_step(model, entity, window, slot, window.updates[slot - 1].value, update.value)
            precision += 1 / (doubt + window.chain.step_variance[slot])
        doubt = 1 / precision
        link = window.chain.step_variance[slot + 1] if slot < count else math.inf
        total += 0.5 * math.log(2 * math.pi / (precision + 1 / link))
    return total


@kernel
def value_chance(model: Model, entity: Record, report: Record, update: Record) -> float:
    """The chance of a report's value, given what the other reports say of the update."""
    stream = model.streams[report.stream]
    if not model.discrete:
        error = report.value - update.value
        return float(chances.noise(model.paper, entity, stream, error, update.variance)[0] * entity.quantum)
    chance = update.confidence * chances.label_chance(model.confusions, stream, update.value, report.value)
    if update.runner_up >= 0:
        other = chances.label_chance(model.confusions, stream, update.runner_up, report.value)
        chance += (1 - update.confidence) * other
    return float(chance)
