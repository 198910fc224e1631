"""How a history and the paper's baselines are scored on one case."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.paper.inputs import MEAN_LAG, Case
from streamfuse.analysis import baselines, scoring
from streamfuse.analysis.columns import Codebook, Track
from streamfuse.analysis.history.api import history
from streamfuse.engine.settings import AttributeSettings, FusionSettings

FOOTBALL = AttributeSettings(either_order="-", steps={3: 4, 6: 1, 7: 4, 8: 1})


class Timeline(NamedTuple):
    precision: float
    recall: float
    f: float
    final_right: float


class Errors(NamedTuple):
    over_time: float
    last_value: float
    log_likelihood: float = np.nan
    length: float = np.nan
    """|Z| over the true length."""


def _last_values(answers: Track, truth: Track) -> tuple[Any, Any]:
    last = truth.take(truth.bounds()[1:] - 1)
    return answers.at(last.entity, np.full(len(last.time), np.inf)), last.value


def timelines(case: Case, **options: Any) -> dict[str, Timeline]:
    """Table 4. B3 gets whichever lags and timeout give it the best figure, with the truth in hand."""
    book = Codebook(case.reports, FOOTBALL)
    reports, truth = book.track(case.reports), book.track(case.truth)

    def timeline(answers: Track) -> Timeline:
        final = np.equal(*_last_values(answers, truth)).mean()
        return Timeline(*scoring.score_updates(answers, truth, hindsight=True), float(final))

    fitted = baselines.fixed_lags(reports, truth, numeric=False)
    aligned = [
        timeline(baselines.consensus(baselines.aligned(reports, lags), False, timeout))
        for lags in (fitted, np.zeros_like(fitted))
        for timeout in (0, *MEAN_LAG * np.geomspace(1 / 16, 8, 15))
    ]
    return {
        "history": timeline(book.track(history(case.reports, FusionSettings(FOOTBALL), **options).updates)),
        "B3": max(aligned, key=lambda t: t.f)._replace(final_right=max(t.final_right for t in aligned)),
        "B2": timeline(baselines.consensus(reports, False)),
    }


def _errors(answers: Track, truth: Track) -> Errors:
    last = np.abs(np.subtract(*_last_values(answers, truth))).mean()
    return Errors(scoring.error(answers, truth, numeric=True), float(last))


def of_history(case: Case, **options: Any) -> Errors:
    book, found = Codebook(case.reports), history(case.reports, **options)
    errors = _errors(book.track(found.updates), book.track(case.truth))
    return errors._replace(log_likelihood=found.log_likelihood, length=len(found.updates) / len(case.truth))


def of_b3(case: Case, knows_lags: bool = False) -> Errors:
    """The streams are aligned with each other as in §7.1 or, if it `knows_lags`, with the truth.

    Either way it gets the timeout with the least error.
    """
    book = Codebook(case.reports)
    reports, truth = book.track(case.reports), book.track(case.truth)
    aligned = reports
    for _ in range(1 if knows_lags else 3):
        reference = (
            truth if knows_lags else baselines.consensus(aligned, True, baselines.spacing(reports) / 2)
        )
        aligned = baselines.aligned(reports, baselines.fixed_lags(reports, reference, numeric=True))
    tried = (baselines.consensus(aligned, True, timeout) for timeout in baselines.timeouts(reports))
    return min(_errors(answers, truth) for answers in tried)
