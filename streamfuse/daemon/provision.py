"""Creating topics with the settings that a cluster accepts, and keeping those that exist safe."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from streamfuse.daemon.clients.answers import patiently
from streamfuse.daemon.clients.interface import Cluster, KafkaFaultError, Topic
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

Config = Mapping[str, str]
Note = tuple[int, str]
"""A log level, and what was done or could not be."""

POLICY = "cleanup.policy"
REPLICAS = 3
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
NEVER = 2**63 - 1

PLAIN = {POLICY: "delete"}
# Without a bound on the lag, the records of a deleted entity may never be compacted away.
COMPACTED = {POLICY: "compact", "max.compaction.lag.ms": str(DAY)}
# Kafka never compacts the open segment, so small ones keep what a restore must read small.
INTERNAL = COMPACTED | {"segment.bytes": str(8 << 20), "segment.ms": str(10 * MINUTE)}
SECOND_BEST = {
    "segment.bytes": str(50 << 20),
    "segment.ms": str(4 * HOUR),
    "max.compaction.lag.ms": str(7 * DAY),
}
"""For clusters that set a floor. Where they refuse this too, their own default stands."""

RISKS = {
    "delete.retention.ms": "a replica that is away for longer can leave a shard unreadable",
    "max.compaction.lag.ms": "records of deleted entities may stay for good",
    "min.insync.replicas": "the loss of one broker can lose what it acknowledged",
}


class Provision:
    """In a trial, the cluster only says what it would do."""

    def __init__(self, cluster: Cluster, settings: DaemonSettings, trial: bool) -> None:
        self._cluster, self._trial = cluster, trial
        self._settings, self._timeout = settings.topics, settings.session_timeout
        self.notes: list[Note] = []

    def create(self, missing: Sequence[Topic]) -> dict[str, int]:
        """Returns the partition counts of those that now exist. Raises UserError with what is needed."""
        for done, wanted in enumerate(missing):
            topic, refusal = self._negotiate(wanted)
            if refusal := refusal or self._cluster.create(topic, self._trial):
                needed = "; ".join(described(_bare(topic)) for topic in missing[done:])
                raise UserError(f"cannot create topics ({refusal}). These are needed: {needed}")
            verb = "run will create" if self._trial else "Created"
            self.notes.append((logging.INFO, f"{verb} {described(topic)}, replicas={topic.replicas}"))
        return patiently(lambda: self._expect(missing), self._timeout) if missing and not self._trial else {}

    def safeguard(self, topics: Sequence[Topic], internal: Collection[str]) -> None:
        """Raises UserError for a topic that loses records. Then mends the lesser risks, where it may."""
        names = [topic.name for topic in topics]
        configs = patiently(lambda: self._cluster.configs(names), self._timeout)
        if hidden := [name for name in names if name not in configs]:
            text = (
                f"Without DescribeConfigs, nothing checks that these keep their records: {', '.join(hidden)}"
            )
            self.notes.append((logging.WARNING, text))
        known = [topic for topic in topics if configs.get(topic.name)]
        for topic in known:
            _check_policy(topic, configs[topic.name], topic.name in internal)

        replicas = self._cluster.replicas()
        unmended: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for topic in known:
            if topic.config[POLICY] == "compact":
                for key, value in _mends(configs[topic.name], replicas.get(topic.name, 1)).items():
                    if refusal := self._alter(topic.name, key, value):
                        unmended[key, value][topic.name] = refusal
        for (key, value), refusals in unmended.items():
            places, cause = ", ".join(refusals), next(iter(refusals.values()))
            text = f"Set {key}={value} on {places}, or {RISKS[key]}. It cannot be set from here ({cause})"
            self.notes.append((logging.WARNING, text))

    def _negotiate(self, wanted: Topic) -> tuple[Topic, str | None]:
        """The nearest that the cluster accepts, or else why it accepts nothing."""
        if not self._settings.create:
            return wanted, "topics.create is off"
        for replicas in self._replica_counts():
            topic = wanted._replace(replicas=replicas, config={**wanted.config, **_quorum(replicas)})
            if not self._cluster.create(topic, trial=True):
                return topic, None
            if not (refusal := self._cluster.create(_bare(topic), trial=True)):
                return self._setting_by_setting(topic), None
        return wanted, refusal

    def _replica_counts(self) -> Sequence[int]:
        """Clients are not told of brokers that are down, so more are asked for than can be seen."""
        if self._settings.replicas:
            return [self._settings.replicas]
        seen = max([self._cluster.live_brokers(), *self._cluster.replicas().values()])
        return range(REPLICAS, min(REPLICAS, seen) - 1, -1)

    def _setting_by_setting(self, wanted: Topic) -> Topic:
        accepted = _bare(wanted)
        for key, best in wanted.config.items():
            for value in _choices(key, best):
                topic = accepted._replace(config={**accepted.config, key: value})
                if not self._cluster.create(topic, trial=True):
                    accepted = topic
                    break
        return accepted

    def _expect(self, topics: Sequence[Topic]) -> dict[str, int]:
        existing = self._cluster.topics()
        if not all(existing.get(topic.name) for topic in topics):
            raise KafkaFaultError("the new topics have not appeared yet")
        return existing

    def _alter(self, topic: str, key: str, best: str) -> str | None:
        if not self._settings.create:
            return "topics.create is off"
        for value in _choices(key, best):
            if not (refusal := self._cluster.alter(topic, key, value, self._trial)):
                verb = "run will set" if self._trial else "Set"
                self.notes.append((logging.INFO, f"{verb} {key}={value} on {topic}"))
                return None
        return refusal


def described(topic: Topic) -> str:
    config = ", ".join(f"{key}={value}" for key, value in topic.config.items())
    return f"{topic.name} (partitions={topic.partitions}, {config})"


def _bare(topic: Topic) -> Topic:
    """With the one setting that it cannot do without."""
    return topic._replace(config={POLICY: topic.config[POLICY]})


def _choices(key: str, best: str) -> list[str]:
    return [best, SECOND_BEST[key]] if key in SECOND_BEST else [best]


def _quorum(replicas: int) -> Config:
    """A majority must have each record. With two replicas, that would stop writes at every restart."""
    return {"min.insync.replicas": str(replicas // 2 + 1)} if replicas > 2 else {}


def _mends(config: Config, replicas: int) -> Config:
    """What to set on a compacted topic. A cluster that does not show a setting is taken to be safe."""
    mends: dict[str, str] = {}
    # Transaction markers are kept as long. A replica that misses one never ends its transaction.
    if int(config.get("delete.retention.ms", DAY)) < DAY:
        mends["delete.retention.ms"] = str(DAY)
    if config.get("max.compaction.lag.ms") == str(NEVER):
        mends["max.compaction.lag.ms"] = COMPACTED["max.compaction.lag.ms"]
    if config.get("min.insync.replicas") == "1":
        mends |= _quorum(replicas)
    return mends


def _check_policy(topic: Topic, config: Config, internal: bool) -> None:
    policy = config[POLICY]
    found = f"{topic.name} has {POLICY}={policy}"
    expires = "delete" in policy and {config.get("retention.ms"), config.get("retention.bytes")} != {"-1"}
    if internal and policy != "compact":
        raise UserError(f"{found}, which loses state: set it to compact")
    if topic.config[POLICY] == "compact" and expires:
        raise UserError(
            f"{found}, so values that stay the same would vanish from it: set it to compact, "
            "or set retention.ms and retention.bytes to -1"
        )
    if topic.config[POLICY] == "delete" and "compact" in policy:
        raise UserError(f"{found}, which refuses records without a key: set it to delete")
