"""What a fuser has learned, as totals by name. Totals add up, so instances can pool them."""

from typing import Any, Literal

import numpy as np

from streamfuse.engine.batch import estimate_all
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.snapshots import Snapshot, adopt_kind
from streamfuse.engine.store import raw
from streamfuse.engine.training.trainer import Trainer
from streamfuse.trust.records import NOBODY, Table

Side = Literal["own", "peers"]
COUNT_OF: dict[Side, str] = {"own": "reports", "peers": "peer_reports"}


def _floats(totals: Table) -> Table:
    """A copy of records that hold nothing but float32, as a matrix."""
    return (
        np.frombuffer(raw(totals).tobytes(), np.float32)
        .reshape(len(totals), totals.dtype.itemsize // 4)
        .copy()
    )


def _add(table: Table, rows: Any, totals: Table) -> None:
    raw(table)[rows] = raw((_floats(table[rows]) + _floats(totals)).view(table.dtype)[:, 0])


def collect(catalog: Catalog, trainer: Trainer) -> Snapshot:
    store, labels = catalog.store, catalog.vocabulary.labels
    sources, attributes = store.sources[: len(catalog.source_names)], list(catalog.attributes.values())
    return {
        "attributes": catalog.attribute_names.copy(),
        "kinds": [each.kind if each.is_settled or each.first_reports else None for each in attributes],
        "classes": [[labels[i] for i in catalog.vocabulary.classes.get(each.id, [])] for each in attributes],
        "attribute_totals": store.attributes["own"][: len(attributes)].copy(),
        "attribute_lessons": store.attributes["lessons"][: len(attributes)].copy(),
        "sources": catalog.source_names.copy(),
        "source_attributes": sources["attribute"].copy(),
        "source_totals": sources["own"].copy(),
        **{f"source_{name}": sources[name].copy() for name in ("reports", "lessons", "heard", "suspects")},
        "source_lag_priors": sources["prior"]["lag"].copy(),
        **trainer.experience(),
    }


def forget(catalog: Catalog, trainer: Trainer, side: Side) -> None:
    trainer.forget(of_peers=side == "peers")
    store = catalog.store
    for table in (store.attributes, store.sources):
        raw(table[side])[:] = raw(np.zeros(1, table.dtype[side]))
    store.sources[COUNT_OF[side]] = 0


def _add_attribute(
    catalog: Catalog, attribute: Attribute, experience: Snapshot, place: int, side: Side
) -> None:
    """Instances number their classes apart, so frequencies and transitions are matched by label."""
    table, theirs = catalog.store.attributes, experience["attribute_totals"][place : place + 1]
    labels = [catalog.vocabulary.id(attribute.id, label) for label in experience["classes"][place]]
    classes = catalog.store.labels["class_index"][labels]
    there = np.flatnonzero(classes != NOBODY)
    here, matched = classes[there], np.zeros(1, theirs.dtype)
    matched["dynamics"] = theirs["dynamics"]
    matched["frequency"][0, here] = theirs["frequency"][0, there]
    matched["transitions"][0][np.ix_(here, here)] = theirs["transitions"][0][np.ix_(there, there)]
    _add(table[side], [attribute.id], matched)
    table["lessons"][attribute.id] = max(
        table["lessons"][attribute.id], experience["attribute_lessons"][place]
    )


def add(catalog: Catalog, trainer: Trainer, experience: Snapshot, side: Side) -> None:
    """What was learned of an attribute under another kind than its present one is left out."""
    attributes: dict[int, Attribute] = {}
    for place, (name, kind) in enumerate(zip(experience["attributes"], experience["kinds"], strict=True)):
        if kind and (attribute := adopt_kind(catalog, name, kind)).kind == kind:
            attributes[place] = attribute
            _add_attribute(catalog, attribute, experience, place, side)
    named = zip(experience["source_attributes"].tolist(), experience["sources"], strict=True)
    ids = np.array(
        [catalog.source(attributes[at], name) if at in attributes else NOBODY for at, name in named], int
    )
    there = np.flatnonzero(ids != NOBODY)
    sources, here = catalog.store.sources, ids[there]
    _add(sources[side], here, experience["source_totals"][there])
    sources[COUNT_OF[side]][here] += experience["source_reports"][there]
    for column, name in ((sources["heard"], "heard"), (sources["prior"]["lag"], "lag_priors")):
        column[here] = np.maximum(column[here], experience[f"source_{name}"][there])
    trainer.add(experience, attributes, ids, from_peer=side == "peers")

    # Suspicions do not add up: the instance that knows a source best is believed.
    better = experience["source_lessons"][there] > sources["lessons"][here]
    suspects = experience["source_suspects"][there[better]]
    suspects["source"] = np.append(ids, NOBODY)[suspects["source"]]
    sources["suspects"][here[better]] = suspects
    sources["lessons"][here[better]] = experience["source_lessons"][there[better]]


def estimate(catalog: Catalog) -> None:
    store = catalog.store
    estimate_all(store.attributes[: len(catalog.attributes)], store.sources[: len(catalog.source_names)])
