"""How likely a source is to report each class of a fixed fact, given the true one.

A source's own confusions are shrunk toward those of all sources, at its own accuracy. So a source with
few reports has one accuracy, and one with many has a confusion matrix.
"""

import numpy as np

from streamfuse.model.jit import Record, Table, kernel
from streamfuse.sources.records import BY_CONSENSUS, BY_TRUTH, EM
from streamfuse.sources.slimfast.features import Floats

ROW_TOTAL = 0
"""Confusions are counts by judge, true class and 1 + reported class. This column has their sum."""
CLASS_STRENGTH = 2.0
"""Sources differ less by class than in accuracy: the prior of each row is this many times as strong."""
POOL_STRENGTH = 50.0
"""Reports by which each class is presumed to be as hard, and as common, as any other."""


@kernel
def _count(confusions: Table, source: int, learner: int, truth: int, column: int) -> float:
    count = confusions[source, BY_TRUTH, truth, column]
    if learner == EM:
        count += confusions[source, BY_CONSENSUS, truth, column]
    return float(max(count, 0.0))


@kernel
def report_chance(
    confusions: Table, source: int, right: float, model: Record, learner: int, truth: int, report: int
) -> float:
    """For a source whose accuracy over all classes is `right`."""
    odds = right * model.ease[truth]
    expected = (odds if report == truth else (1 - right) * model.slips[truth, report]) / (odds + 1 - right)
    strength = CLASS_STRENGTH * model.strength
    seen = _count(confusions, source, learner, truth, 1 + report) + strength * expected
    return float(seen / (_count(confusions, source, learner, truth, ROW_TOTAL) + strength))


def pool(model: Record, counts: Floats) -> None:
    """Set what all sources share, from their counts by true and reported class."""
    classes = len(counts)
    right = (np.trace(counts) + 3) / (counts.sum() + 4)
    even = np.where(np.eye(classes), right, (1 - right) / (classes - 1))
    chances = counts + POOL_STRENGTH * even
    chances /= chances.sum(axis=1, keepdims=True)
    diagonal = np.diag(chances)
    shares = counts.sum(axis=1) + POOL_STRENGTH
    model["ease"][:classes] = diagonal / (1 - diagonal) * (1 - right) / right
    model["slips"][:classes, :classes] = chances / (1 - diagonal)[:, None]
    model["log_share"][:classes] = np.log(shares / shares.sum())
