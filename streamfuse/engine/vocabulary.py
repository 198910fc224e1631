"""The labels of all attributes, by id. Labels that no entity holds any more are forgotten."""

from collections.abc import Iterable

import numpy as np

from streamfuse.engine.store import Store, points_in, raw
from streamfuse.kinds.interface import Value
from streamfuse.kinds.label import Label
from streamfuse.model.likeness import spell
from streamfuse.sources.records import CLASSES, NOBODY

LEAST_SWEEP = 10_000


class Vocabulary:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.labels: list[Value] = [None]
        """Id 0 is what blank records hold, and is no label's."""
        self._free: list[int] = []
        self._sweep_at = LEAST_SWEEP

    def add(self, classes: list[int], label: Value) -> int:
        """`classes` are its attribute's first labels, which it joins if there is room."""
        if not self._free:
            self._free.append(len(self.labels))
            self.labels.append(None)
            self._store.ensure(self._store.labels, len(self.labels))
        index, class_index = self._free.pop(), len(classes) if len(classes) < CLASSES else NOBODY
        self.labels[index] = label
        classes += [index] * (class_index != NOBODY)
        raw(self._store.labels)[index] = spell(str(label)) + np.int64(class_index).tobytes()
        return index

    @property
    def is_crowded(self) -> bool:
        """True each time the labels have doubled, so that sweeping costs a constant time for each."""
        return len(self.labels) - len(self._free) >= max(self._sweep_at, self._store.count("streams_used"))

    def sweep(self, readers: Iterable[Label], classes: list[int]) -> None:
        store, used = self._store, np.zeros(len(self.labels), bool)
        used[[0, *classes]] = True
        ids = np.flatnonzero(
            store.entities["is_alive"] & store.attributes["is_label"][store.entities["attribute"]]
        )
        of_entities, of_streams = points_in(store.entities, store.streams)
        for points in (*(column[ids] for column in of_entities), of_streams[store.streams_of(ids)[0]]):
            used[points.real.astype(np.int64)] = used[points.imag.astype(np.int64)] = True
        is_used = used.tolist()
        for reader in readers:
            reader.ids = {key: index for key, index in reader.ids.items() if is_used[index]}
        self._free = np.flatnonzero(~used).tolist()
        self._sweep_at = max(LEAST_SWEEP, 2 * (len(self.labels) - len(self._free)))
