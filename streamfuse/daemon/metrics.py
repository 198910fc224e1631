"""What the loop counts, once a batch or commit. No label holds an entity."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamfuse.formats.checks import REASONS

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.consumed = self._counter("records_consumed", "Input records read.", "topic")
        self.rejected = self._counter("records_rejected", "Records sent to the rejected topic.", "reason")
        self.tombstones = self._counter("tombstones_consumed", "Input records without a value.")
        self.forwarded = self._counter("reports_forwarded", "Reports sent to their shard through Kafka.")
        self.published = self._counter("values_published", "Fused values written.")
        self.deleted = self._counter("entities_deleted", "Entities that expired or were deleted.")
        self.commits = self._counter("commits", "Transactions, committed or aborted.", "outcome")
        self.state_bytes = self._counter("state_written_bytes", "State written to Kafka.")
        self.rebalances = self._counter("rebalances", "Changes to this instance's partitions.")
        self.commit_duration = self._histogram("commit_duration_seconds", "Time to write and commit.")
        self.publish_delay = self._histogram(
            "publish_delay_seconds", "From the Kafka timestamp of a commit's oldest record to its end."
        )
        self.restores = self._histogram("restore_duration_seconds", "Time to read state back from Kafka.")
        self.ready = self._gauge("ready", "1 while /readyz answers 200.")
        self.shards = self._gauge("shards", "Shards of entities that this instance holds.")
        self._lag = self._gauge("consumer_lag_records", "Records not yet read.", "topic", "partition")
        self._lagging: set[tuple[str, int]] = set()
        # rate() misses the first rise of a series that did not start at 0.
        for reason in REASONS:
            self.rejected.labels(reason)
        for outcome in ("committed", "aborted"):
            self.commits.labels(outcome)

    def set_lag(self, lag: Mapping[tuple[str, int], int]) -> None:
        """The lag of every partition that this instance reads. Those left out lose their series."""
        for partition in self._lagging - lag.keys():
            self._lag.remove(*partition)
        for partition, records in lag.items():
            self._lag.labels(*partition).set(records)
        self._lagging = set(lag)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, "streamfuse", registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, "streamfuse", registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(name, meaning, namespace="streamfuse", registry=self.registry, buckets=SECONDS)
