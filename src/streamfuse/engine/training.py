"""Refits trust between kernel calls, and decides entities again once it has shifted."""

import numpy as np

from streamfuse.engine.batch import decide_again
from streamfuse.engine.catalog import Catalog
from streamfuse.engine.records import Features
from streamfuse.trust.optimizer import LearnerReport


class Trainer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.features: dict[str, Features] = {}

    def set_features(self, source: str, features: Features) -> None:
        if features:
            self.features[source] = features
        else:
            self.features.pop(source, None)

    def refit(self) -> None:
        """The kernel has stopped, perhaps because an attribute has had `refit_at` reports."""

    def learners(self) -> list[LearnerReport]:
        return []

    def revisit(self, budget: int | None) -> int:
        store = self._catalog.store
        if budget is None:
            entities = np.flatnonzero(store.entities["is_alive"] & ~store.entities["is_tracked"])
            store.expect_changes(len(entities))
            decide_again(store.tables, store.scratch, entities, True)
        return 0
