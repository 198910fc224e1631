"""Rejects the records of rows that were refused at their shard.

A forwarded row comes without its record, which is therefore read again from its input topic.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import orjson

from streamfuse.daemon.clients.interface import Cluster, KafkaFaultError, Partition, Reader, Record
from streamfuse.daemon.flow.rows import DELETES, ORIGIN, PLACE, TIME, Rows
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.records import Refusal

GONE = ". Kafka no longer holds the record, so the value here is what was read from it"

Place = tuple[Partition, int]


class Rejections:
    def __init__(self, cluster: Cluster, reader: Reader, topic: str, timeout: float) -> None:
        """`reader` is used for nothing else."""
        self._cluster, self._reader, self._topic, self._timeout = cluster, reader, topic, timeout
        self._partitions: dict[str, int] = {}

    def write(self, rows: Rows, refusals: Sequence[Refusal], transaction: Transaction) -> None:
        """One rejection for each record, however many of its rows were refused."""
        first: dict[Place, Refusal] = {}
        records: dict[Place, Record] = {}
        absent: dict[Partition, set[int]] = defaultdict(set)
        for refusal in refusals:
            origin, offset = rows.cells[ORIGIN, refusal.row], rows.offset(refusal.row)
            first.setdefault(place := (origin.partition, offset), refusal)
            if origin.batch:
                records[place] = origin.batch.records[int(rows.numbers[PLACE, refusal.row])]
            else:
                absent[origin.partition].add(offset)
        if absent:
            records |= self._read_again(absent)
        for place, (row, reason, detail) in first.items():
            if place in records:
                transaction.reject(self._topic, records[place], reason, detail)
            else:
                transaction.reject(self._topic, _stand_in(rows, row, *place), reason, detail + GONE)

    def _read_again(self, wanted: Mapping[Partition, set[int]]) -> dict[Place, Record]:
        """Leaves out those that retention, compaction or the deletion of their topic has removed."""
        if not all(map(self._exists, wanted)):
            self._partitions = self._cluster.topics()
        starts, lasts = {}, {}
        for partition, held in self._cluster.bounds(list(filter(self._exists, wanted))).items():
            if offsets := [offset for offset in wanted[partition] if offset in held]:
                starts[partition], lasts[partition] = min(offsets), max(offsets)
        self._reader.add(starts)
        found: dict[Place, Record] = {}
        deadline = time.monotonic() + self._timeout
        while lasts:
            if time.monotonic() > deadline:
                raise KafkaFaultError(f"a refused record cannot be read again from {next(iter(lasts))}")
            for partition, batch in self._reader.poll(10_000, 0.01).items():
                deadline = time.monotonic() + self._timeout
                found |= {
                    (partition, each.offset): each for each in batch if each.offset in wanted[partition]
                }
            if done := [each for each, last in lasts.items() if (self._reader.position(each) or 0) > last]:
                self._reader.remove(done)
                lasts = {each: last for each, last in lasts.items() if each not in done}
        return found

    def _exists(self, partition: Partition) -> bool:
        return partition.number < self._partitions.get(partition.topic, 0)


def _stand_in(rows: Rows, row: int, partition: Partition, offset: int) -> Record:
    entity, attribute, source, value = rows.cells[:ORIGIN, row].tolist()
    fields = {"entity": entity, "attribute": attribute}
    if not rows.numbers[DELETES, row]:
        fields |= {"source": source, "value": value, "time": float(rows.numbers[TIME, row])}
    return Record(*partition, offset, -1, None, orjson.dumps(fields), None)
