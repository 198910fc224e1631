"""A page of evidence: what some entities' sources have reported, and what was last published of them.

Any engine can rebuild its windows from a page, so its own records may change freely. Times are epoch seconds.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamfuse.state.columns import Columns, Document, Flags, Floats, Integers, Values, optional, picked


class Nature(NamedTuple):
    """How an attribute's values are taken."""

    kind: str | None
    """None until it has had a value."""
    static: bool | None
    """None where that is not known."""
    settled: bool
    """False while the kind still follows the first reports."""


@dataclass(eq=False)
class Attributes(Columns):
    """Each attribute's name, and its `Nature`."""

    name: list[str]
    kind: list[str | None]
    static: list[bool | None] = optional(None)
    settled: list[bool] = optional(True)

    @classmethod
    def of(cls, natures: dict[str, Nature]) -> "Attributes":
        return cls(
            list(natures), *([getattr(one, part) for one in natures.values()] for part in Nature._fields)
        )

    def natures(self) -> dict[str, Nature]:
        return dict(zip(self.name, map(Nature, self.kind, self.static, self.settled), strict=True))


@dataclass(eq=False)
class Entities(Columns):
    """One row for each attribute of an entity, with its last fused record."""

    name: list[str]
    attribute: Integers
    """A row of `Page.attributes`."""
    reports: Integers = optional(0)
    """How many it has ever taken, repeats included and known truths not."""
    newest_time: Floats = optional(-math.inf)
    """Of its newest report."""
    time: Floats = optional(-math.inf)
    """The time that its fused record bears. Minus infinity if it has none."""
    value: Values = optional(None)
    status: list[str | None] = optional(None)
    """None if its record has yet to be published."""
    width: Floats = optional(math.nan)
    """Of a number's interval."""
    confidence: Floats = optional(math.nan)
    """Of a label."""


@dataclass(eq=False)
class HeldReports(Columns):
    """The last few reports of each source on each entity: by entity, then by source, then by time."""

    entity: Integers
    """A row of `Page.entities`."""
    source: Integers
    """A place in `Page.sources`."""
    time: Floats
    """Minus infinity for a known truth that has no time."""
    value: Values
    """No value means that the source has withdrawn what it said."""
    until: Floats = optional(-math.inf)
    """When the value was last repeated. No later than `time` if it never was."""


@dataclass(eq=False)
class Page:
    attributes: Attributes
    entities: Entities
    sources: list[str | None]
    """None stands for the known truths."""
    held: HeldReports
    layout: str | None = None
    """A digest of the records in `cache`. An engine uses only a cache of its own layout."""
    cache: Document | None = None
    """The windows, in the form of the engine that wrote the page. It only saves time."""
    past: Document | None = None
    """For late truths: what was said at earlier moments, in named columns, by `entity` and `time`."""

    def document(self) -> Document:
        tables = {name: getattr(self, name).document() for name in ("attributes", "entities", "held")}
        return tables | {
            "sources": self.sources,
            "layout": self.layout,
            "cache": self.cache,
            "past": self.past,
        }

    @classmethod
    def read(cls, document: Document) -> "Page":
        return cls(
            Attributes.read(document["attributes"]),
            Entities.read(document["entities"]),
            document["sources"],
            HeldReports.read(document["held"]),
            document.get("layout"),
            document.get("cache"),
            document.get("past"),
        )

    def keys(self) -> list[tuple[str, str]]:
        """Each entity's name and its attribute's."""
        attributes = picked(self.attributes.name, self.entities.attribute)
        return list(zip(self.entities.name, attributes, strict=True))

    def in_time_order(self) -> tuple[Integers, Floats]:
        """The rows of `held` to take again, and their times. A repeated report comes twice."""
        held = self.held
        repeated = np.flatnonzero(held.until > held.time)
        rows, times = np.r_[np.arange(len(held)), repeated], np.r_[held.time, held.until[repeated]]
        order = np.lexsort((rows, times, held.entity[rows]))
        return rows[order], times[order]

    def source_counts(self) -> Integers:
        """How many sources each entity holds reports of."""
        return np.bincount(self.held.entity[~self._follows()], minlength=len(self.entities))

    def changed_entities(self) -> Integers:
        """Those on which a source has changed its value."""
        is_source = np.array([name is not None for name in self.sources], bool)[self.held.source]
        return np.unique(self.held.entity[self._follows() & is_source])

    def _follows(self) -> Flags:
        """For each held report, whether the one before it is by the same source on the same entity."""
        steps = np.diff([self.held.entity, self.held.source], prepend=-1)
        return np.asarray(~steps.any(axis=0))
