"""The cache in a page: the windows as they are in memory, less what the page's evidence already says."""

import hashlib
from collections.abc import Callable

import numpy as np

from streamfuse.engine.batch import Ids, Rows
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.store import block_rows, raw
from streamfuse.engine.window.layout import ENTITY, HELD_REPORTS, MOST_UPDATES, REPORT, UPDATE, VOICE
from streamfuse.state.columns import Document, Flags
from streamfuse.state.evidence import Page
from streamfuse.trust.records import Table

MEANING = 1
"""Raise this when a field keeps its name and type, but comes to mean something else."""
LAYOUT = hashlib.sha256(
    repr((MEANING, ENTITY, VOICE, REPORT, UPDATE, HELD_REPORTS, MOST_UPDATES)).encode()
).hexdigest()[:16]
IN_EVIDENCE = ("time", "until", "value")


def gather(table: Table, rows: Ids) -> Table:
    return raw(table)[rows].view(table.dtype)


def _relabel(entities: Table, updates: Table, is_label: Flags, translate: Callable[[int, int], int]) -> None:
    """Replace every label id, given each one's attribute and old id."""
    if not is_label.any():
        return
    of_entity, of_update = (
        np.arange(len(entities)),
        np.repeat(np.arange(len(entities)), entities["updates"]["count"]),
    )
    for column, owners, filled in (
        (updates["value"], of_update, True),
        (updates["reading"], of_update, updates["reading"] >= 0),
        (updates["kept_value"], of_update, updates["kept_weight"] > 0),
        (entities["published"]["value"], of_entity, entities["published"]["has_value"]),
    ):
        rows = is_label[owners] & filled
        attributes = entities["attribute"][owners[rows]].astype(np.int64)
        pairs, places = np.unique(attributes << 32 | column[rows].astype(np.int64), return_inverse=True)
        column[rows] = np.array([translate(pair >> 32, pair & 0xFFFFFFFF) for pair in pairs.tolist()])[places]


def dump(
    catalog: Catalog, ids: Ids, entities: Table, voices: Table, reports: Table, is_label: Flags
) -> Document:
    """It is given copies of these entities' records, which it edits."""
    updates = gather(catalog.store.updates, catalog.store.held("updates", ids))
    entities["voices"]["start"] = entities["updates"]["start"] = 0
    places: dict[int, int] = {}
    _relabel(entities, updates, is_label, lambda _, label: places.setdefault(label, len(places)))
    return {
        "entities": entities,
        "voices": voices,
        "reports": {name: reports[name] for name in REPORT.names or () if name not in IN_EVIDENCE},
        "updates": updates,
        "labels": list(map(catalog.vocabulary.labels.__getitem__, places)),
        "carried": catalog.carried.among(ids),
    }


def fits(catalog: Catalog, page: Page, held: Rows) -> bool:
    """Whether the page's cache is of this engine, and was made under settings like the present ones."""
    return (
        page.layout == LAYOUT
        and page.cache is not None
        and all(
            catalog.attributes[name].nature[:2] == its[:2] for name, its in page.attributes.natures().items()
        )
        and page.cache["voices"]["held"].sum() == np.isfinite(held.value).sum()
        and page.cache["entities"]["voices"]["count"].max(initial=0) <= catalog.store.tables.most_voices
    )


def load(catalog: Catalog, page: Page, ids: Ids, held: Rows) -> None:
    """Fills the empty windows of `ids` from a cache that fits."""
    store, cache = catalog.store, page.cache or {}
    entities, voices, updates = (
        raw(cache[name]).copy().view(getattr(store, name).dtype) for name in ("entities", "voices", "updates")
    )
    entities["attribute"], entities["is_touched"] = store.entities["attribute"][ids], False
    is_label = ~store.attributes["is_numeric"][entities["attribute"]]
    _relabel(entities, updates, is_label, lambda at, label: catalog.vocabulary.id(at, cache["labels"][label]))
    row_counts = np.maximum(voices["held"], 1).astype(np.int64)
    voices["source"] = held.source[np.cumsum(row_counts) - row_counts]
    standing = np.isfinite(held.value)
    reports = np.zeros(standing.sum(), REPORT)
    for name, column in zip(IN_EVIDENCE, (held.time, page.held.until, held.value), strict=True):
        reports[name] = column[standing]
    for name, column in cache["reports"].items():
        reports[name] = column

    store.make_room(int(entities["voices"]["room"].sum()), int(entities["updates"]["room"].sum()))
    for name, records in (("voices", voices), ("updates", updates)):
        blocks = entities[name]
        blocks["start"] = store.count(f"{name}_used") + np.cumsum(blocks["room"]) - blocks["room"]
        store.ledger[f"{name}_used"] += blocks["room"].sum()
        rows = block_rows(blocks["start"], blocks["count"].astype(np.int64))
        raw(getattr(store, name))[rows] = raw(records)
        if name == "voices":
            voice, slot = np.nonzero(np.arange(HELD_REPORTS) < voices["held"][:, None])
            raw(store.reports)[rows[voice], slot] = raw(reports)
    raw(store.entities)[ids] = raw(entities)
    store.ledger["newest_time"] = np.max(entities["time"], initial=store.ledger["newest_time"][0])
    catalog.carried.start(ids[cache["carried"]], entities["published"][cache["carried"]])
