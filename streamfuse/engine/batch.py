"""The jitted calls that Python makes: a batch of reports in, changed answers out."""

import math

from streamfuse.engine.answer import has_moved, is_news, read_answer
from streamfuse.engine.clock import note_speaker
from streamfuse.engine.election import with_meaning
from streamfuse.engine.facts.decide import decide_fact, guess, take_fact
from streamfuse.engine.facts.tally import tally
from streamfuse.engine.hold import is_duplicate
from streamfuse.engine.layout import UNPUBLISHED, Scene, Scratch
from streamfuse.engine.referee import share_out
from streamfuse.engine.room import FIRST_STREAMS, fit_past, lacks_room, stream_of
from streamfuse.engine.tables import Ids, Rows, Tables, scene_of
from streamfuse.engine.take import take
from streamfuse.engine.truths import close_moment, take_truth
from streamfuse.model.jit import Table, entry, kernel
from streamfuse.model.mapping import Floats
from streamfuse.model.prefetch import prefetch
from streamfuse.sources.copying import name_origin
from streamfuse.sources.estimates import estimate_reliability
from streamfuse.sources.pairs import estimate_variance


@kernel
def _look_ahead(tables: Tables, entities: Ids, position: int, end: int) -> None:
    """An entity's record must have arrived before its streams can be asked for."""
    prefetch(tables.entities, entities[min(position + 2, end - 1)], 1)
    entity = tables.entities[entities[min(position + 1, end - 1)]]
    prefetch(tables.streams, entity.start, min(entity.streams, 4 * FIRST_STREAMS))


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
            entity.is_touched, scene = False, scene_of(tables, scratch, entity)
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
        stream_of(tables, scratch, entity, rows.source[row], learning),
        tables.attributes[entity.attribute],
    )
    attribute.has_truths |= source.is_truth and not attribute.is_static
    if attribute.has_truths:
        fit_past(tables, entity)
    scene = scene_of(tables, scratch, entity)
    stream, has_value = scene.streams[index], not math.isnan(value.real)
    ledger.open_time, ledger.newest_time = rows.known[row], max(ledger.newest_time, stamp)
    entity.reports, attribute.reports = entity.reports + (not source.is_truth), attribute.reports + learning
    if attribute.is_label and has_value:
        value = with_meaning(scene, value)
    is_changing_truth = source.is_truth and not attribute.is_static
    # An older truth may have been corrected since it was held, and may now be put back.
    if is_duplicate(stream, stamp, value) and (
        not is_changing_truth or (has_value and stamp == stream.heard)
    ):
        ledger.duplicates += 1
        return
    source.reports += learning and (has_value or not is_changing_truth)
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
            if lacks_room(tables, entity, tables.sources[rows.source[row]]):
                return row
            _look_ahead(tables, rows.entity, row, len(rows.time))
            _take_row(tables, scratch, rows, row, learning)
            attribute = tables.attributes[entity.attribute]
            ledger.is_refit_due |= attribute.reports >= attribute.refit_at or attribute.truths_to_refit <= 0
            if ledger.is_refit_due:
                return row + 1
    return len(rows.time)


@entry
def decide_again(tables: Tables, scratch: Scratch, entities: Ids, time: float) -> None:
    """Decide these fixed facts under the present ratings. Those that move are published, as of this time."""
    for index in entities:
        scene, answer = (
            scene_of(tables, scratch, tables.entities[index]),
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
            scene_of(tables, scratch, tables.entities[entities[position]])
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
    read_answer(scene_of(tables, scratch, tables.entities[index]), answers[0])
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
