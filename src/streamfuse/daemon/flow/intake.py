"""What the records of each input topic mean."""

import time
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamfuse.daemon.clients.interface import Record
from streamfuse.daemon.flow.rows import NO_ROWS, Rows, shards_of
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.topics import Topics
from streamfuse.engine.records import Features, Refusal
from streamfuse.wire import checks
from streamfuse.wire.decode import Decoder, Envelope


class Rejection(NamedTuple):
    record: Record
    reason: str
    detail: str


class NewFeatures(NamedTuple):
    record: Record
    source: str
    features: Features


Aside = Rejection | NewFeatures
"""What a record may give other than rows."""


class Intake:
    def __init__(self, decoder: Decoder, topics: Topics, shards: int, metrics: Metrics) -> None:
        self._decoder, self._topics, self._shards, self._metrics = decoder, topics, shards, metrics

    def read(self, records: list[Record]) -> tuple[Rows, list[Aside]]:
        """Takes records of one partition, and keeps their order."""
        topic, values = records[0].topic, list(map(attrgetter("value"), records))
        asides: list[Aside] = []
        if topic == self._topics.sources:
            rows, (asides, refusals) = NO_ROWS, self._features(records, values)
        elif topic == self._topics.deletions:
            rows, refusals = self._deletions(records, values)
        else:
            rows, refusals = self._reports(records, values)
        rejections = [Rejection(records[row], *why) for row, *why in refusals if values[row] is not None]
        self._metrics.consumed.labels(topic).inc(len(records))
        self._metrics.tombstones.inc(len(refusals) - len(rejections))
        return rows, sorted(asides + rejections, key=lambda aside: aside.record.offset)

    def _reports(self, records: list[Record], values: list[bytes | None]) -> tuple[Rows, list[Refusal]]:
        def envelope(index: int) -> Envelope:
            record = records[index]
            stamp = record.milliseconds / 1000 if record.milliseconds >= 0 else None
            return Envelope(record.key, record.headers, stamp)

        topic = records[0].topic
        decode = self._decoder.truths if topic == self._topics.labels else self._decoder.reports
        decoded = decode(values, time.time(), topic, envelope)
        if not len(reports := decoded.reports):
            return NO_ROWS, decoded.rejections
        origins = np.fromiter(records, object, len(records))[decoded.origins]
        size = sum(map(len, filter(None, values))) / len(reports)
        columns = (reports.entity, reports.attribute, reports.source, reports.value, origins)
        shards = shards_of(reports.entity, self._shards)
        return Rows.of(columns, (reports.time, reports.time, shards, size, False)), decoded.rejections

    def _deletions(self, records: list[Record], values: list[bytes | None]) -> tuple[Rows, list[Refusal]]:
        limits = self._decoder.limits
        faults: checks.Faults = {}
        documents = checks.documents(values, limits.record_bytes, faults)
        entity, attribute = (
            checks.names(
                [each.get(name, checks.MISSING) for each in documents], name, limits.name_length, faults
            )
            for name in ("entity", "attribute")
        )
        good = [row for row in range(len(records)) if row not in faults]
        keys, origins = [(entity[row], attribute[row]) for row in good], [records[row] for row in good]
        rows = Rows.deleting(keys, origins, self._shards, [each.milliseconds / 1000 for each in origins])
        return rows, [Refusal(row, *fault) for row, fault in faults.items()]

    def _features(
        self, records: list[Record], values: list[bytes | None]
    ) -> tuple[list[Aside], list[Refusal]]:
        found, refusals = self._decoder.features(values)
        bad = {refusal.row for refusal in refusals}
        good = (record for row, record in enumerate(records) if row not in bad)
        return [NewFeatures(record, *each) for record, each in zip(good, found, strict=True)], refusals
