"""The cache in a page: the entities' records as they are in memory, with label ids of the page's own."""

import hashlib
from collections.abc import Callable

import numpy as np

from streamfuse.engine.catalog import Catalog
from streamfuse.engine.layout import ENTITY, STREAM
from streamfuse.engine.store import block_rows, points_in, raw
from streamfuse.engine.tables import Ids, Rows
from streamfuse.model.jit import Table
from streamfuse.state.columns import Document, picked
from streamfuse.state.evidence import Page

MEANING = 1
"""Raise this when a field keeps its name and type, but comes to mean something else."""
LAYOUT = hashlib.sha256(repr((MEANING, ENTITY, STREAM)).encode()).hexdigest()[:16]


def _relabel(
    catalog: Catalog, entities: Table, streams: Table, owners: Ids, translate: Callable[[int, int], int]
) -> None:
    """Replace every label id but 0, given each one's attribute and old id."""
    attributes = entities["attribute"].astype(np.int64)
    if not catalog.store.attributes["is_label"][attributes].any():
        return
    of_entities, of_streams = points_in(entities, streams)
    for column, its in (*((column, attributes) for column in of_entities), (of_streams, attributes[owners])):
        rows = catalog.store.attributes["is_label"][its]
        ids = column[rows].reshape(rows.sum(), -1).view(np.float64).astype(np.int64)
        pairs, places = np.unique(its[rows, None] << 32 | ids, return_inverse=True)
        new = [
            label and translate(attribute, label)
            for attribute, label in (divmod(pair, 1 << 32) for pair in pairs.tolist())
        ]
        column[rows] = np.array(new, np.float64)[places].view(np.complex128).reshape(column[rows].shape)


def dump(catalog: Catalog, entities: Table, streams: Table, sources: Ids, owners: Ids) -> Document:
    """It is given copies of the records, which it edits, and each stream's places of source and entity."""
    places: dict[int, int] = {0: 0}
    _relabel(catalog, entities, streams, owners, lambda _, label: places.setdefault(label, len(places)))
    entities["start"], streams["source"] = 0, sources
    entities["past_start"] = entities["past_length"] = entities["past_room"] = 0
    return {
        "entities": entities,
        "streams": streams,
        "labels": picked(catalog.vocabulary.labels, np.array([*places])),
    }


def fits(catalog: Catalog, page: Page, held: Rows) -> bool:
    """Whether the page's cache is of this engine, and was made under settings like the present ones."""
    natures = page.attributes.natures()
    return (
        page.layout == LAYOUT
        and page.cache is not None
        and all(catalog.attributes[name].nature[:2] == its[:2] for name, its in natures.items())
        and page.cache["streams"]["held"].sum() == np.isfinite(held.value).sum()
        and page.cache["entities"]["streams"].max(initial=0) <= catalog.store.tables.most_streams
    )


def load(catalog: Catalog, page: Page, ids: Ids, held: Rows) -> None:
    """Fills the empty records of `ids` from a cache that fits."""
    store, cache = catalog.store, page.cache or {}
    entities, streams = raw(cache["entities"]).copy().view(ENTITY), raw(cache["streams"]).copy().view(STREAM)
    counts, rooms = entities["streams"].astype(np.int64), entities["room"].astype(np.int64)
    entities["attribute"], entities["is_touched"] = store.entities["attribute"][ids], False

    def label_id(attribute: int, label: int) -> int:
        return int(np.nan_to_num(catalog.attribute_at(attribute).kind.point(cache["labels"][label]).real))

    _relabel(catalog, entities, streams, np.repeat(np.arange(len(ids)), counts), label_id)
    held_rows = np.maximum(streams["held"], 1).astype(np.int64)
    streams["source"] = held.source[np.cumsum(held_rows) - held_rows]

    store.make_room(int(rooms.sum()))
    entities["start"] = store.count("streams_used") + np.cumsum(rooms) - rooms
    store.ledger["streams_used"] += rooms.sum()
    raw(store.streams)[block_rows(entities["start"], counts)] = raw(streams)
    raw(store.entities)[ids] = raw(entities)
    store.ledger["newest_time"] = np.max(entities["time"], initial=store.ledger["newest_time"][0])
