"""The engine's figures, asked for at each scrape, so that they cost nothing while nobody looks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamfuse.daemon.http.questions import Questions

if TYPE_CHECKING:
    from streamfuse.engine.fuser import Fuser
    from streamfuse.engine.records import Proof, Rating
    from streamfuse.sources.slimfast.optimizer import LearnerReport

PATIENCE_SECONDS = 2.0
MAX_FEATURE_WEIGHTS = 100

# By the field that each is read from: its name and meaning.
TOTALS = {
    "duplicates": ("reports_duplicate", "Reports dropped as exact repeats."),
    "late": ("reports_late", "Reports that came too late for their entity's window."),
    "truths_too_late": ("truths_too_late", "Known truths whose moment was no longer in their entity's past."),
    "evictions": ("sources_evicted", "Sources forgotten by an entity that had too many."),
    "alignments": ("ema_alignments", "Viterbi alignments of a source's reports to updates."),
    "updates_created": ("ema_updates_created", "True updates inferred."),
}
LEVELS = {
    "sources": ("sources", "Sources rated, once for each attribute that they report."),
    "reports": ("held_reports", "Reports that went into the entities held here."),
}
RATINGS = {
    "reliability": ("source_reliability_ratio", "The chance that a source's report is right."),
    "accuracy": ("source_accuracy_ratio", "The share of a source's labels that are right."),
    "noise": ("source_noise", "A source's typical error, in the attribute's unit."),
    "bias": ("source_bias", "A source's steady offset, in the attribute's unit."),
    "gain": ("source_gain_ratio", "How far a source moves when the truth moves by 1."),
    "lag_seconds": ("source_lag_seconds", "How long a source takes to report an update."),
    "miss_rate": ("source_miss_ratio", "The share of updates that a source never reports."),
    "skew_seconds": ("source_skew_seconds", "How far a source's clock is ahead of the others'."),
    "reports": ("source_reports", "Reports that a source's rating has seen."),
}
LEARNING = {
    "labels": ("learner_known_truths", "Known truths that have judged a report."),
    "features": ("learner_features", "Feature columns, after encoding."),
    "agreement_bits": ("learner_agreement_information", "What agreement is worth to EM, in bits."),
    "average_accuracy": ("learner_average_accuracy_ratio", "Mean accuracy of sources, from agreement."),
    "erm_error": ("learner_erm_error_ratio", "The share of held-out known truths that ERM gets wrong."),
    "em_error": ("learner_em_error_ratio", "The share of held-out known truths that EM gets wrong."),
}

PROOFS = {
    "truths": ("proof_truths", "The latest known truths, which the errors are measured on."),
    "coverage": ("proof_coverage_ratio", "The share of those that the published interval held."),
    "overconfidence": ("proof_overconfidence_ratio", "Mean confidence less accuracy, on those."),
}
METHODS = {"streamfuse": "error", "median": "median_error", "best_source": "best_source_error"}


class EngineMetrics(Collector):
    """While the loop is too busy to answer, a scrape gets the figures of the one before."""

    def __init__(self, questions: Questions, max_sources: int) -> None:
        self._questions = questions
        self._max_sources = max_sources
        self._latest: list[Metric] = []

    def collect(self) -> list[Metric]:
        with suppress(TimeoutError):
            self._latest = self._questions.ask(lambda fuser: list(self._read(fuser)), PATIENCE_SECONDS)
        return self._latest

    def _read(self, fuser: "Fuser") -> Iterator[Metric]:
        counters = fuser.counters()
        for family, table in ((CounterMetricFamily, TOTALS), (GaugeMetricFamily, LEVELS)):
            for field, (name, meaning) in table.items():
                yield family(f"streamfuse_{name}", meaning, counters[field])
        statuses = [((status,), count) for status, count in fuser.statuses().items()]
        yield _gauge("entities", "Entities held here, once for each attribute.", ("status",), statuses)
        yield from _ratings(fuser.ratings(self._max_sources))
        yield from _learners(fuser.learners())
        yield from _proofs(fuser.proofs())


def _ratings(ratings: list["Rating"]) -> Iterator[Metric]:
    labels = ("attribute", "source")
    for field, (name, meaning) in RATINGS.items():
        yield _gauge(name, meaning, labels, [((r.attribute, r.source), getattr(r, field)) for r in ratings])
    states = [((r.attribute, r.source, r.state), 1) for r in ratings]
    yield _gauge("source_state", "1 for the state that a source is in.", (*labels, "state"), states)


def _learners(learners: list["LearnerReport"]) -> Iterator[Metric]:
    for field, (name, meaning) in LEARNING.items():
        yield _gauge(name, meaning, ("attribute",), [((e.attribute,), getattr(e, field)) for e in learners])
    choices = [((each.attribute, each.learner, each.reason), 1) for each in learners]
    yield _gauge("learner", "1 for the learner in use, and why.", ("attribute", "learner", "reason"), choices)
    weights = [((e.attribute, feature), weight) for e in learners for feature, weight in e.weights.items()]
    heaviest = sorted(weights, key=lambda sample: -abs(sample[1]))[:MAX_FEATURE_WEIGHTS]
    yield _gauge("feature_weight", "A feature's log-odds of accuracy.", ("attribute", "feature"), heaviest)


def _proofs(proofs: list["Proof"]) -> Iterator[Metric]:
    for field, (name, meaning) in PROOFS.items():
        yield _gauge(name, meaning, ("attribute",), [((e.attribute,), getattr(e, field)) for e in proofs])
    errors = [((e.attribute, method), getattr(e, field)) for e in proofs for method, field in METHODS.items()]
    yield _gauge(
        "proof_error", "The mean error against the latest known truths.", ("attribute", "method"), errors
    )


def _gauge(
    name: str, meaning: str, labels: tuple[str, ...], samples: Sequence[tuple[Sequence[str], float | None]]
) -> Metric:
    family = GaugeMetricFamily(f"streamfuse_{name}", meaning, labels=labels)
    for values, level in samples:
        if level is not None:
            family.add_metric(values, level)
    return family
