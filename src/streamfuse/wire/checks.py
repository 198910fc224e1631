"""What a record and its fields must be. A check returns the clean value or raises `BadRecordError`."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from unicodedata import normalize

import orjson

from streamfuse.engine.records import Value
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
)
MISSING: Any = object()
"""Stands for a field that is not there, which differs from one that is null."""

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


def check_each(
    column: Sequence[Any], check: Callable[[Any], Clean], faults: Faults, bad: Clean
) -> list[Clean]:
    """The column, cleaned. A cell that fails is noted in `faults`, and `bad` holds its place."""
    cleaned = []
    for row, cell in enumerate(column):
        try:
            cleaned.append(check(cell))
        except BadRecordError as fault:
            faults.setdefault(row, (fault.reason, fault.detail))
            cleaned.append(bad)
    return cleaned


def documents(payloads: Sequence[Any], limit: int, faults: Faults) -> list[dict[str, Any]]:
    """Each is parsed alone: joined into one array, broken records can pass as valid."""
    try:
        if max(map(len, payloads)) <= limit:
            parsed = list(map(orjson.loads, payloads))
            if set(map(type, parsed)) == {dict}:
                return parsed
    except (TypeError, ValueError):
        pass
    return check_each(payloads, lambda payload: document(payload, limit), faults, {})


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


def names(column: list[Any], field: str, limit: int, faults: Faults) -> list[str]:
    with suppress(TypeError):
        stripped = list(map(str.strip, column))
        if all(stripped) and max(map(len, stripped), default=0) <= limit:
            return stripped if "".join(stripped).isascii() else [normalize("NFC", cell) for cell in stripped]
    return check_each(column, lambda cell: name(cell, field, limit), faults, "")


def name(cell: Any, field: str, limit: int) -> str:
    """Outer spaces and the way an accent is stored cannot be seen, so they make no other name."""
    cell = cell.strip() if type(cell) is str else cell
    if cell is MISSING or cell is None or cell == "":
        if field == "attribute":
            return ""
        raise BadRecordError(field, f"{field} is {'missing' if cell is MISSING else 'empty'}")
    if type(cell) not in (str, int):
        raise BadRecordError(field, f"{field} must be a string or a whole number, not {quoted(cell)}")
    if len(text := str(cell)) > limit:
        raise BadRecordError(field, f"{field} is over {limit:,} characters (limits.name_length)")
    return normalize("NFC", text)


def values(column: list[Any], limit: int, faults: Faults) -> list[Value]:
    types = set(map(type, column))
    if types <= {float, int, bool, type(None)} or (types == {str} and max(map(len, column)) <= limit):
        return column
    return check_each(column, lambda cell: value(cell, limit), faults, None)


def value(cell: Any, limit: int) -> Value:
    if cell is MISSING:
        raise BadRecordError("value", "value is missing")
    if not (cell is None or isinstance(cell, str | int | float)):
        raise BadRecordError("value", f"value must be a number, a label or null, not {quoted(cell)}")
    if isinstance(cell, str) and len(cell) > limit:
        raise BadRecordError("value", f"value is over {limit:,} characters (limits.value_length)")
    return cell
