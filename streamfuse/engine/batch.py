"""The jitted calls that Python makes: a batch of reports in, changed answers out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.facts.tally import credit, guess, tally
from streamfuse.engine.window.answer import has_moved, is_news, read_answer
from streamfuse.engine.window.decide import decide_from
from streamfuse.engine.window.layout import LIVE_REPORTS, MOST_UPDATES, UNPUBLISHED, Scratch, Window
from streamfuse.engine.window.take import take, withdraw
from streamfuse.engine.window.voices import set_patience
from streamfuse.model.jit import entry, inlined, kernel
from streamfuse.model.mapping import Floats
from streamfuse.model.prefetch import prefetch
from streamfuse.trust.copying import name_origin
from streamfuse.trust.dynamics import estimate_attribute
from streamfuse.trust.estimates import estimate_source
from streamfuse.trust.records import Record, Table

Ids = NDArray[np.int64]

FIRST_VOICES = 4
MORE_UPDATES = 6


class Tables(NamedTuple):
    """The whole state. Each entity owns one block of `voices` (and `reports`) and one of `updates`."""

    ledger: Table
    attributes: Table
    sources: Table
    labels: Table
    confusions: Table
    entities: Table
    voices: Table
    reports: Table
    updates: Table
    touched: Ids
    answers: Table
    blank_voice: Table
    most_voices: int


class Rows(NamedTuple):
    """Reports, with ids for names and for labels. NaN withdraws a value."""

    entity: Ids
    source: Ids
    value: Floats
    time: Floats


@inlined
def _window(tables: Tables, entity: Record) -> Window:
    voices, updates = entity.voices.start, entity.updates.start
    return Window(
        entity,
        tables.attributes[entity.attribute],
        tables.ledger[0],
        tables.voices[voices : voices + entity.voices.room],
        tables.reports[voices : voices + entity.voices.room],
        tables.updates[updates : updates + entity.updates.room],
        tables.sources,
        tables.labels,
        tables.confusions,
    )


@kernel
def _look_ahead(tables: Tables, entities: Ids, position: int, end: int) -> None:
    """An entity's record must have arrived before its blocks can be asked for."""
    prefetch(tables.entities, entities[min(position + 2, end - 1)], 1)
    entity = tables.entities[entities[min(position + 1, end - 1)]]
    prefetch(tables.voices, entity.voices.start, entity.voices.count)
    prefetch(tables.reports, entity.voices.start, entity.voices.count)
    prefetch(tables.updates, entity.updates.start, entity.updates.count)


@kernel
def _grow_voices(tables: Tables, entity: Record) -> None:
    ledger, block = tables.ledger[0], entity.voices
    for voice in range(block.count):
        tables.voices[ledger.voices_used + voice] = tables.voices[block.start + voice]
        for slot in range(tables.reports.shape[1]):
            tables.reports[ledger.voices_used + voice, slot] = tables.reports[block.start + voice, slot]
    block.start, block.room = ledger.voices_used, min(max(2 * block.room, FIRST_VOICES), tables.most_voices)
    ledger.voices_used += block.room


