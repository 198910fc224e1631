"""Names and their ids: attributes, sources and entities, each set up from its settings when first seen."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from zlib import crc32

import numpy as np

from streamfuse.engine.layout import ENTITY, UNPUBLISHED
from streamfuse.engine.records import Key
from streamfuse.engine.settings import AttributeSettings, FusionSettings
from streamfuse.engine.store import Store, raw
from streamfuse.engine.tables import Ids
from streamfuse.engine.vocabulary import Vocabulary
from streamfuse.kinds.interface import Kind, KindName, Points, Value
from streamfuse.kinds.label import Label
from streamfuse.kinds.number import Number
from streamfuse.sources.records import CLASSES, LISTED_STEPS, NOBODY, blank_attribute, blank_source
from streamfuse.state.evidence import Nature

log = logging.getLogger(__name__)


@dataclass
class Attribute:
    id: int
    name: str
    settings: AttributeSettings
    kind: Kind
    is_settled: bool = False
    first_reports: list[tuple[str, str | None, Value, float]] = field(default_factory=list)
    """Kept until the kind is settled, to be taken again if it changes."""
    classes: list[int] = field(default_factory=list)
    """The ids of its first labels."""
    entities: dict[str, int] = field(default_factory=dict)
    sources: dict[str | None, int] = field(default_factory=dict)
    """None names the known truths."""

    @property
    def nature(self) -> Nature:
        kind = self.kind.name if self.is_settled or self.first_reports else None
        return Nature(kind, self.settings.static, self.is_settled)


class Catalog:
    def __init__(self, settings: FusionSettings) -> None:
        self.settings = settings
        self.store = Store(settings.limits.sources_per_entity)
        self.vocabulary = Vocabulary(self.store)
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

    def attribute_at(self, index: int) -> Attribute:
        return self.attributes[self.attribute_names[index]]

    def describe(self, attributes: Ids, points: Points) -> list[Value]:
        """The values of points, given the id of each one's attribute."""
        if (
            len(kinds := {self.attribute_at(index).kind.name: index for index in set(attributes.tolist())})
            == 1
        ):
            return self.attribute_at(attributes[0]).kind.describe(points)
        values, names = (
            np.empty(len(points), object),
            np.array([each.kind.name for each in self.attributes.values()]),
        )
        for name, index in kinds.items():
            rows = np.flatnonzero(names[attributes] == name)
            values[rows] = np.fromiter(
                self.attribute_at(index).kind.describe(points[rows]), object, len(rows)
            )
        return list(values)

    def attribute(self, name: str) -> Attribute:
        if name not in self.attributes:
            settings = self.settings.of(name)
            attribute = Attribute(len(self.attributes), name, settings, Number(settings.null_markers))
            self.attributes[name] = attribute
            self.attribute_names.append(name)
            self.store.ensure(self.store.attributes, len(self.attributes))
            self.start_as(attribute, settings.kind or "number")
            if settings.kind:
                self.settle(attribute)
        return self.attributes[name]

    def settle(self, attribute: Attribute) -> None:
        attribute.is_settled, attribute.first_reports = True, []
        subject = f"Attribute {attribute.name!r}" if attribute.name else "The input"
        log.info("%s holds %ss", subject, attribute.kind.name)

    def start_as(self, attribute: Attribute, kind: KindName) -> None:
        """Begin an attribute afresh, with this kind."""
        settings, record = attribute.settings, blank_attribute()
        self.remove_entities(list(attribute.entities.values()))
        record["is_label"], record["is_static"] = kind == "label", settings.static
        record["has_truths"] = bool(settings.reference_sources) and not settings.static
        record["min_sources"], record["deadband"] = settings.min_sources or 0, settings.deadband
        for name in ("stale_after", "expire_after", "max_rate"):
            record[name] = getattr(settings, name) or math.inf
        record["has_priors"] = bool(
            settings.transitions if kind == "label" else settings.steps or settings.max_rate
        )
        for place, size in enumerate(
            sorted(settings.steps, key=lambda size: -settings.steps[size])[:LISTED_STEPS]
        ):
            record["step_sizes"][place] = size
            record["step_chances"][place] = settings.steps[size] / sum(settings.steps.values())
        self.store.attributes[attribute.id] = record
        attribute.classes, attribute.kind = [], Number(settings.null_markers)
        if kind == "label":
            add = partial(self.vocabulary.add, attribute.classes)
            attribute.kind = Label(settings.null_markers, settings.either_order, self.vocabulary.labels, add)
            self._declare_transitions(attribute)
        for source_name, source in attribute.sources.items():
            self._start_source(attribute, source_name, source)

    def classes_of(self, attribute: Attribute, labels: list[Value]) -> Ids:
        """Each label's class, or NOBODY."""
        ids = np.nan_to_num(attribute.kind.points(labels).real).astype(np.int64)
        return np.where(ids > 0, self.store.labels["class_index"][ids], NOBODY)

    def _declare_transitions(self, attribute: Attribute) -> None:
        table = self.store.attributes["declared_transitions"][attribute.id]
        for before, row in attribute.settings.transitions.items():
            origin, *targets = self.classes_of(attribute, [before, *row])
            for target, weight in zip(targets, row.values(), strict=True):
                if NOBODY not in (origin, target):
                    table[origin, [target, CLASSES]] += weight / sum(row.values())

    def sweep_labels(self) -> None:
        if self.vocabulary.is_crowded:
            readers = [each.kind for each in self.attributes.values() if isinstance(each.kind, Label)]
            self.vocabulary.sweep(
                readers, [index for each in self.attributes.values() for index in each.classes]
            )

    def source(self, attribute: Attribute, name: str | None) -> int:
        if name not in attribute.sources:
            attribute.sources[name] = len(self.source_names)
            self.source_names.append(name)
            self.store.ensure(self.store.sources, len(self.source_names))
            self._start_source(attribute, name, attribute.sources[name])
        return attribute.sources[name]

    def _start_source(self, attribute: Attribute, name: str | None, source: int) -> None:
        record = blank_source(attribute.kind.name == "label", name is None).copy()
        record["attribute"], record["family"] = attribute.id, source
        record["name_hash"] = crc32(str(name).encode(errors="replace"))
        record["is_shadow"] = name in attribute.settings.shadow_sources
        for group in attribute.settings.groups:
            if name in group:
                record["family"] = min(attribute.sources.get(member, source) for member in group)
                record["is_grouped"] = record["has_family"] = True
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
        record["attribute"], record["is_alive"], record["carried"] = attribute.id, True, UNPUBLISHED
        record["time"] = record["shown_time"] = record["earlier_until"] = -math.inf
        record["patience"] = record["least_beat"] = math.inf
        record["newest"] = record["truth"] = NOBODY
        self.store.ensure(self.store.entities, len(self.entity_names))
        raw(self.store.entities)[ids] = raw(record)

    def remove_entities(self, entities: list[int] | Ids) -> None:
        for entity in map(int, entities):
            key = self.key_of(entity)
            del self.attributes[key.attribute].entities[key.entity]
            self.entity_names[entity] = ""
            self._free_entities.append(entity)
        self.store.drop_pasts(np.asarray(entities, np.int64))
        raw(self.store.entities)[entities] = raw(np.zeros(1, ENTITY))
