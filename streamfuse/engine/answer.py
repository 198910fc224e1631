"""From an entity's decided value to its record: who backs it, its status, and how sure it is."""

import math

from streamfuse.engine.corrections import taught_confidence, taught_half_width, taught_value
from streamfuse.engine.election import with_meaning
from streamfuse.engine.layout import (
    ALTERNATIVES,
    BACKERS,
    COUNTED,
    DISPUTED,
    OK,
    OUTLIER,
    SILENT,
    STALE,
    STUCK,
    UNCONFIRMED,
    UNPUBLISHED,
    Scene,
)
from streamfuse.engine.lessons import corrected, noise_in_units, window_share
from streamfuse.engine.sureness import half_width, label_confidence
from streamfuse.engine.window.values import noise_of
from streamfuse.kinds.geometry import distance, moved, offset
from streamfuse.model.constants import (
    AGREEMENT,
    DISPUTE,
    NEWS_CONFIDENCE,
    NEWS_WIDTH,
    PRECISION,
    SOFTNESS,
    UNNAMED_LABELS,
)
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import NOBODY

BACKS, UNCLEAR, DIFFERS = 0.0, 0.5, 1.0
"""A source's stance on the value."""
OVERRULED = 0.25
"""What is left of a label's weight, as an alternative, once the others have answered against it."""


@kernel
def _stance(scene: Scene, stream: Record, value: complex, doubt: float) -> float:
    attribute, source, entity = scene.attribute, scene.sources[stream.source], scene.entity
    gap = distance(attribute, stream.reports[0].value, value)
    if gap == 0 or attribute.is_label or stream.standing != COUNTED:
        return BACKS if gap == 0 else DIFFERS
    if attribute.is_static:
        is_near = gap / entity.scale <= abs(source.facts.bias) + AGREEMENT * source.facts.noise
        return BACKS if is_near else DIFFERS
    gap, noise = min(gap, distance(attribute, corrected(scene, stream), value)), noise_in_units(scene, source)
    if gap > AGREEMENT * math.hypot(noise, doubt):
        return DIFFERS
    # The poll takes a source's lag for noise. A source that is only late confirms nothing.
    return (
        UNCLEAR
        if entity.length and gap > AGREEMENT * math.hypot(noise_of(source) * entity.scale, doubt)
        else BACKS
    )


@kernel
def _list_votes(scene: Scene, value: complex) -> float:
    """List the live streams, each with its stance as its `distance`.

    Returns since when the value has been backed.
    """
    entity, count, index, since, doubt = scene.entity, 0, scene.entity.newest, math.inf, 0.0
    if not scene.attribute.is_label:
        doubt = entity.spread.value * math.sqrt(entity.poll_variance) * (1 - window_share(scene))
    while index != NOBODY:
        stream = scene.streams[index]
        if stream.standing < SILENT:
            vote, count = scene.votes[count], count + 1
            vote.stream, vote.share, vote.weight = index, stream.share, stream.weight
            vote.distance = _stance(scene, stream, value, doubt)
            if vote.distance == BACKS:
                lag = window_share(scene) * scene.sources[stream.source].lag.value
                since = min(since, stream.reports[0].time - stream.skew - max(lag, 0.0))
        index = stream.older
    scene.work.voters = count
    return since


@kernel
def _rank(ranking: Record, length: int, scores: Record, id: int, score: float, shown: float) -> None:
    """Keep the `length` best scores."""
    place = length
    while place and (ranking[place - 1].id == NOBODY or scores[place - 1] < score):
        place -= 1
        if place + 1 < length:
            ranking[place + 1], scores[place + 1] = ranking[place], scores[place]
    if place < length:
        ranking[place].id, ranking[place].thousandths, scores[place] = id, round(1000 * shown), score


