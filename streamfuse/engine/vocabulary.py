"""Labels and their ids. Labels that no window holds any more are forgotten."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamfuse.engine.batch import Ids
from streamfuse.engine.kinds import ValueReader
from streamfuse.engine.records import Value
from streamfuse.engine.store import Store, raw
from streamfuse.engine.window.layout import HELD_REPORTS
from streamfuse.model.likeness import spell
from streamfuse.model.mapping import Floats
from streamfuse.trust.records import CLASSES, NOBODY

LEAST_SWEEP = 10_000


def either_order(label: Value, separator: str | None) -> Value:
    """One spelling for all orders of a label's parts: 7-0 for both 7-0 and 0-7."""
    if not separator or not isinstance(label, str):
        return label
    parts = [part.strip() for part in label.split(separator)]
    return separator.join(sorted(parts, key=lambda part: (len(part), part), reverse=True))


def _key(label: Value) -> Hashable:
    """Python takes True for 1, but they are different labels."""
    return (label,) if isinstance(label, bool) else label


class Vocabulary:
    """The labels of all attributes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.labels: list[Value] = []
        self.classes: dict[int, list[int]] = {}
        self._ids: dict[int, dict[Hashable, float]] = {}
        self._free: list[int] = []
        self._sweep_at = LEAST_SWEEP

    def ids(
        self, attribute: int, values: Sequence[Value], reader: ValueReader, separator: str | None
    ) -> Floats:
        """NaN for a withdrawal."""
        known = self._ids.setdefault(attribute, {})
        keys: Sequence[Hashable] = values if set(map(type, values)) == {str} else list(map(_key, values))
        ids: list[Any] = list(map(known.get, keys))
        if None in ids:
            for row, value in enumerate(values):
                if ids[row] is None:
                    null = reader.is_null(value)
                    ids[row] = math.nan if null else self.id(attribute, either_order(value, separator))
        return np.array(ids, np.float64)

    def known(self, attribute: int, label: Value) -> float:
        """Its id, or NaN."""
        return self._ids.get(attribute, {}).get(_key(label), math.nan)

    def id(self, attribute: int, label: Value) -> int:
        known = self._ids.setdefault(attribute, {})
        if (found := known.get(_key(label))) is not None:
            return int(found)
        if not self._free:
            self._free.append(len(self.labels))
            self.labels.append(None)
            self._store.ensure(self._store.labels, len(self.labels))
        index = known[_key(label)] = self._free.pop()
        self.labels[index] = label
        classes = self.classes.setdefault(attribute, [])
        class_index = len(classes) if len(classes) < CLASSES else NOBODY
        if class_index != NOBODY:
            classes.append(index)
            self._store.attributes["class_labels"][attribute, class_index] = index
        raw(self._store.labels)[index] = spell(str(label)) + np.int64(class_index).tobytes()
        return index

    def forget_attribute(self, attribute: int) -> None:
        self.classes.pop(attribute, None)
        self._free += map(int, self._ids.pop(attribute, {}).values())

    def renumber(self, attributes: list[int]) -> None:
        """Given the new id of each attribute, by its old one."""
        self.classes = {attributes[old]: classes for old, classes in self.classes.items()}
        self._ids = {attributes[old]: ids for old, ids in self._ids.items()}

    def sweep(self) -> None:
        """Runs each time the labels have doubled, so it costs a constant time for each."""
        store = self._store
        if len(self.labels) - len(self._free) < max(self._sweep_at, store.count("voices_used") // 4):
            return
        used = np.zeros(len(self.labels) + 1, bool)
        for held in (*self.classes.values(), *self._held()):
            used[np.asarray(held, np.int64)] = True
        is_used = used.tolist()
        for attribute, known in self._ids.items():
            self._ids[attribute] = {key: index for key, index in known.items() if is_used[int(index)]}
        self._free = np.flatnonzero(~used[:-1]).tolist()
        self._sweep_at = max(LEAST_SWEEP, 2 * (len(self.labels) - len(self._free)))

    def _held(self) -> list[Ids]:
        store = self._store
        labelled = ~store.attributes["is_numeric"][store.entities["attribute"]]
        entities = np.flatnonzero(store.entities["is_alive"] & labelled)
        voices, updates = store.held("voices", entities), store.held("updates", entities)
        filled = np.arange(HELD_REPORTS) < store.voices["held"][voices, None]
        return [
            store.reports["value"][voices][filled],
            store.entities["published"]["value"][entities],
            *(store.updates[name][updates] for name in ("value", "reading", "kept_value")),
        ]
