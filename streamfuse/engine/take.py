"""One report's way through the engine, for a value that changes."""

import math

from streamfuse.engine.clock import advance, correct_clocks, start_afresh, was_misdated
from streamfuse.engine.fence import draw_fence
from streamfuse.engine.hold import hold_late, hold_newest
from streamfuse.engine.layout import OUTLIER, STUCK, Scene
from streamfuse.engine.lessons import learn_from_report, look_for_copies
from streamfuse.engine.poll import take_poll
from streamfuse.engine.referee import ESTIMATORS, decide, keep_earlier, settle_split
from streamfuse.engine.roll import call_roll
from streamfuse.engine.survey import is_survey_due, survey
from streamfuse.engine.window.align import align, lone_author, read_window
from streamfuse.engine.window.edit import take_out
from streamfuse.model.jit import kernel
from streamfuse.sources.labels import learn_label
from streamfuse.sources.records import NOBODY, POLL, WINDOW


@kernel
def _begin(scene: Scene, value: complex) -> None:
    entity = scene.entity
    entity.value = entity.poll_mean = value
    for estimator in ESTIMATORS:
        entity.estimates[estimator] = entity.earlier[estimator] = value


@kernel
def _run_ema(scene: Scene, index: int, has_changed: bool, learning: bool) -> None:
    """Map the stream's new report. If the newest update rests on one other source, map that one again too."""
    entity, stream = scene.entity, scene.streams[index]
    if entity.scale == 0 or entity.pace == 0:  # most sources have yet to change, so steps have no unit
        entity.length = 0
        return
    source = scene.sources[stream.source]
    is_echo = stream.share < 1 and source.family != stream.source
    for turn in range(2):
        chosen = lone_author(scene) if turn else index if has_changed and not is_echo else NOBODY
        if chosen != NOBODY and (turn == 0 or chosen != index):
            align(scene, chosen, learning and turn == 0)
    if source.is_shadow:  # it has been rated, and must leave no trace
        take_out(scene, index)


@kernel
def refresh(scene: Scene, index: int, has_changed: bool, elapsed: float, gap: float, learning: bool) -> None:
    """Decide the entity's value after this stream has spoken.

    `gap` is NaN unless it has a new report to learn from.
    """
    entity, stream = scene.entity, scene.streams[index]
    call_roll(scene)
    if scene.work.voters and not entity.has_value:
        _begin(scene, scene.streams[scene.votes[0].stream].reports[0].value)
    entity.has_value = scene.work.voters > 0
    if not entity.has_value:
        return
    if is_survey_due(scene, stream):
        survey(scene)
    if stream.behind > entity.least_beat:
        correct_clocks(scene)
    keep_earlier(entity)
    was_outlier = stream.standing in (OUTLIER, STUCK)
    draw_fence(scene, index if has_changed else NOBODY, learning)
    if not math.isnan(gap):
        learn_from_report(scene, stream, gap, was_outlier, learning)
        if learning and has_changed:
            look_for_copies(scene, index)
    window, poll = entity.estimates[WINDOW], entity.estimates[POLL]
    take_poll(scene, elapsed)
    _run_ema(scene, index, has_changed, learning and not math.isnan(gap))
    read_window(scene)
    decide(scene)
    if scene.attribute.is_label and learning:
        settle_split(scene, scene.sources[stream.source], window, poll)


@kernel
def take(scene: Scene, index: int, stamp: float, value: complex, learning: bool) -> bool:
    """Take a report that is no duplicate. Returns whether it is its stream's newest."""
    entity, stream = scene.entity, scene.streams[index]
    source, has_value = scene.sources[stream.source], not math.isnan(value.real)
    if stamp < stream.reports[0].until and was_misdated(stream, stamp):
        start_afresh(scene, stream)
        stream.reports[0].until = -math.inf
    is_newest, gap, elapsed = stamp >= stream.reports[0].until, math.nan, 0.0
    if not is_newest:
        if not hold_late(scene, index, stamp, value):
            scene.ledger.late += 1
            return False
        has_changed = True
    else:
        if source.is_shadow:  # it does not move the entity's clock
            stream.heard, gap = stamp, 0.0 if has_value else math.nan
        else:
            gap = stamp - stream.reports[0].until if has_value else math.nan
            elapsed = advance(entity, stream, stamp)
        has_changed = hold_newest(scene, index, stamp, value)
    if has_value and scene.attribute.is_label and has_changed and learning:
        learn_label(scene.attribute, scene.labels, value.real)
    refresh(scene, index, has_changed, elapsed, gap, learning)
    return bool(is_newest)
