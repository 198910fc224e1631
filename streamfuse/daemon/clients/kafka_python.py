"""The interface over kafka-python."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from itertools import repeat
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, OffsetSpec
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net import NetworkSelector
from kafka.partitioner import murmur2

from streamfuse.daemon.clients.answers import failure, patiently, real_bounds, refusal
from streamfuse.daemon.clients.interface import (
    MESSAGE_BYTES,
    Batch,
    KafkaFaultError,
    Listener,
    OffsetGoneError,
    Partition,
    Record,
    StaleTicketError,
    Topic,
    Write,
)
from streamfuse.daemon.clients.kafka_python_mends import (
    AttentiveConnections,
    create_no_topics,
    finish_joining,
    look_for_brokers,
    pass_emptied_markers,
)
from streamfuse.daemon.options import Role, client_options
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

LOGIN_FAILED = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_murmur2 = lru_cache(maxsize=1 << 17)(murmur2)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except errors.KafkaConfigurationError as error:
        raise UserError(f"bad client options: {error}") from None
    except (errors.KafkaError, OSError) as error:
        cause = _cause(error)
        code = cause.errno if isinstance(cause, errors.BrokerResponseError) else None
        raise failure(code, str(cause)) from None


def _cause(error: Exception) -> Exception:
    """Once a transaction has failed, the client gives the cause as an argument of a plain KafkaError."""
    inner = [argument for argument in error.args if isinstance(argument, errors.KafkaError)]
    return _cause(inner[0]) if inner else error


class Connector:
    """Makes the library's clients from the settings."""

    def __init__(self, settings: DaemonSettings) -> None:
        self.settings = settings
        self.milliseconds = int(settings.session_timeout * 1000)

    @_translated()
    def connect(self, kind: Any, role: Role, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
        common = {
            "bootstrap_servers": self.settings.brokers,
            "client_id": self.settings.name,
            "bootstrap_timeout_ms": self.milliseconds,
            "request_timeout_ms": self.milliseconds,
            "connections_max_idle_ms": 540_000 + self.milliseconds,  # it must outlast a request
            "reconnect_backoff_max_ms": 1000,
        }
        given = client_options(self.settings.security, self.settings.options, "kafka-python", role)
        try:
            return kind(**(common | tunable | given | fixed))
        except ValueError as error:
            raise UserError(f"bad client options: {error}") from None

    def consumer(self, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
        common = {"enable_auto_commit": False, "metrics_enabled": False}
        consumer = self.connect(KafkaConsumer, "consumer", tunable, common | fixed)
        create_no_topics(consumer)
        pass_emptied_markers(consumer)
        return consumer


def _log_in(**config: Any) -> None:
    """Raises why no broker lets us in. The client's own bootstrap hides a wrong password in a timeout.

    Only here is a refused login final. Later, the cause may be a token that ran out while its endpoint was
    away, so the session ends, and the next one tries fresh credentials here.
    """

    async def connect(node: object) -> None:
        await manager.get_connection(node, config["bootstrap_timeout_ms"], refresh_metadata_on_err=False)

    with closing(NetworkSelector()) as net, closing(AttentiveConnections(net, **config)) as manager:
        for broker in manager.cluster.bootstrap_brokers():
            try:
                manager.run(connect, broker.node_id)
                return
            except (errors.KafkaError, OSError) as error:
                # A broker that restarts during a TLS handshake gives an EOF, which passes.
                if isinstance(error, LOGIN_FAILED) or ("[SSL" in str(error) and "EOF" not in str(error)):
                    cause = str(error).rpartition("Error: ")[2]
                    raise UserError(f"cannot log in to Kafka: {cause}") from None
                fault = error
        raise fault


class Cluster:
    def __init__(self, connector: Connector) -> None:
        connector.connect(_log_in, "admin", {}, {})
        self._timeout = connector.settings.session_timeout
        self._admin = connector.connect(KafkaAdminClient, "admin", {}, {})

    @_translated()
    def topics(self) -> dict[str, int]:
        return {name: len(partitions) for name, partitions in self._partitions().items()}

    @_translated()
    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        ids = {topic["name"]: topic.get("topic_id") for topic in self._describe(topics)}
        return {name: str(topic_id) if topic_id else None for name, topic_id in ids.items()}

    @_translated()
    def live_brokers(self) -> int:
        return sum(not broker.get("is_fenced") for broker in self._admin.describe_cluster()["brokers"])

    @_translated()
    def replicas(self) -> dict[str, int]:
        partitions = self._partitions()
        return {name: min(len(each["replica_nodes"]) for each in found) for name, found in partitions.items()}

    @_translated()
    def create(self, topic: Topic, trial: bool = False) -> str | None:
        new = {
            "num_partitions": topic.partitions,
            "replication_factor": topic.replicas,
            "configs": topic.config,
        }
        [answer] = self._admin.create_topics({topic.name: new}, validate_only=trial, raise_errors=False)[
            "topics"
        ]
        return refusal(answer["error_code"], answer["error_message"])

    @_translated()
    def configs(self, topics: Collection[str]) -> dict[str, dict[str, str]]:
        if not topics:
            return {}
        resources = [ConfigResource("topic", topic) for topic in topics]
        answers = self._admin.describe_configs(resources, config_filter="all")["topic"]
        # The client gives no settings in place of any error, so see whether a missing right explains it.
        for topic in self._describe([name for name, entries in answers.items() if not entries]):
            if "DESCRIBE_CONFIGS" in (topic.get("authorized_operations") or ()):
                raise KafkaFaultError(f"a broker did not tell the settings of {topic['name']}")
        return {
            name: {key: entry["value"] for key, entry in entries.items() if entry["value"] is not None}
            for name, entries in answers.items()
            if entries
        }

    @_translated()
    def alter(self, topic: str, key: str, value: str, trial: bool = False) -> str | None:
        resource = ConfigResource("topic", topic, {key: value})
        answers = self._admin.alter_configs([resource], trial, raise_on_unknown=False, incremental=True)
        answer: str = answers["topic"][topic]
        return None if answer == "OK" else answer.rstrip(".")

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        def offsets(which: Any) -> dict[Partition, int]:
            answers = self._admin.list_partition_offsets({TopicPartition(*at): which for at in partitions})
            return {Partition(*at): answer.offset for at, answer in answers.items()}

        @_translated()
        def ask() -> dict[Partition, range]:
            look_for_brokers(self._admin)
            return real_bounds(partitions, offsets(OffsetSpec.EARLIEST), offsets(OffsetSpec.LATEST))

        return patiently(ask, self._timeout) if partitions else {}

    def close(self) -> None:
        self._admin.close()

    def _partitions(self) -> dict[str, list[Any]]:
        described = self._admin.describe_topics()
        return {topic["name"]: topic["partitions"] for topic in described if not topic["error_code"]}

    def _describe(self, topics: Collection[str]) -> list[Any]:
        described: list[Any] = self._admin.describe_topics(list(topics)) if topics else []
        for topic in described:
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])(topic["name"])
        return described