@kernel
def _grow_updates(tables: Tables, entity: Record) -> None:
    """A full window grows, and does not slide, while the slowest source may still report on its oldest."""
    ledger, block = tables.ledger[0], entity.updates
    if block.room == MOST_UPDATES or (block.room and block.count + LIVE_REPORTS <= block.room):
        return
    # Windows never shrink, so a chance run of quick updates must not grow one.
    if block.room >= MORE_UPDATES and (
        entity.time - tables.updates[block.start + 1].time > entity.reach
        or block.room > entity.reach / entity.pace + MORE_UPDATES
    ):
        return
    for update in range(block.count):
        tables.updates[ledger.updates_used + update] = tables.updates[block.start + update]
    room = (block.room // MORE_UPDATES + 1) * MORE_UPDATES if block.room else 1 + LIVE_REPORTS
    block.start, block.room = ledger.updates_used, room
    ledger.updates_used += room


@kernel
def _voice_of(tables: Tables, scratch: Scratch, entity: Record, source: int) -> int:
    block, quietest = entity.voices, 0
    for voice in range(block.count):
        if tables.voices[block.start + voice].source == source:
            return voice
    if block.count < tables.most_voices:
        if block.count == block.room:
            _grow_voices(tables, entity)
        quietest, block.count = block.count, block.count + 1
    else:
        heard = math.inf
        for voice in range(block.count):
            other = tables.voices[block.start + voice]
            if other.heard < heard and not tables.sources[other.source].is_truth:
                quietest, heard = voice, other.heard
        withdraw(_window(tables, entity), scratch, quietest)
        tables.ledger[0].evictions += 1
    tables.voices[block.start + quietest] = tables.blank_voice[0]
    tables.voices[block.start + quietest].source = source
    return int(quietest)


@kernel
def _touch(tables: Tables, index: int, time: float) -> None:
    ledger, entity = tables.ledger[0], tables.entities[index]
    entity.shown_time = max(entity.shown_time, time)
    if not entity.is_touched and entity.shown_time > -math.inf:
        entity.is_touched = True
        tables.touched[ledger.touched] = index
        ledger.touched += 1


@kernel
def _publish(tables: Tables) -> None:
    ledger = tables.ledger[0]
    for position in range(ledger.touched):
        _look_ahead(tables, tables.touched, position, ledger.touched)
        entity, answer = tables.entities[tables.touched[position]], tables.answers[ledger.answers]
        if entity.is_touched:
            entity.is_touched, window = False, _window(tables, entity)
            read_answer(window, answer)
            answer.entity = tables.touched[position]
            ledger.answers += is_news(window, answer)
    ledger.touched = 0


@kernel
def _take_row(tables: Tables, scratch: Scratch, rows: Rows, row: int, learning: bool) -> None:
    entity, source = tables.entities[rows.entity[row]], tables.sources[rows.source[row]]
    ledger, attribute, time = tables.ledger[0], tables.attributes[entity.attribute], rows.time[row]
    ledger.open_time, ledger.newest_time = time, max(ledger.newest_time, time)
    entity.reports += not source.is_truth
    attribute.reports += learning
    if source.right == 0:
        estimate_source(source, attribute)
    crediting = learning and attribute.is_static
    if crediting:
        tally(_window(tables, entity), scratch.ballot, -1.0)
    if source.is_truth and time == -math.inf:
        entity.is_fixed, entity.is_tracked, entity.unseen = True, False, 0.0
        entity.updates.count = 0
    _grow_updates(tables, entity)
    voice = _voice_of(tables, scratch, entity, rows.source[row])
    window = _window(tables, entity)
    if take(window, scratch, voice, time, rows.value[row], learning):
        source.reports += learning
        source.heard = max(source.heard, time)
        if time >= entity.time and not source.is_shadow:
            entity.is_stale = False
            set_patience(window)
        late_truth = source.is_truth and entity.reports > 0 and time < entity.time
        _touch(tables, rows.entity[row], ledger.newest_time if late_truth else entity.time)
    if crediting:
        credit(window, scratch.ballot)


@entry
def take_rows(
    tables: Tables, scratch: Scratch, rows: Rows, first: int, learning: bool, every_change: bool
) -> int:
    """Returns the first row not taken: Python must then make room in the tables, or refit an attribute."""
    ledger = tables.ledger[0]
    for row in range(first, len(rows.time)):
        attribute = tables.attributes[tables.entities[rows.entity[row]].attribute]
        if (
            ledger.voices_used + tables.most_voices > len(tables.voices)
            or ledger.updates_used + MOST_UPDATES > len(tables.updates)
            or attribute.reports >= attribute.refit_at
        ):
            return row
        if every_change and rows.time[row] != ledger.open_time:
            _publish(tables)
        _look_ahead(tables, rows.entity, row, len(rows.time))
        _take_row(tables, scratch, rows, row, learning)
    return len(rows.time)


@entry
def publish(tables: Tables) -> None:
    """Append to `answers` each touched entity whose answer has changed."""
    _publish(tables)


@entry
def decide_again(tables: Tables, scratch: Scratch, entities: Ids, redecide: bool) -> None:
    """Have these entities published anew, as of the newest time, under the present ratings if `redecide`."""
    for index in entities:
        entity = tables.entities[index]
        window, answer = _window(tables, entity), tables.answers[tables.ledger[0].answers]
        if redecide:
            tally(window, scratch.ballot, -1.0)
            decide_from(window, scratch, entity.updates.count - 2)
            if window.attribute.is_static:
                credit(window, scratch.ballot)
            read_answer(window, answer)
            if not has_moved(window, answer):
                continue
        if entity.shown_time > -math.inf:
            _touch(tables, index, tables.ledger[0].newest_time)


@entry
def guess_facts(tables: Tables, scratch: Scratch, entities: Ids, guesses: Floats) -> None:
    """For entities whose fact is known: what `guess` gives."""
    for position in range(len(entities)):
        window = _window(tables, tables.entities[entities[position]])
        guesses[0, position], guesses[1, position] = guess(window, scratch.ballot)


@entry
def repeat(tables: Tables, entities: Ids, times: Floats) -> None:
    """Have these entities published even if unchanged."""
    for position in range(len(entities)):
        published = tables.entities[entities[position]].published
        published.status, published.has_value = UNPUBLISHED, True
        _touch(tables, entities[position], times[position])


@entry
def answer_for(tables: Tables, index: int, answers: Table) -> None:
    read_answer(_window(tables, tables.entities[index]), answers[0])
    answers[0].entity = index


@entry
def estimate_sources(attributes: Table, sources: Table, ids: Ids) -> None:
    for source in ids:
        estimate_source(sources[source], attributes[sources[source].attribute])


@entry
def estimate_all(attributes: Table, sources: Table) -> None:
    """After Python has changed priors or totals."""
    for attribute in range(len(attributes)):
        estimate_attribute(attributes[attribute])
    for source in range(len(sources)):
        estimate_source(sources[source], attributes[sources[source].attribute])
        name_origin(sources, source)
