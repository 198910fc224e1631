"""What a source's features say of it before it has a record of its own.

A source's rate is `logistic(intercept + Σ feature weights + its own weight)`. The own weights are
integrated out: the fit gives the mean of a beta prior and its strength, to which each source adds its
own counts. So a fit has as many unknowns as there are features, however many sources there are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamfuse.sources.records import USUAL_STRENGTH
from streamfuse.sources.slimfast.features import Design, Floats, dot

PENALTY = 2.0
"""The precision of the Gaussian prior on each feature weight."""
INTERCEPT_PENALTY = 0.5
STRENGTHS = (2.0, 50.0)
"""Above this a source that is unlike the rest would take too long to show it."""
MAX_STEPS = 40


class Fit(NamedTuple):
    intercept: float
    weights: Floats
    strength: float = USUAL_STRENGTH

    def score(self, design: Design) -> Floats:
        return self.intercept + design.times(self.weights)


def logistic(score: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * score)


def fit_rate(design: Design, hits: Floats, trials: Floats, usual: float) -> Fit:
    """Logistic regression of each source's hits, which stays near the rate `usual` without evidence."""
    rate = hits / np.maximum(trials, 1e-9)
    start = float(np.log(usual / (1 - usual)))
    fit = Fit(start, np.zeros(design.shape[1]))
    for _ in range(2):
        # However much one source reports, it is only one example of its features (Williams, 1982).
        worth = trials * (fit.strength + 1) / (fit.strength + np.maximum(trials, 1))
        if design.shape[1]:
            fit = _minimize(design, _log_loss(rate, worth), worth * usual * (1 - usual), start, fit)
        else:
            mean = (dot(worth, rate) + USUAL_STRENGTH * usual) / (worth.sum() + USUAL_STRENGTH)
            fit = Fit(float(np.log(mean / (1 - mean))), np.empty(0))
        fit = fit._replace(strength=_strength(rate, trials, logistic(fit.score(design))))
    return fit


def fit_size(design: Design, sizes: Floats, trials: Floats) -> Fit:
    """Ridge regression of the logarithm of each source's noise or lag."""
    logs = np.log(sizes)
    worth = USUAL_STRENGTH * trials / (trials + USUAL_STRENGTH)

    def loss(score: Floats) -> tuple[float, Floats]:
        return dot(worth, (score - logs) ** 2) / 2, worth * (score - logs)

    return _minimize(design, loss, worth, float(np.average(logs, weights=worth)))


Loss = Callable[[Floats], tuple[float, Floats]]
"""From each source's score to the total loss and its slope in each score."""


def _log_loss(rate: Floats, worth: Floats) -> Loss:
    def loss(score: Floats) -> tuple[float, Floats]:
        chance = logistic(score.clip(-30, 30))
        return dot(worth, (1 - rate) * score - np.log(chance)), worth * (chance - rate)

    return loss


def _minimize(design: Design, loss: Loss, curvature: Floats, centre: float, start: Fit | None = None) -> Fit:
    """`curvature` is roughly the loss's in each source's score. The intercept is drawn toward `centre`."""
    from scipy.optimize import minimize  # slow to import, and needed only with features

    penalty = np.r_[INTERCEPT_PENALTY, np.full(design.shape[1], PENALTY)]
    squares = design._replace(value=design.value**2)
    unit = (penalty + np.r_[curvature.sum(), squares.transposed_times(curvature)]) ** -0.5

    def objective(steps: Floats) -> tuple[float, Floats]:
        shift = steps * unit
        total, slope = loss(centre + shift[0] + design.times(shift[1:]))
        gradient = np.r_[slope.sum(), design.transposed_times(slope)] + penalty * shift
        return total + dot(penalty, shift**2) / 2, gradient * unit

    first = np.r_[start.intercept - centre, start.weights] / unit if start else np.zeros(len(unit))
    # Truncated Newton, since L-BFGS-B calls BLAS at every step.
    found = minimize(objective, first, jac=True, method="TNC", options={"maxfun": MAX_STEPS, "gtol": 0.02})
    shift = found.x * unit
    return Fit(centre + float(shift[0]), shift[1:])


def _strength(rate: Floats, trials: Floats, expected: Floats) -> float:
    """From how much more the sources differ from what is expected of them than chance would have it."""
    repeats = np.maximum(trials - 1, 0)
    variance = np.maximum(expected * (1 - expected), 1e-3)
    excess = trials * (rate - expected) ** 2 / variance - 1
    # Each source counts by how well its own rate is known, beside a few imagined usual ones.
    worth = (repeats / (repeats + USUAL_STRENGTH)) ** 2
    found = dot(worth, excess / np.maximum(repeats, 1e-9))
    correlation = (found + 2 / (USUAL_STRENGTH + 1)) / (worth.sum() + 2)
    return float(np.clip(1 / max(correlation, 1e-9) - 1, *STRENGTHS))
