"""The referee: learns, by attribute, how far to go with the window, the poll and the smoothed poll."""

import math

from streamfuse.engine.layout import COUNTED, NO_ESTIMATE, Scene
from streamfuse.kinds.geometry import distance, moved, offset
from streamfuse.model.centre import lower_median
from streamfuse.model.constants import (
    EARLIER_BEATS,
    LEAST_PROBES,
    MEMORY,
    OUTLIER_CLIP,
    PRECISION,
    SHARPNESS,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.means import learn
from streamfuse.sources.records import POLL, SMOOTHED, WINDOW

ESTIMATORS = (WINDOW, POLL, SMOOTHED)


@kernel
def spin(entity: Record) -> float:
    """A number from 0 to 1 that is spread evenly over an entity's reports, in place of a random one."""
    return float(entity.turns * 0.6180339887498949 % 1.0)


@kernel
def keep_earlier(entity: Record) -> None:
    """About once a beat, put the standing estimates by for later reports to judge."""
    if entity.time >= entity.earlier_until:
        for estimator in ESTIMATORS:
            entity.earlier[estimator] = entity.estimates[estimator]
        entity.earlier_until = entity.time + EARLIER_BEATS * entity.beat * (0.5 + spin(entity))


@kernel
def share_out(attribute: Record) -> None:
    """Exponential weights, which sharpen as the evidence grows. Until there is any, the poll has it all."""
    losses = (
        attribute.window_loss.value,
        attribute.poll_loss.value,
        attribute.smoothed_loss.value,
    )
    least, total = min(losses), 0.0
    if max(losses) == 0:
        return
    evidence = min((attribute.poll_loss.weight + attribute.poll_loss.peer_weight) / MEMORY, 1.0)
    sharpness = SHARPNESS * math.sqrt(evidence) / (least + 1e-9 * max(losses))
    for estimator in ESTIMATORS:
        attribute.shares[estimator] = math.exp(-min(sharpness * (losses[estimator] - least), 50.0))
        total += attribute.shares[estimator]
    for estimator in ESTIMATORS:
        attribute.shares[estimator] /= total


@kernel
def _add_regrets(scene: Scene, estimates: Record, value: complex, unit: float, reach: float) -> None:
    """Add to `keys` how much further each estimate is from the value than the nearest one."""
    attribute = scene.attribute
    errors = (
        distance(attribute, value, estimates[WINDOW]),
        distance(attribute, value, estimates[POLL]),
        distance(attribute, value, estimates[SMOOTHED]),
    )
    for estimator in ESTIMATORS:
        scene.keys[estimator] += min((errors[estimator] - min(errors)) / unit, reach)


@kernel
def judge(scene: Scene, value: complex, variance: float, voice: float) -> None:
    """Score the estimates against a number that they have not seen, whose variance is in squared spreads."""
    entity, attribute, unit = scene.entity, scene.attribute, scene.entity.spread.value
    if unit == 0:
        return
    reach = OUTLIER_CLIP * (1 + math.sqrt(variance))
    scene.keys[WINDOW] = scene.keys[POLL] = scene.keys[SMOOTHED] = 0.0
    _add_regrets(scene, entity.estimates, value, unit, reach)
    _add_regrets(scene, entity.earlier, value, unit, reach)
    learn(attribute.window_loss, scene.keys[WINDOW] / variance, voice)
    learn(attribute.poll_loss, scene.keys[POLL] / variance, voice)
    learn(attribute.smoothed_loss, scene.keys[SMOOTHED] / variance, voice)
    share_out(attribute)


@kernel
def settle_split(scene: Scene, source: Record, window: complex, poll: complex) -> None:
    """Judge labels, given those that the window and the poll named before this source's report.

    Whichever comes round to the other's label was wrong for as long as they differed. But the poll was late
    by this source's lag at most, and before that the window had only guessed.
    """
    entity, attribute = scene.entity, scene.attribute
    if window == entity.estimates[WINDOW] and poll == entity.estimates[POLL]:
        return
    lasted, entity.split_at = entity.time - entity.split_at, entity.time
    window_yields, poll_yields = entity.estimates[WINDOW] == poll, entity.estimates[POLL] == window
    if window != poll and window_yields != poll_yields and entity.beat and source.lag.samples > LEAST_PROBES:
        lasted = min(max(lasted, 0.0), OUTLIER_CLIP * entity.beat)
        lag = max(source.lag.value - entity.least_delay, 0.0)
        late = min(lasted, lag) * poll_yields
        learn(attribute.window_loss, (lasted - late) / entity.beat)
        learn(attribute.poll_loss, late / entity.beat)
        learn(attribute.smoothed_loss, late / entity.beat)
        share_out(attribute)


@kernel
def _decide_label(scene: Scene) -> None:
    entity, shares, is_allowed = scene.entity, scene.attribute.shares, False
    for vote in scene.votes[: scene.work.voters]:
        is_allowed |= (
            scene.streams[vote.stream].standing == COUNTED and vote.offset == entity.estimates[WINDOW].real
        )
    if not is_allowed:
        entity.estimates[WINDOW], entity.window_variance = entity.estimates[POLL], NO_ESTIMATE
    entity.value = entity.estimates[WINDOW if shares[WINDOW] > 0.5 else POLL]


@kernel
def _rounded(scene: Scene, blend: float) -> complex:
    """The value at this offset: a source's own if that is as good, and whole if all reports have been."""
    entity, attribute = scene.entity, scene.attribute
    nearest, least = scene.votes[0], math.inf
    for vote in scene.votes[: scene.work.voters]:
        if scene.streams[vote.stream].standing == COUNTED and abs(vote.offset.real - blend) < least:
            nearest, least = vote, abs(vote.offset.real - blend)
    stream = scene.streams[nearest.stream]
    step = blend - nearest.offset.real
    if abs(step) <= PRECISION * (entity.scale or entity.spread.value) + 1e-15 * abs(blend):
        return complex(stream.reports[0].value)
    return moved(attribute, stream.reports[0].value, complex(step if entity.has_fraction else round(step, 0)))


@kernel
def decide(scene: Scene) -> None:
    """Blend the estimates into the entity's value. None may leave the range of the reports that count."""
    entity, attribute = scene.entity, scene.attribute
    if attribute.is_label:
        _decide_label(scene)
        return
    low, high, blend = math.inf, -math.inf, 0.0
    for vote in scene.votes[: scene.work.voters]:
        if scene.streams[vote.stream].standing == COUNTED:
            low, high = min(low, vote.offset.real), max(high, vote.offset.real)
    reach = scene.work.radius
    if not low - reach <= offset(attribute, entity.estimates[WINDOW], entity.value).real <= high + reach:
        entity.estimates[WINDOW] = entity.estimates[POLL]  # it has followed a report that does not count
    for estimator in ESTIMATORS:
        away = min(max(offset(attribute, entity.estimates[estimator], entity.value).real, low), high)
        entity.estimates[estimator] = moved(attribute, entity.value, complex(away))
        blend += attribute.shares[estimator] * away
        scene.keys[estimator], scene.weights[estimator] = away, attribute.shares[estimator]
    if not entity.has_fraction:  # halfway between two scores is no score
        blend = lower_median(scene.keys, scene.weights, len(ESTIMATORS))
    entity.value = _rounded(scene, min(max(blend, low), high))
