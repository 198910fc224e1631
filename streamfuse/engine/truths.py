"""What a known truth teaches of values that change. It is set against what each source said at its time."""

import math

from streamfuse.engine.layout import Scene
from streamfuse.engine.referee import judge
from streamfuse.kinds.geometry import distance, offset, size
from streamfuse.model.constants import LEAST_JUDGE_VARIANCE, OVERDUE_BEATS, RATING_MEMORY, RIGHT_WITHIN
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.biases import calibration, learn_true_offset
from streamfuse.sources.estimates import estimate_reliability
from streamfuse.sources.means import learn
from streamfuse.sources.pairs import learn_variance, staleness, surprise

TRUTH_PAIRS = 8.0
"""A known truth teaches a source's variance as much as this many reports of other sources."""


@kernel
def _teach(scene: Scene, stream: Record, said: complex, age: float, truth: complex) -> None:
    entity, attribute, source = scene.entity, scene.attribute, scene.sources[stream.source]
    gap, unit = distance(attribute, said, truth), 1.0
    learn(
        source.judged.right,
        gap <= RIGHT_WITHIN * (unit if attribute.is_label else max(entity.scale, entity.spread.value)),
        1.0,
        RATING_MEMORY,
    )
    estimate_reliability(source, attribute)
    if not attribute.is_label:
        error = offset(attribute, said, truth)
        gap, unit = size(error - stream.calibration), entity.spread.value
        learn_true_offset(entity, stream, source, error)
        stream.calibration, stream.bias = calibration(stream, source), 0j
    if unit > 0:
        variance = source.variance + staleness(attribute, entity, age)
        slope, information = surprise(attribute, gap / unit, variance)
        learn_variance(source, TRUTH_PAIRS * slope, TRUTH_PAIRS * information, variance)


@kernel
def learn_from_truth(scene: Scene, time: float, truth: complex) -> None:
    entity = scene.entity
    if time >= entity.time and scene.work.voters:
        judge(scene, truth, LEAST_JUDGE_VARIANCE, TRUTH_PAIRS, True, False)
    for index in range(entity.streams):
        stream = scene.streams[index]
        for slot in range(0 if index == entity.truth else stream.held):
            report = stream.reports[slot]
            if report.time - stream.skew <= time:
                age = max(time - (report.until - stream.skew), 0.0)
                if age <= OVERDUE_BEATS * (stream.beat.value or math.inf):
                    _teach(scene, stream, report.value, age, truth)
                break
