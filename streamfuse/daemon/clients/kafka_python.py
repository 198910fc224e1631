"""The interface over kafka-python."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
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
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net import KafkaConnectionManager, NetworkSelector
from kafka.partitioner import murmur2

from streamfuse.daemon.clients.interface import (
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
from streamfuse.daemon.options import Role, client_options
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

DENIED = (
    errors.AuthorizationError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.KafkaConfigurationError,
)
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
    except DENIED as error:
        raise UserError(f"Kafka refused: {error}") from None
    except (errors.KafkaError, OSError) as error:
        # A broker that restarts during a TLS handshake gives an EOF, which passes.
        if isinstance(error, LOGIN_FAILED) or ("[SSL" in str(error) and "EOF" not in str(error)):
            raise UserError(f"cannot log in to Kafka: {str(error).rpartition('Error: ')[2]}") from None
        raise KafkaFaultError(str(error)) from None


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
            "reconnect_backoff_max_ms": 1000,
        }
        given = client_options(self.settings.security, self.settings.options, "kafka-python", role)
        try:
            return kind(**(common | tunable | given | fixed))
        except ValueError as error:
            raise UserError(f"bad client options: {error}") from None

    def consumer(self, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
        common = {"enable_auto_commit": False, "allow_auto_create_topics": False, "metrics_enabled": False}
        return self.connect(KafkaConsumer, "consumer", tunable, common | fixed)


class _Greeter(KafkaConnectionManager):  # type: ignore[misc]
    """Hears a broker's last words. The client drops bytes that it reads along with the hang-up."""

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        receive = transport._sock_recv

        def receive_before_failing() -> tuple[bytes, Exception | None]:
            received, error = receive()
            return received, None if received else error

        transport._sock_recv = receive_before_failing
        return transport


def _greet(**config: Any) -> None:
    """Raises why no broker lets us in. The client's own bootstrap hides a wrong password in a timeout."""

    async def connect(node: object) -> None:
        await manager.get_connection(node, config["bootstrap_timeout_ms"], refresh_metadata_on_err=False)

    with closing(NetworkSelector()) as net, closing(_Greeter(net, **config)) as manager:
        *others, last = manager.cluster.bootstrap_brokers()
        for broker in others:
            with suppress(KafkaFaultError), _translated():
                manager.run(connect, broker.node_id)
                return
        manager.run(connect, last.node_id)


class Cluster:
    def __init__(self, connector: Connector) -> None:
        connector.connect(_greet, "admin", {}, {})
        self._admin = connector.connect(KafkaAdminClient, "admin", {}, {})
        self._consumer = connector.consumer({}, {"isolation_level": "read_uncommitted"})

    @_translated()
    def topics(self) -> dict[str, int]:
        described = self._admin.describe_topics()
        return {topic["name"]: len(topic["partitions"]) for topic in described if not topic["error_code"]}

    @_translated()
    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        ids = {}
        for topic in self._admin.describe_topics(list(topics)) if topics else ():
            if topic["error_code"]:
                raise errors.for_code(topic["error_code"])(topic["name"])
            ids[topic["name"]] = str(topic["topic_id"]) if topic.get("topic_id") else None
        return ids

    @_translated()
    def create(self, topic: Topic, replicas: int | None) -> str | None:
        replicas = replicas or min(3, len(self._admin.describe_cluster()["brokers"]))
        new = {"num_partitions": topic.partitions, "replication_factor": replicas, "configs": topic.config}
        answer = self._admin.create_topics({topic.name: new}, raise_errors=False)["topics"][0]
        if answer["error_code"] in (0, errors.TopicAlreadyExistsError.errno):
            return None
        return str(answer["error_message"] or errors.for_code(answer["error_code"]).message)

    def cleanup_policy(self, topic: str) -> str | None:
        with suppress(errors.KafkaError, KeyError):
            configs = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
            return str(configs["topic"][topic]["cleanup.policy"]["value"])
        return None

    @_translated()
    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        places = [TopicPartition(*partition) for partition in partitions]
        for _ in range(20):
            with suppress(KeyError):  # so it says that a partition has no leader yet
                first, end = self._consumer.beginning_offsets(places), self._consumer.end_offsets(places)
                return {Partition(*place): range(first[place], end[place]) for place in places}
            time.sleep(0.1)
        raise KafkaFaultError("a partition has no leader")

    def close(self) -> None:
        self._admin.close()
        self._consumer.close()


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
    def __init__(self, connector: Connector, transactional_id: str) -> None:
        tunable = {
            "linger_ms": 500,  # a flush ends each transaction, and waking the sender before it costs time
            "batch_size": 1 << 19,
            "retry_backoff_ms": 5,
            "max_block_ms": connector.milliseconds,
            "transaction_timeout_ms": connector.milliseconds,
            "delivery_timeout_ms": 2 * connector.milliseconds + 500,
        }
        fixed = {
            "transactional_id": transactional_id,
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
        }
        self._producer = connector.connect(KafkaProducer, "producer", tunable, fixed)

    @_translated()
    def open(self) -> None:
        self._producer.init_transactions()

    @_translated()
    def begin(self, writes: Sequence[Write]) -> None:
        self._producer.begin_transaction()
        send = self._producer.send
        for topic, keys, values, partition, headers in writes:
            count = len(self._producer.partitions_for(topic))
            named = [(name, value or b"") for name, value in headers or ()]  # it takes no null header
            for key, value in zip(keys, values, strict=True):
                number = partition
                if number is None and key is not None:
                    number = (_murmur2(key) & 0x7FFFFFFF) % count
                send(topic, value, key, named, number)
        self._producer.flush()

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
