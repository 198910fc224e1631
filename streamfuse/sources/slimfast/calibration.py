"""Checks of the model of fixed facts against a sample of the reports. None needs known truths.

The model takes sources to err independently. Real ones err together, on the entities that are hard.
Each check draws every entity's truth from the model's own belief, and asks whether the reports then
look as the model says they should.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.sources.records import UNLIKE, USUAL_WAYS
from streamfuse.sources.slimfast.features import Floats, Integers, dot

SCALE_PER_DISTANCE = 3.0
"""A fixed number's scale, over the geometric mean of its reports' distances from their median."""
WITHIN_ENTITY = 1.5
"""About the variance of the logarithms of those distances."""
MOST_WAYS = 100.0
DRAWS = 3
LEAST_PAIRS = 200
PRESUMED = 3.0
"""Events that each check starts with in the model's favour, so that a small sample changes little."""


class Claims(NamedTuple):
    """The standing reports on some entities, which are numbered from 0 and come in order."""

    entity: Integers
    source: Integers
    label: Integers
    credit: Floats
    """The chance that the label is right."""

    def where(self, keep: NDArray[np.bool_]) -> "Claims":
        entity, *others = (column[keep] for column in self)
        return Claims(np.unique(entity, return_inverse=True)[1], *others)  # type: ignore[arg-type]

    def groups(self) -> tuple[Integers, Integers, Integers]:
        """Of the claims that agree: one claim of each group, each claim's group, and each group's size."""
        keys = self.entity * (self.label.max(initial=0) + 1) + self.label
        return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def draw_right(claims: Claims, random: np.random.Generator) -> Floats:
    """1 for each claim that is right, in one draw of the truths."""
    first, group, _ = claims.groups()
    entity, belief = claims.entity[first], claims.credit[first]
    below = np.cumsum(belief) - belief
    below -= below[np.searchsorted(entity, entity)]
    drawn = random.random(entity[-1] + 1)[entity]
    return np.where((below <= drawn) & (drawn < below + belief), 1.0, 0.0)[group]


def ways_to_be_wrong(claims: Claims) -> float:
    """One over the chance that two wrong reports agree."""
    first, _, size = claims.groups()
    entity, belief = claims.entity[first], claims.credit[first]
    reports = np.bincount(claims.entity)
    pairs = reports * (reports - 1)
    others = reports[entity] - size
    wrong_pairs = dot(belief, others * (others - 1)) + dot((1 - np.bincount(entity, belief)).clip(0), pairs)
    agreeing = dot(1 - belief, size * (size - 1))
    return float(np.clip((wrong_pairs + PRESUMED * USUAL_WAYS) / (agreeing + PRESUMED), 1, MOST_WAYS))


def error_correlation(entity: Integers, right: Floats, expected: Floats) -> float:
    """Between being right and being right, for two reports on one entity."""
    possible = _cross_products(entity, np.sqrt(expected * (1 - expected)))
    return float(np.clip(_cross_products(entity, right - expected) / (possible + 10 * PRESUMED), 0, 1))


def draw_classes(claims: Claims, classes: int, random: np.random.Generator) -> Integers:
    """Each entity's true class, in one draw. The labels of `claims` are classes."""
    beliefs = np.full((claims.entity[-1] + 1, classes), np.nan)
    beliefs[claims.entity, claims.label] = claims.credit
    unreported = np.isnan(beliefs)
    rest = (1 - np.nansum(beliefs, axis=1)).clip(0) / unreported.sum(axis=1).clip(1)
    return _draw(np.where(unreported, rest[:, None], beliefs), random)


def vote_weight(claims: Claims, truth: Integers, chances: Floats, random: np.random.Generator) -> float:
    """Log-odds to add for each plain vote. `chances` are each claim's, by class, under `truth`.

    The model says how often a majority should be wrong. If it overrules far more than that, it is
    reading ambiguous entities as faults of their sources. This weight leaves only as many overruled as the
    model can account for: those of which it is surest.
    """
    entities = np.arange(len(truth))

    def count(reported: Integers) -> Floats:
        votes = np.zeros((len(truth), chances.shape[1]))
        np.add.at(votes, (claims.entity, reported), 1)
        return votes

    simulated = (count(_draw(chances, random)) for _ in range(DRAWS))
    expected = np.mean([(votes.max(axis=1) > votes[entities, truth]).sum() for votes in simulated])
    allowed = int(expected + 2 * np.sqrt(expected + 1))

    votes = count(claims.label)
    beliefs = np.full(votes.shape, -np.inf)
    beliefs[claims.entity, claims.label] = np.log(claims.credit + 1e-38)
    chosen, majority = beliefs.argmax(axis=1), votes.argmax(axis=1)
    lead = votes[entities, majority] - votes[entities, chosen]
    margins = (beliefs[entities, chosen] - beliefs[entities, majority])[lead > 0] / lead[lead > 0]
    if len(margins) <= allowed:
        return 0.0
    # Up to twice the expected number, an overruling is still likelier right than wrong. Phase in from there.
    excess = np.clip(len(margins) / (2 * (expected + 1)) - 1, 0, 1)
    return float(excess * np.sort(margins)[-allowed - 1])


def spread_of_scales(entity: Integers, distances: Floats) -> tuple[float, float]:
    """The mean and the variance of the entities' log scales, from what two distances in one entity share."""
    entity, logs = entity[distances > 0], np.log(SCALE_PER_DISTANCE * distances[distances > 0])
    pairs = _cross_products(entity, np.ones(len(logs)))
    if pairs < LEAST_PAIRS:
        return float(logs.mean()) if len(logs) else 0.0, UNLIKE
    return float(logs.mean()), max(_cross_products(entity, logs - logs.mean()) / pairs, 0.01)


def _cross_products(entity: Integers, amounts: Floats) -> float:
    """Summed over all ordered pairs within each entity."""
    return float((np.bincount(entity, amounts) ** 2).sum() - (amounts**2).sum())


def _draw(chances: Floats, random: np.random.Generator) -> Integers:
    """One column for each row."""
    reach = chances.cumsum(axis=1)
    return (reach[:, :-1] < random.random((len(reach), 1)) * reach[:, -1:]).sum(axis=1)  # type: ignore[no-any-return]
