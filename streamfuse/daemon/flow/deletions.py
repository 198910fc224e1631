"""Records of the deletions topic. One that would not do just what it says is rejected."""

import numpy as np

from streamfuse.daemon.clients.interface import Batch
from streamfuse.daemon.flow.rows import DELETES, SOURCE, Origin, Rows
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import NO_ATTRIBUTE, Key, Refusal
from streamfuse.errors import quoted
from streamfuse.formats import checks
from streamfuse.formats.settings import InputLimits

REASON = "deletion"
FIELDS = ("entity", "attribute")


def read(origin: Origin, batch: Batch, limits: InputLimits, shards: int) -> tuple[Rows, list[Refusal]]:
    faults: checks.Faults = {}
    documents = checks.documents(batch.values, limits.record_bytes, faults)
    entity, attribute = (
        checks.names([each.get(name, checks.MISSING) for each in documents], name, limits.name_length, faults)
        for name in FIELDS
    )
    for row, document in enumerate(documents):
        # Its sender may have meant it to narrow the deletion, so ignoring it could delete too much.
        if others := [name for name in document if name not in FIELDS]:
            detail = f"a deletion removes a whole value, and has no field {quoted(others[0])}"
            if others[0] == "source":
                detail += ". To withdraw one source's value, send a report of null from it"
            faults.setdefault(row, (REASON, detail))
    good = [row for row in range(len(documents)) if row not in faults]
    keys = [(entity[row], attribute[row]) for row in good]
    times = [batch.records[row].milliseconds / 1000 for row in good]
    rows = Rows.deleting(keys, shards, times, origin, good)
    return rows, [Refusal(row, *fault) for row, fault in faults.items()]


def unmatched(rows: Rows, fuser: Fuser) -> list[Refusal]:
    """The deletions among `rows` that will find nothing to delete when their turn comes."""
    deletes = rows.numbers[DELETES]
    if not deletes.any():
        return []
    count = np.flatnonzero(deletes)[-1] + 1
    refusals = []
    exists: dict[tuple[str, str], bool] = {}
    keys = zip(*rows.cells[:SOURCE, :count].tolist(), strict=True)
    for row, (key, deleting) in enumerate(zip(keys, deletes[:count].tolist(), strict=True)):
        if deleting and not exists.get(key, Key(*key) in fuser):
            refusals.append(Refusal(row, REASON, _nothing_under(*key)))
        exists[key] = not deleting
    return refusals


def _nothing_under(entity: str, attribute: str) -> str:
    if attribute == NO_ATTRIBUTE:
        return f"{quoted(entity)} has no value without an attribute. Send a deletion for each attribute"
    return f"{quoted(entity)} has no value of the attribute {quoted(attribute)}"
