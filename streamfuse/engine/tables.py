"""The arrays that kernels are handed, and the scene that they cut from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.layout import Scene, Scratch
from streamfuse.kinds.interface import Points
from streamfuse.model.jit import Record, Table, inlined
from streamfuse.model.mapping import Floats

Ids = NDArray[np.int64]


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
def scene_of(tables: Tables, scratch: Scratch, entity: Record) -> Scene:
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
