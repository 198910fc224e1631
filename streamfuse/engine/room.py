"""Finds room in the tables for an entity's streams and its past, by moving its blocks as they grow."""

from streamfuse.engine.facts.tally import tally
from streamfuse.engine.layout import HELD_REPORTS, Scratch
from streamfuse.engine.past import rows_needed
from streamfuse.engine.tables import Tables, scene_of
from streamfuse.engine.window.edit import take_out
from streamfuse.model.jit import Record, kernel
from streamfuse.sources.records import NOBODY

FIRST_STREAMS = 4
PAST_ROWS, MOST_PAST_ROWS = 800_000, 32_768
"""Of all entities together, which is 100 MB, and of one. Each also has room for LEAST_MOMENTS."""
LEAST_MOMENTS = 4


@kernel
def _grow(tables: Tables, entity: Record) -> None:
    ledger = tables.ledger[0]
    for place in range(entity.streams):
        tables.streams[ledger.streams_used + place] = tables.streams[entity.start + place]
    entity.start, entity.room = (
        ledger.streams_used,
        min(max(entity.room + max(entity.room // 4, 2), FIRST_STREAMS), tables.most_streams),
    )
    ledger.streams_used += entity.room


@kernel
def fit_past(tables: Tables, entity: Record) -> None:
    """It grows when full, up to an even share of all rows. Beyond that it shrinks as it is thinned."""
    ledger, rows = tables.ledger[0], rows_needed(entity)
    fair = max(PAST_ROWS // max(ledger.pasts, 1), LEAST_MOMENTS * rows, entity.past_length)
    if entity.past_room > fair:
        ledger.past_rooms, entity.past_room = ledger.past_rooms - (entity.past_room - fair), fair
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
def stream_of(tables: Tables, scratch: Scratch, entity: Record, source: int, learning: bool) -> int:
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
        scene = scene_of(tables, scratch, entity)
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
def lacks_room(tables: Tables, entity: Record, source: Record) -> bool:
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
