"""From a batch of reports to the rows of ids that the kernel takes, less those it must refuse."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, TypeVar

import numpy as np

from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.records import ALWAYS, NO_ATTRIBUTE, Refusal, Reports, Value
from streamfuse.engine.settings import Limits
from streamfuse.engine.tables import Ids, Rows
from streamfuse.errors import quoted
from streamfuse.kinds.interface import UNFIT, KindName
from streamfuse.kinds.number import Number
from streamfuse.kinds.telling import FIRST_REPORTS, tell_kind
from streamfuse.model.mapping import Floats

log = logging.getLogger(__name__)

Column = TypeVar("Column", bound=Sequence[Any] | Floats)

MOST_FIRST_REPORTS = 8 * FIRST_REPORTS
"""The kind is settled after so many, however few of them tell."""
FURTHEST_TIME = 253_402_300_800.0
"""The year 10000, in seconds either side of 1970."""


def _pick(column: Column, rows: Ids) -> Column:
    picked: Any = column
    if len(rows) < len(column):
        picked = (
            column[rows] if isinstance(column, np.ndarray) else list(map(column.__getitem__, rows.tolist()))
        )
    return picked  # type: ignore[no-any-return]


def _plain(values: Sequence[Value] | Floats) -> Sequence[Value]:
    return values.tolist() if isinstance(values, np.ndarray) else values


def next_change_of_kind(
    catalog: Catalog, reports: Reports, limits: Limits
) -> tuple[int, Attribute, KindName] | None:
    """Note each unsettled attribute's first reports, up to the row that changes its kind, if one does."""
    names = reports.attribute if reports.attribute is not None else [NO_ATTRIBUTE] * len(reports)
    room = limits.attributes
    unsettled = {
        name
        for name in dict.fromkeys(names)
        if (name in catalog.attributes or len(catalog.attributes) < room)
        and not catalog.attribute(name).is_settled
    }
    values = _plain(reports.value) if unsettled else ()
    for row, name in enumerate(names):
        if not unsettled:
            break
        attribute = catalog.attributes.get(name)
        if name not in unsettled or not attribute:
            continue
        first = attribute.first_reports
        entity, source, time = reports.entity[row], reports.source[row], reports.time[row]
        if attribute.kind.is_null(values[row]):
            # Kept only if it withdraws one of them, which would otherwise come back under another kind.
            own = [each[2] for each in first if each[:2] == (entity, source)]
            if own and own[-1] is not None:
                first.append((entity, source, None, time))
            continue
        kind, telling = tell_kind([*(each[2] for each in first), values[row]])
        if kind and kind != attribute.kind.name:
            if kind == "number":
                _name_lost_labels(attribute)
            return row, attribute, kind
        first.append((entity, source, values[row], time))
        if telling == FIRST_REPORTS or len(first) == MOST_FIRST_REPORTS:
            catalog.settle(attribute)
            unsettled.remove(name)
    return None


def _name_lost_labels(attribute: Attribute) -> None:
    for entity, source, value, _ in attribute.first_reports:
        if Number(attribute.settings.null_markers).point(value) == UNFIT:
            log.warning(
                "%s from %s for %s no longer counts: the attribute has turned out to hold numbers",
                *map(quoted, (value, source, entity)),
            )


def familiar_row(
    catalog: Catalog, entity: str, source: str | None, value: Value, time: float, name: str
) -> Rows | None:
    """A single report whose names and value need no checks, without the overhead of a batch."""
    attribute = catalog.attributes.get(name)
    if not (
        attribute and attribute.is_settled and entity in attribute.entities and source in attribute.sources
    ):
        return None
    point = attribute.kind.point(value)
    if point == UNFIT or source in attribute.settings.reference_sources or not abs(time) < FURTHEST_TIME:
        return None
    ids = np.array([attribute.entities[entity], attribute.sources[source]])
    times = np.array([time], np.float64)
    return Rows(ids[:1], ids[1:], np.array([point], np.complex128), times, times)