def _batch(found: list[Any]) -> Batch:
    """Keeps columns, since the library's records would burden the garbage collector while they wait."""

    def records() -> list[Record]:
        columns = zip(repeat(topic), repeat(number), offsets, stamps, keys, values, headers)
        return list(map(partial(tuple.__new__, Record), columns))

    topic, number, headers = found[0].topic, found[0].partition, [each.headers or None for each in found]
    offsets, stamps, keys, values = (
        list(map(attrgetter(name), found)) for name in ("offset", "timestamp", "key", "value")
    )
    return Batch(values, offsets, stamps[0], records)


class Reader:
    def __init__(self, connector: Connector) -> None:
        tunable = {"fetch_max_wait_ms": 50, "max_partition_fetch_bytes": 1 << 18, "fetch_max_bytes": 1 << 24}
        fixed = {"isolation_level": "read_committed", "auto_offset_reset": "none"}
        self._consumer = connector.consumer(tunable, fixed)

    @_translated()
    def add(self, offsets: Mapping[Partition, int]) -> None:
        places = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._consumer.assign([*self._consumer.assignment(), *places])
        for place, offset in places.items():
            self._consumer.seek(place, offset)

    @_translated()
    def remove(self, partitions: Collection[Partition]) -> None:
        self._consumer.assign(list(self._consumer.assignment() - set(partitions)))

    @_translated()
    def pause(self, partition: Partition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(TopicPartition(*partition))

    @_translated()
    def poll(self, limit: int, timeout: float) -> dict[Partition, Batch]:
        try:
            polled = self._consumer.poll(timeout * 1000, limit)
        except errors.OffsetOutOfRangeError as error:
            raise OffsetGoneError(Partition(*next(iter(error.args[0])))) from None
        return {Partition(*at): _batch(found) for at, found in polled.items() if found}

    @_translated()
    def position(self, partition: Partition) -> int | None:
        offset: int | None = self._consumer.position(TopicPartition(*partition), timeout_ms=0)
        return offset

    @_translated()
    def end(self, partition: Partition) -> int | None:
        offset: int | None = self._consumer.highwater(TopicPartition(*partition))
        return offset

    def close(self) -> None:
        self._consumer.close()


class Writer:
    def __init__(
        self, connector: Connector, transactional_id: str, message_bytes: int = MESSAGE_BYTES
    ) -> None:
        tunable = {
            "linger_ms": 500,  # a flush ends each transaction, and waking the sender before it costs time
            "batch_size": min(1 << 19, message_bytes),
            "retry_backoff_ms": 5,
            "max_block_ms": connector.milliseconds,
            "transaction_timeout_ms": connector.milliseconds,
            "delivery_timeout_ms": 2 * connector.milliseconds + 500,
        }
        fixed = {"transactional_id": transactional_id, "metrics_enabled": False}
        self._producer = connector.connect(KafkaProducer, "producer", tunable, fixed)
        create_no_topics(self._producer)

    @_translated()
    def open(self) -> None:
        self._producer.init_transactions()

    @_translated()
    def begin(self, writes: Sequence[Write]) -> None:
        self._producer.begin_transaction()
        send, sent = self._producer.send, []
        for topic, keys, values, partition, headers in writes:
            count = len(self._producer.partitions_for(topic))
            named = [(name, value or b"") for name, value in headers or ()]  # it takes no null header
            for key, value in zip(keys, values, strict=True):
                number = partition
                if number is None and key is not None:
                    number = (_murmur2(key) & 0x7FFFFFFF) % count
                sent.append(send(topic, value, key, named, number))
        self._producer.flush()
        # A flush raises no failure, and the client would commit the rest without a record that timed out.
        for error in filter(None, map(attrgetter("exception"), sent)):
            raise error

    @_translated()
    def claim(self, offsets: Mapping[Partition, int], ticket: object) -> None:
        places = {TopicPartition(*at): OffsetAndMetadata(offset, "", -1) for at, offset in offsets.items()}
        try:
            self._producer.send_offsets_to_transaction(places, ticket)
        except errors.CommitFailedError as error:
            self._producer.abort_transaction()
            raise StaleTicketError(str(error)) from None

    @_translated()
    def commit(self) -> None:
        self._producer.commit_transaction()

    @_translated()
    def close(self) -> None:
        self._producer.flush()  # unsent records expire; a timeout in `close` would leave its thread running
        self._producer.close(timeout=1)


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, connector: Connector, topic: str, listener: Listener) -> None:
        self._listener = listener
        assignor = _Assignor()
        assignor.after_assignment = self._tell
        tunable = {
            "session_timeout_ms": connector.milliseconds,
            "heartbeat_interval_ms": min(500, connector.milliseconds // 6),
        }
        fixed = {"group_id": connector.settings.name, "partition_assignment_strategy": [assignor]}
        self._consumer = connector.consumer(tunable, fixed)
        self._consumer.subscribe([topic], listener=self)

    @_translated()
    def poll(self, timeout: float) -> None:
        finish_joining(self._consumer)
        self._consumer.poll(timeout * 1000)

    @_translated()
    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def on_partitions_assigned(self, _: object) -> None: ...

    def on_partitions_revoked(self, _: object) -> None: ...

    def on_partitions_lost(self, _: object) -> None:
        self._listener.lost()

    def _tell(self) -> None:
        places, ticket = self._consumer.assignment(), self._consumer.group_metadata()
        self._consumer.pause(*places)
        self._listener.assigned(frozenset(place.partition for place in places), ticket.member_id, ticket)


class _Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    """Tells of every generation. A rebalance listener hears only of those that move its partitions."""

    def on_assignment(self, assignment: object, generation: int) -> None:
        super().on_assignment(assignment, generation)
        self.after_assignment()
