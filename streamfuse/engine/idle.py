"""Frees the sources and attributes that have been idle for their `expire_after`. The rest are renumbered."""

import numpy as np

from streamfuse.engine.catalog import Catalog
from streamfuse.engine.store import raw
from streamfuse.engine.tables import Ids, Rows
from streamfuse.kinds.interface import WITHDRAWN
from streamfuse.model.jit import Record, Table
from streamfuse.sources.records import NOBODY
from streamfuse.state.columns import Flags, picked


def _streams(catalog: Catalog) -> tuple[Ids, Ids]:
    """Every stream's row, and its entity."""
    return catalog.store.streams_of(np.arange(len(catalog.entity_names)))


def heard_sources(catalog: Catalog) -> Flags:
    """By source, whether any entity has a stream for it."""
    sources = catalog.store.streams["source"][_streams(catalog)[0]]
    return np.bincount(sources, minlength=len(catalog.source_names)) > 0


def idle_sources(catalog: Catalog, now: float) -> Flags:
    """Known truths last as long as their entities, so they are idle only once those have all gone."""
    sources = catalog.store.sources[: len(catalog.source_names)]
    idle: Flags = sources["heard"] < now - catalog.store.attributes["expire_after"][sources["attribute"]]
    for truths in np.flatnonzero(idle & sources["is_truth"]).tolist():
        idle[truths] = not catalog.attribute_at(sources["attribute"][truths]).entities
    return idle


def withdrawals(catalog: Catalog, idle: Flags) -> Rows:
    """The rows that take back what idle sources still say of entities that live on."""
    (rows, entities), streams = _streams(catalog), catalog.store.streams
    standing = idle[streams["source"][rows]] & (streams["held"][rows] > 0)
    rows = rows[standing]
    sources, times = streams["source"][rows].astype(np.int64), streams["reports"]["until"][rows, 0]
    return Rows(entities[standing], sources, np.full(len(rows), WITHDRAWN, np.complex128), times, times)


def _new_ids(kept: Flags) -> Ids:
    """By old id. NOBODY, the last place, stays NOBODY."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, NOBODY), NOBODY)


def _drop_streams(entity: Record, streams: Table) -> None:
    """Those of no source. The window goes too, as it knows streams by their places."""
    order, index = [], entity["newest"]
    while index != NOBODY:
        order += [index] * int(streams["source"][index] != NOBODY)
        index = streams["older"][index]
    raw(streams)[: len(order)] = raw(streams)[order]
    streams["older"][: len(order)] = [*range(1, len(order)), NOBODY][: len(order)]
    entity["truth"] = order.index(entity["truth"]) if entity["truth"] in order else NOBODY
    entity["newest"], entity["length"] = 0 if order else NOBODY, 0
    entity["streams"] = len(order)


def remove_sources(catalog: Catalog, idle: Flags) -> None:
    """They must have withdrawn."""
    store, new_ids, kept = catalog.store, _new_ids(~idle), np.flatnonzero(~idle)
    rows, entities = _streams(catalog)
    store.streams["source"][rows] = sources = new_ids[store.streams["source"][rows]]
    for entity in map(store.entities.__getitem__, np.unique(entities[sources == NOBODY]).tolist()):
        _drop_streams(entity, store.streams[entity["start"] : entity["start"] + entity["streams"]])

    store.fit_confusions()
    for table in (raw(store.sources), store.confusions, store.peer_confusions):
        table[: len(kept)] = table[kept]
        table[len(kept) : len(idle)] = np.zeros(1, table.dtype)
    left = store.sources[: len(kept)]
    left["copies"], left["suspects"]["source"] = new_ids[left["copies"]], new_ids[left["suspects"]["source"]]
    left["suspects"]["mistakes"][left["suspects"]["source"] == NOBODY] = 0
    for family in np.unique(left["family"][new_ids[left["family"]] == NOBODY]).tolist():
        new_ids[family] = np.argmax(left["family"] == family)
    left["family"] = new_ids[left["family"]]

    catalog.source_names[:] = picked(catalog.source_names, kept)
    ids = _new_ids(~idle).tolist()
    for attribute in catalog.attributes.values():
        attribute.sources = {name: ids[old] for name, old in attribute.sources.items() if ids[old] != NOBODY}


def remove_attributes(catalog: Catalog) -> list[str]:
    """Those that expire, and have no entity and no source left. Returns their names."""
    attributes, store = list(catalog.attributes.values()), catalog.store
    kept = np.array(
        [bool(each.entities or each.sources or not each.settings.expire_after) for each in attributes], bool
    )
    if kept.all():
        return []
    new_ids, gone = _new_ids(kept), picked(catalog.attribute_names, np.flatnonzero(~kept))
    for name in gone:
        del catalog.attributes[name]
    for attribute in catalog.attributes.values():
        attribute.id = int(new_ids[attribute.id])
    catalog.attribute_names[:] = catalog.attributes
    raw(store.attributes)[: kept.sum()] = raw(store.attributes)[np.flatnonzero(kept)]
    for table in (store.entities, store.sources):
        table["attribute"] = new_ids[table["attribute"]].clip(0)  # unused rows point to attribute 0
    return gone
