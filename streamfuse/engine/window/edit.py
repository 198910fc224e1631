"""Edits of Z. Each update holds sums over its reports, so a source's part can be taken out and put back."""

import math

from streamfuse.engine.layout import LIVE_REPORTS, UNMAPPED, Scene
from streamfuse.kinds.geometry import moved, offset, scaled
from streamfuse.model.constants import LABEL_WAYS
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import NOBODY

SERIALS = 65_535
ROUNDING = 1e-4
"""What is left of a sum is only rounding if it is under this share of the part taken out."""


@kernel
def find_update(entity: Record, serial: int) -> int:
    for place in range(entity.length - 1, -1, -1):
        if entity.updates[place].serial == serial:
            return place
    return NOBODY


@kernel
def remove_update(entity: Record, place: int) -> None:
    entity.length -= 1
    for later in range(place, entity.length):
        entity.updates[later] = entity.updates[later + 1]


@kernel
def insert_update(entity: Record, place: int, value: complex, belief: float) -> None:
    for later in range(entity.length, place, -1):
        entity.updates[later] = entity.updates[later - 1]
    entity.length, entity.serial = entity.length + 1, entity.serial % SERIALS + 1
    update = entity.updates[place]
    update.serial, update.value, update.belief, update.first_seen = entity.serial, value, belief, math.inf
    update.weight = update.rival_weight = update.time_weight = update.time = 0.0
    update.backers = update.authors = 0


@kernel
def _count_label(update: Record, label: float, weight: float) -> None:
    """Only the leader and its strongest rival are kept."""
    leader, rival = update.value.real, update.value.imag
    if label == leader:
        update.weight += weight
    elif label == rival:
        update.rival_weight += weight
    elif weight > update.rival_weight:
        rival, update.rival_weight = label, weight
    if update.rival_weight > update.weight:
        leader, rival, update.weight, update.rival_weight = rival, leader, update.rival_weight, update.weight
    against = math.exp(update.rival_weight - update.weight) + (LABEL_WAYS - 1) * math.exp(-update.weight)
    update.value, update.confidence = complex(leader, rival), 1 / (1 + against)


@kernel
def count_in(scene: Scene, update: Record, index: int, report: Record, sign: int) -> None:
    """Add a report of this stream to an update's sums or, with a `sign` of −1, take it out."""
    stream, attribute = scene.streams[index], scene.attribute
    if attribute.is_label:
        _count_label(update, report.value.real, sign * report.weight)
    else:
        update.weight = max(update.weight + sign * report.weight, ROUNDING * report.weight)
        if update.weight > 2 * ROUNDING * report.weight:
            away = offset(attribute, report.value, update.value) - stream.bias
            update.value = moved(attribute, update.value, scaled(away, sign * report.weight / update.weight))
    told, total = report.time - stream.skew, update.time_weight + sign * report.time_weight
    if total > ROUNDING * report.time_weight:
        happened = told - scene.sources[stream.source].lag.value
        update.time += (happened - update.time) * (
            sign * report.time_weight / total if update.backers else 1.0
        )
        update.time_weight = total
    update.backers, update.authors = update.backers + sign, update.authors ^ index
    update.first_seen = min(update.first_seen, told)


@kernel
def take_out(scene: Scene, index: int) -> None:
    """Unmap the stream's live reports. An update that only they supported disappears."""
    stream, entity = scene.streams[index], scene.entity
    for slot in range(min(stream.held, LIVE_REPORTS)):
        report = stream.reports[slot]
        place = NOBODY if report.update == UNMAPPED else find_update(entity, report.update)
        report.update = UNMAPPED
        if place != NOBODY:
            count_in(scene, entity.updates[place], index, report, -1)
            if entity.updates[place].backers == 0:
                remove_update(entity, place)
