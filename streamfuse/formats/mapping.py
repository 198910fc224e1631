"""Picks the fields of reports out of users' own messages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from streamfuse.formats.checks import MISSING, Faults
from streamfuse.formats.settings import Constant, Mapping, Selector

STANDARD = Mapping()
FIELDS = ("entity", "attribute", "source", "value", "time")
KNOWN = "known"
"""The field that says when a known truth came to be known."""


class Envelope(NamedTuple):
    """What a Kafka record holds beside its value."""

    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] | None = None
    timestamp: float | None = None
    """Epoch seconds."""


Envelopes = Callable[[int], Envelope]
"""By the record's index. Called only where needed, since most records need none."""


class Fields(NamedTuple):
    """Columns not yet checked, and the index of the record that each row came from."""

    origins: Sequence[int]
    entity: list[Any]
    attribute: list[Any]
    source: list[Any]
    value: list[Any]
    time: list[Any]

    @classmethod
    def of(cls, rows: Sequence[tuple[Any, ...]]) -> "Fields":
        return cls(*([row[index] for row in rows] for index in range(len(cls._fields))))


def pick_fields(
    origins: Sequence[int], column: Callable[[Selector], list[Any]], mapping: Mapping, faults: Faults
) -> Fields:
    """Notes in `faults` each record that holds nothing to fuse."""
    entity, source, time = map(column, (mapping.entity, mapping.source, mapping.time))
    if not mapping.values:
        return Fields(origins, entity, column(mapping.attribute), source, column(mapping.value), time)
    columns = [(attribute, column(selector)) for attribute, selector in mapping.values.items()]
    found = [
        (origin, entity[row], attribute, source[row], values[row], time[row])
        for row, origin in enumerate(origins)
        for attribute, values in columns
        if values[row] is not MISSING
    ]
    fields = Fields.of(found)
    for origin in set(origins).difference(fields.origins):
        wanted = ", ".join(map(spelled, mapping.values.values()))
        faults.setdefault(origin, ("value", f"the record has none of {wanted}"))
    return fields


def no_envelope(_: int) -> Envelope:
    return Envelope()


def spelled(selector: Selector) -> str:
    if isinstance(selector, Constant):
        return repr(selector.constant)
    return selector if isinstance(selector, str) else ".".join(selector)


class Records(NamedTuple):
    """Parsed records of one topic, or the items of a list in each."""

    origins: Sequence[int]
    documents: list[dict[str, Any]]
    items: list[Any]
    topic: str
    envelope: Envelopes

    @classmethod
    def of(cls, documents: list[dict[str, Any]], topic: str, envelope: Envelopes = no_envelope) -> "Records":
        return cls(range(len(documents)), documents, documents, topic, envelope)

    def without(self, faults: Faults) -> "Records":
        if not faults:
            return self
        origins = [origin for origin in self.origins if origin not in faults]
        documents = [self.documents[origin] for origin in origins]
        return self._replace(origins=origins, documents=documents, items=documents)

    def reports(self, mapping: Mapping, faults: Faults) -> Fields:
        rows = self if mapping.each is None else self._unfolded(mapping.each, faults)
        return pick_fields(rows.origins, rows.column, mapping, faults)

    def truths(self, mapping: Mapping, faults: Faults) -> Fields:
        """A known truth with none but the standard fields is read as it is, and any other as reports are."""
        least, most = {"entity", "value"}, {*FIELDS, KNOWN}
        numbered = zip(self.origins, self.documents, strict=True)
        standard = {origin for origin, document in numbered if least <= document.keys() <= most}
        unmapped: Faults = {}
        rows = [row for row in zip(*self.reports(STANDARD, {}), strict=True) if row[0] in standard]
        rows += [row for row in zip(*self.reports(mapping, unmapped), strict=True) if row[0] not in standard]
        for origin in unmapped.keys() - standard:
            faults.setdefault(origin, unmapped[origin])
        return Fields.of(sorted(rows, key=itemgetter(0)))

    def _unfolded(self, each: Selector, faults: Faults) -> "Records":
        origins, documents, items = [], [], []
        for origin, document, found in zip(self.origins, self.documents, self.column(each), strict=True):
            if type(found) is list and found:
                origins += [origin] * len(found)
                documents += [document] * len(found)
                items += found
            else:
                faults.setdefault(origin, ("value", f"{spelled(each)} is not a list with items"))
        return self._replace(origins=origins, documents=documents, items=items)

    def column(self, selector: Selector) -> list[Any]:
        if isinstance(selector, Constant):
            return [selector.constant] * len(self.origins)
        if isinstance(selector, tuple):
            return _follow(self.documents, selector)
        match selector.split("."):
            case [field] if field[0] != "$":
                return list(map(dict.get, self.documents, repeat(field), repeat(MISSING)))
            case ["$topic", *path]:
                return _follow([self.topic.split(".") if path else self.topic], path) * len(self.origins)
            case ["$item", *path]:
                return _follow(self.items, path)
            case ["$key", *path]:
                keys = (self.envelope(origin).key for origin in self.origins)
                return _follow([_read(key, orjson.loads if path else bytes.decode) for key in keys], path)
            case ["$header", *path]:
                name = ".".join(path)
                headers = (dict(self.envelope(origin).headers or ()) for origin in self.origins)
                return [_read(header.get(name), bytes.decode) for header in headers]
            case path:
                # Flattened messages and CSV headers hold the dots in the name.
                nested = _follow(self.documents, path)
                return [flat.get(selector, cell) for flat, cell in zip(self.documents, nested, strict=True)]


def _follow(column: list[Any], path: Sequence[str]) -> list[Any]:
    for step in path:
        column = [cell.get(step, MISSING) if type(cell) is dict else _item(cell, step) for cell in column]
    return column


def _item(cell: Any, step: str) -> Any:
    if type(cell) is list:
        with suppress(ValueError, IndexError):
            return cell[int(step)]
    return MISSING


def _read(raw: bytes | None, parse: Callable[[bytes], Any]) -> Any:
    """Bytes that cannot be read are left for the field's check to refuse and show."""
    try:
        return MISSING if raw is None else parse(raw)
    except ValueError:
        return raw
