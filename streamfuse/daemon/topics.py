"""The topics of one `--name`, and making sure that they are there."""

import logging
import time
from fnmatch import fnmatchcase

from streamfuse.daemon.clients.interface import Cluster, KafkaFaultError, Topic
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

log = logging.getLogger(__name__)

PLAIN = {"cleanup.policy": "delete"}
COMPACTED = {"cleanup.policy": "compact"}
# Kafka never compacts the open segment, so small ones keep what a restore must read small.
INTERNAL = COMPACTED | {
    "segment.bytes": str(8 << 20),
    "segment.ms": "600000",
    "delete.retention.ms": "600000",
}


class Topics:
    def __init__(self, settings: DaemonSettings) -> None:
        self._settings = settings
        name = settings.name
        self.reports = f"{name}.reports"
        self.labels = f"{name}.labels"
        self.sources = f"{name}.sources"
        self.deletions = f"{name}.deletions"
        self.fused = f"{name}.fused"
        self.ratings = f"{name}.ratings"
        self.rejected = f"{name}.rejected"
        self.state = f"{name}.state"
        self.forwarded = f"{name}.forwarded"
        self.trust = f"{name}.trust"
        self._internal = (self.state, self.forwarded, self.trust)
        self._patterns = settings.inputs or (self.reports,)

    def needed(self, shards: int | None = None) -> list[Topic]:
        """All but the user's own inputs."""
        wide, shards = self._settings.topics.partitions, shards or self._settings.topics.shards
        return [
            *([Topic(self.reports, wide, PLAIN)] if self.reports in self._patterns else []),
            Topic(self.labels, 1, PLAIN),
            Topic(self.sources, 1, PLAIN),
            Topic(self.deletions, 1, PLAIN),
            Topic(self.fused, wide, COMPACTED),
            Topic(self.ratings, 1, COMPACTED),
            Topic(self.rejected, 1, PLAIN),
            Topic(self.state, shards, INTERNAL),
            Topic(self.forwarded, shards, INTERNAL),
            Topic(self.trust, 1, INTERNAL),
        ]

    def inputs(self, existing: dict[str, int]) -> dict[str, int]:
        """Those of `existing` that are read. A pattern never takes in what the daemon itself writes."""
        side = (self.labels, self.sources, self.deletions)
        written = (self.fused, self.ratings, self.rejected, *self._internal)

        def matched(topic: str) -> bool:
            matches = any(fnmatchcase(topic, pattern) for pattern in self._patterns)
            return matches and topic not in written and not topic.startswith("__")

        return {topic: count for topic, count in existing.items() if topic in side or matched(topic)}

    def prepare(self, cluster: Cluster) -> int:
        """Creates what is missing, checks the rest, and returns the number of shards."""
        existing = cluster.topics()
        for pattern in self._patterns:
            if pattern != self.reports and not any(fnmatchcase(t, pattern) for t in self.inputs(existing)):
                if set(pattern).isdisjoint("*?["):
                    raise UserError(f"input topic {pattern} does not exist, is not allowed, or is an output")
                log.warning("No topic matches %s yet", pattern)
        if missing := [
            topic for topic in self.needed(existing.get(self.state)) if topic.name not in existing
        ]:
            existing = self._create(cluster, missing)
        for topic in self._internal:
            if (policy := cluster.cleanup_policy(topic)) not in (None, "compact"):
                raise UserError(f"{topic} has cleanup.policy={policy}, which loses state: set it to compact")
        if existing[self.state] != existing[self.forwarded]:
            raise UserError(f"{self.state} and {self.forwarded} must have the same number of partitions")
        return existing[self.state]

    def _create(self, cluster: Cluster, missing: list[Topic]) -> dict[str, int]:
        wishes = self._settings.topics
        for done, topic in enumerate(missing):
            refusal = cluster.create(topic, wishes.replicas) if wishes.create else "topics.create is off"
            if refusal:
                listed = "; ".join(map(described, missing[done:]))
                raise UserError(f"cannot create topics ({refusal.rstrip('.')}). These are needed: {listed}")
        log.info("Created the topics %s", ", ".join(topic.name for topic in missing))
        deadline = time.monotonic() + self._settings.session_timeout
        while time.monotonic() < deadline:
            existing = cluster.topics()
            if all(existing.get(topic.name) for topic in missing):
                return existing
            time.sleep(0.05)
        raise KafkaFaultError("the new topics have not appeared yet")


def described(topic: Topic) -> str:
    config = ", ".join(f"{key}={value}" for key, value in topic.config.items())
    return f"{topic.name} (partitions={topic.partitions}, {config})"
