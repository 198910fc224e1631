"""Windows as plain arrays with names in place of ids, so that they can move between instances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamfuse.engine.batch import Ids
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.records import Key, Reports
from streamfuse.engine.store import block_rows, raw
from streamfuse.engine.window.layout import HELD_REPORTS
from streamfuse.trust.records import Table

Snapshot = dict[str, Any]


def _gather(table: Table, rows: Ids) -> Table:
    return raw(table)[rows].view(table.dtype)


def _relabel(snapshot: Snapshot, translate: Callable[[int, int], int]) -> None:
    """Replace every label id, given each one's attribute and old id."""
    entities, reports, updates = snapshot["entities"], snapshot["reports"], snapshot["updates"]
    labelled = np.array([kind == "label" for kind in snapshot["kinds"]], bool)
    if not labelled.any():
        return
    of_entity = entities["attribute"].astype(np.int64)
    of_update = np.repeat(of_entity, entities["updates"]["count"])
    of_report = np.repeat(np.repeat(of_entity, entities["voices"]["count"]), snapshot["voices"]["held"])
    for column, attributes, filled in (
        (reports["value"], of_report, True),
        (updates["value"], of_update, True),
        (updates["reading"], of_update, updates["reading"] >= 0),
        (updates["kept_value"], of_update, updates["kept_weight"] > 0),
        (entities["published"]["value"], of_entity, entities["published"]["has_value"]),
    ):
        rows = labelled[attributes] & filled
        column[rows] = _each_distinct(attributes[rows], column[rows].astype(np.int64), translate)


def _each_distinct(attributes: Ids, ids: Ids, convert: Callable[[int, int], int]) -> Ids:
    pairs, places = np.unique(attributes << 32 | ids, return_inverse=True)
    return np.array([convert(pair >> 32, pair & 0xFFFFFFFF) for pair in pairs.tolist()], np.int64)[places]


def _filled(voices: Table) -> Table:
    return np.arange(HELD_REPORTS) < voices["held"][:, None]


def dump(catalog: Catalog, ids: Ids) -> Snapshot:
    store, rows = catalog.store, catalog.store.held("voices", ids)
    entities, voices = _gather(store.entities, ids), _gather(store.voices, rows)
    attributes, entities["attribute"] = np.unique(entities["attribute"], return_inverse=True)
    sources, voices["source"] = np.unique(voices["source"], return_inverse=True)
    entities["voices"]["start"] = entities["updates"]["start"] = 0
    names = [catalog.attribute_names[attribute] for attribute in attributes.tolist()]
    snapshot: Snapshot = {
        "names": list(map(catalog.entity_names.__getitem__, ids.tolist())),
        "attributes": names,
        "kinds": [catalog.attributes[name].kind for name in names],
        "sources": list(map(catalog.source_names.__getitem__, sources.tolist())),
        "entities": entities,
        "voices": voices,
        "reports": raw(store.reports)[rows][_filled(voices)].view(store.reports.dtype),
        "updates": _gather(store.updates, store.held("updates", ids)),
    }
    places: dict[int, int] = {}
    _relabel(
        snapshot,
        lambda _, label: places.setdefault(label, len(places)),
    )
    return snapshot | {"labels": list(map(catalog.vocabulary.labels.__getitem__, places))}


def adopt_kind(catalog: Catalog, name: str, kind: Any) -> Attribute:
    """Stored state settles the kind of an attribute that has had no reports here."""
    attribute = catalog.attribute(name)
    if not attribute.is_settled and (attribute.kind == kind or not attribute.entities):
        if attribute.kind != kind:
            catalog.start_as(attribute, kind)
        catalog.settle(attribute)
    return attribute


def held_reports(snapshot: Snapshot) -> Reports:
    """The reports in a snapshot's windows, in time order."""
    entities, voices, reports = snapshot["entities"], snapshot["voices"], snapshot["reports"]
    order = np.argsort(reports["time"], kind="stable")
    owners = np.repeat(np.repeat(np.arange(len(entities)), entities["voices"]["count"]), voices["held"])[
        order
    ]
    attributes = entities["attribute"][owners].tolist()
    values = zip(attributes, reports["value"][order].tolist(), strict=True)
    return Reports(
        [snapshot["names"][owner] for owner in owners.tolist()],
        [
            snapshot["sources"][source]
            for source in np.repeat(voices["source"], voices["held"])[order].tolist()
        ],
        [
            snapshot["labels"][int(value)] if snapshot["kinds"][at] == "label" else value
            for at, value in values
        ],
        reports["time"][order],
        [snapshot["attributes"][attribute] for attribute in attributes],
    )


def keys_in(snapshot: Snapshot) -> list[Key]:
    attributes = map(snapshot["attributes"].__getitem__, snapshot["entities"]["attribute"].tolist())
    return list(map(Key, snapshot["names"], attributes))


def load(catalog: Catalog, stored: Snapshot) -> None:
    """None of its entities may be held already, and its kinds must be the catalog's."""
    store = catalog.store
    snapshot = stored | {
        name: raw(stored[name]).copy().view(getattr(store, name).dtype)
        for name in ("entities", "voices", "reports", "updates")
    }
    entities, voices = snapshot["entities"], snapshot["voices"]
    attributes = [catalog.attributes[name] for name in snapshot["attributes"]]

    def label_id(attribute: int, label: int) -> int:
        return catalog.vocabulary.id(attributes[attribute].id, snapshot["labels"][label])

    def source_id(attribute: int, source: int) -> int:
        return catalog.source(attributes[attribute], snapshot["sources"][source])

    _relabel(snapshot, label_id)
    of_voice = np.repeat(entities["attribute"].astype(np.int64), entities["voices"]["count"])
    voices["source"] = _each_distinct(of_voice, voices["source"].astype(np.int64), source_id)
    store.make_room(int(entities["voices"]["room"].sum()), int(entities["updates"]["room"].sum()))
    for name in ("voices", "updates"):
        blocks = entities[name]
        blocks["start"] = store.count(f"{name}_used") + np.cumsum(blocks["room"]) - blocks["room"]
        store.ledger[f"{name}_used"] += blocks["room"].sum()
        rows = block_rows(blocks["start"], blocks["count"].astype(np.int64))
        raw(getattr(store, name))[rows] = raw(snapshot[name])
        if name == "voices":
            voice, slot = np.nonzero(_filled(voices))
            raw(store.reports)[rows[voice], slot] = raw(snapshot["reports"])

    ids = np.zeros(len(entities), np.int64)
    for place, attribute in enumerate(attributes):
        rows = np.flatnonzero(entities["attribute"] == place)
        names = [snapshot["names"][row] for row in rows.tolist()]
        catalog.add_entities(attribute, names)
        ids[rows] = list(map(attribute.entities.__getitem__, names))
    entities["attribute"], entities["is_touched"] = store.entities["attribute"][ids], False
    raw(store.entities)[ids] = raw(entities)
    store.ledger["newest_time"] = np.max(entities["time"], initial=store.ledger["newest_time"][0])
