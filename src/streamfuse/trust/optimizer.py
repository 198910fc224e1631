"""SLiMFast's optimizer: whether to learn from known truths alone (ERM) or from agreement too (EM)."""

from typing import Literal, NamedTuple

Learner = Literal["erm", "em"]
Reason = Literal["no_labels", "labels_outnumber_features", "bits", "cross_validation"]


class LearnerReport(NamedTuple):
    """How one attribute's sources are rated, and why."""

    attribute: str
    learner: Learner
    reason: Reason
    """The step of the optimizer that decided. Fit for a metric label."""
    rule: Learner
    """What the rule alone picks, before cross-validation."""
    labels: int
    """Known truths that have judged a report. Each is worth one bit to ERM."""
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
