"""Z's values under any distribution of steps and of noise, by sequential importance sampling (§4.1)."""

from typing import Any, Protocol

import numpy as np
from scipy import stats

from streamfuse.analysis.columns import Floats, Integers
from streamfuse.analysis.history.chances import log_students
from streamfuse.analysis.history.records import Records

PARTICLES = 2_000
HINDSIGHT = 8  # an update is settled once this many later ones have been weighed
GUIDE = stats.t(3)
GUIDE_WIDTH = 2.0  # in standard deviations of the guess


class Distribution(Protocol):
    """A frozen continuous distribution from `scipy.stats`."""

    def logpdf(self, x: Any) -> Any: ...
    def rvs(self, size: Any, random_state: Any) -> Any: ...


def filter_values(
    readings: Floats,
    deviations: Floats,
    bounds: Integers,
    guesses: Records,
    step: Distribution,
    noise: Distribution | None,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """One entity's posterior means and variances. Update i has the readings from bounds[i] to bounds[i + 1].

    Half of the particles take a step from the prior. The others are drawn around the `guesses`, since a
    wide step would leave few of them where narrow noise puts the value. Without `noise`, each reading has
    Student's t with its own deviation.
    """
    guess, spread = guesses["value"], np.sqrt(guesses["variance"])
    count, half = len(guess), PARTICLES // 2
    mean, variance = np.empty(count), np.empty(count)
    recent = np.empty((0, PARTICLES))
    for update in range(count):
        width = GUIDE_WIDTH * spread[update]
        values = guess[update] + width * random.standard_t(3, PARTICLES)
        if update:
            values[:half] = recent[-1, :half] + step.rvs(size=half, random_state=random)
        weights = np.log(width) - GUIDE.logpdf((values - guess[update]) / width)
        if update:
            prior = step.logpdf(values - recent[-1])
            weights = prior - np.logaddexp(prior, -weights)
        own = slice(bounds[update], bounds[update + 1])
        errors = readings[own, None] - values
        fits = noise.logpdf(errors) if noise else log_students(errors / deviations[own, None])
        # The floor lets a report lie outside a bounded distribution without ending the filter.
        weights += np.maximum(fits, -1e6).sum(axis=0)
        weights = np.exp(weights - weights.max())
        weights /= weights.sum()

        recent = np.vstack([recent[-HINDSIGHT:], values])
        open_updates = slice(update + 1 - len(recent), update + 1)
        mean[open_updates] = recent @ weights
        variance[open_updates] = (recent - mean[open_updates, None]) ** 2 @ weights
        recent = recent[:, random.choice(PARTICLES, PARTICLES, p=weights)]
    return mean, variance
