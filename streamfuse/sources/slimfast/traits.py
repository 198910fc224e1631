"""What examples show of each source: how often it is right, and its offset, gain, noise and true delay."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.model.constants import OUTLIER_CLIP, RATING_MEMORY, RIGHT_WITHIN
from streamfuse.sources.means import NORMAL_SIZE
from streamfuse.sources.slimfast.examples import Examples
from streamfuse.sources.slimfast.features import Floats, Integers

Flags = NDArray[np.bool_]

LEAST_EXAMPLES = 5
"""Of one source, before they replace the figures that it has from the others."""
MOST_SOURCES = 128
"""Those with the most examples. It bounds the cost of a refit."""
MOSTLY = 0.8
CLEAR = 2.0
"""A gain or a delay is given once so many standard errors are under 0.1, or a tenth of the gap between
truths."""


class Traits(NamedTuple):
    """NaN for what the examples do not show."""

    bias: float = math.nan
    gain: float = math.nan
    noise: float = math.nan
    delay: float = math.nan


def _steps(examples: Examples) -> tuple[Floats, Floats]:
    """For each example, the truth before it on its entity, and the time since. NaN for the first."""
    order = np.argsort(examples.entity, kind="stable")
    before, elapsed = np.full((2, len(examples)), math.nan)
    follows = (np.diff(examples.entity[order]) == 0) & (np.diff(examples.time[order]) > 0)
    later, earlier = order[1:][follows], order[:-1][follows]
    before[later], elapsed[later] = examples.truth[earlier], examples.time[later] - examples.time[earlier]
    return before, elapsed


def _tamed(values: Floats) -> Floats:
    """So that one wrong truth spoils no figure."""
    low, centre, high = np.sort(values)[[len(values) // 5, len(values) // 2, -1 - len(values) // 5]]
    reach = OUTLIER_CLIP * max(high - centre, centre - low)
    return np.asarray(values.clip(centre - reach, centre + reach))


class _Cells(NamedTuple):
    """What one source said, example by example."""

    said: Floats
    truth: Floats
    before: Floats
    """The truth before, which came `elapsed` seconds earlier."""
    elapsed: Floats
    waited: Floats
    """From that earlier truth until the source began to say this."""


def _delay_behind_changes(cells: _Cells, has_moved: Flags, says_before: Flags) -> float:
    """Truths may mark the very moments of change. A source then still tells of the one before.

    How long it took to tell of that is its delay. NaN if it is not so.
    """
    is_behind = has_moved & says_before
    if has_moved.sum() < LEAST_EXAMPLES or is_behind.sum() < MOSTLY * has_moved.sum():
        return math.nan
    return max(float(np.median(cells.waited[is_behind])), 0.0)


def _of_numbers(cells: _Cells) -> Traits:
    """A source that is late errs against the truth's slope, by its delay times that."""
    errors, step = cells.said - cells.truth, cells.truth - cells.before
    from_before = np.nan_to_num(cells.said - cells.before)
    says_before = np.abs(from_before - np.median(from_before)) < np.abs(step) / 4
    if not math.isnan(delay := _delay_behind_changes(cells, np.abs(step) > 0, says_before)):
        bias = float(np.median(from_before))
        return Traits(bias, math.nan, float(np.abs(_tamed(from_before) - bias).mean()) / NORMAL_SIZE, delay)
    errors = _tamed(errors)
    terms = np.column_stack([_tamed(cells.truth), -_tamed(np.nan_to_num(step / cells.elapsed))])
    terms, bias = terms - terms.mean(axis=0), float(errors.mean())
    sizes = np.sqrt((terms**2).sum(axis=0))
    fit = np.linalg.lstsq(terms / sizes.clip(1e-300), errors - bias, rcond=None)[0] / sizes.clip(1e-300)
    noise = float(np.abs(errors - bias - terms @ fit).mean()) / NORMAL_SIZE
    gap = float(np.median(np.nan_to_num(cells.elapsed)))
    gain, delay = np.where(CLEAR * noise < sizes * [0.1, 0.1 * gap], fit, math.nan).tolist()
    return Traits(bias, 1 + gain, noise, max(delay, 0.0))


def _of_labels(cells: _Cells) -> Traits:
    """After a change, a source still has the old label for as long as it is late."""
    has_moved, says_before = (cells.elapsed > 0) & (cells.before != cells.truth), cells.said == cells.before
    delay = _delay_behind_changes(cells, has_moved, says_before)
    if math.isnan(delay) and has_moved.sum() >= 4 * LEAST_EXAMPLES:
        delay = float(says_before[has_moved].sum() / (1 / cells.elapsed[has_moved]).sum())
    return Traits(delay=delay)


def _cells_by_source(examples: Examples) -> list[tuple[Integers, Integers]]:
    """The rows and columns of each source's latest cells."""
    rows, columns = np.nonzero(examples.is_present)
    sources = examples.source[rows, columns]
    groups = np.split(np.argsort(sources, kind="stable"), np.cumsum(np.bincount(sources))[:-1])
    return [(rows[latest], columns[latest]) for latest in (each[-int(RATING_MEMORY) :] for each in groups)]


def record_of(examples: Examples) -> Floats:
    """For each source, how many of its latest reports were right, and of how many."""
    reach = 0.0 if examples.is_label else RIGHT_WITHIN * examples.reach[:, None]
    is_right = np.abs(examples.source_errors) <= reach
    return np.array(
        [(is_right[cells].sum(), len(cells[0])) for cells in _cells_by_source(examples)], np.float64
    )


def traits_of(examples: Examples) -> list[Traits]:
    (before, elapsed), by_source = _steps(examples), _cells_by_source(examples)
    said = examples.said if examples.is_label else examples.said + examples.value[:, None]
    waited = examples.since - (examples.time - elapsed)[:, None]
    traits, measure = [Traits()] * len(by_source), _of_labels if examples.is_label else _of_numbers
    for source in sorted(range(len(by_source)), key=lambda each: -len(by_source[each][0]))[:MOST_SOURCES]:
        rows, _ = cells = by_source[source]
        if len(rows) >= LEAST_EXAMPLES:
            traits[source] = measure(
                _Cells(said[cells], examples.truth[rows], before[rows], elapsed[rows], waited[cells])
            )
    return traits
