"""The jitted calls that Python makes: a batch of reports in, changed answers out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.answer import has_moved, is_news, read_answer
from streamfuse.engine.clock import note_speaker
from streamfuse.engine.election import with_meaning
from streamfuse.engine.facts.decide import decide_fact, guess, take_fact
from streamfuse.engine.facts.tally import tally
from streamfuse.engine.hold import is_duplicate
from streamfuse.engine.layout import HELD_REPORTS, UNPUBLISHED, Scene, Scratch
from streamfuse.engine.past import rows_needed
from streamfuse.engine.referee import share_out
from streamfuse.engine.take import take
from streamfuse.engine.truths import close_moment, take_truth
from streamfuse.engine.window.edit import take_out
from streamfuse.kinds.interface import Points
from streamfuse.model.jit import Record, Table, entry, inlined, kernel
from streamfuse.model.mapping import Floats
from streamfuse.model.prefetch import prefetch
from streamfuse.sources.copying import name_origin
from streamfuse.sources.estimates import estimate_reliability
from streamfuse.sources.pairs import estimate_variance
from streamfuse.sources.records import NOBODY

Ids = NDArray[np.int64]

FIRST_STREAMS = 4
PAST_ROWS, MOST_PAST_ROWS = 800_000, 32_768
"""Of all entities together, which is 100 MB, and of one. Each also has room for LEAST_MOMENTS."""
LEAST_MOMENTS = 4


class Tables(NamedTuple):
    """The whole state. Each entity owns one block of `streams`, and perhaps one of `moments`."""

    ledger: Table
    attributes: Table
    sources: Table
    labels: Table
    confusions: Table
    entities: Table
    streams: Table
    moments: Table
    examples: Table
    touched: Ids
    answers: Table
    blank_stream: Table
    most_streams: int


class Rows(NamedTuple):
    """Reports, with ids for names and points for values."""

    entity: Ids
    source: Ids
    value: Points
    time: Floats
    known: Floats
    """When each came to be known, and before which nothing is published of it. Mostly that is its `time`."""


@inlined
def _scene(tables: Tables, scratch: Scratch, entity: Record) -> Scene:
    return Scene(
        entity,
        tables.attributes[entity.attribute],
        tables.ledger[0],
        scratch.work[0],
        tables.streams[entity.start : entity.start + entity.room],
        tables.moments[entity.past_start : entity.past_start + entity.past_room],
        tables.sources,
        tables.labels,
        tables.confusions,
        scratch.votes,
        scratch.candidates,
        scratch.keys,
        scratch.weights,
    )


@kernel
def _look_ahead(tables: Tables, entities: Ids, position: int, end: int) -> None:
    """An entity's record must have arrived before its streams can be asked for."""
    prefetch(tables.entities, entities[min(position + 2, end - 1)], 1)
    entity = tables.entities[entities[min(position + 1, end - 1)]]
    prefetch(tables.streams, entity.start, min(entity.streams, 4 * FIRST_STREAMS))


@kernel
def _grow(tables: Tables, entity: Record) -> None:
    ledger = tables.ledger[0]
    for place in range(entity.streams):
        tables.streams[ledger.streams_used + place] = tables.streams[entity.start + place]
    entity.start, entity.room = (
        ledger.streams_used,
        min(max(2 * entity.room, FIRST_STREAMS), tables.most_streams),
    )
    ledger.streams_used += entity.room


