"""How far answers are from the truth: in value, in the updates they show, and in time."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.analysis.columns import Codebook, Floats, Integers, Track, join
from streamfuse.engine.records import FusedValues, Reports
from streamfuse.model.jit import entry

# An update matches a true one at most this many updates away, or a small set of labels would match by chance.
REACH = 8


class Probes(NamedTuple):
    """Where answers meet the truth."""

    answer: Integers
    """Rows of the answers."""
    true: Floats
    weight: Floats

    def mean(self, figures: Floats) -> float:
        return float(np.average(figures, weights=self.weight)) if len(figures) else math.nan


class UpdateScore(NamedTuple):
    precision: float
    recall: float
    f: float


def current_error(answers: Reports | FusedValues, truth: Reports, *, at_rows: bool = False) -> float:
    """Mean absolute error for numbers, or the error rate for labels, of the answer that stood. One attribute.

    The mean is over time, each true value holding until the next, or with `at_rows` over the truth's rows.
    """
    book = Codebook(truth)
    return error(book.track(answers), book.track(truth), book.numeric, at_rows)


def error(answers: Track, truth: Track, numeric: bool, at_rows: bool = False) -> float:
    probes = probe(answers, truth, at_rows)
    return probes.mean(loss(answers.value[probes.answer], probes.true, numeric))


def loss(answer: Floats, true: Floats, numeric: bool) -> Floats:
    return np.abs(answer - true) if numeric else np.not_equal(answer, true).astype(np.float64)


def probe(answers: Track, truth: Track, at_rows: bool) -> Probes:
    """At the truth's rows, or over each stretch between an entity's first true row and its last."""
    entity, time, true, weight = truth.entity, truth.time, truth.value, np.ones(len(truth.time))
    if not at_rows:
        both = join(answers, truth.take(np.isfinite(truth.time)))
        row = truth.standing(both.entity, both.time)
        weight = np.diff(both.time, append=-np.inf)
        inside = (row >= 0) & (np.append(truth.entity, -1)[row + 1] == both.entity) & (weight > 0)
        entity, time, weight = both.entity[inside], both.time[inside], weight[inside]
        true = truth.value[row[inside]]
    row = answers.standing(entity, time)
    answered = ~np.isnan(np.append(answers.value, np.nan)[row] - true)
    return Probes(row[answered], true[answered], weight[answered])


def changes(track: Track, tolerance: float = 0.0) -> Track:
    """The rows at which the value has moved by more than `tolerance` since the last such row."""
    track = track.take(~np.isnan(track.value))
    return track.take(_moved(track.entity, track.value, float(tolerance)))


def score_updates(
    answers: Track, truth: Track, tolerance: float = 0.0, hindsight: bool = False
) -> UpdateScore:
    """Updates are matched to the true ones by value, in order. Only in hindsight may one come early."""
    found, true = changes(answers, tolerance), changes(truth, tolerance)
    found = found.take(np.isin(found.entity, true.entity))
    first, end = (np.searchsorted(true.entity, found.entity, side) for side in ("left", "right"))
    known = np.maximum(true.standing(found.entity, found.time) + 1, first)
    low, high = np.maximum(known - REACH, first), np.minimum(known + REACH * hindsight, end)
    matches = _longest_match(found.value, true.value, low, high, float(tolerance))
    shown, happened = len(found.time), len(true.time)
    return UpdateScore(
        matches / max(shown, 1), matches / max(happened, 1), 2 * matches / max(shown + happened, 1)
    )


def time_to_notice(answers: Track, truth: Track, tolerance: float = 0.0) -> float:
    """Median seconds from a true change to an answer that shows it. Infinite if most are over by then."""
    true = changes(truth, tolerance)
    both = join(answers, true)
    row = true.standing(both.entity, both.time)
    shown = np.abs(answers.at(both.entity, both.time) - np.append(true.value, np.nan)[row]) <= tolerance
    noticed = np.full(len(true.time), np.inf)
    np.minimum.at(noticed, row[shown], both.time[shown])
    changed = np.diff(true.entity, prepend=-1) == 0
    return float(np.median(noticed[changed] - true.time[changed])) if changed.any() else math.nan


@entry
def _moved(entity: Integers, value: Floats, tolerance: float) -> Integers:
    rows = np.empty(len(value), np.int64)
    count = 0
    for row in range(len(value)):
        last = rows[count - 1]
        if count == 0 or entity[row] != entity[last] or abs(value[row] - value[last]) > tolerance:
            rows[count] = row
            count += 1
    return rows[:count]


@entry
def _longest_match(found: Floats, true: Floats, low: Integers, high: Integers, tolerance: float) -> int:
    """The longest common subsequence, where each found update may match those from `low` up to `high`."""
    longest = np.zeros(len(true) + 1, np.int64)  # by how many true updates are used
    reached = 0
    for index, value in enumerate(found):
        while reached < high[index]:
            longest[reached + 1] = longest[reached]
            reached += 1
        without = longest[low[index]]
        for other in range(low[index], high[index]):
            matched = without + (abs(value - true[other]) <= tolerance)
            without = longest[other + 1]
            longest[other + 1] = max(matched, without, longest[other])
    return int(longest[reached])
