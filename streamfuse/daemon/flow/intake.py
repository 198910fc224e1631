"""What the records of each input topic mean."""

import time
from typing import NamedTuple

from streamfuse.daemon.clients.interface import Batch, Partition, Record
from streamfuse.daemon.flow import deletions
from streamfuse.daemon.flow.rows import NO_ROWS, Origin, Rows, shards_of
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.topics import Topics
from streamfuse.engine.records import Features, Refusal
from streamfuse.formats.decode import Decoder, Envelope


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

    def read(self, partition: Partition, batch: Batch) -> tuple[Rows, list[Aside]]:
        """Keeps the records' order."""
        topic, origin = partition.topic, Origin(partition, batch.offsets, batch.milliseconds, batch)
        asides: list[Aside] = []
        if topic == self._topics.sources:
            rows, (asides, refusals) = NO_ROWS, self._features(batch)
        elif topic == self._topics.deletions:
            rows, refusals = deletions.read(origin, batch, self._decoder.limits, self._shards)
        else:
            rows, refusals = self._reports(origin, batch)
        rejections = [
            Rejection(batch.records[row], *why) for row, *why in refusals if batch.values[row] is not None
        ]
        self._metrics.consumed.labels(topic).inc(len(batch.values))
        self._metrics.tombstones.inc(len(refusals) - len(rejections))
        return rows, sorted(asides + rejections, key=lambda aside: aside.record.offset)

    def _reports(self, origin: Origin, batch: Batch) -> tuple[Rows, list[Refusal]]:
        def envelope(index: int) -> Envelope:
            record = batch.records[index]
            stamp = record.milliseconds / 1000 if record.milliseconds >= 0 else None
            return Envelope(record.key, record.headers, stamp)

        topic = origin.partition.topic
        decode = self._decoder.truths if topic == self._topics.labels else self._decoder.reports
        decoded = decode(batch.values, time.time(), topic, envelope)
        if not len(reports := decoded.reports):
            return NO_ROWS, decoded.rejections
        size = sum(map(len, filter(None, batch.values))) / len(reports)
        cells = (reports.entity, reports.attribute, reports.source, reports.value)
        shards = shards_of(reports.entity, self._shards)
        numbers = (reports.time, reports.time, shards, size, False, decoded.origins)
        return Rows.of(cells, origin, numbers), decoded.rejections

    def _features(self, batch: Batch) -> tuple[list[Aside], list[Refusal]]:
        found, refusals = self._decoder.features(batch.values)
        bad = {refusal.row for refusal in refusals}
        good = (record for row, record in enumerate(batch) if row not in bad)
        return [NewFeatures(record, *each) for record, each in zip(good, found, strict=True)], refusals
