"""The parameters, given Z and the mappings (§5.2).

Each uses what Z's times and values are expected to be, not their best fit. Against the best fit, the first
reporter would have no lag and the best source no noise.
"""

import numpy as np

from streamfuse.analysis.columns import Floats, Integers, group_medians, locate
from streamfuse.analysis.history.problem import Problem
from streamfuse.model.densities import LAG_SHAPE

SHORTEST_LAG = 1e-3  # of the time between a source's reports
REACH = 4.0  # a stream is listening within this many of its usual intervals of one of its reports
WORST_NOISE = 10.0  # steps; anything further out is wild
BELL_INFORMATION = 0.8  # what a report tells under Student's t with 7 degrees, against its weight
BEST_NOISE = 0.1  # of the median stream's; bounds the weight of sources that merely agree with each other


def learn(problem: Problem) -> None:
    entities = problem.model.entities
    interval = (problem.span.sum() + problem.spacing) / (problem.lengths.sum() + 1)
    entities["rate"] = (problem.lengths + 1) / (problem.span + interval)
    _learn_lags(problem)
    learn_misses(problem)
    if problem.model.discrete:
        _learn_accuracy(problem)
    else:
        _learn_steps(problem)
        _learn_noise(problem)


def _learn_lags(problem: Problem) -> None:
    streams, reports, voting = problem.model.streams, problem.reports, problem.voting
    update, lag = problem.updates[problem.mapping.clip(0)], streams["lag"][reports["stream"]]
    wait, blur = reports["time"] - update["latest"], 1 / update["haste"]
    weight = 1.0 * voting
    if not problem.model.paper:
        # A straggler counts for less, as in the likeliest Lomax scale.
        weight *= (LAG_SHAPE + 1) * lag / ((LAG_SHAPE - 1) * lag + np.abs(wait) + blur)
    own = _rescaled(problem, streams["lag"], weight * wait, voting * (1 - blur / lag))
    shortest = SHORTEST_LAG * problem.spacing
    streams["lag"] = _pooled_scale(problem, np.maximum(own, shortest), problem.by_stream(voting))


def _rescaled(problem: Problem, old: Floats, sizes: Floats, freedom: Floats) -> Floats:
    """A report that decides its update by itself says nothing of its own error: it has no freedom."""
    return np.array((problem.by_stream(sizes) + old) / (problem.by_stream(freedom.clip(0)) + 1))


def _pooled_scale(problem: Problem, scales: Floats, counts: Floats) -> Floats:
    """Pooled as logarithms, since one source may be a thousand times better than another."""
    return np.exp(problem.pooled(counts * np.log(scales), counts, float(np.log(np.median(scales)))))


def learn_misses(problem: Problem) -> None:
    """Count what each stream missed while it was listening, and so what a silence says against an update."""
    streams, reports, entity = problem.model.streams, problem.reports, problem.told.entity
    stream, voting = reports["stream"], problem.voting
    rate = problem.model.entities["rate"][problem.stream_entity]
    dated = reports["time"] - streams["lag"][stream]
    reach = (REACH / (rate * (1 - problem.miss)))[stream]
    half_gaps = np.where(np.diff(stream) == 0, np.diff(dated) / 2, np.inf)
    # An update within a lag of the end of the input may still be on its way.
    cut = (problem.told.time.max() - problem.start)[entity] - streams["lag"][stream] / 2
    times = problem.update_entity, np.array(problem.updates["time"])
    low = locate(*times, entity, dated - np.minimum(reach, np.append(np.inf, half_gaps)))
    high = locate(*times, entity, np.minimum(dated + np.minimum(reach, np.append(half_gaps, np.inf)), cut))

    votes = problem.by_stream(voting)
    chances = np.maximum(problem.by_stream(1.0 * (high - low)), votes)
    if problem.model.paper:
        streams["stride"] = problem.pooled(problem.by_stream(1.0 * (high - low)), votes, 1.0).clip(0.05)
        streams["odds"], streams["stray_rate"] = 1.0, 1e-12 * rate
        problem.miss = (1 - streams["stride"] ** -1 * -np.expm1(-streams["stride"])).clip(0.01, 0.99)
        # A new update lengthens one step of every other stream.
        silence = np.log(streams["stride"] / (streams["stride"] + 2))
    else:
        problem.miss = (1 - problem.pooled(votes, chances, 0.5)).clip(0.01, 0.99)
        streams["odds"], silence = (1 - problem.miss) / problem.miss, np.log(problem.miss)
        again = ~voting & (~reports["stray"] | reports["unchanged"])
        for name, rows in (
            ("stray_rate", reports["stray"] & ~again),
            ("repeat_rate", reports["unchanged"]),
            ("revise_rate", again & ~reports["unchanged"]),
        ):
            streams[name] = rate * np.maximum(problem.pooled(problem.by_stream(rows), chances, 0.01), 1e-3)
        for name in ("stray_rate", "revise_rate"):
            streams[name][problem.alone] *= 1e-30

    heard = (silence * streams["vote"])[stream]
    size = len(problem.updates) + 1
    by_update = np.cumsum(np.bincount(low, heard, size) - np.bincount(high, heard, size))
    ends = np.cumsum(problem.lengths)[entity]
    nearest = np.maximum(
        locate(*times, entity, dated + streams["lag"][stream] / 2) - 1, ends - problem.lengths[entity]
    )
    reports["silence"] = np.minimum(np.where(nearest < ends, by_update[nearest], 0.0), heard)


