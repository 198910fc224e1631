"""Bounded samples of an attribute's sources and entities, so that no refit grows with the stream."""

from collections.abc import Collection

import numpy as np

from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.profiles import Profiles
from streamfuse.model.jit import Record, Table
from streamfuse.sources.slimfast.calibration import Claims
from streamfuse.sources.slimfast.features import Floats
from streamfuse.sources.slimfast.priors import totals_of

MOST_FITTED = 4096
"""Of the sources that known truths have judged, and again of the others."""
FURTHEST_BIN = 1000


def as_ids(ids: Collection[int]) -> Ids:
    return np.fromiter(ids, np.int64, len(ids))


def spread(ids: Ids, most: int) -> Ids:
    """Up to `most` of them, evenly spaced."""
    return ids if len(ids) <= most else ids[np.arange(most) * len(ids) // most]


def entities_with(store: Store, entities: Ids, most_claims: int) -> Ids:
    """A spread of entities that has about `most_claims` standing reports at most."""
    claims = int(store.entities["streams"][entities].sum())
    return spread(entities, max(1, len(entities) * most_claims // max(claims, 1)))


def _standing(store: Store, entities: Ids) -> tuple[Ids, Ids, Floats]:
    """Of each source's latest report: its entity's place, its stream, and its value."""
    rows, entity = store.streams_of(entities)
    standing = (store.streams["held"][rows] > 0) & ~store.sources["is_truth"][store.streams["source"][rows]]
    return entity[standing], rows[standing], store.streams["reports"]["value"][rows[standing], 0].real


def claims_on(store: Store, entities: Ids, numeric: bool) -> Claims:
    """Numbers fall in bins of the entity's scale, around its value."""
    entity, rows, values = _standing(store, entities)
    if numeric:
        owners, table = entities[entity], store.entities
        unit = np.maximum(table["scale"][owners], table["spread"]["value"][owners]).clip(1e-200)
        bins = (values - table["value"][owners].real) / unit
        values = bins.round().clip(-FURTHEST_BIN, FURTHEST_BIN) + FURTHEST_BIN
    source, credit = (
        store.streams["source"][rows].astype(np.int64),
        store.streams["credit"][rows].astype(np.float64),
    )
    return Claims(entity, source, values.astype(np.int64), credit)


def distances_on(store: Store, entities: Ids) -> tuple[Ids, Floats]:
    """For each standing number, its entity's place and its distance from the lower median there."""
    entity, _, values = _standing(store, entities)
    counts = np.bincount(entity)
    medians = values[np.lexsort((values, entity))][np.cumsum(counts) - counts // 2 - 1]
    return entity, np.abs(values - medians[entity])


class Sample:
    """What one refit of one attribute looks at. It holds views, so it may not outlive the refit."""

    def __init__(self, store: Store, attribute: Attribute, profiles: Profiles) -> None:
        self.store, self.attribute, self.profiles = store, attribute, profiles
        self.record: Record = store.attributes[attribute.id]
        self.facts: Record = self.record["facts"]

        # A batch names its entities and sources before their turn comes. Those do not count yet.
        entities = as_ids(attribute.entities.values())
        self.entities = entities[store.entities["has_value"][entities] | store.entities["is_known"][entities]]
        sources = as_ids(attribute.sources.values())
        reports = store.sources["reports"][sources] + store.sources["peer_reports"][sources]
        is_truth = store.sources["is_truth"][sources]
        self.sources = sources[(reports > 0) & ~is_truth]
        self.truths, self.reports = float(reports[is_truth].sum()), float(reports[~is_truth].sum())

        is_judged = totals_of(store.sources["judged"]["right"], self.sources).weight > 0
        self.fitted = np.union1d(
            *(spread(self.sources[part], MOST_FITTED) for part in (is_judged, ~is_judged))
        )
        self.columns = profiles.columns(self.fitted)
        self.fitted_design = profiles.design(self.fitted, self.columns)


def pooled_counts(store: Store, attribute: Attribute) -> Table:
    """All sources' reports by judge, true class and reported class."""
    classes = store.attributes["facts"]["classes"][attribute.id]
    table = store.confusions[as_ids(attribute.sources.values()), :, :classes, 1 : 1 + classes]
    return table.sum(axis=0, dtype=np.float64).clip(0)
