"""Entities to pages of evidence, and pages back to the rows that rebuild their windows."""

import math
from typing import NamedTuple

import numpy as np

from streamfuse.engine import snapshots
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.layout import HELD_REPORTS, MOMENT, STALE, UNPUBLISHED
from streamfuse.engine.outputs import STATUSES
from streamfuse.engine.records import Refusal
from streamfuse.engine.store import block_rows, gather
from streamfuse.engine.tables import Ids, Rows
from streamfuse.errors import quoted
from streamfuse.kinds.interface import UNFIT, WITHDRAWN, Points, Value
from streamfuse.kinds.number import EXACT_BELOW
from streamfuse.state.columns import Document, Flags, Values, picked, plain
from streamfuse.state.evidence import Attributes, Entities, HeldReports, Page

STATUS_NAMES = (*STATUSES, None)


def _values(catalog: Catalog, attributes: Ids, points: Points, has_value: Flags) -> Values:
    if not (
        points.imag.any()
        or (np.abs(points.real) >= EXACT_BELOW).any()
        or catalog.store.attributes["is_label"][attributes].any()
    ):
        return np.where(has_value, points.real, math.nan)
    values = catalog.describe(attributes, points)
    for row in np.flatnonzero(~has_value).tolist():
        values[row] = None
    return values


def dump(catalog: Catalog, ids: Ids) -> Page:
    store = catalog.store
    rows, owners = store.streams_of(ids)
    entities, streams = gather(store.entities, ids), gather(store.streams, rows)
    attributes, attribute = np.unique(entities["attribute"], return_inverse=True)
    sources, source = np.unique(streams["source"], return_inverse=True)
    is_label = store.attributes["is_label"][entities["attribute"]]

    # A stream that holds nothing has withdrawn, which takes one row. The oldest report comes first.
    stream, back = np.nonzero(np.arange(HELD_REPORTS)[::-1] < np.maximum(streams["held"], 1)[:, None])
    reports = {name: streams["reports"][name][stream, -1 - back] for name in ("time", "until", "value")}
    values = _values(
        catalog, entities["attribute"][owners[stream]], reports["value"], streams["held"][stream] > 0
    )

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
            value=_values(catalog, entities["attribute"], published["value"], is_out),
            status=picked(STATUS_NAMES, published["status"]),
            width=np.where(is_label, math.nan, sureness),
            confidence=np.where(is_label, sureness, math.nan),
        ),
        picked(catalog.source_names, sources),
        HeldReports(owners[stream], source[stream], reports["time"], values, reports["until"]),
        snapshots.LAYOUT,
        snapshots.dump(catalog, entities, streams, source, owners),
        _past(catalog, ids),
    )


def _past(catalog: Catalog, ids: Ids) -> Document | None:
    entities = catalog.store.entities
    lengths = entities["past_length"][ids].astype(np.int64)
    if not lengths.any():
        return None
    moments = gather(catalog.store.moments, block_rows(entities["past_start"][ids].astype(np.int64), lengths))
    columns = {name: moments[name].copy() for name in MOMENT.names or ()}
    return columns | {"entity": np.repeat(np.arange(len(ids)), lengths)}


def load_past(catalog: Catalog, page: Page, ids: Ids) -> None:
    """In place of any that rebuilding has made. The past of another kind of value is of no use."""
    store, stored = catalog.store, page.past
    store.drop_pasts(ids)
    if not stored:
        return
    attributes = [catalog.attributes[name] for name in page.attributes.name]
    pairs = zip(attributes, page.attributes.kind, strict=True)
    fits = np.array([each.kind.name == kind and not each.settings.static for each, kind in pairs])
    rows = np.flatnonzero(fits[page.entities.attribute[stored["entity"]]])
    lengths = np.bincount(stored["entity"][rows], minlength=len(ids))
    store.make_room_in_past(len(rows))
    start = store.count("moments_used")
    for name in MOMENT.names or ():
        store.moments[name][start : start + len(rows)] = stored[name][rows] if name in stored else 0
    store.entities["past_start"][ids] = start + np.cumsum(lengths) - lengths
    store.entities["past_length"][ids] = store.entities["past_room"][ids] = lengths
    store.attributes["has_truths"][store.entities["attribute"][ids[lengths > 0]]] = True
    for counter, more in (
        ("moments_used", len(rows)),
        ("past_rooms", len(rows)),
        ("pasts", np.count_nonzero(lengths)),
    ):
        store.ledger[counter] += more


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
    points = _points(catalog, page, held.value, attributes)
    placed = Rows(ids[held.entity], np.array(sources, np.int64)[places], points, held.time, held.time)
    np.maximum.at(catalog.store.sources["heard"], placed.source, np.maximum(held.time, held.until))

    unfit = np.flatnonzero(points == UNFIT)
    points[unfit] = WITHDRAWN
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


def _points(catalog: Catalog, page: Page, values: Values, attributes: Ids) -> Points:
    """Values as kernels hold them, under the kind that each attribute has now."""
    points = np.zeros(len(values), np.complex128)
    for index, (name, stored_kind) in enumerate(zip(page.attributes.name, page.attributes.kind, strict=True)):
        kind, rows = catalog.attributes[name].kind, np.flatnonzero(attributes == index)
        its = values[rows] if isinstance(values, np.ndarray) else picked(values, rows)
        points[rows] = kind.points(
            list(map(_as_label, plain(its))) if kind.name == "label" != stored_kind else its
        )
    return points


def _as_label(number: Value) -> Value:
    return (
        int(number) if isinstance(number, float) and number.is_integer() and abs(number) < 2**63 else number
    )


def carry_over(catalog: Catalog, page: Page, ids: Ids) -> None:
    """Gives rebuilt entities their stored counts, times and published records."""
    entities, stored = catalog.store.entities, page.entities
    kinds = [catalog.attributes[name].kind.name for name in page.attributes.name]
    same_kind = np.equal(np.array(kinds, object), np.array(page.attributes.kind, object))[stored.attribute]
    points = _points(catalog, page, stored.value, stored.attribute)
    codes: dict[str | None, int] = {status: code for code, status in enumerate(STATUS_NAMES)}

    published = np.zeros(len(ids), entities.dtype["published"])
    published["has_value"] = same_kind & np.isfinite(points)
    published["value"] = np.where(published["has_value"], points, 0)
    published["sureness"] = np.nan_to_num(np.fmax(stored.width, stored.confidence))
    published["status"] = [codes.get(status, UNPUBLISHED) for status in stored.status]
    entities["published"][ids], entities["reports"][ids] = published, stored.reports
    entities["carried"][ids] = np.where(published["has_value"], published["status"], UNPUBLISHED)
    entities["is_stale"][ids] = published["status"] == STALE
    entities["is_touched"][ids] = entities["is_credited"][ids] = False
    entities["time"][ids] = np.maximum(entities["time"][ids], stored.newest_time)
    entities["shown_time"][ids] = np.maximum(entities["time"][ids], stored.time)