def _learn_accuracy(problem: Problem) -> None:
    voting, update = problem.voting, problem.updates[problem.mapping.clip(0)]
    value = problem.reports["value"]
    right = (value == update["value"]) * update["confidence"] + (value == update["runner_up"]) * (
        1 - update["confidence"]
    )
    wrong = problem.pooled(problem.by_stream(voting * (1 - right)), problem.by_stream(voting), 0.1, 30)
    problem.model.streams["wild"] = np.where(problem.alone, 1e-30, wrong.clip(0.005, 0.9))


def _learn_steps(problem: Problem) -> None:
    entities, updates = problem.model.entities, problem.updates
    within = np.diff(problem.update_entity) == 0
    entity, steps = problem.update_entity[1:][within], np.diff(updates["value"])[within]
    variance = entities["step"][entity] ** 2
    doubt = 1 / (1 / variance + 1 / (updates["variance"][1:] + updates["variance"][:-1])[within])
    surprise = (steps - entities["drift"][entity]) ** 2 + doubt
    weight = np.ones_like(steps) if problem.model.paper else 5 / (4 + surprise / variance)

    def total(figures: Floats) -> Floats:
        return np.bincount(entity, figures, len(entities)).astype(np.float64)

    count = total(np.ones_like(steps))
    step_variance = (total(weight * surprise) + 2 * entities["step"] ** 2) / (count + 2)
    if not problem.model.paper:
        entities["drift"] = _significant(
            total(weight * steps) / (total(weight) + 1), step_variance / (count + 1)
        )
    entities["step"] = np.maximum(
        np.sqrt(step_variance), np.maximum(entities["quantum"] / 2, np.abs(entities["drift"]) / 4)
    )


def _learn_noise(problem: Problem) -> None:
    streams, entities, reports = problem.model.streams, problem.model.entities, problem.reports
    stream, entity, voting = reports["stream"], problem.stream_entity, problem.voting
    update = problem.updates[problem.mapping.clip(0)]
    weight = voting * reports["weight"] * streams["variance"][stream]
    error = np.where(weight > 0, reports["value"] - update["value"], 0.0)
    counts = problem.by_stream(voting * reports["ordinary"])
    own_precision = reports["weight"] * streams["vote"][stream]
    others = (1 / update["variance"] - own_precision).clip(0) * (
        1.0 if problem.model.paper else BELL_INFORMATION
    )
    freedom = voting * reports["ordinary"] * others / (others + own_precision + 1e-300)
    own = _rescaled(problem, streams["variance"], weight * error**2, freedom)

    # Entities differ in scale, so sources are compared in units of each entity's usual noise.
    level = group_medians(entity, own, len(entities), 1.0)[entity]
    variance = level * _pooled_scale(problem, own / level, counts)
    variance = np.minimum(variance, (WORST_NOISE * entities["step"][entity]) ** 2)
    floor = np.maximum(
        BEST_NOISE**2 * group_medians(entity, variance, len(entities), 0.0), entities["quantum"] ** 2 / 24
    )
    streams["variance"] = np.where(
        problem.alone, (entities["quantum"][entity] / 100) ** 2, np.maximum(variance, floor[entity])
    )
    if problem.model.paper:
        return
    votes = problem.by_stream(voting)
    streams["wild"] = problem.pooled(votes - counts, votes, 0.02, 30).clip(0.001, 0.9)
    heft = problem.by_stream(weight)
    offset = problem.bias + problem.by_stream(weight * error) / (heft + 1e-9)
    doubt = streams["variance"] / (heft + 1e-9)
    offset -= _common_offset(entity, offset, doubt)
    problem.bias = _significant(offset, doubt) * (votes >= 3)
    reports["value"] = problem.told.value - problem.bias[stream]


def _common_offset(entity: Integers, offset: Floats, doubt: Floats) -> Floats:
    """Only differences of bias can be known, so an entity's streams are taken to have none on the whole."""
    count = entity[-1] + 1
    middle = group_medians(entity, offset, count, 0.0)[entity]
    spread = 1.5 * group_medians(entity, np.abs(offset - middle), count, 0.0)
    variance = (spread**2 - group_medians(entity, doubt, count, 0.0)).clip(0)[entity] + doubt
    weight = 1 / (variance + (offset - middle) ** 2 / 4)
    return np.array((np.bincount(entity, weight * offset) / np.bincount(entity, weight))[entity])


def _significant(mean: Floats, variance: Floats) -> Floats:
    """Shrunk to nothing where chance could explain it."""
    return np.array(mean * (1 - 4 * variance / np.maximum(mean**2, 4 * variance)))