@kernel
def _grow_past(tables: Tables, entity: Record) -> None:
    """Once it is full, and as far as the entity's even share of all rows allows."""
    ledger, rows = tables.ledger[0], rows_needed(entity)
    if entity.past_length + rows <= entity.past_room >= LEAST_MOMENTS * rows:
        return
    ledger.pasts += entity.past_room == 0
    room = min(2 * entity.past_room, MOST_PAST_ROWS, PAST_ROWS // ledger.pasts)
    if 4 * room < 5 * entity.past_room or ledger.past_rooms + room - entity.past_room > PAST_ROWS:
        room = entity.past_room
    room = max(room, LEAST_MOMENTS * rows)
    if room > entity.past_room:
        for row in range(entity.past_length):
            tables.moments[ledger.moments_used + row] = tables.moments[entity.past_start + row]
        ledger.past_rooms += room - entity.past_room
        entity.past_start, entity.past_room = ledger.moments_used, room
        ledger.moments_used += room


@kernel
def _stream_of(tables: Tables, scratch: Scratch, entity: Record, source: int, learning: bool) -> int:
    """The source's stream, which may be a new one.

    A full entity gives up the one that it heard longest ago.
    """
    index, quietest = entity.newest, NOBODY
    while index != NOBODY:
        if tables.streams[entity.start + index].source == source:
            return int(index)
        quietest = index if index != entity.truth or quietest == NOBODY else quietest
        index = tables.streams[entity.start + index].older
    if entity.streams < tables.most_streams:
        if entity.streams == entity.room:
            _grow(tables, entity)
        index, older, entity.newest, entity.streams = (
            entity.streams,
            entity.newest,
            entity.streams,
            entity.streams + 1,
        )
    else:
        scene = _scene(tables, scratch, entity)
        take_out(scene, quietest)
        tally(scene, -1.0 * learning)
        index, older, entity.is_credited = quietest, scene.streams[quietest].older, False
        entity.truth, entity.is_known = (
            (NOBODY, False) if index == entity.truth else (entity.truth, entity.is_known)
        )
        tables.ledger[0].evictions += 1
    stream = tables.streams[entity.start + index]
    tables.streams[entity.start + index] = tables.blank_stream[0]
    stream.source, stream.older = source, older
    entity.truth = index if tables.sources[source].is_truth else entity.truth
    return int(index)


@kernel
def _touch(tables: Tables, index: int, time: float) -> None:
    ledger, entity = tables.ledger[0], tables.entities[index]
    entity.shown_time = max(entity.shown_time, time)
    if not entity.is_touched and entity.shown_time > -math.inf:
        entity.is_touched = True
        tables.touched[ledger.touched] = index
        ledger.touched += 1


@kernel
def _publish(tables: Tables, scratch: Scratch) -> None:
    ledger = tables.ledger[0]
    for position in range(ledger.touched):
        _look_ahead(tables, tables.touched, position, ledger.touched)
        entity, answer = tables.entities[tables.touched[position]], tables.answers[ledger.answers]
        if entity.is_touched:
            entity.is_touched, scene = False, _scene(tables, scratch, entity)
            read_answer(scene, answer)
            answer.entity = tables.touched[position]
            ledger.answers += is_news(scene, answer)
    ledger.touched = 0


@kernel
def _take_report(
    tables: Tables, scene: Scene, rows: Rows, row: int, index: int, value: complex, learning: bool
) -> bool:
    """For a value that changes. Returns whether it is its stream's newest."""
    entity, stamp = scene.entity, rows.time[row]
    if scene.attribute.has_truths and stamp > entity.time:
        close_moment(scene, tables.examples, rows.entity[row], stamp, learning)
    is_newest = take(scene, index, stamp, value, learning)
    if entity.is_known and is_newest:  # a truth with a time stands only until a report of another
        entity.is_known = scene.streams[entity.truth].heard in (stamp, -math.inf)
    return is_newest


@kernel
def _take_row(tables: Tables, scratch: Scratch, rows: Rows, row: int, learning: bool) -> None:
    entity, source = tables.entities[rows.entity[row]], tables.sources[rows.source[row]]
    ledger, stamp, value = tables.ledger[0], rows.time[row], rows.value[row]
    index, attribute = (
        _stream_of(tables, scratch, entity, rows.source[row], learning),
        tables.attributes[entity.attribute],
    )
    attribute.has_truths |= source.is_truth and not attribute.is_static
    if attribute.has_truths:
        _grow_past(tables, entity)
    scene = _scene(tables, scratch, entity)
    stream, has_value = scene.streams[index], not math.isnan(value.real)
    ledger.open_time, ledger.newest_time = rows.known[row], max(ledger.newest_time, stamp)
    entity.reports, attribute.reports = entity.reports + (not source.is_truth), attribute.reports + learning
    if attribute.is_label and has_value:
        value = with_meaning(scene, value)
    is_changing_truth = source.is_truth and not attribute.is_static
    if is_duplicate(stream, stamp, value) and (has_value or not is_changing_truth):
        ledger.duplicates += 1
        return
    source.reports += learning
    entity.has_fraction |= has_value and value.real != round(value.real, 0) and not source.is_shadow
    if is_changing_truth:
        if take_truth(scene, tables.examples, rows.entity[row], stamp, value, learning):
            source.heard, entity.carried = max(source.heard, stream.heard), UNPUBLISHED
            entity.is_stale &= stream.heard < entity.time
            _touch(tables, rows.entity[row], max(entity.time, rows.known[row]))
        return
    if attribute.is_static:
        is_newest = take_fact(scene, index, stamp, value, learning)
    else:
        is_newest = _take_report(tables, scene, rows, row, index, value, learning)
    if not is_newest:
        _touch(tables, rows.entity[row], -math.inf)
        return
    source.heard, entity.carried = max(source.heard, stream.heard), UNPUBLISHED
    entity.is_stale &= source.is_shadow or stream.heard < entity.time
    source.was_missed = False
    if learning and not (source.is_truth or source.is_shadow):
        note_speaker(ledger, source.name_hash, stream.heard)
    is_alone = source.is_truth or entity.time == -math.inf
    _touch(tables, rows.entity[row], max(entity.time, rows.known[row]) if is_alone else entity.time)


@kernel
def _lacks_room(tables: Tables, entity: Record, source: Record) -> bool:
    ledger = tables.ledger[0]
    if ledger.streams_used + tables.most_streams > len(tables.streams):
        return True
    return bool(
        (source.is_truth or tables.attributes[entity.attribute].has_truths)
        and (
            ledger.moments_used + MOST_PAST_ROWS > len(tables.moments)
            or ledger.examples + HELD_REPORTS > len(tables.examples)
        )
    )


@entry
def take_rows(
    tables: Tables, scratch: Scratch, rows: Rows, first: int, learning: bool, every_change: bool
) -> int:
    """Returns the first row not taken: Python must then make room in the tables, or refit an attribute.

    With `every_change`, changes are published between times. Without rows, it publishes what is left.
    """
    ledger = tables.ledger[0]
    for row in range(first, max(len(rows.time), 1)):
        if len(rows.time) == 0 or (every_change and rows.known[row] != ledger.open_time):
            _publish(tables, scratch)
        if len(rows.time):
            entity = tables.entities[rows.entity[row]]
            if _lacks_room(tables, entity, tables.sources[rows.source[row]]):
                return row
            _look_ahead(tables, rows.entity, row, len(rows.time))
            _take_row(tables, scratch, rows, row, learning)
            attribute = tables.attributes[entity.attribute]
            if attribute.reports >= attribute.refit_at or attribute.truths_to_refit <= 0:
                ledger.is_refit_due = True
                return row + 1
    return len(rows.time)


@entry
def decide_again(tables: Tables, scratch: Scratch, entities: Ids, time: float) -> None:
    """Decide these fixed facts under the present ratings. Those that move are published, as of this time."""
    for index in entities:
        scene, answer = (
            _scene(tables, scratch, tables.entities[index]),
            tables.answers[tables.ledger[0].answers],
        )
        tally(scene, -1.0)
        decide_fact(scene)
        tally(scene, 1.0)
        scene.entity.carried = UNPUBLISHED
        read_answer(scene, answer)
        if has_moved(scene, answer) and scene.entity.shown_time > -math.inf:
            _touch(tables, index, time)


@entry
def guess_facts(tables: Tables, scratch: Scratch, entities: Ids, guesses: Floats) -> None:
    """For entities whose fact is known: what `guess` gives."""
    for position in range(len(entities)):
        guesses[0, position], guesses[1, position] = guess(
            _scene(tables, scratch, tables.entities[entities[position]])
        )


@entry
def touch(tables: Tables, entities: Ids, times: Floats, always: bool) -> None:
    """Have these entities published, no earlier than these times: if they have changed, or `always`."""
    for position in range(len(entities)):
        entity = tables.entities[entities[position]]
        if always:
            entity.published.status, entity.published.has_value = UNPUBLISHED, True
        _touch(tables, entities[position], times[position])


@entry
def answer_for(tables: Tables, scratch: Scratch, index: int, answers: Table) -> None:
    read_answer(_scene(tables, scratch, tables.entities[index]), answers[0])
    answers[0].entity = index


@entry
def estimate_sources(attributes: Table, sources: Table, ids: Ids) -> None:
    """After Python has changed their priors or sums, and worked out their means."""
    for source in ids:
        estimate_variance(sources[source])
        estimate_reliability(sources[source], attributes[sources[source].attribute])
        name_origin(sources, source)
    for attribute in range(len(attributes)):
        share_out(attributes[attribute])
