"""Reading stored documents back from Kafka."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from streamfuse.daemon.clients.interface import KafkaFaultError, Partition, Reader, Record
from streamfuse.daemon.state.journal import holds_whole_journal
from streamfuse.state.documents import Assembler, StateError

TRANSACTION_SLACK = 15.0
"""Brokers look for timed-out transactions every 10 s by default."""
FIRST_TAIL = 5_000
"""In offsets. Most journals fit in this."""


@dataclass
class Reading:
    reader: Reader
    timeout: float
    pulse: Callable[[], None]
    """Called often, and may end the work by raising."""

    def whole(self, place: Partition, held: range) -> Assembler:
        return _checked(_assembled(place, self._records(place, held)), held)

    def journal(self, place: Partition, held: range) -> Assembler:
        """Reads back from the end only as far as needed: a day of tombstones and markers may lie before."""
        records: list[Record] = []
        unread, length = held, FIRST_TAIL
        while True:
            records = self._records(place, unread[-length:]) + records
            unread, length = unread[:-length], 4 * length
            read = _assembled(place, records)
            if not unread or holds_whole_journal(read):
                return _checked(read, held)

    def _records(self, place: Partition, offsets: range) -> list[Record]:
        """Ends by position, since the last offset may be a marker. An open transaction is waited for."""
        if not offsets:
            return []
        records: list[Record] = []
        self.reader.add({place: offsets.start})
        position, moved = offsets.start, time.monotonic()
        while position < offsets.stop:
            self.pulse()
            records += (
                each for each in self.reader.poll(10_000, 0.01).get(place, ()) if each.offset in offsets
            )
            if (reached := self.reader.position(place) or 0) > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() > moved + self.timeout + TRANSACTION_SLACK:
                raise KafkaFaultError(f"{place} cannot be read past offset {position}")
        self.reader.remove([place])
        return records


def _assembled(place: Partition, records: list[Record]) -> Assembler:
    read = Assembler(str(place))
    for record in records:
        read.add(record.offset, record.key, record.value)
    return read


def _checked(read: Assembler, held: range) -> Assembler:
    if held.start > 0 and not read.documents:
        raise StateError(read.place, "is damaged: its records were deleted")
    return read
