"""streamfuse beside the baselines, against a truth."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamfuse.analysis import baselines, scoring
from streamfuse.analysis.columns import Codebook, Floats, Track, by_attribute, select
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import ALWAYS, Reports
from streamfuse.engine.settings import FusionSettings
from streamfuse.errors import UserError
from streamfuse.formats.decode import Decoded
from streamfuse.formats.replay import Replay
from streamfuse.kinds.interface import KindName

CHUNK = 4_096  # reports; bounds the memory that fused values take as Python objects
INSTANT = 0.001  # seconds


class Score(NamedTuple):
    """NaN stands for a figure that cannot be given."""

    method: str
    error_over_time: float
    error_at_rows: float
    precision: float
    recall: float
    f: float
    seconds_to_notice: float
    timeout: float = math.nan
    coverage: float = math.nan
    """Numbers: the share of the truth between `low` and `high`, which should be 0.9."""
    overconfidence: float = math.nan
    """Labels: mean confidence less accuracy, which should be 0."""


class Evaluation(NamedTuple):
    attribute: str
    kind: KindName
    reports: int
    truths: int
    tolerance: float
    scores: list[Score]


def evaluate(
    reports: Reports,
    truth: Reports,
    settings: FusionSettings | None = None,
    *,
    at_rows: bool = False,
    tolerance: float | None = None,
) -> list[Evaluation]:
    """Score each attribute that has reports and a truth.

    The baselines are tuned on the truth. streamfuse sees only truths that have a `known` time, from then on.
    `at_rows` says that the truth is samples rather than a list of changes: timeouts are then chosen, and
    calibration is measured, at its rows. Numbers within `tolerance` count as one value when updates are
    matched. It defaults to half of the truth's median step.
    """
    settings = settings or FusionSettings()
    truths = by_attribute(truth)
    evaluations = []
    for attribute, rows in by_attribute(reports).items():
        if attribute not in truths:
            continue
        own = select(reports, rows[np.argsort(np.asarray(reports.time)[rows], kind="stable")])
        own.attribute = [attribute] * len(own)
        book = Codebook(own, settings.of(attribute))
        handed, scored = _handed_and_scored(select(truth, truths[attribute]), attribute)
        told, true = book.track(own), book.track(scored)
        true = true.take(np.isin(true.entity, told.entity) & ~np.isnan(true.value))
        # A fixed fact is compared with the last answer.
        true = true._replace(time=np.where(true.time == ALWAYS, told.time.max(), true.time)).sorted()
        if len(true.time):
            judge = Judge(true, book.numeric, at_rows, tolerance)
            scores = [judge.fused(*_fuse(own, handed, settings, book)), *judge.baselines(told)]
            kind: KindName = "number" if book.numeric else "label"
            evaluations.append(Evaluation(attribute, kind, len(own), len(true.time), judge.tolerance, scores))
    if not evaluations:
        raise UserError("no true value has the entity and the attribute of any report")
    return evaluations


class Judge:
    def __init__(self, truth: Track, numeric: bool, at_rows: bool, tolerance: float | None) -> None:
        self.truth, self.numeric = truth, numeric
        same_entity = np.diff(truth.entity) == 0
        self.at_rows = at_rows or not np.diff(truth.time)[same_entity].any()
        steps = np.abs(np.diff(truth.value)[same_entity])
        if tolerance is None:
            tolerance = float(np.median(steps[steps > 0])) / 2 if steps.any() else 0.0
        self.tolerance = tolerance if numeric else 0.0

    def fused(self, answers: Track, low: Floats, high: Floats, confidence: Floats) -> Score:
        score = self._score("streamfuse", answers)
        probes = scoring.probe(answers, self.truth, self.at_rows)
        rows = answers.row[probes.answer]
        if self.numeric:
            return score._replace(
                coverage=probes.mean(1.0 * (low[rows] <= probes.true) * (probes.true <= high[rows]))
            )
        right = answers.value[probes.answer] == probes.true
        return score._replace(overconfidence=probes.mean(confidence[rows] - right))

    def baselines(self, reports: Track) -> Iterator[Score]:
        middle = "median" if self.numeric else "majority"
        timeouts = baselines.timeouts(reports)
        lags = baselines.fixed_lags(reports, self.truth, self.numeric)
        yield self._score("B1 last update", baselines.newest(reports))
        yield self._score(f"B2 {middle}", baselines.consensus(reports, self.numeric))
        yield self._best("B3 fixed lags", reports, timeouts, lags)
        yield self._best(f"{middle} with timeout", reports, timeouts, None)

    def _best(self, method: str, reports: Track, timeouts: Iterable[float], lags: Floats | None) -> Score:
        def answers(timeout: float) -> Track:
            return baselines.consensus(reports, self.numeric, timeout, lags)

        best = min(timeouts, key=lambda t: scoring.error(answers(t), self.truth, self.numeric, self.at_rows))
        return self._score(method, answers(best))._replace(timeout=float(best))

    def _score(self, method: str, answers: Track) -> Score:
        return Score(
            method,
            scoring.error(answers, self.truth, self.numeric),
            scoring.error(answers, self.truth, self.numeric, at_rows=True),
            *scoring.score_updates(answers, self.truth, self.tolerance),
            scoring.time_to_notice(answers, self.truth, self.tolerance),
        )


def _handed_and_scored(truth: Reports, attribute: str) -> tuple[Reports, Reports]:
    """The answer at a truth's own time must not have seen that truth."""
    known = np.full(len(truth), math.nan) if truth.known is None else truth.known
    handed = select(truth, np.flatnonzero(~np.isnan(known)))
    handed.source, handed.attribute = [None] * len(handed), [attribute] * len(handed)
    handed.known = np.maximum(handed.known_times(), np.add(handed.time, INSTANT))
    return handed, select(truth, np.flatnonzero(np.isnan(known) | (np.asarray(truth.time) > ALWAYS)))


def _fuse(
    reports: Reports, handed: Reports, settings: FusionSettings, book: Codebook
) -> tuple[Track, Floats, Floats, Floats]:
    """The live engine's answers, and their `low`, `high` and `confidence` by row."""
    replay = Replay(
        Fuser(settings, every_change=True),
        settings,
        Decoded(handed, np.arange(len(handed)), []),
        lambda *refused: None,
    )
    whole = Decoded(reports, np.arange(len(reports)), [])
    parts = []
    for fused in replay.run(
        whole.take(slice(start, start + CHUNK)) for start in range(0, len(reports), CHUNK)
    ):
        sureness = np.array([fused.low, fused.high, fused.confidence], np.float64)
        parts.append((book.entities.codes(fused.entity), fused.time, book.encode(fused.value), *sureness))
    entity, time, value, low, high, confidence = map(np.concatenate, zip(*parts, strict=True))
    return (
        Track(entity, time, value, np.zeros_like(entity), np.arange(len(time))).sorted(),
        low,
        high,
        confidence,
    )
