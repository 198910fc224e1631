"""ERM for values that change: from examples, the correction that brings the plain value nearest to the truth.

Corrections of several sizes are tried on stretches of time that they were not fitted on. The best is used
as far as it paid there, and its errors there give the intervals and confidences.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamfuse.model.centre import weighted_choices
from streamfuse.model.constants import COVERAGE
from streamfuse.sources.records import LOUDEST
from streamfuse.sources.slimfast.examples import Examples
from streamfuse.sources.slimfast.features import Floats, Integers
from streamfuse.sources.slimfast.regression import logistic

LEAST_EXAMPLES = 8
FOLDS = 4
STRETCHES = 16
"""Errors persist, so a gain must show across so many stretches of time, and not just across examples."""
CHANCE_GAIN = 1.5
"""Deviations of the net share of gains that chance gives. A correction that shows less is not used."""
PANEL = 24
"""So many sources, the most often heard, get a pull of their own."""
RANGE = (0.01, 0.99)
"""A source's distance from the value counts only within these quantiles, so a new fault pulls no further."""
RIDGE, ENTITY_RIDGE = 5.0, 2.0
"""Examples that say that a term, or an entity's offset, is zero."""
STEPS = 4
"""Of reweighted least squares, toward the least absolute error."""
WILD = 10.0
"""Usual errors. No example counts for more, so that one wrong truth decides nothing."""
ADAPTATION, ADAPTED_OVER = 0.003, 500
"""How far each published interval that missed raises the level of the next, and over how many."""

POLL, OFFSET, GAIN, TREND, PULLS = range(5)
"""The terms of a correction, from the first to be tried. The sources' pulls follow."""
SIZES = ((OFFSET, False), (GAIN, False), (PULLS, False), (None, False), (PULLS, True), (None, True))
"""The corrections that are fitted: where their terms end, and whether each entity has an offset."""


@dataclass
class Correction:
    """Arrays are by the sources and the entities of the examples."""

    precision: Floats
    terms: Floats = field(default_factory=lambda: np.zeros(PULLS))
    entity_offsets: Floats = field(default_factory=lambda: np.zeros(0))
    panel: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    ranges: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    centre: float = 0.0


class Sureness(NamedTuple):
    """Under the names of an attribute's `taught` fields."""

    stretch: float
    usual_error: float = 0.0
    log_odds: float = 0.0
    overruling_accuracy: float = 0.0


class Taught(NamedTuple):
    correction: Correction
    share: float
    """How far the correction is used, which its terms already allow for."""
    sureness: Sureness
    losses: Floats
    """Of each example when held out, from 0 to 1: by the best correction, and by the plain value."""


def _precisions(examples: Examples, rows: Integers) -> Floats:
    """Of each source, and last of a source that no truth has judged."""
    errors = examples.source_errors[rows]
    errors = errors if examples.is_label else np.minimum(np.abs(errors) / examples.unit[rows, None], 2 * WILD)
    # A number that had little voice was old, which says little of its source.
    weights = 1.0 * examples.is_heard[rows] if examples.is_label else examples.voice[rows] / LOUDEST
    usual = (weights * errors).sum() / max(weights.sum(), 1e-9)
    totals, counts = (examples.by_source(each, rows) for each in (weights * errors, weights))
    return np.asarray(1 / (np.append((totals + usual) / (counts + 1), usual) ** 2 + 1e-4))


def _poll(examples: Examples, precision: Floats) -> Floats:
    """The poll again, with the precisions that truths have shown."""
    return weighted_choices(examples.said, examples.voice * precision[examples.source], examples.is_label)


def _usual(sizes: Floats, wild: int) -> float:
    """Their mean, with so many of the largest, and one more, cut down to the next."""
    place = max(len(sizes) - wild - 2, 0)
    return float(np.minimum(sizes, np.partition(sizes, place)[place]).mean()) + 1e-300


