"""What people do without streamfuse (§7.1). Each answers after every report, from reports up to then."""

import math

import numpy as np

from streamfuse.analysis.columns import Codebook, Floats, Integers, Track
from streamfuse.analysis.scoring import loss
from streamfuse.engine.records import Reports
from streamfuse.model.jit import entry, kernel

LAG_SAMPLE = 50_000  # reports; more would not change which lag fits best


def last_update(reports: Reports) -> Reports:
    """B1: the newest report, whoever sent it. Takes one attribute."""
    book = Codebook(reports)
    return book.rows(newest(book.track(reports)))


def median(reports: Reports, timeout: float = math.inf) -> Reports:
    """B2: the median of each source's latest number, or the majority of labels. Takes one attribute.

    A report more than `timeout` seconds older than the entity's newest does not count.
    """
    book = Codebook(reports)
    return book.rows(consensus(book.track(reports), book.numeric, timeout))


def newest(reports: Track) -> Track:
    return _last_of_each_instant(reports.take(~np.isnan(reports.value)))


def consensus(reports: Track, numeric: bool, timeout: float = math.inf, lags: Floats | None = None) -> Track:
    """With `lags`, by source, this is B3 as it could run live: a report is as old as what it tells of."""
    dated = reports.time if lags is None else reports.time - lags[reports.source]
    values = _consensus(reports.bounds(), reports.source, dated, reports.value, numeric, float(timeout))
    return _last_of_each_instant(reports._replace(value=values))


def aligned(reports: Track, lags: Floats) -> Track:
    """Each report moved back by its source's lag. Their consensus is B3 in hindsight."""
    return reports._replace(time=reports.time - lags[reports.source]).sorted()


def fixed_lags(reports: Track, reference: Track, numeric: bool) -> Floats:
    """For each source, the lag at which its reports best agree with the reference, shortest first."""
    candidates = np.append(0, spacing(reports) * np.geomspace(1 / 64, 16, 31))
    sources = reports.source.max() + 1
    sample = reports.take(slice(None, None, 1 + len(reports.time) // max(LAG_SAMPLE, 50 * sources)))
    start = reference.time[np.searchsorted(reference.entity, sample.entity).clip(max=len(reference.time) - 1)]
    costs = []
    for lag in candidates:
        losses = loss(
            sample.value, reference.at(sample.entity, np.maximum(sample.time - lag, start)), numeric
        )
        # The root keeps a few wild reports from choosing the lag.
        costs.append(np.bincount(sample.source, np.sqrt(np.nan_to_num(losses)), sources))
    return np.array(candidates[np.argmin(costs, axis=0)])


def timeouts(reports: Track) -> Floats:
    """The timeouts worth trying, from one instant to several of a source's reports."""
    return np.append(0, spacing(reports) * np.geomspace(1 / 16, 4, 7))


def spacing(reports: Track) -> float:
    """The median seconds between a source's reports on an entity, or between any if each has only one."""
    order = np.lexsort((reports.source, reports.entity))
    for time, *keys in (
        (reports.time[order], reports.entity[order], reports.source[order]),
        (reports.time, reports.entity),
    ):
        gaps = np.diff(time)[~np.diff(keys).any(axis=0)]
        if gaps.any():
            return float(np.median(gaps[gaps > 0]))
    return 1.0


def _last_of_each_instant(track: Track) -> Track:
    return track.take((np.diff(track.entity, append=-1) != 0) | (np.diff(track.time, append=np.inf) != 0))


@entry
def _consensus(
    bounds: Integers, source: Integers, time: Floats, value: Floats, numeric: bool, timeout: float
) -> Floats:
    answers = np.empty(len(value))
    live = np.empty(len(value), np.int64)  # the rows that count, by value and then by age
    for entity in range(len(bounds) - 1):
        count, latest = 0, -np.inf
        for row in range(bounds[entity], bounds[entity + 1]):
            latest = max(latest, time[row])
            kept = 0
            for other in live[:count]:
                if source[other] != source[row] and latest - time[other] <= timeout:
                    live[kept] = other
                    kept += 1
            count = kept
            if not np.isnan(value[row]) and latest - time[row] <= timeout:
                while kept and value[live[kept - 1]] > value[row]:
                    live[kept] = live[kept - 1]
                    kept -= 1
                live[kept] = row
                count += 1
            if count == 0:
                answers[row] = np.nan
            elif numeric:
                answers[row] = value[live[count // 2]] / 2 + value[live[(count - 1) // 2]] / 2
            else:
                answers[row] = _majority(live[:count], value)
    return answers


@kernel
def _majority(live: Integers, value: Floats) -> float:
    """A tie goes to the label that was reported last."""
    best, most, votes = live[0], 0, 0
    for index, row in enumerate(live):
        votes = votes + 1 if index and value[row] == value[live[index - 1]] else 1
        if votes > most or (votes == most and row > best):
            best, most = row, votes
    return float(value[best])