@kernel
def _status(scene: Scene, answer: Record) -> int:
    """Also names the backers, and stretches a disputed number's interval over those against it."""
    attribute, backing, against, live, low, high = scene.attribute, 0.0, 0.0, 0.0, 0.0, 0.0
    inside = 0.0  # the backers that are inside the fence: a claim is unconfirmed, however many make it
    for vote in scene.votes[: scene.work.voters]:
        stream, live = scene.streams[vote.stream], live + vote.share
        source = scene.sources[stream.source]
        told_of = stream.heard - window_share(scene) * (source.lag.value + AGREEMENT * source.jitter.value)
        if vote.distance == BACKS:
            backing, inside = backing + vote.share, inside + vote.share * (stream.claimed == math.inf)
            _rank(answer.backers, BACKERS, scene.keys, stream.source, vote.weight, source.reliability)
        elif vote.distance == DIFFERS and (
            attribute.is_static or stream.standing in (OUTLIER, STUCK) or told_of >= answer.since
        ):
            away = (
                0.0 if attribute.is_label else offset(attribute, stream.reports[0].value, answer.value).real
            )
            against, low, high = against + vote.share, min(low, away), max(high, away)
    if against and against >= DISPUTE * backing:
        answer.low, answer.high = (
            min(answer.low, answer.value.real + low),
            max(answer.high, answer.value.real + high),
        )
        return DISPUTED
    # Shares of one family never add up to more than one.
    return (
        OK
        if math.ceil(inside - 1e-3) >= (attribute.min_sources or min(2, math.ceil(live - 1e-3)))
        else UNCONFIRMED
    )


@kernel
def _spelling(scene: Scene, label: complex) -> complex:
    """That of the backer which has held it longest, so that it seldom changes."""
    earliest = math.inf
    for vote in scene.votes[: scene.work.voters]:
        report = scene.streams[vote.stream].reports[0]
        if vote.distance == BACKS and report.time <= earliest:
            label, earliest = report.value, report.time
    return label


@kernel
def _rank_alternatives(scene: Scene, answer: Record) -> None:
    """They share what the value's confidence leaves, by their weights."""
    votes, backing, rest, count = scene.votes[: scene.work.voters], 0.0, 0.0, 0
    for vote in votes:
        standing, label = scene.streams[vote.stream].standing, scene.streams[vote.stream].reports[0].value
        if answer.status == DISPUTED and not scene.attribute.is_static:  # then every voice counts alike
            vote.weight, standing = vote.share, COUNTED
        if vote.distance == BACKS:
            backing += vote.weight
            continue
        weight, place = (
            vote.weight * (1.0 if standing == COUNTED else OVERRULED if standing == OUTLIER else SOFTNESS),
            0,
        )
        while place < count and scene.candidates[place].label != label.real:
            place += 1
        candidate = scene.candidates[place]
        if place == count:
            candidate.label, candidate.class_index, candidate.score, count = (
                label.real,
                label.imag,
                0.0,
                count + 1,
            )
        candidate.score, rest = candidate.score + weight, rest + weight
    if scene.attribute.is_static:
        answer.confidence, unit = scene.entity.confidence, 1.0
    else:
        answer.confidence = scene.work.plain_sureness = label_confidence(scene, backing, rest)
        if scene.attribute.taught.has_sureness:
            is_overruled = answer.value.real != scene.entity.value.real
            answer.confidence = taught_confidence(scene, answer.confidence, is_overruled)
        unit = (1 - answer.confidence) / (rest + UNNAMED_LABELS)
    for candidate in scene.candidates[:count]:
        chance = min(candidate.score * unit, 1 - answer.confidence)
        if chance >= 0.001:
            _rank(answer.alternatives, ALTERNATIVES, scene.keys, candidate.class_index, chance, chance)
    answer.confidence = round(1000 * answer.confidence) / 1000