def _regress(
    terms: Floats, errors: Floats, weights: Floats, entity: Integers, entities: int
) -> tuple[Floats, Floats]:
    """Returns the terms' coefficients and the offsets of so many entities, which may be none."""
    sizes = weights @ terms**2 / len(errors) + 1e-300
    columns = np.column_stack([terms / np.sqrt(sizes), errors])
    left, offsets = errors - np.median(errors) * (terms.shape[1] > OFFSET), np.zeros(entities)
    cells = (entity[:, None] * columns.shape[1] + np.arange(columns.shape[1])).ravel()
    for _ in range(STEPS):
        misses = np.abs(left) * np.sqrt(weights)
        kept = 1 / np.maximum(2 * misses / _usual(misses, len(misses) // 20), 1)
        weighted, apart = (weights * kept)[:, None] * columns, columns
        if entities:  # what each entity's offset can explain is taken out of every column
            totals = np.bincount(cells, (kept[:, None] * columns).ravel(), entities * columns.shape[1])
            counts = np.bincount(entity, kept, entities) + ENTITY_RIDGE * kept.mean()
            means = totals.reshape(entities, -1) / counts[:, None]
            apart = columns - means[entity]
        products = weighted[:, :-1].T @ apart
        ridge = np.diag(RIDGE * kept.mean() * (np.arange(len(sizes)) != OFFSET) + 1e-9)
        fit = np.append(-np.linalg.solve(products[:, :-1] + ridge, products[:, -1]), 1)
        left, offsets = apart @ fit, means @ fit if entities else offsets
    return -fit[:-1] / np.sqrt(sizes), offsets


class _Numbers:
    """The terms of every example, and the corrections that some of them teach."""

    def __init__(self, examples: Examples) -> None:
        self._examples, everything = examples, np.arange(len(examples))
        is_heard = examples.is_heard
        # Halfway between absolute errors, where the largest entities decide, and errors in their own units.
        self.weights = (
            1 / (np.bincount(examples.entity, examples.unit) / np.bincount(examples.entity))[examples.entity]
        )
        self._panel = np.argsort(-examples.by_source(1.0 * is_heard, everything), kind="stable")[:PANEL]
        place = np.full(examples.source_count, len(self._panel))
        place[self._panel] = np.arange(len(self._panel))
        distances = np.zeros((len(examples), len(self._panel) + 1))
        distances[everything[:, None], np.where(is_heard, place[examples.source], -1)] = examples.said
        distances, unit = distances[:, :-1] / examples.unit[:, None], examples.unit[:, None]
        self._ranges = np.quantile(distances, RANGE, axis=0)
        self._centre = float(np.average(examples.value, weights=self.weights))
        shared = (
            np.zeros(len(examples)),
            np.ones(len(examples)),
            examples.value - self._centre,
            examples.trend,
        )
        self._terms = np.column_stack([*shared, distances.clip(*self._ranges) * unit])
        self.sizes = [size for size in SIZES if examples.entity.any() or not size[1]]

    def fit(self, rows: Integers, only: int | None = None) -> list[tuple[Correction, Floats]]:
        """The poll alone, and each size of correction. Each comes with what it adds to every example."""
        examples, precision = self._examples, _precisions(self._examples, rows)
        self._terms[:, POLL], entities, fitted = _poll(examples, precision), examples.entity.max() + 1, []
        for place, size in enumerate([None, *self.sizes]):
            if only not in (None, place):
                continue
            terms, offsets = np.zeros(self._terms.shape[1]), np.zeros(entities)
            if size is None:
                terms[POLL] = 1
            else:
                end, by_entity = size
                known = (
                    self._terms[rows, :end],
                    examples.error[rows],
                    self.weights[rows],
                    examples.entity[rows],
                )
                terms[:end], found = _regress(*known, entities * by_entity)
                offsets[: len(found)] = found
            correction = Correction(precision, terms, offsets, self._panel, self._ranges, self._centre)
            fitted.append((correction, self._terms @ terms + offsets[examples.entity]))
        return fitted


def _folds(count: int) -> list[tuple[Integers, Integers]]:
    """The rows to fit on and to try on. Examples are in time order."""
    fold = np.arange(count) * FOLDS // count
    return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(FOLDS)]


def _share_that_paid(gains: Floats) -> float:
    """1 if it gained in every stretch in which it mattered, and 0 if it lost about as much as it gained."""
    stretches = min(STRETCHES, len(gains))
    by_stretch = np.bincount(np.arange(len(gains)) * stretches // len(gains), gains)
    share = float(by_stretch.sum() / (np.abs(by_stretch).sum() + 1e-300))
    return share if share > CHANCE_GAIN / np.sqrt(stretches) else 0.0


def _stretch_intervals(examples: Examples, misses: Floats) -> Sureness:
    """Conformal inference on the held-out errors, at a level that adapts to how published intervals did."""
    usual = float(np.median(misses)) or float(misses.mean()) or 1e-30
    widths = examples.sureness + np.where(examples.has_unit, examples.unit / 2, usual)
    was_taught = ~np.isclose(examples.shown_sureness, examples.sureness, rtol=0.02, atol=0)
    shortfall = (COVERAGE - examples.is_covered[was_taught][-ADAPTED_OVER:]).sum()
    level = (COVERAGE + np.clip(ADAPTATION * shortfall, -0.05, 0.08)) * (1 + 1 / len(misses))
    return Sureness(float(np.quantile(misses / widths, min(level, 1.0), method="higher")), usual)


def _teach_numbers(examples: Examples, may_correct: bool) -> Taught:
    numbers = _Numbers(examples)
    held_out = np.zeros((1 + len(numbers.sizes), len(examples)))
    for fitted_on, tried_on in _folds(len(examples)):
        held_out[:, tried_on] = [added[tried_on] for _, added in numbers.fit(fitted_on)]
    plain = np.abs(examples.error) * np.sqrt(numbers.weights)
    reach = WILD * _usual(plain, 0)
    gains = plain - np.abs(examples.error - held_out) * np.sqrt(numbers.weights)
    gains = np.maximum(gains, -reach)
    best = int(gains.sum(axis=1).argmax())
    share = _share_that_paid(gains[best]) * may_correct
    ((correction, _),) = numbers.fit(np.arange(len(examples)), only=best)
    correction.terms, correction.entity_offsets = share * correction.terms, share * correction.entity_offsets
    sureness = _stretch_intervals(examples, np.abs(examples.error - share * held_out[best]))
    return Taught(correction, share, sureness, np.minimum([plain - gains[best], plain], reach) / reach)


def _fit_confidence(confidence: Floats, is_right: Floats) -> tuple[float, float]:
    """A logistic regression on the log odds of the plain confidence, drawn toward leaving it as it is."""
    terms = np.column_stack([np.ones(len(confidence)), np.log((confidence + 0.01) / (1.01 - confidence))])
    fit = start = np.array([0.0, 1.0])
    for _ in range(4 * STEPS):
        chance = logistic(terms @ fit)
        # The curvature is taken at its most, so that no step overshoots.
        fit = fit + np.linalg.solve(
            terms.T @ terms / 4 + np.eye(2), terms.T @ (is_right - chance) + start - fit
        )
    return float(fit[0]), float(fit[1])


def _teach_labels(examples: Examples, may_correct: bool) -> Taught:
    held_out = np.zeros(len(examples))
    for fitted_on, tried_on in _folds(len(examples)):
        held_out[tried_on] = _poll(examples, _precisions(examples, fitted_on))[tried_on]
    losses = 1.0 * (np.array([held_out, examples.value]) != examples.truth)
    share = 1.0 * bool(_share_that_paid(losses[1] - losses[0]) and may_correct)
    correction = Correction(_precisions(examples, np.arange(len(examples))))
    correction.terms[POLL], is_overruled = share, (held_out != examples.value) & bool(share)
    log_odds, stretch = _fit_confidence(examples.sureness[~is_overruled], 1 - losses[1, ~is_overruled])
    accuracy = (1 + (1 - losses[0, is_overruled]).sum()) / (2 + is_overruled.sum())
    return Taught(correction, share, Sureness(stretch, 0.0, log_odds, accuracy), losses)


def teach(examples: Examples, may_correct: bool) -> Taught | None:
    """None while there are too few examples. Unless it `may_correct`, only sureness is taught."""
    if len(examples) < LEAST_EXAMPLES:
        return None
    return (_teach_labels if examples.is_label else _teach_numbers)(examples, may_correct)
