"""Fills the lattice for one stream: how well each report fits each update, and each gap between two.

Every score is a density in value and in time. The chance that the source reports at all is common to
them, and
is left out.
"""

import math

from streamfuse.engine.layout import Scene
from streamfuse.engine.roll import source_of
from streamfuse.engine.window.values import (
    change_density,
    level_of,
    noise_of,
    report_density,
    stray_density,
    wrong_share,
)
from streamfuse.kinds.geometry import size
from streamfuse.model.constants import (
    LABEL_JUNK,
    LEAST_JITTER,
    LEAST_LEAD,
    LEAST_MISS,
    LEAST_STEP,
    NEGLIGIBLE,
)
from streamfuse.model.densities import lag_density, lag_survival, wide_student
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.lags import delay_of, jitter_of


@kernel
def update_rate(scene: Scene) -> float:
    return float(1 / (max(scene.attribute.interval.value, LEAST_STEP) * scene.entity.pace))


@kernel
def _miss_of(source: Record) -> float:
    return min(max(source.miss.value, LEAST_MISS), 1 - LEAST_MISS)


@kernel
def _unreported(source: Record, pace: float, age: float) -> float:
    """The chance that this source has not told of an update of this age: it missed it, or is still to."""
    miss = _miss_of(source)
    return miss + (1 - miss) * lag_survival(age - delay_of(source), jitter_of(source, pace))


@kernel
def score_skips(scene: Scene, source: Record, first: int) -> None:
    """The costs of passing over each update, and of not having reached it yet."""
    entity, work = scene.entity, scene.work
    for place in range(first // 2, entity.length):
        update = entity.updates[place]
        work.skip[2 * place + 1] = 1 - update.belief * (1 - _miss_of(source))
        work.trail[2 * place + 1] = 1 - update.belief * (
            1 - _unreported(source, entity.pace, entity.time - update.time)
        )


@kernel
def _still_unconfirmed(scene: Scene, index: int, happened: float, told: float) -> float:
    """The chance that no other source has told of an update by now, given that none had when this one did."""
    entity, chance = scene.entity, 1.0
    for vote in scene.votes[: scene.work.voters]:
        source = source_of(scene, vote)
        if vote.stream != index and (vote.share == 1 or source.family == scene.streams[vote.stream].source):
            chance *= _unreported(source, entity.pace, entity.time - happened) / _unreported(
                source, entity.pace, told - happened
            )
            if chance < NEGLIGIBLE:
                break
    return chance


@kernel
def _before(lead: float, blur: float) -> float:
    """The chance that one moment came before another, if it seems to by `lead`, give or take `blur`."""
    return 0.5 + 0.5 * lead / math.sqrt(lead * lead + blur * blur)


@kernel
def _gap_density(scene: Scene, place: int, level: complex, doubt: float) -> float:
    """Of a new update with this level, just before the one at `place`."""
    mean, variance = scene.work.mean, scene.work.variance
    density = change_density(scene, mean[place - 1], level, variance[place - 1] + doubt)
    if place < scene.entity.length:  # two steps then stand in place of one
        density *= change_density(scene, level, mean[place], variance[place] + doubt)
        density /= (
            change_density(scene, mean[place - 1], mean[place], variance[place - 1] + variance[place])
            + 1e-300
        )
    return density


@kernel
def score_report(scene: Scene, index: int, slot: int, row: int, first: int) -> None:
    """Fill one row of `arrive` and `again`, for the states from `first` on."""
    entity, work, stream, is_label = scene.entity, scene.work, scene.streams[index], scene.attribute.is_label
    source, report = scene.sources[stream.source], stream.reports[slot]
    level, doubt = level_of(scene, stream, report), wrong_share(source) if is_label else noise_of(source) ** 2
    told, jitter, rate = report.time - stream.skew, jitter_of(source, entity.pace), update_rate(scene)
    seen, stray = told - delay_of(source), stray_density(scene, level)
    junk = wrong_share(source) * stray * rate * (LABEL_JUNK if is_label else 1.0)
    for state in range(first, 2 * entity.length + 1):  # junk leaves the mapping where it was
        work.again[row, state], work.is_junk[row, state] = junk, True
    for place in range(first // 2, entity.length):
        update, density = (
            entity.updates[place],
            report_density(scene, source, level, work.mean[place], work.variance[place]),
        )
        work.arrive[row, 2 * place + 1] = (
            update.belief * density * lag_density(seen - update.time, jitter, work.blur[place])
        )

    # A report in a gap is the first on a new update, which then happened just before it.
    wait = max(min(jitter, entity.first_wait), LEAST_JITTER * entity.pace)
    happened, news = seen - wait, rate * max(source.lead.value, LEAST_LEAD)
    if told < entity.time:
        news *= _still_unconfirmed(scene, index, happened, told)
    after_own = own_step = 0.0
    if row:  # the report before it may be in the same gap
        previous = stream.reports[slot + 1]
        after_own = _before(previous.time - report.time, 2 * wait)
        own_step = change_density(scene, level_of(scene, stream, previous), level, 2 * doubt)
    start, since = (first + 1) // 2, 0.0
    if start:
        since = _before(entity.updates[start - 1].time - happened, wait + work.blur[start - 1])
    for place in range(start, entity.length + 1):
        state, until = 2 * place, 1.0
        if place < entity.length:
            until = _before(entity.updates[place].time - happened, wait + work.blur[place])
        if place == 0 and entity.length:  # this gap stands for all that is older than the window
            density = stray if is_label else wide_student(size(level - work.mean[0]), 1.0)
            work.again[row, 0] += rate * lag_survival(seen - entity.updates[0].time, jitter) * density
            work.arrive[row, 0] = work.again[row, 0]
        else:
            work.arrive[row, state] = (
                news
                * max(until - since, 0.0)
                * (_gap_density(scene, place, level, doubt) if place else stray)
            )
            created = news * max(until - after_own, 0.0) * own_step
            work.again[row, state], work.is_junk[row, state] = junk + created, junk > created
        since = until
