"""SLiMFast's optimizer: whether to learn from known truths alone (ERM) or from agreement too (EM)."""

import math
from typing import Literal, NamedTuple

import numpy as np

from streamfuse.sources.slimfast.features import Floats, Integers

Learner = Literal["erm", "em"]
Reason = Literal["no_labels", "labels_outnumber_features", "bits", "cross_validation", "setting"]

LABELS_PER_FEATURE = 10
"""The talk's "many more labels than features"."""
ENOUGH_LABELS = 20
"""From here on cross-validation decides even where it finds no clear gap."""
CLEAR_DEVIATIONS = 1.5
WIDE_GAP = 0.25
"""A gap in error that counts on any number of labels: it shows that the consensus itself is wrong."""


class LearnerReport(NamedTuple):
    """How one attribute's sources are rated, and why."""

    attribute: str
    learner: Learner
    reason: Reason
    """The step of the optimizer that decided. Fit for a metric label."""
    rule: Learner
    """What the rule alone picks, before cross-validation."""
    labels: int
    """Known truths taken in. Each is worth one bit to ERM."""
    features: int
    """Feature columns, after encoding."""
    agreement_bits: float
    """What the agreement between sources is worth to EM."""
    average_accuracy: float
    """Of the sources, estimated from their agreement alone."""
    erm_error: float | None
    """The share of held-out known truths that ERM gets wrong, or None while there are too few."""
    em_error: float | None
    weights: dict[str, float]
    """Log-odds of accuracy: by "name=value" for a category, by "name" for one deviation of a number."""

    def describe(self) -> str:
        text = (
            f"{f'Attribute {self.attribute!r}' if self.attribute else 'The input'} is learned by "
            f"{self.learner.upper()} ({self.reason.replace('_', ' ')}): {self.labels} known truths, "
            f"{self.features} features, {self.agreement_bits:.0f} bits of agreement, "
            f"average accuracy {self.average_accuracy:.2f}"
        )
        if self.erm_error is None:
            return text
        return f"{text}; held-out error {self.erm_error:.3f} for ERM and {self.em_error:.3f} for EM"


class Contest(NamedTuple):
    """Both learners' losses on held-out known truths, each from 0 to 1, as sums that instances can add."""

    labels: float = 0.0
    erm_loss: float = 0.0
    em_loss: float = 0.0
    squared_gaps: float = 0.0

    @staticmethod
    def of(erm: Floats, em: Floats) -> "Contest":
        return Contest(len(erm), float(erm.sum()), float(em.sum()), float(((em - erm) ** 2).sum()))

    def winner(self) -> Learner | None:
        """EM learns from the known truths too, so ERM has to beat it clearly.

        A handful of truths is too few to train ERM and test it as well, but can show that EM is mostly wrong.
        """
        gap = self.em_loss - self.erm_loss
        is_clear = gap > min(CLEAR_DEVIATIONS * math.sqrt(self.squared_gaps), WIDE_GAP * self.labels)
        em_has_failed = self.em_loss >= max(2, self.labels / 2)
        if is_clear or (em_has_failed and gap >= 0 and self.labels < ENOUGH_LABELS):
            return "erm"
        return "em" if self.labels >= ENOUGH_LABELS else None


def average_accuracy(agreement_rate: float, values: float) -> float:
    """Solves A² + (1 − A)² / (values − 1) = the mean of the agreement matrix, for the root above chance."""
    return (1 + math.sqrt(max((values - 1) * (values * agreement_rate - 1), 0.0))) / values


def agreement_rate(entity: Integers, value: Integers) -> float:
    """The mean of the agreement matrix, weighted by overlap. Counting by entity spares building it."""
    backers = np.unique(entity * (value.max(initial=0) + 1) + value, return_counts=True)[1]
    reports = np.bincount(entity)
    return float(backers @ (backers - 1)) / max(float(reports @ (reports - 1)), 1.0)


def agreement_bits(reports: Integers, accuracy: float, values: float) -> float:
    """Σ 1 − entropy(the chance that a majority vote is right), over entities with these many reports.

    The vote is right if the truth outruns each wrong value, and each margin is taken to be normal.
    """
    sizes, entities = np.unique(reports[reports > 1], return_counts=True)
    rival = (1 - accuracy) / (values - 1)
    margin = (accuracy - rival) / math.sqrt(max(accuracy + rival - (accuracy - rival) ** 2, 1e-9))
    outruns = np.array([1 - math.erfc(margin * math.sqrt(size / 2)) / 2 for size in sizes])
    right = (outruns ** (values - 1)).clip(0.5, 1 - 1e-12)
    return float(entities @ (1 + right * np.log2(right) + (1 - right) * np.log2(1 - right)))


def apply_rule(labels: float, unknowns: int, bits: float) -> tuple[Learner, Reason]:
    """The talk's rule. `unknowns` are the features or, where there are none, the sources."""
    if not labels:
        return "em", "no_labels"
    if labels >= LABELS_PER_FEATURE * unknowns:
        return "erm", "labels_outnumber_features"
    return "erm" if labels > bits else "em", "bits"
