"""What the records of each input topic mean."""

import time
from typing import NamedTuple

from streamfuse.daemon.clients.interface import Batch, Record
from streamfuse.daemon.flow.rows import NO_ROWS, Rows, shards_of
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.topics import Topics
from streamfuse.engine.records import Features, Refusal
from streamfuse.formats import checks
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

    def read(self, topic: str, batch: Batch) -> tuple[Rows, list[Aside]]:
        """Keeps the records' order."""
        asides: list[Aside] = []
        if topic == self._topics.sources:
            rows, (asides, refusals) = NO_ROWS, self._features(batch)
        elif topic == self._topics.deletions:
            rows, refusals = self._deletions(batch)
        else:
            rows, refusals = self._reports(topic, batch)
        rejections = [
            Rejection(batch.records[row], *why) for row, *why in refusals if batch.values[row] is not None
        ]
        self._metrics.consumed.labels(topic).inc(len(batch.values))
        self._metrics.tombstones.inc(len(refusals) - len(rejections))
        return rows, sorted(asides + rejections, key=lambda aside: aside.record.offset)

    def _reports(self, topic: str, batch: Batch) -> tuple[Rows, list[Refusal]]:
        def envelope(index: int) -> Envelope:
            record = batch.records[index]
            stamp = record.milliseconds / 1000 if record.milliseconds >= 0 else None
            return Envelope(record.key, record.headers, stamp)

        decode = self._decoder.truths if topic == self._topics.labels else self._decoder.reports
        decoded = decode(batch.values, time.time(), topic, envelope)
        if not len(reports := decoded.reports):
            return NO_ROWS, decoded.rejections
        size = sum(map(len, filter(None, batch.values))) / len(reports)
        cells = (reports.entity, reports.attribute, reports.source, reports.value)
        shards = shards_of(reports.entity, self._shards)
        numbers = (reports.time, reports.time, shards, size, False, decoded.origins)
        return Rows.of(cells, batch, numbers), decoded.rejections

    def _deletions(self, batch: Batch) -> tuple[Rows, list[Refusal]]:
        limits = self._decoder.limits
        faults: checks.Faults = {}
        documents = checks.documents(batch.values, limits.record_bytes, faults)
        entity, attribute = (
            checks.names(
                [each.get(name, checks.MISSING) for each in documents], name, limits.name_length, faults
            )
            for name in ("entity", "attribute")
        )
        good = [row for row in range(len(documents)) if row not in faults]
        keys = [(entity[row], attribute[row]) for row in good]
        times = [batch.records[row].milliseconds / 1000 for row in good]
        rows = Rows.deleting(keys, self._shards, times, batch, good)
        return rows, [Refusal(row, *fault) for row, fault in faults.items()]

    def _features(self, batch: Batch) -> tuple[list[Aside], list[Refusal]]:
        found, refusals = self._decoder.features(batch.values)
        bad = {refusal.row for refusal in refusals}
        good = (record for row, record in enumerate(batch) if row not in bad)
        return [NewFeatures(record, *each) for record, each in zip(good, found, strict=True)], refusals
