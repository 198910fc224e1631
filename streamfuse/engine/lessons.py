"""What a new report teaches beside the other sources' latest: to the referee, the poll and the ratings."""

import math

from streamfuse.engine.layout import COUNTED, OUTLIER, SHADOW, STUCK, Scene
from streamfuse.engine.referee import judge, spin
from streamfuse.engine.roll import sends_only_changes
from streamfuse.engine.window.values import noise_of, wrong_share
from streamfuse.kinds.geometry import distance, moved, offset
from streamfuse.model.constants import (
    COLLAPSE,
    ECHO_BEATS,
    ENTITY_MEMORY,
    LABEL_MISTAKE,
    LEAST_JUDGE_VARIANCE,
    LEAST_PART,
    MEMORY,
    NEAR_BEATS,
    OUTLIER_CLIP,
    RATING_MEMORY,
    REPORTER_BLAME,
    RIGHT_WITHIN,
    STAYED,
    SURVEY_REPORTS,
    WENT,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.biases import learn_bias
from streamfuse.sources.copying import name_origin, witness
from streamfuse.sources.estimates import chance_within, estimate_reliability
from streamfuse.sources.means import NORMAL_SIZE, learn, restart, track
from streamfuse.sources.pairs import estimate_variance, learn_motion, learn_variance, staleness, surprise
from streamfuse.sources.records import NOBODY, WINDOW

ROUNDING = 1e-14
"""Numbers that differ by less than this share are equal."""


@kernel
def corrected(scene: Scene, stream: Record) -> complex:
    """The stream's value, less its bias."""
    if scene.attribute.is_label:
        return complex(stream.reports[0].value)
    return moved(scene.attribute, stream.reports[0].value, -complex(stream.bias))


@kernel
def window_share(scene: Scene) -> float:
    return float(scene.attribute.shares[WINDOW]) if scene.entity.length else 0.0


@kernel
def noise_in_units(scene: Scene, source: Record) -> float:
    """The deviation of a source's numbers, by the window and by the poll as the referee weighs them."""
    by_poll = scene.entity.spread.value * math.sqrt(source.variance) / NORMAL_SIZE
    by_window, share = scene.entity.scale * noise_of(source), window_share(scene)
    if not (by_poll and by_window and LEAST_PART < share < 1 - LEAST_PART):
        return float(by_window if share > 0.5 else by_poll)
    return float(by_poll * (by_window / by_poll) ** share)  # they may differ many times over


@kernel
def _compare(scene: Scene, stream: Record, other: Record, learning: bool) -> None:
    """Learn from a new report and another source's latest."""
    entity, attribute, is_counted = scene.entity, scene.attribute, stream.standing == COUNTED
    source, partner = scene.sources[stream.source], scene.sources[other.source]
    gap = distance(attribute, corrected(scene, stream), corrected(scene, other))
    if not attribute.is_label:
        if is_counted and gap > ROUNDING * abs(entity.value.real) * entity.has_fraction:
            track(entity.spread, gap)
        if entity.spread.value == 0:
            return
        gap /= entity.spread.value
    if not learning:
        return
    age = abs(stream.heard - other.heard)
    stale = staleness(attribute, entity, age)
    variance = source.variance + partner.variance + stale
    slope, information = surprise(attribute, gap, variance)
    blame = REPORTER_BLAME if is_counted else 1.0
    learn_variance(source, blame * slope, blame * information, variance)
    if is_counted:
        learn_variance(partner, slope, information, variance)
    if is_counted and stale > 0:
        learn_motion(attribute, entity, slope, information, stale / variance, age)


@kernel
def _compare_held(scene: Scene, stream: Record, other: Record) -> None:
    """A source that sends only changes stands by each label until its next. So it is compared at a moment
    while it held its last one, which counts by how long that was."""
    source, partner, before = scene.sources[stream.source], scene.sources[other.source], stream.reports[1]
    lasted = stream.reports[0].time - before.time
    moment = before.time + spin(scene.entity) * lasted - stream.skew + other.skew
    for slot in range(other.held):
        if other.reports[slot].time <= moment:
            variance, weight = (
                source.variance + partner.variance,
                min(lasted / scene.entity.beat, OUTLIER_CLIP),
            )
            gap = distance(scene.attribute, before.value, other.reports[slot].value)
            slope, information = surprise(scene.attribute, gap, variance)
            learn_variance(source, weight * slope, weight * information, variance)
            learn_variance(partner, weight * slope, weight * information, variance)
            return


@kernel
def _compare_with_another(scene: Scene, stream: Record, learning: bool) -> None:
    """The partner is of another family, and most often a fresh one, since those decide the poll."""
    count, family = scene.work.voters, scene.sources[stream.source].family
    place, holds = int(spin(scene.entity) ** 3 * count), sends_only_changes(scene, stream)
    for _ in range(count):
        other, place = scene.streams[scene.votes[place].stream], place + 1 if place + 1 < count else 0
        if (holds or other.standing == COUNTED) and scene.sources[other.source].family != family:
            if not holds:
                _compare(scene, stream, other, learning)
            elif learning and scene.entity.beat:
                _compare_held(scene, stream, other)
            return


@kernel
def _learn_size(mean: Record, sample: float, unit: float, weight: float) -> None:
    """A fault can be of any size, so what it leaves in a mean is dropped, and not just faded."""
    if abs(mean.value) > COLLAPSE * max(abs(sample), unit):
        restart(mean, sample, 1.0)
    learn(mean, sample, weight, RATING_MEMORY)


@kernel
def _rate(scene: Scene, stream: Record, was_outlier: bool, weight: float) -> None:
    entity, source = scene.entity, scene.sources[stream.source]
    if scene.work.voters < 1 + (stream.standing != SHADOW):  # there is nobody to compare it with
        return
    learn(source.skew, stream.skew - stream.behind, weight, ENTITY_MEMORY)
    learn(source.stuck, stream.standing == STUCK, weight, ENTITY_MEMORY)
    if stream.beat.samples:
        _learn_size(source.beat, stream.beat.value, 0.0, weight)
    if entity.length and source.lag.samples:
        learn(source.lateness, source.lag.value - entity.least_delay, weight, ENTITY_MEMORY)
    wrong = window_share(scene) * wrong_share(source)
    if scene.attribute.is_label:
        by_poll = source.variance / (1 + source.variance)  # which takes lateness for error
        right = 1 - min(wrong + (1 - window_share(scene)) * by_poll, by_poll)
    else:
        noise, unit = noise_in_units(scene, source), max(entity.scale, entity.spread.value)
        bias = stream.offset.mean.real if was_outlier else stream.bias.real
        right = (1 - wrong) * chance_within(RIGHT_WITHIN * unit, noise, bias) if noise else 1.0
        _learn_size(source.error, noise, unit, weight)
        _learn_size(source.offset, bias, unit, weight)
        _learn_size(source.unit, unit, unit, weight)
    learn(source.agreed.right, 0.0 if was_outlier else right, weight, RATING_MEMORY)
    estimate_reliability(source, scene.attribute)


@kernel
def _let_judge(scene: Scene, stream: Record, gap: float) -> None:
    """However often a source speaks, and however many copy it, it has one voice before the referee."""
    entity, source = scene.entity, scene.sources[stream.source]
    variance = source.variance + LEAST_JUDGE_VARIANCE
    voice = stream.share * (min(gap / entity.beat, 1.0) if entity.beat else 1.0)
    judge(scene, corrected(scene, stream), variance, voice)


@kernel
def learn_from_report(scene: Scene, stream: Record, gap: float, was_outlier: bool, learning: bool) -> None:
    """After the fence is drawn, while the estimates are still the old ones. `gap` is the time since its last.

    The first to tell of a crash is an outlier for a moment. So a source is blamed only if its last
    report stayed one.
    """
    entity, attribute, source = scene.entity, scene.attribute, scene.sources[stream.source]
    if learning and stream.standing == COUNTED and not attribute.is_label:
        _let_judge(scene, stream, gap)
    if was_outlier or stream.standing != OUTLIER:
        _compare_with_another(scene, stream, learning)
    if not attribute.is_label:
        away = offset(attribute, stream.reports[0].value, entity.value)
        learn_bias(entity, stream, away - scene.work.centre, stream.standing == COUNTED)
    sampled = 1 if source.reports < MEMORY else SURVEY_REPORTS  # a well-known source is rated on a sample
    if learning and spin(entity) * sampled < 1:
        _rate(scene, stream, was_outlier, sampled)


@kernel
def _least_distance(scene: Scene, other: Record, value: complex, time: float) -> float:
    least = distance(scene.attribute, other.reports[0].value, value)
    for slot in range(1, other.held):
        gap = distance(scene.attribute, other.reports[slot].value, value)
        beats = NEAR_BEATS if gap else ECHO_BEATS
        least = min(least, gap) if other.reports[slot].until >= time - beats * scene.entity.beat else least
    return least


@kernel
def look_for_copies(scene: Scene, index: int) -> None:
    """If the stream's last report but one was a mistake, note who else made it.

    A mistake is a blip: the source went out and came back, while two others stayed near where it came
    back to.
    Being outvoted proves nothing, since copiers may be the majority.
    """
    stream, attribute = scene.streams[index], scene.attribute
    now, blip, before = stream.reports[0], stream.reports[1], stream.reports[2]
    back, moved_on = distance(attribute, blip.value, now.value), distance(attribute, before.value, now.value)
    if (
        stream.held < 3
        or blip.until > blip.time
        or moved_on >= max(back, distance(attribute, before.value, blip.value))
    ):
        return
    stayed = went = 0
    for vote in scene.votes[: scene.work.voters]:
        other = scene.streams[vote.stream]
        vote.weight = _least_distance(scene, other, blip.value, blip.time)
        went += 0 < vote.weight < back * WENT
        stayed += distance(attribute, other.reports[0].value, now.value) < STAYED * vote.weight
    evidence = LABEL_MISTAKE if attribute.is_label else 1.0
    if stayed >= 2 and stayed > 2 * went:
        for vote in scene.votes[: scene.work.voters]:
            witness(
                scene.sources, stream.source, scene.streams[vote.stream].source, vote.weight == 0, evidence
            )
        source, was_independent = scene.sources[stream.source], not scene.sources[stream.source].has_family
        name_origin(scene.sources, stream.source)
        if was_independent and source.copies != NOBODY:  # each has looked precise beside the other
            for member in (source, scene.sources[source.copies], scene.sources[source.family]):
                restart(member.log_variance, member.log_variance.prior, 1.0)
                restart(member.noise, member.noise.prior, 1.0)
                estimate_variance(member)
