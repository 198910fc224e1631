"""What examples show of each source: how often it is right, and its offset, gain, noise and true delay."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.model.constants import OUTLIER_CLIP, RATING_MEMORY, RIGHT_WITHIN
from streamfuse.sources.means import NORMAL_SIZE
from streamfuse.sources.slimfast.examples import Examples
from streamfuse.sources.slimfast.features import Floats, Integers

LEAST_EXAMPLES = 5
"""Of one source, before they replace the figures that it has from the others."""
CLEAR = 2.0
"""A gain or a delay is given once it is known to within a tenth of 1 or of the gap between truths, by so many
standard errors."""


class Traits(NamedTuple):
    """NaN for what the examples do not show."""

    bias: float = math.nan
    gain: float = math.nan
    noise: float = math.nan
    delay: float = math.nan


def _steps(examples: Examples) -> tuple[Floats, Floats]:
    """For each example, the truth of the one before it on its entity, and the time since. NaN for the first."""
    order = np.argsort(examples.entity, kind="stable")
    before, elapsed = np.full((2, len(examples)), math.nan)
    follows = (np.diff(examples.entity[order]) == 0) & (np.diff(examples.time[order]) > 0)
    later, earlier = order[1:][follows], order[:-1][follows]
    before[later], elapsed[later] = examples.truth[earlier], examples.time[later] - examples.time[earlier]
    return before, elapsed


def _tamed(values: Floats) -> Floats:
    """So that one wrong truth spoils no figure."""
    centre, reach = np.median(values), OUTLIER_CLIP * np.quantile(np.abs(values - np.median(values)), 0.8)
    return np.asarray(values.clip(centre - reach, centre + reach))


def _of_numbers(errors: Floats, truth: Floats, before: Floats, elapsed: Floats) -> Traits:
    """A source that is late errs against the truth's slope, by its delay times that."""
    errors, slope = _tamed(errors), _tamed(np.nan_to_num((truth - before) / elapsed))
    terms = np.column_stack([_tamed(truth), -slope])
    terms, bias = terms - terms.mean(axis=0), float(errors.mean())
    sizes = np.sqrt((terms**2).sum(axis=0))
    fit = np.linalg.lstsq(terms / sizes.clip(1e-300), errors - bias)[0] / sizes.clip(1e-300)
    noise = float(np.abs(errors - bias - terms @ fit).mean()) / NORMAL_SIZE
    gap = float(np.median(elapsed[elapsed > 0])) if (elapsed > 0).any() else 0.0
    gain, delay = np.where(CLEAR * noise < sizes * [0.1, 0.1 * gap], fit, math.nan).tolist()
    return Traits(bias, 1 + gain, noise, max(delay, 0.0))


def _of_labels(said: Floats, truth: Floats, before: Floats, elapsed: Floats) -> Traits:
    """After a change, a source still has the old label for as long as it is late."""
    changed = (elapsed > 0) & (before != truth)
    if changed.sum() < 4 * LEAST_EXAMPLES:
        return Traits()
    return Traits(delay=float((said == before)[changed].sum() / (1 / elapsed[changed]).sum()))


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
    before, elapsed = _steps(examples)
    measure, cells = (
        (_of_labels, examples.said) if examples.is_label else (_of_numbers, examples.source_errors)
    )
    return [
        measure(cells[rows, columns], examples.truth[rows], before[rows], elapsed[rows])
        if len(rows) >= LEAST_EXAMPLES
        else Traits()
        for rows, columns in _cells_by_source(examples)
    ]