@kernel
def _set_interval(scene: Scene, answer: Record) -> None:
    """Numbers that no source reported are rounded, so that they are short and change less often."""
    entity, half, taught = scene.entity, half_width(scene), scene.attribute.taught
    scene.work.plain_sureness, is_reported = half, False
    if taught.has_sureness:
        half = taught_half_width(scene, half)
    if taught.has_correction and entity.carried == UNPUBLISHED:
        step = taught_value(scene)
        answer.value = moved(
            scene.attribute, answer.value, complex(step if entity.has_fraction else round(step, 0))
        )
    value = answer.value.real
    for vote in scene.votes[: scene.work.voters]:
        is_reported |= scene.streams[vote.stream].reports[0].value == answer.value
    unit = PRECISION * (entity.scale or entity.spread.value)
    decimals = 10.0 ** math.ceil(-math.log10(unit)) if unit > 0 else math.inf
    if abs(value) * decimals < 1e15 and decimals < 1e22:
        if not is_reported and entity.has_fraction:
            answer.value = value = round(value * decimals, 0) / decimals
        answer.low = min(round((value - half) * decimals, 0) / decimals, value)
        answer.high = max(round((value + half) * decimals, 0) / decimals, value)
    else:
        answer.low, answer.high = value - half, value + half


@kernel
def read_answer(scene: Scene, answer: Record) -> None:
    entity, attribute = scene.entity, scene.attribute
    answer.attribute, answer.is_label, answer.time = entity.attribute, attribute.is_label, entity.shown_time
    answer.has_value, answer.status, answer.since = (
        entity.has_value or entity.is_known,
        STALE,
        entity.shown_time,
    )
    for place in range(BACKERS):
        answer.backers[place].id, answer.backers[place].thousandths = NOBODY, 0
    for place in range(ALTERNATIVES):
        answer.alternatives[place].id, answer.alternatives[place].thousandths = NOBODY, 0
    if not answer.has_value:
        answer.value = 0
        return
    value = scene.streams[entity.truth].reports[0].value if entity.is_known else entity.value
    if attribute.is_label and attribute.taught.has_correction and not entity.is_known:
        value = taught_value(scene) * (1 + 1j)
    is_carried = entity.carried != UNPUBLISHED
    answer.value = entity.published.value if is_carried else value
    if is_carried and attribute.is_label:
        answer.value = with_meaning(scene, answer.value)
    answer.since = min(_list_votes(scene, answer.value), entity.shown_time)
    answer.low, answer.high, answer.confidence = answer.value.real, answer.value.real, 1.0
    if attribute.is_label and not entity.is_known:
        answer.value = _spelling(scene, answer.value)
    elif not entity.is_known:
        _set_interval(scene, answer)
    answer.status = _status(scene, answer)
    if attribute.is_label and not entity.is_known:
        _rank_alternatives(scene, answer)
    if entity.is_known:
        answer.status, answer.low, answer.high = OK, answer.value.real, answer.value.real
    if is_carried:
        answer.value, answer.status = entity.published.value, entity.carried
        answer.low, answer.high = min(answer.low, answer.value.real), max(answer.high, answer.value.real)
    answer.status = STALE if entity.is_stale else answer.status


@kernel
def has_moved(scene: Scene, answer: Record) -> bool:
    published, attribute = scene.entity.published, scene.attribute
    if answer.has_value != published.has_value:
        return True
    if not answer.has_value:
        return False
    if attribute.is_label:
        return bool(
            answer.value.imag != published.value.imag
            or abs(answer.confidence - published.sureness) > NEWS_CONFIDENCE
        )
    is_wider = (
        abs(answer.high - answer.low - published.sureness)
        > NEWS_WIDTH * published.sureness + 2 * attribute.deadband
    )
    return bool(distance(attribute, answer.value, published.value) > attribute.deadband or is_wider)


@kernel
def is_news(scene: Scene, answer: Record) -> bool:
    """Whether to publish the answer. If so, it is noted as published."""
    published = scene.entity.published
    if not (has_moved(scene, answer) or (answer.status != published.status and published.has_value)):
        return False
    published.has_value, published.status = answer.has_value, answer.status
    if answer.has_value:
        published.value = answer.value
        published.sureness = answer.confidence if answer.is_label else answer.high - answer.low
    return True
