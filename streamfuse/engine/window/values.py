"""The window's values, and how likely a report or a step is beside them.

A *level* is a number's offset from the entity's value, in scales, or else a label. The *doubt* of a level is
its variance, or the chance that the label is wrong.
"""

import math

from streamfuse.engine.layout import Scene
from streamfuse.kinds.geometry import offset, scaled, size
from streamfuse.model.constants import LEAST_NOISE, LEAST_STEP, MOST_NOISE, MOST_WRONG, OUTLIER_CLIP
from streamfuse.model.densities import junk_density, step_density, student
from streamfuse.model.jit import Record, kernel
from streamfuse.model.values import solve_values
from streamfuse.sources.labels import label_chance, other_label_chance, transition_chance


@kernel
def noise_of(source: Record) -> float:
    return min(max(source.noise.value, LEAST_NOISE), MOST_NOISE)


@kernel
def wrong_share(source: Record) -> float:
    return min(max(source.wrong.value, 1e-4), MOST_WRONG)


@kernel
def step_of(attribute: Record) -> float:
    return max(attribute.step.value, LEAST_STEP)


@kernel
def level_of(scene: Scene, stream: Record, report: Record) -> complex:
    if scene.attribute.is_label:
        return complex(report.value.real)
    away = offset(scene.attribute, report.value, scene.entity.value) - stream.bias
    return scaled(away, 1 / scene.entity.scale)


@kernel
def solve_window(scene: Scene, first: int) -> None:
    """Fill the `mean`, `variance` and `blur` of the updates from `first` on."""
    entity, work, attribute = scene.entity, scene.work, scene.attribute
    drift, variance = scaled(entity.drift, 1 / entity.scale), step_of(attribute) ** 2
    for place in range(first, entity.length):
        update = entity.updates[place]
        work.blur[place] = entity.pace / math.sqrt(update.time_weight)
        if attribute.is_label:
            work.mean[place], work.variance[place] = update.value.real, 1 - update.confidence
            continue
        work.reading[place] = scaled(offset(attribute, update.value, entity.value), 1 / entity.scale)
        work.precision[place], work.drift[place], work.step_variance[place] = update.weight, drift, variance
        if place > first:  # a step far out of the ordinary is a wide one, and drags no neighbour along
            surprise = size(work.reading[place] - work.reading[place - 1] - drift)
            doubt = 1 / work.precision[place] + 1 / work.precision[place - 1]
            work.step_variance[place] = max(variance, surprise**2 / OUTLIER_CLIP - doubt)
    if not attribute.is_label and first < entity.length:
        solve_values(work, first, entity.length)


@kernel
def stray_density(scene: Scene, level: complex) -> float:
    """Of a report that tells of nothing in the window."""
    if scene.attribute.is_label:
        return label_chance(scene.attribute, scene.labels, level.real)
    return junk_density(size(level))


@kernel
def report_density(scene: Scene, source: Record, level: complex, truth: complex, doubt: float) -> float:
    attribute, wrong = scene.attribute, wrong_share(source)
    if not attribute.is_label:
        return (1 - wrong) * student(size(level - truth), noise_of(source) ** 2 + doubt)
    if level == truth:
        return (1 - doubt) * (1 - wrong)
    mistaken = other_label_chance(attribute, scene.labels, level.real, truth.real, attribute.typo.value)
    return ((1 - doubt) * wrong + doubt) * mistaken


@kernel
def change_density(scene: Scene, before: complex, after: complex, doubt: float) -> float:
    """Of a true step between these two levels."""
    attribute = scene.attribute
    if attribute.is_label:
        usual = transition_chance(attribute, scene.labels, before.real, after.real)
        return usual + min(doubt, 1.0) * (label_chance(attribute, scene.labels, after.real) - usual)
    surprise = size(after - before - scaled(scene.entity.drift, 1 / scene.entity.scale))
    return step_density(surprise, step_of(attribute) ** 2 + doubt)
