"""What a record and its fields must be. A check returns the clean value or raises `BadRecordError`."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from unicodedata import normalize

import orjson

from streamfuse.engine.records import NO_ATTRIBUTE, Value
from streamfuse.errors import quoted

REASONS = (
    "tombstone",
    "size",
    "format",
    "json",
    "entity",
    "attribute",
    "source",
    "value",
    "time",
    "future",
    "features",
    "deletion",
)
MISSING: Any = object()
"""Stands for a field that is not there, which differs from one that is null."""

BLOCK = 64
_MAGIC = {
    "Avro": (b"Obj\x01", b"\xc3\x01"),
    "Parquet": (b"PAR1\x15",),
    "gzip": (b"\x1f\x8b",),
    "a spreadsheet or a zip archive": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "UTF-16 text": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\x00"),
}

Clean = TypeVar("Clean")


class BadRecordError(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


Faults = dict[int, tuple[str, str]]
"""The reason and detail of the first fault of each bad row."""


def check_column(
    column: Sequence[Any],
    check: Callable[[Any], Clean],
    faults: Faults,
    bad: Clean,
    at_once: Callable[[Any], list[Clean] | None] | None = None,
    first_row: int = 0,
) -> list[Clean]:
    """The column, cleaned. A cell that fails is noted in `faults`, and `bad` holds its place.

    `at_once` is a quick `check` of a whole column of usual cells. Where it gives None or raises, it gets
    short blocks, so that one odd cell does not slow all the others.
    """
    cleaned: list[Clean] | None
    if at_once:
        with suppress(TypeError, ValueError):
            if (cleaned := at_once(column)) is not None:
                return cleaned
    cleaned = []
    if at_once and len(column) > BLOCK:
        for start in range(0, len(column), BLOCK):
            cleaned += check_column(column[start : start + BLOCK], check, faults, bad, at_once, start)
        return cleaned
    for row, cell in enumerate(column, first_row):
        try:
            cleaned.append(check(cell))
        except BadRecordError as fault:
            faults.setdefault(row, (fault.reason, fault.detail))
            cleaned.append(bad)
    return cleaned


def documents(payloads: Sequence[Any], limit: int, faults: Faults) -> list[dict[str, Any]]:
    def at_once(payloads: Sequence[bytes]) -> list[dict[str, Any]] | None:
        # Each is parsed alone: joined into one array, broken records can pass as valid.
        parsed = list(map(orjson.loads, payloads)) if max(map(len, payloads)) <= limit else None
        return parsed if parsed and set(map(type, parsed)) == {dict} else None

    return check_column(payloads, lambda payload: document(payload, limit), faults, {}, at_once)


def document(payload: bytes | None, limit: int) -> dict[str, Any]:
    if payload is None:
        raise BadRecordError("tombstone", "the record has no value")
    if len(payload) > limit:
        raise BadRecordError("size", f"the record is over {limit:,} bytes (limits.record_bytes)")
    try:
        parsed = orjson.loads(payload.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        if binary := _binary_format(payload):
            raise BadRecordError("format", f"this looks like {binary}; only plain JSON is read") from None
        raise BadRecordError("json", f"not JSON: {error.msg} at column {error.colno}") from None
    if type(parsed) is not dict:
        raise BadRecordError("json", f"expected a JSON object, not {quoted(parsed)}")
    return parsed


def file_format(start: bytes) -> str | None:
    """What the bytes are, if they start as another format does."""
    return next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)


def _binary_format(payload: bytes) -> str | None:
    if known := file_format(payload):
        return known
    if payload.startswith(b"\x00") and len(payload) > 5:
        body = {b"{": "JSON", b"\x00": "Protobuf or Avro"}.get(payload[5:6], "Avro or Protobuf")
        return f"{body} in Schema Registry framing (schema id {int.from_bytes(payload[1:5])})"
    if not payload.lstrip().startswith((b"{", b"[")) and any(byte < 32 for byte in payload[:64].strip()):
        return "Protobuf, Avro or another binary format"
    return None


def _composed(texts: list[str]) -> list[str]:
    return texts if "".join(texts).isascii() else [normalize("NFC", text) for text in texts]


def names(column: list[Any], field: str, limit: int, faults: Faults) -> list[str]:
    def at_once(cells: list[Any]) -> list[str] | None:
        if field == "attribute" and cells[:1] == [MISSING] and cells.count(MISSING) == len(cells):
            return [NO_ATTRIBUTE] * len(cells)
        # Names recur. One object for each stays in the processor's cache, and is hashed only once.
        distinct = dict.fromkeys(cells)
        stripped = list(map(str.strip, distinct))
        if not all(stripped) or max(map(len, stripped)) > limit:
            return None
        return list(map(dict(zip(distinct, _composed(stripped), strict=True)).__getitem__, cells))

    return check_column(column, lambda cell: name(cell, field, limit), faults, "", at_once)


def name(cell: Any, field: str, limit: int) -> str:
    """Outer spaces and the way an accent is stored cannot be seen, so they make no other name."""
    cell = cell.strip() if type(cell) is str else cell
    if cell is MISSING or cell is None or cell == "":
        if field == "attribute":
            return NO_ATTRIBUTE
        raise BadRecordError(field, f"{field} is {'missing' if cell is MISSING else 'empty'}")
    if type(cell) not in (str, int):
        raise BadRecordError(field, f"{field} must be a string or a whole number, not {quoted(cell)}")
    if len(text := str(cell)) > limit:
        raise BadRecordError(field, f"{field} is over {limit:,} characters (limits.name_length)")
    return normalize("NFC", text)


def values(column: list[Any], limit: int, faults: Faults) -> list[Value]:
    def at_once(cells: list[Any]) -> list[Value] | None:
        if set(map(type, cells)) <= {float, int, bool, type(None)}:
            return cells
        return list(_composed(cells)) if max(map(len, cells)) <= limit else None

    return check_column(column, lambda cell: value(cell, limit), faults, None, at_once)


def value(cell: Any, limit: int) -> Value:
    if cell is MISSING:
        raise BadRecordError("value", "value is missing")
    if not (cell is None or isinstance(cell, str | int | float)):
        raise BadRecordError("value", f"value must be a number, a label or null, not {quoted(cell)}")
    if isinstance(cell, str) and len(cell) > limit:
        raise BadRecordError("value", f"value is over {limit:,} characters (limits.value_length)")
    return normalize("NFC", cell) if isinstance(cell, str) else cell
