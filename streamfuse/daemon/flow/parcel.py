"""Rows as they are forwarded: the mapped fields, and where in the input they came from, but no record."""

import numpy as np

from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.flow.rows import DELETES, ORIGIN, PLACE, SIZE, Origin, Rows
from streamfuse.state.documents import Document


def pack(rows: Rows) -> Document:
    partitions, index = rows.partitions()
    places = zip(rows.cells[ORIGIN].tolist(), rows.numbers[PLACE].astype(int).tolist(), strict=True)
    return rows.document() | {
        "order": rows.order.tolist(),
        "size": float(rows.numbers[SIZE].mean()),
        "milliseconds": rows.cells[ORIGIN, 0].milliseconds,
        "partitions": partitions,
        "partition": index.tolist(),
        "offset": [origin.offsets[place] for origin, place in places],
    }


def unpack(parcel: Document, shard: int) -> Rows:
    offsets = parcel["offset"]
    origins = [Origin(Partition(*each), offsets, parcel["milliseconds"]) for each in parcel["partitions"]]
    cells = [parcel[name] for name in ("entity", "attribute", "source", "value")]
    numbers = (parcel["time"], parcel["order"], shard, parcel["size"], False, np.arange(len(offsets)))
    rows = Rows.of(cells, np.array(origins, object)[parcel["partition"]], numbers)
    rows.numbers[DELETES, parcel["deletes"]] = True
    return rows
