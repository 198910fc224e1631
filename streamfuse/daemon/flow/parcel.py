"""Rows as they are forwarded: the mapped fields, and where in the input they came from, but no record."""

import msgpack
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
    parcel = from_format_1(parcel) if "records" in parcel else parcel
    offsets = parcel["offset"]
    origins = [Origin(Partition(*each), offsets, parcel["milliseconds"]) for each in parcel["partitions"]]
    cells = [parcel[name] for name in ("entity", "attribute", "source", "value")]
    numbers = (parcel["time"], parcel["order"], shard, parcel["size"], False, np.arange(len(offsets)))
    rows = Rows.of(cells, np.array(origins, object)[parcel["partition"]], numbers)
    rows.numbers[DELETES, parcel["deletes"]] = True
    return rows


def from_format_1(parcel: Document) -> Document:
    """Its parcels held whole records, each starting with its topic, partition and offset."""
    records = msgpack.unpackb(parcel["records"], use_list=False)
    origins = [records[index] for index in parcel["origins"]]
    partitions = {each: index for index, each in enumerate(dict.fromkeys(record[:2] for record in origins))}
    return {name: column for name, column in parcel.items() if name not in ("records", "origins")} | {
        "partitions": list(partitions),
        "partition": [partitions[record[:2]] for record in origins],
        "offset": [record[2] for record in origins],
    }
