"""What a source's features say of it before it has a record of its own.

A source's rate is `logistic(intercept + Σ feature weights + its own weight)`. The own weights are
integrated out: the fit gives the mean of a beta prior and its strength, to which each source adds its
own counts. So a fit has as many unknowns as there are features, however many sources there are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamfuse.trust.features import Design, Floats

PENALTY = 2.0
"""The precision of the Gaussian prior on each feature weight."""
INTERCEPT_PENALTY = 0.5
USUAL_STRENGTH = 4.0
"""How many reports a prior is worth, until the sources show how much they differ."""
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
    strength = USUAL_STRENGTH
    for _ in range(2):
        # However much one source reports, it is only one example of its features (Williams, 1982).
        worth = trials * (strength + 1) / (strength + np.maximum(trials, 1))
        if design.shape[1]:
            fit = _minimize(design, _log_loss(rate, worth), start)
        else:
            mean = (worth @ rate + USUAL_STRENGTH * usual) / (worth.sum() + USUAL_STRENGTH)
            fit = Fit(float(np.log(mean / (1 - mean))), np.empty(0))
        strength = _strength(rate, trials, logistic(fit.score(design)))
    return fit._replace(strength=strength)


def fit_size(design: Design, sizes: Floats, trials: Floats) -> Fit:
    """Ridge regression of the logarithm of each source's noise or lag."""
    logs = np.log(sizes)
    worth = USUAL_STRENGTH * trials / (trials + USUAL_STRENGTH)

    def loss(score: Floats) -> tuple[float, Floats]:
        return float(worth @ (score - logs) ** 2 / 2), worth * (score - logs)

    return _minimize(design, loss, float(np.average(logs, weights=worth)))


Loss = Callable[[Floats], tuple[float, Floats]]
"""From each source's score to the total loss and its slope in each score."""


def _log_loss(rate: Floats, worth: Floats) -> Loss:
    return lambda score: (
        float(worth @ (np.logaddexp(0, score) - rate * score)),
        worth * (logistic(score) - rate),
    )


def _minimize(design: Design, loss: Loss, start: float) -> Fit:
    from scipy.optimize import minimize  # slow to import, and needed only with features

    penalty = np.r_[INTERCEPT_PENALTY, np.full(design.shape[1], PENALTY)]

    def objective(shift: Floats) -> tuple[float, Floats]:
        total, slope = loss(start + shift[0] + design.times(shift[1:]))
        gradient = np.r_[slope.sum(), design.transposed_times(slope)]
        return total + float(penalty @ shift**2) / 2, gradient + penalty * shift

    options = {"maxiter": MAX_STEPS, "ftol": 1e-7}
    best = minimize(objective, np.zeros(len(penalty)), jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    return Fit(start + float(best[0]), best[1:])


def _strength(rate: Floats, trials: Floats, expected: Floats) -> float:
    """From how much more the sources differ from what is expected of them than chance would have it."""
    repeats = np.maximum(trials - 1, 0)
    variance = np.maximum(expected * (1 - expected), 1e-3)
    excess = trials * (rate - expected) ** 2 / variance - 1
    # Each source counts by how well its own rate is known, beside a few imagined usual ones.
    worth = (repeats / (repeats + USUAL_STRENGTH)) ** 2
    found = worth @ (excess / np.maximum(repeats, 1e-9))
    correlation = (found + 2 / (USUAL_STRENGTH + 1)) / (worth.sum() + 2)
    return float(np.clip(1 / max(correlation, 1e-9) - 1, *STRENGTHS))
