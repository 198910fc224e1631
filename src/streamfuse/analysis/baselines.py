"""What people do without streamfuse (§7.1). Each answers after every report, from reports up to then."""

import math

import numpy as np

from streamfuse.analysis.columns import Codebook, Floats, Integers, Track
from streamfuse.engine.records import Reports
from streamfuse.model.jit import entry, kernel


def last_update(reports: Reports) -> Reports:
    """B1: the newest report, whoever sent it. Takes one attribute."""
    book = Codebook.like(reports)
    return book.rows(newest(book.track(reports)))


def median(reports: Reports, timeout: float = math.inf) -> Reports:
    """B2: the median of each source's latest number, or the majority of labels. Takes one attribute.

    A report more than `timeout` seconds older than the entity's newest does not count.
    """
    book = Codebook.like(reports)
    return book.rows(consensus(book.track(reports), book.numeric, timeout))


def newest(reports: Track) -> Track:
    return _last_of_each_instant(reports.take(~np.isnan(reports.value)))


def consensus(reports: Track, numeric: bool, timeout: float = math.inf) -> Track:
    values = _consensus(
        reports.bounds(), reports.source, reports.time, reports.value, numeric, float(timeout)
    )
    return _last_of_each_instant(reports._replace(value=values))


def _last_of_each_instant(track: Track) -> Track:
    return track.take((np.diff(track.entity, append=-1) != 0) | (np.diff(track.time, append=np.inf) != 0))


@entry
def _consensus(
    bounds: Integers, source: Integers, time: Floats, value: Floats, numeric: bool, timeout: float
) -> Floats:
    answers = np.empty(len(value))
    live = np.empty(len(value), np.int64)  # the rows that count, by value and then by age
    for entity in range(len(bounds) - 1):
        count = 0
        for row in range(bounds[entity], bounds[entity + 1]):
            kept = 0
            for other in live[:count]:
                if source[other] != source[row] and time[row] - time[other] <= timeout:
                    live[kept] = other
                    kept += 1
            count = kept
            if not np.isnan(value[row]):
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
