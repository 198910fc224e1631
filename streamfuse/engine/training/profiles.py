"""The sources' features, by the ids that the engine gives a source in each attribute."""

import numpy as np

from streamfuse.engine.batch import estimate_sources
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.records import Features
from streamfuse.engine.tables import Ids
from streamfuse.sources.slimfast.features import NO_COLUMNS, Columns, Design, FeatureTable
from streamfuse.sources.slimfast.priors import Priors


class Profiles:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self.table = catalog, FeatureTable()
        self._rows = np.zeros(0, np.int64)
        self._seen = 0
        self._changed: set[str] = set()

    def set(self, source: str, features: Features) -> bool:
        """Returns whether that changes anything."""
        if features == self.table.by_source.get(source, {}):
            return False
        self.table.set(source, features)
        self._changed.add(source)
        return True

    def start_over(self) -> None:
        """Have the next `update` give every source."""
        self._seen = 0

    def update(self) -> Ids:
        """Look up the sources that are new, or whose features are, and return them."""
        catalog, names = self._catalog, self._catalog.source_names
        ids = list(range(self._seen, len(names)))
        for attribute in catalog.attributes.values() if self._changed else ():
            ids += map(attribute.sources.__getitem__, attribute.sources.keys() & self._changed)
        if ids:
            catalog.store.ensure(self._rows, len(names))
            self._rows[ids] = self.table.rows(map(names.__getitem__, ids))
        self._seen, self._changed = len(names), set()
        return np.array(ids, np.int64)

    def columns(self, sources: Ids) -> Columns:
        return self.table.columns(self._rows[sources]) if self.table.by_source else NO_COLUMNS

    def design(self, sources: Ids, columns: Columns) -> Design:
        return self.table.design(self._rows[sources], columns)

    def apply(self, priors: Priors, sources: Ids) -> None:
        """Give these sources their priors, and rate them anew."""
        store = self._catalog.store
        priors.apply(store.sources, sources, self.design(sources, priors.columns))
        estimate_sources(store.attributes, store.sources, sources)
