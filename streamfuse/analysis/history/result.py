"""From the best mappings to the history that a user is given."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from streamfuse.analysis.columns import Floats, Integers, Track, run_starts
from streamfuse.analysis.history.particles import Distribution, filter_values
from streamfuse.analysis.history.problem import Problem
from streamfuse.analysis.history.solve import EPSILON


class SourceFit(NamedTuple):
    """Numbers have `noise` and `bias`; labels have `accuracy`. Each is a mean over the source's reports."""

    source: str
    attribute: str
    noise: float | None
    accuracy: float | None
    bias: float | None
    lag_seconds: float
    miss_rate: float
    weight: float
    """1, or less for a source that shares its mistakes with others."""
    reports: int
    mapped: int
    dropped: bool


def refilter(problem: Problem, step: Distribution | None, noise: Distribution | None, seed: int) -> None:
    """Replace Eq. 9's values with the particle filter's. A distribution not given is the learned one."""
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(problem.voting)
    rows = rows[np.argsort(problem.mapping[rows], kind="stable")]
    bounds = np.searchsorted(problem.mapping[rows], np.arange(len(problem.updates) + 1))
    reports = problem.reports[rows]
    readings, deviation = reports["value"], np.sqrt(problem.model.streams["variance"][reports["stream"]])
    ends = np.cumsum(problem.lengths)
    for entity, start, end in zip(problem.model.entities, ends - problem.lengths, ends, strict=True):
        updates = problem.updates[start:end]
        updates["value"], updates["variance"] = filter_values(
            readings,
            deviation,
            bounds[start : end + 1],
            updates,
            step or stats.t(4, entity["drift"], entity["step"]),
            noise,
            random,
        )


def heed_polls(problem: Problem) -> None:
    """Give each polled update the label that the sources kept giving while it stood.

    The search hears only a stream's first report on an update, so it can follow a few quick sources that
    the rest never join. Here each stream has one vote, shared among its reports in that time.
    """
    updates, reports, told = problem.updates, problem.reports, problem.told
    entity = problem.update_entity
    z = Track(entity, np.array(updates["time"]), updates["value"], entity, entity)
    update = z.standing(told.entity, reports["time"])
    streams = problem.model.streams[reports["stream"]]
    repeats = np.bincount(update + 1, reports["unchanged"], len(entity) + 1)
    polled = (update >= 0) & (2 * repeats > np.bincount(update + 1, minlength=len(entity) + 1))[update + 1]
    polled &= (streams["vote"] > 0) & ~problem.alone[reports["stream"]]
    update, streams, run = (
        update[polled],
        streams[polled],
        np.cumsum(run_starts(reports["stream"], update))[polled],
    )
    weight = streams["vote"] * (1 - streams["wild"]) / np.bincount(run)[run]
    choices, choice = np.unique(update + 1j * told.value[polled], return_inverse=True)
    votes, update = np.bincount(choice, weight), choices.real.astype(np.int64)
    order = np.lexsort((-votes, update))
    best = order[run_starts(update[order])]
    share = votes[best] / np.bincount(update, votes)[update[best]]
    updates["value"][update[best]], updates["confidence"][update[best]] = choices.imag[best], share


def published(problem: Problem, snap: bool) -> tuple[Track, Integers]:
    """Z with no value twice in a row (Definition 1), and each report's row of it, or -1.

    The track's `row` points into `problem.updates`.
    """
    updates, entity = problem.updates, problem.update_entity
    time = paper_times(problem) if problem.model.paper else updates["time"]
    value = _agreed(problem) if snap and not problem.model.discrete else updates["value"]
    changed = run_starts(entity, value)
    z = Track(entity, time + problem.start[entity], value, np.zeros_like(entity), np.arange(len(entity)))
    rows = np.append(np.cumsum(changed) - 1, -1)
    return z.take(changed), rows[np.where(problem.reports["stray"], -1, problem.mapping)]


def paper_times(problem: Problem) -> Floats:
    times, ends = np.array(problem.updates["latest"]), np.cumsum(problem.lengths)
    haste, rate = problem.updates["haste"], problem.model.entities["rate"]
    for entity in np.flatnonzero(problem.lengths > 1):
        own = slice(ends[entity] - problem.lengths[entity], ends[entity])
        pull_in_last_updates(times[own], haste[own], rate[entity])
    return times


def pull_in_last_updates(times: Floats, haste: Floats, rate: float) -> None:
    """Turn Algorithm 2's times into the minimum of Eq. 8, in the case that Lemma 5.1 leaves open.

    Eq. 8 is linear, and charges `rate` for each second from the first update to the last. So the last
    updates move back together for as long as the lag rates of their reports, `haste`, sum to less.
    """
    moving = int(np.searchsorted(np.cumsum(haste[:0:-1]), rate))
    if moving:
        times[-moving:] = times[-moving - 1] + EPSILON * np.arange(1, moving + 1)


def _agreed(problem: Problem) -> Floats:
    """A number on which most of the weight agrees exactly is given as it is, not as a mean."""
    rows = np.flatnonzero(problem.voting)
    reports, update, told = problem.reports[rows], problem.mapping[rows], problem.told.value[rows]
    weight = reports["weight"] * problem.model.streams["vote"][reports["stream"]]
    same = np.unique(update + 1j * told, return_inverse=True)[1]
    most = np.bincount(same, weight)[same] > np.bincount(update, weight)[update] / 2
    agreed = most & ((np.bincount(same)[same] > 1) | problem.alone[reports["stream"]])
    values = np.array(problem.updates["value"])
    values[update[agreed]] = told[agreed]
    return values


def source_fits(problem: Problem, names: list[str], attribute: str) -> list[SourceFit]:
    streams, discrete = problem.model.streams, problem.model.discrete
    counts = np.bincount(problem.reports["stream"])
    reports = np.bincount(problem.stream_source, counts)
    mapped = np.bincount(problem.told.source, ~problem.reports["stray"])
    figures = (
        np.sqrt(streams["variance"]),
        1 - streams["wild"],
        problem.bias,
        streams["lag"],
        problem.miss,
        streams["vote"],
    )
    means = np.array([np.bincount(problem.stream_source, counts * figure) for figure in figures]) / reports
    return [
        SourceFit(
            name,
            attribute,
            None if discrete else noise,
            accuracy if discrete else None,
            None if discrete else bias,
            lag,
            miss,
            weight,
            int(count),
            int(used),
            not used,
        )
        for name, (noise, accuracy, bias, lag, miss, weight), count, used in zip(
            names, means.T.tolist(), reports.tolist(), mapped.tolist(), strict=True
        )
    ]
