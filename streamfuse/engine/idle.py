"""Frees the sources and attributes that have been idle for their `expire_after`. The rest are renumbered."""

import math

import numpy as np

from streamfuse.engine.batch import Ids, Rows
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.store import block_rows, raw
from streamfuse.state.columns import Flags, picked
from streamfuse.trust.records import NOBODY


def _voices(catalog: Catalog) -> tuple[Ids, Ids]:
    """Every voice's entity, and its row."""
    counts = catalog.store.entities["voices"]["count"]
    entities = np.flatnonzero(counts)
    return np.repeat(entities, counts[entities]), catalog.store.held("voices", entities)


def heard_sources(catalog: Catalog) -> Flags:
    """By source, whether any entity has a voice for it."""
    sources = catalog.store.voices["source"][_voices(catalog)[1]]
    return np.bincount(sources, minlength=len(catalog.source_names)) > 0


def idle_sources(catalog: Catalog, now: float) -> Flags:
    """Known truths last as long as their entities, so they are idle only once those have all gone."""
    sources = catalog.store.sources[: len(catalog.source_names)]
    idle: Flags = sources["heard"] < now - catalog.store.attributes["expire_after"][sources["attribute"]]
    for truths in np.flatnonzero(idle & sources["is_truth"]).tolist():
        idle[truths] = not catalog.attributes[catalog.attribute_names[sources["attribute"][truths]]].entities
    return idle


def withdrawals(catalog: Catalog, idle: Flags) -> Rows:
    """The rows that take back what idle sources still say of entities that live on."""
    (entities, rows), voices = _voices(catalog), catalog.store.voices
    standing = idle[voices["source"][rows]] & (voices["held"][rows] > 0)
    rows = rows[standing]
    sources = voices["source"][rows].astype(np.int64)
    return Rows(entities[standing], sources, np.full(len(rows), math.nan), voices["heard"][rows])


def _new_ids(kept: Flags) -> Ids:
    """By old id. NOBODY, the last place, stays NOBODY."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, NOBODY), NOBODY)


def remove_sources(catalog: Catalog, idle: Flags) -> None:
    """They must have withdrawn."""
    store, new_ids, kept = catalog.store, _new_ids(~idle), np.flatnonzero(~idle)
    entities, rows = _voices(catalog)
    store.voices["source"][rows] = sources = new_ids[store.voices["source"][rows]]
    blocks = store.entities["voices"]
    for entity in np.unique(entities[sources == NOBODY]).tolist():
        start, count = blocks["start"][entity], blocks["count"][entity]
        stays = store.voices["source"][start : start + count] != NOBODY
        for pool in (raw(store.voices), raw(store.reports)):
            pool[start : start + stays.sum()] = pool[start : start + count][stays]
        blocks["count"][entity] = stays.sum()
        updates = block_rows(*(store.entities["updates"][part][[entity]] for part in ("start", "count")))
        store.updates["author"][updates] = _new_ids(stays)[store.updates["author"][updates]]

    store.fit_confusions()
    for table in (raw(store.sources), store.confusions, store.peer_confusions):
        table[: len(kept)] = table[kept]
        table[len(kept) : len(idle)] = np.zeros(1, table.dtype)
    left = store.sources[: len(kept)]
    left["copies"], left["suspects"]["source"] = new_ids[left["copies"]], new_ids[left["suspects"]["source"]]
    left["suspects"]["chances"][left["suspects"]["source"] == NOBODY] = 0
    for family in np.unique(left["family"][new_ids[left["family"]] == NOBODY]).tolist():
        heir = new_ids[family] = np.argmax(left["family"] == family)
        left["independence"][heir] = 1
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
        catalog.vocabulary.forget_attribute(catalog.attributes.pop(name).id)
    for attribute in catalog.attributes.values():
        attribute.id = int(new_ids[attribute.id])
    catalog.attribute_names[:] = catalog.attributes
    catalog.vocabulary.renumber(new_ids.tolist())
    raw(store.attributes)[: kept.sum()] = raw(store.attributes)[np.flatnonzero(kept)]
    for table in (store.entities, store.sources):
        table["attribute"] = new_ids[table["attribute"]].clip(0)  # unused rows point to attribute 0
    return gone
