"""An entity's beat, scale and pace. Each is a median over its sources, which no minority can move."""

import math

from streamfuse.engine.layout import Scene
from streamfuse.engine.roll import sends_only_changes, source_of
from streamfuse.kinds.geometry import shortened
from streamfuse.model.centre import lower_median, middle_pair
from streamfuse.model.constants import (
    BIAS_SAMPLES,
    FIRST_LAG_SHARE,
    FIRST_WAIT,
    LEAD_WAIT,
    OUTLIER_CLIP,
    STALE_BEATS,
    SURVEY_REPORTS,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.lags import delay_of, jitter_of

BEAT, CHANGE, INTERVAL = range(3)
QUORUM = 3
"""Where most sources have spoken only once, so many others may set the scale."""


@kernel
def _median(scene: Scene, measure: int) -> float:
    """Over the sources that have had a chance to show it. Zero if too few have."""
    count, known = scene.work.voters, 0.0
    for place in range(count):
        stream = scene.streams[scene.votes[place].stream]
        usual = stream.beat if measure == BEAT else stream.change if measure == CHANGE else stream.interval
        samples = stream.interval.samples if measure == INTERVAL else stream.beat.samples
        scene.keys[place], scene.weights[place] = usual.value, scene.votes[place].share if samples else 0.0
        known += scene.weights[place]
    is_known = known >= min(QUORUM, count / 2) if measure == CHANGE else known > 0
    return lower_median(scene.keys, scene.weights, count) if is_known else 0.0


@kernel
def _survey_lags(scene: Scene) -> None:
    entity = scene.entity
    least_lag, haste, leads, lags = math.inf, 1e-300, 1e-300, 0.0
    for vote in scene.votes[: scene.work.voters]:
        source = source_of(scene, vote)
        if source.jitter.prior > 0:
            if source.lag.value < least_lag:
                least_lag, entity.least_delay = source.lag.value, source.lag.value - source.jitter.value
            reports = vote.share * (1 - source.miss.value)
            haste += reports / jitter_of(source, entity.pace)
            leads += reports * source.lead.value
            lags += (
                reports * source.lead.value * (delay_of(source) + FIRST_WAIT * jitter_of(source, entity.pace))
            )
    entity.first_wait = min(LEAD_WAIT / haste, entity.pace)
    entity.first_lag = max(lags / leads - entity.least_delay, 0.0) * FIRST_LAG_SHARE


@kernel
def is_survey_due(scene: Scene, stream: Record) -> bool:
    """New sources move the medians most, but among many each moves them little."""
    crowd = 1 + scene.work.voters // (2 * SURVEY_REPORTS)
    return bool(scene.entity.turns % (crowd if stream.beat.samples < BIAS_SAMPLES else SURVEY_REPORTS) == 0)


@kernel
def survey(scene: Scene) -> None:
    entity, count = scene.entity, scene.work.voters
    entity.beat, entity.scale, entity.pace = (
        _median(scene, BEAT),
        _median(scene, CHANGE),
        _median(scene, INTERVAL),
    )
    least_beat, longest_beat = math.inf, 0.0
    for place in range(count):
        stream = scene.streams[scene.votes[place].stream]
        scene.keys[place], scene.weights[place] = stream.offset.mean.real, scene.votes[place].share
        least_beat = min(least_beat, stream.beat.value or math.inf)
        longest_beat = max(longest_beat, math.inf if sends_only_changes(scene, stream) else stream.beat.value)
    lower, upper = middle_pair(scene.keys, scene.weights, count)
    entity.least_beat, entity.usual_offset = least_beat, min(max(lower, 0.0), upper)
    entity.patience = STALE_BEATS * longest_beat or math.inf
    entity.drift = shortened(entity.drift, OUTLIER_CLIP * entity.scale)
    if entity.pace > 0:
        _survey_lags(scene)
