"""One attribute's reports with the current mappings and parameters, and the first guess at both."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamfuse.analysis import baselines
from streamfuse.analysis.columns import Flags, Floats, Integers, Track, group_medians, run_starts
from streamfuse.analysis.history.records import ENTITY, REPORT, STREAM, UPDATE, Model, PairTable, Records
from streamfuse.analysis.history.sweeps import crude_slots
from streamfuse.engine.settings import AttributeSettings
from streamfuse.model.constants import BIAS_SAMPLES

ONE_OFFS = 6  # reports an update, as a first guess where each source reports once
SMALLEST_SCALE = 1e-100  # its square is still a number
NO_TABLE = PairTable(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))


@dataclass
class Problem:
    told: Track
    """The reports as they came, in the order of `reports`. Entities and sources are numbered from 0."""
    reports: Records
    model: Model
    updates: Records
    """Z, entity after entity."""
    stream_entity: Integers
    stream_source: Integers
    start: Floats
    """By entity: the time of its first report, from which the kernels count."""
    span: Floats
    spacing: float
    """Typical seconds between a source's reports."""
    bias: Floats
    """By stream."""
    miss: Floats

    @property
    def lengths(self) -> Integers:
        return np.array(self.model.entities["updates"])

    @property
    def update_entity(self) -> Integers:
        return np.repeat(np.arange(len(self.start)), self.lengths)

    @property
    def mapping(self) -> Integers:
        """For each report that is no stray, its row of `updates`."""
        lengths = self.lengths
        return np.array((np.cumsum(lengths) - lengths)[self.told.entity] + self.reports["slot"] - 1)

    @property
    def voting(self) -> Flags:
        """The reports that count toward their update: a stream's first, or in the paper's model all."""
        voting = ~self.reports["stray"]
        if not self.model.paper:
            rows = self.reports[["stream", "slot"]][voting]
            voting[voting] = run_starts(rows["stream"], rows["slot"])
        return np.array(voting)

    @cached_property
    def alone(self) -> Flags:
        """The streams that nothing can be checked against, and so are taken at their word."""
        return np.array(np.bincount(self.stream_entity)[self.stream_entity] == 1)

    def by_stream(self, figures: Floats | Flags) -> Floats:
        return np.bincount(self.reports["stream"], figures, len(self.bias)).astype(np.float64)

    def pooled(self, sums: Floats, counts: Floats, prior: float, strength: float = 10.0) -> Floats:
        """Each stream's mean, drawn toward its source's, which is drawn toward that of all sources."""
        overall = (sums.sum() + prior) / (counts.sum() + 1)
        source = self.stream_source
        mean = (np.bincount(source, sums) + 3 * overall) / (np.bincount(source, counts) + 3)
        return np.array((sums + strength * mean[source]) / (counts + strength))


def pose(track: Track, discrete: bool, paper: bool, length: float, settings: AttributeSettings) -> Problem:
    """`track` has values in all rows, and no source twice at one instant."""
    start = track.time[track.bounds()[:-1]]
    spacing = baselines.spacing(track)
    consensus = baselines.consensus(track, not discrete)
    lags = baselines.fixed_lags(track, consensus, not discrete)
    lags[np.bincount(track.source) < 10] = 0

    told = track.take(np.lexsort((track.source, track.entity)))
    opens = run_starts(told.entity, told.source)
    reports = np.zeros(len(opens), REPORT)
    reports["stream"] = np.cumsum(opens) - 1
    reports["time"], reports["value"] = told.time - start[told.entity], told.value
    reports["unchanged"] = ~opens & (np.diff(told.value, prepend=0) == 0)

    streams, entities = np.zeros(opens.sum(), STREAM), np.zeros(len(start), ENTITY)
    reports["slot"] = _first_slots(told._replace(time=told.time - lags[told.source]), reports["stream"])
    np.maximum.at(entities["updates"], told.entity, reports["slot"])
    span = track.time[track.bounds()[1:] - 1] - start
    entities["rate"] = entities["updates"] / (span + spacing)

    streams["lag"] = lags[told.source[opens]] + 0.25 * spacing
    streams["wild"], streams["vote"] = 0.1 if discrete else 0.02, 1
    streams["odds"], streams["stride"] = 2, 1.3
    rate = entities["rate"][told.entity[opens]]
    streams["stray_rate"], streams["revise_rate"] = 0.01 * rate, 0.01 * rate
    streams["repeat_rate"] = (0.001 + reports["unchanged"].mean()) * rate

    steps = np.array(list(settings.steps.items()), np.float64).reshape(-1, 2)
    sizes, weights = steps[:, 0].copy(), steps[:, 1] / steps[:, 1].sum()
    rate_limit = float(settings.max_rate or 0)
    model = Model(
        streams, entities, NO_TABLE, NO_TABLE, sizes, weights, rate_limit, float(length), discrete, paper
    )
    bias, miss = np.zeros(len(streams)), np.full(len(streams), 1 / 3)
    updates = np.zeros(0, UPDATE)
    problem = Problem(
        told,
        reports,
        model,
        updates,
        told.entity[opens],
        told.source[opens],
        start,
        span,
        spacing,
        bias,
        miss,
    )
    if not discrete:
        _guess_scales(problem, opens)
        if not paper:
            _guess_biases(problem, told.value - consensus.at(told.entity, told.time))
    return problem


