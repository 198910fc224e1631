"""Stored documents to and from Kafka records: MessagePack, compressed, checksummed and cut into chunks."""

import io
import math
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

import msgpack
import numpy as np
import zstandard

from streamfuse.errors import UserError, quoted
from streamfuse.state import format_1
from streamfuse.state.columns import Document as Document

FORMAT = 2
CHUNK_BYTES = 1 << 19
"""Half of what a broker takes by default."""

_MAGIC = b"SFUSE"
_HEADER = struct.Struct(">5sHII")  # magic, format, number of chunks, CRC-32 of the name and the whole body
_ARRAY = 1


class StateError(UserError):
    def __init__(self, place: str, fault: str) -> None:
        super().__init__(f"the state in {place} {fault}. It was left as it is")


def chunk_keys(name: str, count: int) -> list[bytes]:
    return [f"{name}#{index}".encode() for index in range(count)]


def encode(name: str, document: Document, chunk_bytes: int | None = None) -> list[bytes]:
    """The values for `chunk_keys`. Each has a header, and at most `chunk_bytes` of the body."""
    size = min(chunk_bytes or CHUNK_BYTES, CHUNK_BYTES)
    body = zstandard.compress(msgpack.packb(document, default=_pack_array), 1)
    starts = range(0, len(body), size)
    header = _HEADER.pack(_MAGIC, FORMAT, len(starts), _checksum(name, body))
    return [header + body[start : start + size] for start in starts]


class _Fields(dict[Any, Any]):
    """A part of a stored document. If it lacks a field that its reader needs, the state is damaged."""

    def __init__(self, fields: Document, place: str, name: str) -> None:
        super().__init__(fields)
        self._place, self._name = place, name

    def __missing__(self, key: Any) -> Any:
        raise StateError(self._place, f"is damaged: {quoted(self._name)} lacks the field {quoted(key)}")


@dataclass(slots=True)
class Stored:
    """A document's chunks, as far as they have been read."""

    place: str
    name: str
    offset: int
    count: int
    checksum: int
    format: int
    chunks: dict[int, bytes] = field(default_factory=dict)

    @property
    def whole(self) -> bool:
        return len(self.chunks) == self.count

    def decode(self) -> Document:
        """The document in the present format, whichever it was written in."""
        if not self.whole:
            raise StateError(self.place, f"is damaged: {quoted(self.name)} lacks a chunk")
        body = b"".join(chunk for _, chunk in sorted(self.chunks.items()))
        if _checksum(self.name, body) != self.checksum:
            raise StateError(self.place, f"is damaged: {quoted(self.name)} fails its checksum")
        packed = zstandard.decompress(body)
        document: Document = msgpack.unpackb(
            packed,
            ext_hook=_unpack_array,
            object_hook=lambda fields: _Fields(fields, self.place, self.name),
            strict_map_key=False,
        )
        return format_1.upgrade(self.name, document) if self.format == 1 else document


class Assembler:
    """Puts one partition's records together into the newest document of each name."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.documents: dict[str, Stored] = {}

    def add(self, offset: int, key: bytes | None, value: bytes | None) -> str:
        """Returns the name. A tombstone removes the whole document."""
        name, _, index = (key or b"").decode(errors="replace").rpartition("#")
        if value is None:
            self.documents.pop(name, None)
            return name
        if not (value.startswith(_MAGIC) and len(value) > _HEADER.size and index.isdecimal()):
            raise StateError(self.place, f"is damaged: streamfuse did not write the record at {offset}")
        _, version, count, checksum = _HEADER.unpack_from(value)
        if not 1 <= version <= FORMAT:
            raise StateError(self.place, f"has format {version}, and this release reads {FORMAT}: upgrade")
        stored = self.documents.get(name)
        if stored is None or stored.whole or stored.checksum != checksum:
            stored = self.documents[name] = Stored(self.place, name, offset, count, checksum, version)
        stored.chunks[int(index)] = value[_HEADER.size :]
        return name


def _checksum(name: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(name.encode()))


def _pack_array(array: Any) -> Any:
    """An empty .npy file for the type, then each row's first byte, each row's second...: that compresses."""
    if isinstance(array, np.generic):
        return array.item()
    file = io.BytesIO()
    np.save(file, array[:0], allow_pickle=False)
    if array.size:
        file.write(np.ascontiguousarray(array).view(np.uint8).reshape(len(array), -1).T.tobytes())
    return msgpack.ExtType(_ARRAY, file.getvalue())


def _unpack_array(_: int, data: bytes) -> Any:
    empty = np.load(file := io.BytesIO(data), allow_pickle=False)
    planes = np.frombuffer(data, np.uint8, offset=file.tell())
    if not planes.size:
        return empty
    rows = planes.reshape(empty.itemsize * math.prod(empty.shape[1:]), -1).T.copy()
    return rows.view(empty.dtype).reshape(len(rows), *empty.shape[1:])
