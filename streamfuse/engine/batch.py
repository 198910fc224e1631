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
from streamfuse.engine.layout import UNPUBLISHED, Scene, Scratch
from streamfuse.engine.referee import share_out
from streamfuse.engine.take import take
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


class Tables(NamedTuple):
    """The whole state. Each entity owns one block of `streams`."""

    ledger: Table
    attributes: Table
    sources: Table
    labels: Table
    confusions: Table
    entities: Table
    streams: Table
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


@inlined
def _scene(tables: Tables, scratch: Scratch, entity: Record) -> Scene:
    return Scene(
        entity,
        tables.attributes[entity.attribute],
        tables.ledger[0],
        scratch.work[0],
        tables.streams[entity.start : entity.start + entity.room],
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
def _note_truth(scene: Scene, index: int, stamp: float) -> None:
    """A known truth stands in place of a changing value until the next report or, without a time, for
    good."""
    entity = scene.entity
    truth = scene.streams[entity.truth]
    is_current = stamp >= entity.time if index == entity.truth else entity.is_known and stamp == truth.heard
    entity.is_known = truth.held > 0 and (is_current or truth.heard == -math.inf)


@kernel
def _take_row(tables: Tables, scratch: Scratch, rows: Rows, row: int, learning: bool) -> None:
    entity, source = tables.entities[rows.entity[row]], tables.sources[rows.source[row]]
    ledger, stamp, value = tables.ledger[0], rows.time[row], rows.value[row]
    index = _stream_of(tables, scratch, entity, rows.source[row], learning)
    scene = _scene(tables, scratch, entity)
    attribute, stream = scene.attribute, scene.streams[index]
    ledger.open_time, ledger.newest_time = stamp, max(ledger.newest_time, stamp)
    entity.reports, attribute.reports = entity.reports + (not source.is_truth), attribute.reports + learning
    if attribute.is_label and not math.isnan(value.real):
        value = with_meaning(scene, value)
    if is_duplicate(stream, stamp, value):
        ledger.duplicates += 1
        return
    source.reports += learning
    entity.has_fraction |= (
        not source.is_shadow and value.real != round(value.real, 0) and not math.isnan(value.real)
    )
    if source.is_truth and stamp == -math.inf and not attribute.is_static:  # it replaces all that had a time
        take_out(scene, index)
        stream.held, stream.reports[0].until = 0, stamp
    if attribute.is_static:
        is_newest = take_fact(scene, index, stamp, value, learning)
    else:
        is_newest = take(scene, index, stamp, value, learning)
    if not is_newest:
        _touch(tables, rows.entity[row], -math.inf)
        return
    if entity.truth != NOBODY and not attribute.is_static:
        _note_truth(scene, index, stamp)
    source.heard, entity.carried = max(source.heard, stream.heard), UNPUBLISHED
    entity.is_stale &= source.is_shadow or stream.heard < entity.time
    source.was_missed = False
    if learning and not (source.is_truth or source.is_shadow):
        note_speaker(ledger, source.name_hash, stream.heard)
    _touch(
        tables,
        rows.entity[row],
        max(entity.time, stream.heard) if source.is_truth or entity.time == -math.inf else entity.time,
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
        if len(rows.time) == 0 or (every_change and rows.time[row] != ledger.open_time):
            _publish(tables, scratch)
        if len(rows.time):
            attribute = tables.attributes[tables.entities[rows.entity[row]].attribute]
            if (
                ledger.streams_used + tables.most_streams > len(tables.streams)
                or attribute.reports >= attribute.refit_at
            ):
                return row
            _look_ahead(tables, rows.entity, row, len(rows.time))
            _take_row(tables, scratch, rows, row, learning)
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
