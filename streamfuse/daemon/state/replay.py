"""Reading state back from Kafka, and into the engine."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from streamfuse.daemon.clients.interface import KafkaFaultError, Partition, Reader
from streamfuse.daemon.state.journal import Journal
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import Key, Refusal, Reports
from streamfuse.state.documents import Assembler, Document, StateError

log = logging.getLogger(__name__)

Pulse = Callable[[], None]
"""Called often during long work, which it may end by raising."""

TRANSACTION_SLACK = 15.0
"""Brokers look for timed-out transactions every 10 s by default."""


def read_all(reader: Reader, place: Partition, held: range, timeout: float, pulse: Pulse) -> Assembler:
    """Ends by position, since the last offset may be a marker. An open transaction is waited for."""
    read = Assembler(str(place))
    if not held:
        return read
    reader.add({place: held.start})
    position, moved = held.start, time.monotonic()
    while position < held.stop:
        pulse()
        for record in reader.poll(10_000, 0.01).get(place, ()):
            if record.offset < held.stop:
                read.add(record.offset, record.key, record.value)
        if (reached := reader.position(place) or 0) > position:
            position, moved = reached, time.monotonic()
        elif time.monotonic() > moved + timeout + TRANSACTION_SLACK:
            raise KafkaFaultError(f"{place} cannot be read past offset {position}")
    reader.remove([place])
    return read


def apply(fuser: Fuser, rows: Document, learn: bool = True) -> list[Refusal]:
    """Gives reports, truths and deletions to the engine in order. Live rows and replayed ones both do."""
    reports = Reports(
        rows["entity"], rows["source"], rows["value"], np.array(rows["time"]), rows["attribute"]
    )
    refusals = []
    for deletion, stop in pairwise([-1, *rows["deletes"], len(reports)]):
        if deletion >= 0:
            fuser.delete([Key(rows["entity"][deletion], rows["attribute"][deletion])])
        if (start := deletion + 1) < stop:
            refused = fuser.ingest(reports.rows_from(start, stop), learn=learn)
            refusals += [refusal._replace(row=start + refusal.row) for refusal in refused]
    return refusals


def keys_in(columns: Document) -> Iterator[tuple[str, str]]:
    return zip(columns["entity"], columns["attribute"], strict=True)


def as_keys(pairs: Iterable[tuple[str, str]]) -> list[Key]:
    """Plain pairs are quicker to make for every report, so they become keys only for the engine."""
    return list(map(Key._make, pairs))


def replay(fuser: Fuser, journal: Journal, read: Assembler) -> list[Key]:
    """Has all that the entries touch published again, and returns the keys that they delete.

    Ratings have moved since, so the answers may differ a little from those published.
    """
    touched: set[tuple[str, str]] = set()
    for entry, unlearned in journal.restore(read):
        if rows := entry.get("rows"):
            for refusal in apply(fuser, rows, unlearned):
                if refusal.reason.endswith("_limit"):
                    raise StateError(read.place, f"does not fit this instance's limits ({refusal.detail})")
                log.warning("A report in %s no longer fits the settings: %s", read.place, refusal.detail)
            touched.update(keys_in(rows))
        if stamps := entry.get("stamps"):
            fuser.republish(as_keys(keys_in(stamps)), stamps["time"])
            touched.update(keys_in(stamps))
        if windows := entry.get("windows"):
            fuser.load(windows)
    fuser.republish(keys := as_keys(touched))
    return [key for key in keys if key not in fuser]
