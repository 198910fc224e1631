"""Names and their ids: attributes, sources and entities, each set up from its settings when first seen."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from streamfuse.engine.batch import Ids, estimate_all
from streamfuse.engine.carried import Carried
from streamfuse.engine.kinds import ValueReader
from streamfuse.engine.records import Key, Value
from streamfuse.engine.settings import AttributeSettings, FusionSettings, Kind
from streamfuse.engine.store import Store, raw
from streamfuse.engine.vocabulary import Vocabulary, either_order
from streamfuse.engine.window.layout import ENTITY
from streamfuse.state.evidence import Nature
from streamfuse.trust.estimates import blank_attribute, blank_source
from streamfuse.trust.records import LISTED_STEPS, NOBODY

log = logging.getLogger(__name__)

DECLARED_STRENGTH = 500.0
"""A declared row of transitions counts as this many observed ones."""


@dataclass
class Attribute:
    id: int
    name: str
    settings: AttributeSettings
    reader: ValueReader
    kind: Kind = "number"
    is_settled: bool = False
    first_reports: list[tuple[str, str | None, Value, float]] = field(default_factory=list)
    """Kept until the kind is settled, to be taken again if it changes."""
    entities: dict[str, int] = field(default_factory=dict)
    sources: dict[str | None, int] = field(default_factory=dict)
    """None names the known truths."""

    @property
    def nature(self) -> Nature:
        return Nature(
            self.kind if self.is_settled or self.first_reports else None,
            self.settings.static,
            self.is_settled,
        )


class Catalog:
    def __init__(self, settings: FusionSettings) -> None:
        self.settings = settings
        self.store = Store(settings.limits.sources_per_entity)
        self.vocabulary = Vocabulary(self.store)
        self.carried = Carried()
        self.attributes: dict[str, Attribute] = {}
        self.attribute_names: list[str] = []
        self.source_names: list[str | None] = []
        self.entity_names: list[str] = []
        self._free_entities: list[int] = []
        self.on_new_entities: Callable[[list[str], str], None] = lambda names, attribute: None

    @property
    def entity_count(self) -> int:
        return len(self.entity_names) - len(self._free_entities)

    def find(self, key: Key) -> int | None:
        attribute = self.attributes.get(key.attribute)
        return attribute.entities.get(key.entity) if attribute else None

    def key_of(self, entity: int) -> Key:
        return Key(self.entity_names[entity], self.attribute_names[self.store.entities["attribute"][entity]])

    def attribute(self, name: str) -> Attribute:
        if name not in self.attributes:
            settings = self.settings.of(name)
            attribute = self.attributes[name] = Attribute(
                len(self.attributes), name, settings, ValueReader(settings)
            )
            self.attribute_names.append(name)
            self.store.ensure(self.store.attributes, len(self.attributes))
            self.start_as(attribute, settings.kind or "number")
            if settings.kind:
                self.settle(attribute)
        return self.attributes[name]

    def settle(self, attribute: Attribute) -> None:
        attribute.is_settled, attribute.first_reports = True, []
        log.info(
            "%s holds %ss", f"Attribute {attribute.name!r}" if attribute.name else "The input", attribute.kind
        )

    def start_as(self, attribute: Attribute, kind: Kind) -> None:
        """Begin an attribute afresh, with this kind."""
        settings, record = attribute.settings, blank_attribute()
        attribute.kind = kind
        record["is_numeric"], record["is_static"] = kind == "number", settings.static
        record["min_sources"], record["deadband"] = settings.min_sources or 0, settings.deadband
        for name in ("stale_after", "expire_after", "max_rate"):
            record[name] = getattr(settings, name) or math.inf
        steps = sorted(settings.steps.items(), key=lambda step: -step[1])[:LISTED_STEPS]
        for place, (size, weight) in enumerate(steps):
            record["step_sizes"][place], record["step_chances"][place] = (
                size,
                weight / sum(settings.steps.values()),
            )
        self.store.attributes[attribute.id] = record
        self.remove_entities(list(attribute.entities.values()))
        self.vocabulary.forget_attribute(attribute.id)
        if kind == "label":
            self._declare_transitions(attribute)
        for source_name, source in attribute.sources.items():
            self._start_source(attribute, source_name, source)
        estimate_all(self.store.attributes[attribute.id : attribute.id + 1], self.store.sources[:0])

    def _declare_transitions(self, attribute: Attribute) -> None:
        def class_of(label: str) -> int:
            index = self.vocabulary.id(attribute.id, either_order(label, attribute.settings.either_order))
            return int(self.store.labels["class_index"][index])

        for before, row in attribute.settings.transitions.items():
            for after, weight in row.items():
                if NOBODY not in (pair := (class_of(before), class_of(after))):
                    table = self.store.attributes["declared_transitions"][attribute.id]
                    table[pair] = DECLARED_STRENGTH * weight / sum(row.values())

    def source(self, attribute: Attribute, name: str | None) -> int:
        if name not in attribute.sources:
            attribute.sources[name] = len(self.source_names)
            self.source_names.append(name)
            self.store.ensure(self.store.sources, len(self.source_names))
            self._start_source(attribute, name, attribute.sources[name])
        return attribute.sources[name]

    def _start_source(self, attribute: Attribute, name: str | None, source: int) -> None:
        record = blank_source(attribute.kind == "number").copy()
        record["attribute"], record["family"] = attribute.id, source
        record["is_truth"], record["is_shadow"] = name is None, name in attribute.settings.shadow_sources
        for group in attribute.settings.groups:
            if name in group:
                record["family"] = min(attribute.sources.get(member, source) for member in group)
                record["is_grouped"] = record["has_family"] = True
                record["independence"] = record["family"] == source
        raw(self.store.sources)[source] = raw(record)

    def add_entities(self, attribute: Attribute, names: list[str]) -> None:
        reused = [self._free_entities.pop() for _ in range(min(len(names), len(self._free_entities)))]
        for index, name in zip(reused, names, strict=False):
            self.entity_names[index] = name
        ids = [*reused, *range(len(self.entity_names), len(self.entity_names) + len(names) - len(reused))]
        self.entity_names += names[len(reused) :]
        attribute.entities.update(zip(names, ids, strict=True))
        self.on_new_entities(names, attribute.name)
        record = np.zeros(1, ENTITY)
        record["attribute"], record["is_alive"], record["scale"] = attribute.id, True, 1
        record["time"] = record["shown_time"] = -math.inf
        record["patience"], record["decimals"] = math.inf, 1
        self.store.ensure(self.store.entities, len(self.entity_names))
        raw(self.store.entities)[ids] = raw(record)

    def remove_entities(self, entities: list[int] | Ids) -> None:
        for entity in map(int, entities):
            key = self.key_of(entity)
            del self.attributes[key.attribute].entities[key.entity]
            self.entity_names[entity] = ""
            self._free_entities.append(entity)
        self.carried.end(np.asarray(entities, np.int64))
        raw(self.store.entities)[entities] = raw(np.zeros(1, ENTITY))
