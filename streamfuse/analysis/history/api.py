"""`history`: reports in, and the true updates, the mapping and the sources' parameters out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from streamfuse.analysis.columns import (
    Codebook,
    Floats,
    Integers,
    Track,
    by_attribute,
    run_starts,
    select,
)
from streamfuse.analysis.history.labels import LabelTables, unify_spellings
from streamfuse.analysis.history.particles import Distribution
from streamfuse.analysis.history.problem import pose
from streamfuse.analysis.history.result import SourceFit, heed_polls, published, refilter, source_fits
from streamfuse.analysis.history.search import Method, search
from streamfuse.analysis.history.sweeps import sweep_blocks
from streamfuse.engine.records import Reports
from streamfuse.engine.settings import AttributeSettings, FusionSettings

Distributions = Literal["robust", "paper"]


@dataclass(frozen=True)
class History:
    updates: Reports
    """Z, as rows without a source: by attribute, then by entity, then in time order."""
    deviation: Floats
    """By update: the standard deviation of a number, or NaN."""
    confidence: Floats
    """By update: the chance that a label is right, or NaN."""
    mapping: Integers
    """O: for each report, its row of `updates`, or -1 if it tells of none."""
    sources: list[SourceFit]
    log_likelihood: float


@dataclass(frozen=True)
class _Options:
    method: Method
    paper: bool
    rounds: int
    length: float
    step: Distribution | None
    noise: Distribution | None
    seed: int


def is_compiled() -> bool:
    return any(Path(sweep_blocks.stats.cache_path).glob("sweeps.sweep_blocks*.nbc"))  # type: ignore[attr-defined]


def history(
    reports: Reports,
    settings: FusionSettings | None = None,
    *,
    method: Method = "gibbs+ema",
    distributions: Distributions = "robust",
    rounds: int = 8,
    length: int | None = None,
    step: Distribution | None = None,
    noise: Distribution | None = None,
    seed: int = 0,
) -> History:
    """Infer what really happened, from all the reports at once. They may come in any order.

    `distributions="paper"` selects Poisson steps, exponential lags and Gaussian or p-correct noise. `rounds`
    is how often the parameters are relearned. `length` is a prior on the number of updates of each entity.
    `step` and `noise` are frozen distributions from `scipy.stats`: with either, a particle filter finds
    the numbers.
    """
    if method not in ("gibbs+ema", "gibbs", "ema") or distributions not in ("robust", "paper"):
        raise ValueError("method is gibbs+ema, gibbs or ema, and distributions is robust or paper")
    if None in reports.source or not np.isfinite(np.asarray(reports.time)).all():
        raise ValueError("each report needs a source and a finite time")
    settings = settings or FusionSettings()
    options = _Options(method, distributions == "paper", rounds, length or 0, step, noise, seed)
    parts = []
    mapping, done = np.full(len(reports), -1), 0
    for attribute, rows in by_attribute(reports).items():
        if part := _attribute_history(select(reports, rows), attribute, settings.of(attribute), options):
            mapping[rows] = np.where(part.mapping < 0, -1, part.mapping + done)
            done += len(part.updates)
            parts.append(part)
    updates = Reports(
        [entity for part in parts for entity in part.updates.entity],
        [None] * done,
        [value for part in parts for value in part.updates.value],
        np.concatenate([[], *(part.updates.time for part in parts)]),
        [attribute for part in parts for attribute in part.updates.attribute or ()],
    )
    return History(
        updates,
        np.concatenate([[], *(part.deviation for part in parts)]),
        np.concatenate([[], *(part.confidence for part in parts)]),
        mapping,
        [source for part in parts for source in part.sources],
        sum(part.log_likelihood for part in parts),
    )


def _attribute_history(
    reports: Reports, attribute: str, settings: AttributeSettings, options: _Options
) -> History | None:
    book = Codebook(reports, settings)
    everything = book.track(reports)
    track, stands_for = _usable(everything, len(reports), book, settings)
    if not len(track.time):
        return None
    # Whole numbers that move by listed steps, such as scores, are as discrete as labels.
    counted = book.numeric and bool(settings.steps) and not settings.max_rate and not (track.value % 1).any()
    counted &= not (options.step or options.noise)
    discrete = counted or not book.numeric
    entities, entity = np.unique(track.entity, return_inverse=True)
    sources, source = np.unique(track.source, return_inverse=True)
    values, value = np.unique(track.value, return_inverse=True)
    coded = Track(
        entity, track.time, value.astype(np.float64) if discrete else track.value, source, track.row
    )
    names = [name or "" for name in book.sources.spell(sources)]

    if not book.numeric:
        coded = unify_spellings(coded, book.decode(values))
    problem = pose(coded, discrete, options.paper, 1 if settings.static else options.length, settings)
    tables = LabelTables(problem, book.decode(values), settings) if discrete else None
    scores = search(problem, tables, _groups(names, settings), options.method, options.rounds, options.seed)
    filtered = not discrete and bool(options.step or options.noise)
    if discrete and not (options.paper or settings.transitions or settings.steps or settings.static):
        heed_polls(problem)
    if filtered:
        refilter(problem, options.step, options.noise, options.seed)

    z, told_rows = published(problem, snap=not filtered and not options.paper)
    mapping = np.full(len(reports) + 1, -1)
    mapping[problem.told.row] = told_rows
    spelled = book.decode(values[z.value.astype(np.int64)] if discrete else z.value)
    count, solved = len(spelled), problem.updates[z.row]
    unknown = np.full(count, np.nan)
    return History(
        Reports(
            book.entities.spell(entities[z.entity]), [None] * count, spelled, z.time, [attribute] * count
        ),
        unknown if discrete else np.sqrt(solved["variance"]),
        solved["confidence"] if discrete else unknown,
        mapping[stands_for],
        source_fits(problem, names, attribute),
        float(scores.sum()),
    )


def _usable(track: Track, rows: int, book: Codebook, settings: AttributeSettings) -> tuple[Track, Integers]:
    """The reports that count, and for each input row the row that counts for it, or -1.

    Of a source's reports at one instant the last corrects the others. Fixed facts have but one instant.
    """
    if settings.static:
        track = track._replace(time=track.time[np.searchsorted(track.entity, track.entity)])
    track = track.take(np.lexsort((track.source, track.time, track.entity)))
    last = np.roll(run_starts(track.entity, track.time, track.source), -1)
    final = track.take(np.flatnonzero(last)[np.cumsum(last) - last])
    stands_for = np.full(rows, -1)
    stands_for[track.row] = np.where(final.value == track.value, final.row, -1)
    shadows = [book.sources[name] for name in settings.shadow_sources if name in book.sources]
    return track.take(last & ~np.isnan(track.value) & ~np.isin(track.source, shadows)), stands_for


def _groups(names: list[str], settings: AttributeSettings) -> Integers:
    declared = {name: len(names) + index for index, group in enumerate(settings.groups) for name in group}
    return np.array([declared.get(name, index) for index, name in enumerate(names)])
