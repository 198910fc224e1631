"""Entities to pages of evidence, and pages back to the rows that rebuild their windows."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.engine import snapshots
from streamfuse.engine.batch import Ids, Rows
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.kinds import NOT_A_NUMBER
from streamfuse.engine.outputs import STATUSES
from streamfuse.engine.records import Refusal, Value
from streamfuse.engine.store import raw
from streamfuse.engine.window.layout import HELD_REPORTS, STALE, UNPUBLISHED
from streamfuse.errors import quoted
from streamfuse.state.columns import Floats, Values, picked, plain, values_from
from streamfuse.state.evidence import Attributes, Entities, HeldReports, Page

STATUS_NAMES = (*STATUSES, None)


def dump(catalog: Catalog, ids: Ids) -> Page:
    store, labels = catalog.store, catalog.vocabulary.labels
    rows = store.held("voices", ids)
    entities, voices = snapshots.gather(store.entities, ids), snapshots.gather(store.voices, rows)
    attributes, attribute = np.unique(entities["attribute"], return_inverse=True)
    sources, voices["source"] = np.unique(voices["source"], return_inverse=True)
    is_label = ~store.attributes["is_numeric"][entities["attribute"]]

    # A voice that holds nothing has withdrawn, which takes one row.
    voice, slot = np.nonzero(np.arange(HELD_REPORTS) < np.maximum(voices["held"], 1)[:, None])
    reports = raw(store.reports)[rows[voice], slot].view(store.reports.dtype)
    withdrawn = voices["held"][voice] == 0
    reports["time"][withdrawn] = reports["until"][withdrawn] = voices["heard"][voice[withdrawn]]
    reports["value"][withdrawn] = math.nan
    entity = np.repeat(np.arange(len(ids)), entities["voices"]["count"])[voice]
    values = values_from(reports["value"].copy(), is_label[entity], labels)

    published = entities["published"]
    is_out = published["has_value"] & (published["status"] != UNPUBLISHED)
    sureness = published["sureness"].astype(np.float64)
    names = picked(catalog.attribute_names, attributes)
    return Page(
        Attributes.of({name: catalog.attributes[name].nature for name in names}),
        Entities(
            name=picked(catalog.entity_names, ids),
            attribute=attribute,
            reports=entities["reports"].copy(),
            newest_time=entities["time"].copy(),
            time=entities["shown_time"].copy(),
            value=values_from(np.where(is_out, published["value"], math.nan), is_label, labels),
            status=picked(STATUS_NAMES, published["status"]),
            width=np.where(is_label, math.nan, sureness),
            confidence=np.where(is_label, sureness, math.nan),
        ),
        picked(catalog.source_names, sources),
        HeldReports(
            entity,
            voices["source"][voice].astype(np.int64),
            reports["time"].copy(),
            values,
            reports["until"].copy(),
        ),
        snapshots.LAYOUT,
        snapshots.dump(
            catalog, ids, entities, voices, raw(reports)[~withdrawn].view(reports.dtype), is_label
        ),
    )


class Placed(NamedTuple):
    """A page whose names have ids here."""

    entities: Ids
    held: Rows
    refusals: list[Refusal]


def place(catalog: Catalog, page: Page) -> Placed:
    """Creates the page's entities, with empty windows. None of them may be held already."""
    ids, held = np.zeros(len(page.entities), np.int64), page.held
    for index, name in enumerate(page.attributes.name):
        attribute, rows = catalog.attributes[name], np.flatnonzero(page.entities.attribute == index)
        catalog.add_entities(attribute, names := picked(page.entities.name, rows))
        ids[rows] = list(map(attribute.entities.__getitem__, names))
    attributes = page.entities.attribute[held.entity]
    pairs, places = np.unique(attributes * len(page.sources) + held.source, return_inverse=True)
    sources = [
        catalog.source(catalog.attributes[page.attributes.name[attribute]], page.sources[source])
        for attribute, source in (divmod(pair, len(page.sources)) for pair in pairs.tolist())
    ]
    values = _numbers(catalog, page, held.value, attributes)
    placed = Rows(ids[held.entity], np.array(sources, np.int64)[places], values, held.time)
    np.maximum.at(catalog.store.sources["heard"], placed.source, np.maximum(held.time, held.until))

    unfit = np.flatnonzero(values == NOT_A_NUMBER)
    values[unfit] = math.nan
    refusals = [
        Refusal(int(held.entity[row]), "value", f"{quoted(held.value[row])} is not a number")
        for row in unfit.tolist()
    ]
    counts, limit = page.source_counts(), catalog.settings.limits.sources_per_entity
    refusals += [
        Refusal(row, "sources_per_entity", f"it has {counts[row]} sources, and the limit is {limit}")
        for row in np.flatnonzero(counts > limit).tolist()
    ]
    return Placed(ids, placed, refusals)


def _numbers(catalog: Catalog, page: Page, values: Values, attributes: Ids) -> Floats:
    """Values as kernels hold them, under the kind that each attribute has now."""
    numbers = np.zeros(len(values))
    for index, (name, stored_kind) in enumerate(zip(page.attributes.name, page.attributes.kind, strict=True)):
        attribute, rows = catalog.attributes[name], np.flatnonzero(attributes == index)
        its = values[rows] if isinstance(values, np.ndarray) else picked(values, rows)
        if attribute.kind == "number":
            numbers[rows] = attribute.reader.numbers(its)
        else:
            labels = plain(its) if stored_kind == "label" else list(map(_as_label, plain(its)))
            separator = attribute.settings.either_order
            numbers[rows] = catalog.vocabulary.ids(attribute.id, labels, attribute.reader, separator)
    return numbers


def _as_label(number: Value) -> Value:
    return (
        int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**63 else number
    )


def carry_over(catalog: Catalog, page: Page, ids: Ids) -> None:
    """Gives rebuilt entities their stored counts, times and published records."""
    entities, stored = catalog.store.entities, page.entities
    kinds = [catalog.attributes[name].kind for name in page.attributes.name]
    same_kind = np.equal(np.array(kinds, object), np.array(page.attributes.kind, object))[stored.attribute]
    values = _numbers(catalog, page, stored.value, stored.attribute)
    codes: dict[str | None, int] = {status: code for code, status in enumerate(STATUS_NAMES)}

    published = np.zeros(len(ids), entities.dtype["published"])
    published["has_value"] = same_kind & np.isfinite(values)
    published["value"] = np.where(published["has_value"], values, 0)
    published["sureness"] = np.nan_to_num(np.fmax(stored.width, stored.confidence))
    published["status"] = [codes.get(status, UNPUBLISHED) for status in stored.status]
    entities["published"][ids], entities["reports"][ids] = published, stored.reports
    entities["is_stale"][ids], entities["is_touched"][ids] = published["status"] == STALE, False
    entities["time"][ids] = np.maximum(entities["time"][ids], stored.newest_time)
    entities["shown_time"][ids] = np.maximum(entities["time"][ids], stored.time)
    catalog.carried.start(ids, published)
