"""All that one commit makes visible together."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field

from streamfuse.daemon.clients.interface import MESSAGE_BYTES, Partition, Record, Write
from streamfuse.state import documents

log = logging.getLogger(__name__)

ENVELOPE_BYTES = 10_000
"""Room for what goes with a record's content: a chunk's key, or the headers that explain a rejection."""


@dataclass(slots=True)
class Transaction:
    message_bytes: int = MESSAGE_BYTES
    """No record may be larger."""
    writes: list[Write] = field(default_factory=list)
    offsets: dict[Partition, int] = field(default_factory=dict)
    # For the metrics, which count only what is committed.
    rejected: Counter[str] = field(default_factory=Counter)
    stored_bytes: Counter[str] = field(default_factory=Counter)
    published: int = 0
    deleted: int = 0
    forwarded: int = 0
    oldest_milliseconds: float = math.inf

    def store(self, place: Partition, name: str, document: documents.Document) -> list[bytes]:
        """Returns the chunks."""
        chunks = documents.encode(name, document, self.message_bytes - ENVELOPE_BYTES)
        self.writes.append(Write(place.topic, documents.chunk_keys(name, len(chunks)), chunks, place.number))
        self.stored_bytes[place.topic] += sum(map(len, chunks))
        return chunks

    def erase(self, place: Partition, name: str, chunks: int) -> None:
        self.writes.append(
            Write(place.topic, documents.chunk_keys(name, chunks), [None] * chunks, place.number)
        )

    def reject(self, topic: str, record: Record, reason: str, detail: str) -> None:
        log.warning("Rejected %s[%d] at offset %d: %s", *record[:3], detail)
        told = {"reason": reason, "detail": detail[:2000]}
        told |= {"topic": record.topic, "partition": str(record.partition), "offset": str(record.offset)}
        key, value = record.key, record.value or b""
        headers = [
            (name, content) for name, content in record.headers or () if not name.startswith("streamfuse.")
        ]
        size = len(key or b"") + len(value) + sum(len(n.encode()) + len(c or b"") + 10 for n, c in headers)
        if size > (room := self.message_bytes - ENVELOPE_BYTES):
            key, value, headers = key and key[:1000], value[: room - 1000], []
            told["truncated"] = "true"
        headers += [(f"streamfuse.{name}", text.encode(errors="replace")) for name, text in told.items()]
        self.writes.append(Write(topic, [key], [value], headers=headers))
        self.rejected[reason] += 1