def _by_attribute(reports: Reports) -> Iterator[tuple[str, Ids]]:
    names = dict.fromkeys([NO_ATTRIBUTE] if reports.attribute is None else reports.attribute)
    if len(names) == 1:
        yield next(iter(names)), np.arange(len(reports))
    elif reports.attribute is not None:
        places = {name: place for place, name in enumerate(names)}
        groups = np.array(list(map(places.__getitem__, reports.attribute)))
        order = np.argsort(groups, kind="stable")
        yield from zip(names, np.split(order, np.cumsum(np.bincount(groups))[:-1]), strict=True)


class Intake:
    """One batch on its way in."""

    def __init__(self, catalog: Catalog, reports: Reports, limits: Limits) -> None:
        self._catalog, self._reports, self._limits = catalog, reports, limits
        count = len(reports)
        self.refusals: list[Refusal] = []
        times = np.array(reports.time, np.float64)
        self._rows = Rows(
            np.full(count, -1),
            np.zeros(count, np.int64),
            np.zeros(count, np.complex128),
            times,
            reports.known_times(),
        )
        for name, rows in _by_attribute(reports):
            if attribute := catalog.attributes.get(name):
                self._take(attribute, rows)
            else:
                detail = f"there are already {limits.attributes} attributes"
                self.refusals += [Refusal(row, "attribute_limit", detail) for row in rows.tolist()]
        self.refusals.sort()

    @property
    def rows(self) -> Rows:
        columns: tuple[Any, ...] = self._rows
        return (
            Rows._make(column[self._rows.entity >= 0] for column in columns) if self.refusals else self._rows
        )

    def _refuse(self, rows: Ids, bad: Any, reason: str, detail: str, shown: Sequence[Any] | Floats) -> Ids:
        if not bad.any():
            return rows
        for row in rows[bad].tolist():
            cause = shown[row].item() if isinstance(shown[row], np.generic) else shown[row]
            self.refusals.append(Refusal(row, reason, detail.format(f"{cause!r:.60}")))
        return rows[~bad]  # type: ignore[no-any-return]

    def _take(self, attribute: Attribute, rows: Ids) -> None:
        catalog, reports, limits = self._catalog, self._reports, self._limits
        bad = ~(np.abs(self._rows.time[rows]) < FURTHEST_TIME)
        for place in np.flatnonzero(bad).tolist():
            bad[place] = not (reports.source[rows[place]] is None and reports.time[rows[place]] == ALWAYS)
        rows = self._refuse(rows, bad, "time", "{} is not a time in epoch seconds", reports.time)

        self._rows.value[rows] = points = attribute.kind.points(_pick(reports.value, rows))
        detail = f"the attribute holds {attribute.kind.holds}, and {{}} is not one"
        rows = self._refuse(rows, points == UNFIT, "value", detail, reports.value)

        sources = _pick(reports.source, rows)
        if references := attribute.settings.reference_sources:
            sources = [None if name in references else name for name in sources]
        ids: list[Any] = list(map(attribute.sources.get, sources))
        if None in ids:
            for name in dict.fromkeys(sources):
                if name is None or len(catalog.source_names) < limits.sources:
                    catalog.source(attribute, name)
            ids = [attribute.sources.get(name, -1) for name in sources]
        self._rows.source[rows] = ids
        detail = f"source {{}} is new, and there are already {limits.sources} sources"
        rows = self._refuse(rows, self._rows.source[rows] < 0, "source_limit", detail, reports.source)

        entities = _pick(reports.entity, rows)
        found = np.fromiter(map(attribute.entities.get, entities, repeat(-1)), np.int64, len(entities))
        if len(unknown := np.flatnonzero(found < 0)):
            names = _pick(entities, unknown)
            room = max(limits.entities - catalog.entity_count, 0)
            catalog.add_entities(attribute, list(islice(dict.fromkeys(names), room)))
            found[unknown] = list(map(attribute.entities.get, names, repeat(-1)))
        self._rows.entity[rows] = found
        detail = f"entity {{}} is new, and there are already {limits.entities} entities"
        self._refuse(rows, self._rows.entity[rows] < 0, "entity_limit", detail, reports.entity)
