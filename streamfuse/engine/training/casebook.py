"""One attribute's latest examples: this instance's own, and its peers'."""

import math
from typing import Any

import numpy as np

from streamfuse.engine.layout import EXAMPLE
from streamfuse.engine.store import raw
from streamfuse.model.jit import Table
from streamfuse.sources.slimfast.examples import Examples
from streamfuse.state.columns import Document

MOST_EXAMPLES = 2048
"""Enough to fit some thirty terms, and few enough to follow a sensor that ages."""

Cases = dict[tuple[str, float], Any]
"""By entity and the truth's time, so a truth that comes again replaces itself. None if it was withdrawn."""


def _latest(cases: Cases) -> Cases:
    if len(cases) <= MOST_EXAMPLES:
        return cases
    return dict(sorted(cases.items(), key=lambda case: case[0][1])[-MOST_EXAMPLES:])


def _table(rows: list[bytes]) -> Table:
    return np.frombuffer(b"".join(rows), EXAMPLE)


class Casebook:
    def __init__(self) -> None:
        self.own: Cases = {}
        self.peers: Cases = {}
        self.version = 0
        """Rises with every change."""

    def add(self, entities: list[str], examples: Table) -> bool:
        """One without a truth withdraws that of its time or, if it has no time, all of its entity's.

        Returns whether any was withdrawn.
        """
        stamps, truths, has_withdrawn = examples["stamp"].tolist(), examples["truth"].tolist(), False
        for entity, stamp, truth, row in zip(entities, stamps, truths, raw(examples).tolist(), strict=True):
            if not math.isnan(truth):
                self.own[entity, stamp], self.version = row, self.version + 1
                continue
            keys = [(entity, stamp)] if stamp > -math.inf else [*self.own, *self.peers]
            for key in keys:
                if key[0] == entity and self.own.get(key, self.peers.get(key)):
                    self.own[key], self.version, has_withdrawn = None, self.version + 1, True
        return has_withdrawn

    def trim(self) -> None:
        self.own = _latest(self.own)

    def examples(self, is_label: bool, pooled: bool = True) -> Examples:
        cases = _latest(self.peers | self.own if pooled else self.own)
        ordered = sorted(cases.items(), key=lambda case: case[0])
        # Its entity may have moved to a peer, where the truth was then withdrawn.
        standing = {key: row for key, row in ordered if row and self.peers.get(key, row)}
        return Examples(_table(list(standing.values())), [entity for entity, _ in standing], is_label)

    def document(self) -> Document:
        """Its own, with each field under its name."""
        cases = _latest(self.own)
        table = _table([row or bytes(EXAMPLE.itemsize) for row in cases.values()])
        width = int(table["count"].max(initial=0))
        columns = {name: table[name] for name in EXAMPLE.names or ()}
        return {
            name: (each[:, :width] if each.ndim > 1 else each).copy() for name, each in columns.items()
        } | {
            "entity": [entity for entity, _ in cases],
            "stamp": np.array([stamp for _, stamp in cases], np.float64),
            "is_withdrawn": [row is None for row in cases.values()],
        }

    def read(self, document: Document, from_peer: bool) -> None:
        table = np.zeros(len(document["entity"]), EXAMPLE)
        for name in set(EXAMPLE.names or ()).intersection(document) - {"entity"}:
            column = document[name]
            (table[name][:, : column.shape[1]] if column.ndim > 1 else table[name])[:] = column
        keys = zip(document["entity"], document["stamp"].tolist(), strict=True)
        cases = self.peers if from_peer else self.own
        for key, row, is_withdrawn in zip(keys, raw(table).tolist(), document["is_withdrawn"], strict=True):
            cases[key] = None if is_withdrawn or cases.get(key, row) is None else row
        self.version += 1

    def forget(self, of_peers: bool) -> None:
        cases = self.peers if of_peers else self.own
        self.version += bool(cases)
        cases.clear()