def _first_slots(dated: Track, stream: Records) -> Integers:
    """A crude Z. Streams with one report never show where an update ends, so a number of them start one."""
    order = np.lexsort((dated.time, dated.entity))
    entity, time, stream = dated.entity[order], dated.time[order], stream[order]
    first = np.flatnonzero(run_starts(entity))[entity]
    once = np.cumsum((np.bincount(stream)[stream] == 1) & run_starts(entity, time))
    crude = crude_slots(entity, stream, time, stream.max() + 1)
    updates = np.cumsum(run_starts(entity, crude, (once - once[first]) // ONE_OFFS))
    return np.array(np.take(updates - updates[first] + 1, np.argsort(order)))


def _guess_scales(problem: Problem, opens: Flags) -> None:
    """From medians, which a minority of wild values does not move."""
    told, reports, entities = problem.told, problem.reports, problem.model.entities
    entity, count = told.entity, len(entities)

    def typical(sizes: Floats, rows: Flags, default: float | Floats) -> Floats:
        medians = group_medians(entity[rows], sizes[rows], count, np.divide(default, 1.5))
        return np.maximum(1.5 * medians, SMALLEST_SCALE)

    middle = group_medians(entity, told.value, count, 0.0)
    distance = np.abs(told.value - middle[entity])
    spread = typical(distance, distance > 0, np.abs(middle) + (middle == 0))
    change = np.abs(np.diff(told.value, prepend=0))
    entities["step"] = typical(change, ~opens & (change > 0), spread)
    spread = np.maximum(spread, entities["step"])

    order = np.lexsort((told.value, entity))
    gaps = np.diff(told.value[order], prepend=0)
    apart = (np.diff(entity, prepend=-1) == 0) & (gaps > 1e-9 * spread[entity])
    entities["quantum"] = entities["step"]
    np.minimum.at(entities["quantum"], entity[apart], gaps[apart])

    # A few reports always lie close to their own median, which says little of the next one.
    width = (2 + 40 / np.bincount(entity)[entity]) * spread[entity]
    reports["background"] = (
        entities["quantum"][entity] / (np.pi * width * (1 + (distance / width) ** 2)) + 1e-100
    )
    problem.model.streams["variance"] = (entities["step"][problem.stream_entity] / 4) ** 2


def _guess_biases(problem: Problem, offsets: Floats) -> None:
    """A stream that is steadily off by more than a step would seem wild, and its bias never be learned."""
    stream, count = problem.reports["stream"], len(problem.bias)
    middle = group_medians(stream, offsets, count, 0.0)
    scatter = group_medians(stream, np.abs(offsets - middle[stream]), count, 0.0)
    problem.bias = middle * (np.abs(middle) > 3 * scatter) * (np.bincount(stream) >= BIAS_SAMPLES)
    problem.reports["value"] -= problem.bias[stream]
