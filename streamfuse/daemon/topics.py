"""The topics of one `--name`, and making sure that they are there."""

import logging
from fnmatch import fnmatchcase

from streamfuse.daemon.clients.interface import Cluster, Topic
from streamfuse.daemon.provision import COMPACTED, INTERNAL, PLAIN, Note, Provision
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

log = logging.getLogger(__name__)

BATCH_SHARE = 0.96
"""Of a topic's limit. The rest is left for a batch's framing, and for a codec that makes it grow."""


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
        self._written = (self.fused, self.ratings, self.rejected, *self._internal)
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

        def matched(topic: str) -> bool:
            matches = any(fnmatchcase(topic, pattern) for pattern in self._patterns)
            return matches and topic not in self._written and not topic.startswith("__")

        return {topic: count for topic, count in existing.items() if topic in side or matched(topic)}

    def prepare(self, cluster: Cluster) -> int:
        """Creates what is missing, checks the rest, and returns the number of shards."""
        shards, notes = self.provide(cluster, trial=False)
        for level, text in notes:
            log.log(level, "%s", text)
        return shards

    def provide(self, cluster: Cluster, trial: bool) -> tuple[int, list[Note]]:
        """`prepare`, with its notes. A trial changes nothing, but raises the same UserErrors."""
        provision, existing = Provision(cluster, self._settings, trial), cluster.topics()
        for pattern in self._patterns:
            if pattern != self.reports and not any(fnmatchcase(t, pattern) for t in self.inputs(existing)):
                if set(pattern).isdisjoint("*?["):
                    raise UserError(f"input topic {pattern} does not exist, is not allowed, or is an output")
                provision.notes.append((logging.WARNING, f"No topic matches {pattern} yet"))
        needed = self.needed(existing.get(self.state))
        existing |= provision.create([topic for topic in needed if topic.name not in existing])
        written = [topic for topic in needed if topic.name in self._written and topic.name in existing]
        provision.safeguard(written, self._internal)
        counts = {topic.name: topic.partitions for topic in needed} | existing
        if counts[self.state] != counts[self.forwarded]:
            raise UserError(f"{self.state} and {self.forwarded} must have the same number of partitions")
        return counts[self.state], provision.notes

    def message_bytes(self, cluster: Cluster) -> int:
        """What a record, or a batch of records, must stay within to fit every topic that is written to."""
        configs = cluster.configs(self._written).values()
        limits = [
            BATCH_SHARE * int(each["max.message.bytes"]) for each in configs if "max.message.bytes" in each
        ]
        return int(min([self._settings.topics.message_bytes, *limits]))
