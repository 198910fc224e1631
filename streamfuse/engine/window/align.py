"""One step of incremental EMA: take a stream's reports out, map them by Viterbi, and put them back."""

import math

from streamfuse.engine.layout import LIVE_REPORTS, NO_ESTIMATE, UPDATES, Scene
from streamfuse.engine.window.edit import count_in, find_update, insert_update, remove_update, take_out
from streamfuse.engine.window.lessons import learn_from_mapping, probe_lags
from streamfuse.engine.window.scores import score_report, score_skips
from streamfuse.engine.window.values import level_of, noise_of, solve_window, wrong_share
from streamfuse.kinds.geometry import moved, scaled, size
from streamfuse.model.constants import LABEL_WAYS, MEMORY, SURVEY_REPORTS
from streamfuse.model.densities import student_weight
from streamfuse.model.jit import Record, kernel
from streamfuse.model.mapping import BEFORE, sweep, trace
from streamfuse.sources.lags import guess_lag, jitter_of
from streamfuse.sources.records import NOBODY, POLL, WINDOW

CONTEXT = 2
"""Updates before those of interest that their values are smoothed with."""


@kernel
def _weight_of(scene: Scene, stream: Record, report: Record, state: int) -> float:
    source = scene.sources[stream.source]
    if scene.attribute.is_label:
        return math.log1p(LABEL_WAYS * (1 - wrong_share(source)) / wrong_share(source))
    variance = noise_of(source) ** 2
    if state % 2 == 0:
        return 1 / variance
    error = size(level_of(scene, stream, report) - scene.work.mean[state // 2])
    return max(student_weight(error, variance + scene.work.variance[state // 2]), 1e-6) / variance


@kernel
def _put_back(scene: Scene, index: int, live: int, start: int) -> None:
    entity, work, stream = scene.entity, scene.work, scene.streams[index]
    previous, created, was_empty = start, 0, entity.length == 0
    sureness = work.total[live, work.path[live - 1]]  # the posterior of the newest report's mapping
    last_gap = 2 * entity.length
    entity.unmapped_news = work.total[live, last_gap] if work.path[live - 1] < last_gap else 0.0
    for row in range(live):
        state, report = work.path[row], stream.reports[live - 1 - row]
        is_junk, previous = state == previous and work.is_junk[row, state], state
        if is_junk or (state == 0 and not was_empty):
            continue
        place, report.weight = state // 2 + created, _weight_of(scene, stream, report, state)
        if state % 2:
            entity.updates[place].belief = 1 - (1 - entity.updates[place].belief) * (1 - sureness)
        else:
            value = report.value.real * (1 + 1j) if scene.attribute.is_label else report.value
            insert_update(entity, place, value, sureness if row == live - 1 else max(sureness, 0.5))
            created += 1
        report.time_weight = (entity.pace / jitter_of(scene.sources[stream.source], entity.pace)) ** 2
        report.update = entity.updates[place].serial
        count_in(scene, entity.updates[place], index, report, 1)
    scene.ledger.updates_created += created


@kernel
def align(scene: Scene, index: int, learning: bool) -> None:
    entity, stream = scene.entity, scene.streams[index]
    source, live = scene.sources[stream.source], min(stream.held, LIVE_REPORTS)
    guess_lag(source, entity.pace)
    take_out(scene, index)
    while entity.length > UPDATES - LIVE_REPORTS:
        remove_update(entity, 0)
    is_due = source.lag.samples < MEMORY / 2 or entity.turns % SURVEY_REPORTS == 0
    if learning and is_due and entity.length > CONTEXT:
        probe_lags(scene, index)

    settled = find_update(entity, stream.settled)
    start = BEFORE if settled == NOBODY else 2 * settled + 1
    first, end = max(start, 0), 2 * entity.length + 1
    solve_window(scene, max(settled - CONTEXT, 0))
    score_skips(scene, source, first)
    for row in range(live):
        score_report(scene, index, live - 1 - row, row, first)
    sweep(scene.work, live, first, end, start)
    trace(scene.work, live, first, end, scene.keys[:0])
    scene.ledger.alignments += 1

    if learning and live == LIVE_REPORTS:
        learn_from_mapping(scene, stream, start)
    _put_back(scene, index, live, start)


@kernel
def lone_author(scene: Scene) -> int:
    """The stream on which the newest update rests alone, if there is one."""
    entity = scene.entity
    newest = entity.updates[max(entity.length - 1, 0)]
    if entity.length and newest.backers == 1 and newest.authors < entity.streams:
        stream = scene.streams[newest.authors]
        if stream.held and stream.reports[0].update == newest.serial:
            return int(newest.authors)
    return NOBODY


@kernel
def read_window(scene: Scene) -> None:
    """Set the window's estimate: the newest update, as far as it is believed to have happened."""
    entity, work, last = scene.entity, scene.work, scene.entity.length - 1
    if last < 0:
        entity.estimates[WINDOW], entity.window_variance = entity.estimates[POLL], NO_ESTIMATE
        return
    solve_window(scene, max(last - 1 - CONTEXT, 0))
    belief, before = (entity.updates[last].belief, last - 1) if last else (1.0, last)
    if scene.attribute.is_label:
        place = last if belief > 0.5 else before
        entity.estimates[WINDOW] = work.mean[place].real * (1 + 1j)
        is_newest = max(belief, 1 - belief) * (1 - entity.unmapped_news)
        entity.window_variance = 1 - is_newest * (1 - work.variance[place])
        return
    step = work.mean[last] - work.mean[before]
    level = work.mean[before] + scaled(step, belief)
    entity.estimates[WINDOW] = moved(scene.attribute, entity.value, scaled(level, entity.scale))
    entity.window_variance = min(work.variance[last] + belief * (1 - belief) * size(step) ** 2, 1e30)
