"""The interface over confluent-kafka, which wraps librdkafka."""

import logging
import struct
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any
from uuid import UUID

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from streamfuse.daemon.clients.answers import failure, patiently, real_bounds, refusal
from streamfuse.daemon.clients.interface import (
    MESSAGE_BYTES,
    Batch,
    Headers,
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

STALE = {KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() == KafkaError._INVALID_ARG:
            raise UserError(f"bad client options: {error.str()}") from None
        raise failure(error.code(), error.str()) from None


class Connector:
    """Makes the library's clients from the settings."""

    def __init__(self, settings: DaemonSettings) -> None:
        self.settings = settings
        self.timeout = settings.session_timeout
        self.milliseconds = int(settings.session_timeout * 1000)

    @_translated()
    def connect(self, kind: Any, role: Role, tunable: dict[str, Any], fixed: dict[str, Any]) -> Any:
        common = {
            "bootstrap.servers": self.settings.brokers,
            "client.id": self.settings.name,
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "logger": logging.getLogger("kafka.librdkafka"),
        }
        given = client_options(self.settings.security, self.settings.options, "confluent", role)
        return kind(common | tunable | given | fixed)


class Cluster:
    def __init__(self, connector: Connector) -> None:
        self._connector, self._timeout = connector, connector.timeout
        self._errors: deque[KafkaError] = deque(maxlen=100)
        self._admin = connector.connect(AdminClient, "admin", {}, {"error_cb": self._errors.append})
        self._is_mock = str(self._log_in().cluster_id).startswith("mockCluster")

    @_translated()
    def topics(self) -> dict[str, int]:
        return {name: len(partitions) for name, partitions in self._partitions().items()}

    @_translated()
    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        if not topics or self._is_mock:
            return dict.fromkeys(topics)
        answers = self._admin.describe_topics(TopicCollection(list(topics)), request_timeout=self._timeout)
        return {topic: _id_text(answer.result().topic_id) for topic, answer in answers.items()}

    @_translated()
    def live_brokers(self) -> int:
        return len(self._admin.list_topics(timeout=self._timeout).brokers)

    @_translated()
    def replicas(self) -> dict[str, int]:
        return {name: min(len(each.replicas) for each in found) for name, found in self._partitions().items()}

    @_translated()
    def create(self, topic: Topic, trial: bool = False) -> str | None:
        if self._is_mock:  # it has no CreateTopics, but makes any topic that is asked about
            if not trial:
                asker = self._connector.connect(AdminClient, "admin", {}, {"allow.auto.create.topics": True})
                asker.list_topics(topic.name, timeout=self._timeout)
            return None
        new = NewTopic(topic.name, topic.partitions, topic.replicas, config=dict(topic.config))
        answers = self._admin.create_topics([new], request_timeout=self._timeout, validate_only=trial)
        return _refusal(answers[topic.name])

    @_translated()
    def configs(self, topics: Collection[str]) -> dict[str, dict[str, str]]:
        if not topics or self._is_mock:
            return {topic: {} for topic in topics}
        resources = [ConfigResource("topic", topic) for topic in topics]
        configs = {}
        for resource, answer in self._admin.describe_configs(
            resources, request_timeout=self._timeout
        ).items():
            hidden = answer.exception()
            if not (hidden and hidden.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED):
                entries = answer.result().values()
                configs[resource.name] = {each.name: each.value for each in entries if each.value is not None}
        return configs

    @_translated()
    def alter(self, topic: str, key: str, value: str, trial: bool = False) -> str | None:
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        answers = self._admin.incremental_alter_configs(
            [resource], request_timeout=self._timeout, validate_only=trial
        )
        return _refusal(answers[resource])

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        def offsets(which: Any) -> dict[Partition, int]:
            answers = self._admin.list_offsets(
                {TopicPartition(*partition): which for partition in partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=self._timeout / 4,  # it waits this long for a dead leader, and asks no other
            )
            return {Partition(at.topic, at.partition): got.result().offset for at, got in answers.items()}

        @_translated()
        def ask() -> dict[Partition, range]:
            self._partitions()  # to learn of new leaders
            return real_bounds(partitions, offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest()))

        return patiently(ask, self._timeout) if partitions else {}

    def close(self) -> None:
        del self._admin

    def _log_in(self) -> Any:
        """Returns the first metadata.

        Only here is a refused login final. Later, the cause may be a token that ran out while its endpoint
        was away, so the session ends, and the next one tries fresh credentials here.
        """
        # A wrong password shows only in the error callback, so look there between ever longer waits.
        for share in (1 / 16, 3 / 16, 3 / 4):
            with suppress(KafkaException):
                self._admin.poll(0)
                return self._admin.list_topics(timeout=self._timeout * share)
            self._admin.poll(0)
            for error in filter(_refuses_login, self._errors):
                raise UserError(f"cannot log in to Kafka: {error.str()}")
        causes = [error.str() for error in self._errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        raise KafkaFaultError(causes[-1] if causes else "no broker answers")

    def _partitions(self) -> dict[str, Collection[Any]]:
        self._admin.poll(0)  # which renews a token that is due
        topics = self._admin.list_topics(timeout=self._timeout).topics
        return {name: topic.partitions.values() for name, topic in topics.items() if not topic.error}


class Reader:
    def __init__(self, connector: Connector) -> None:
        tunable = {
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
            "max.partition.fetch.bytes": 1 << 18,
            "queued.max.messages.kbytes": 1 << 14,
        }
        fixed = {
            "group.id": connector.settings.name,
            "group.protocol": "classic",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
        }
        self._consumer = connector.connect(Consumer, "consumer", tunable, fixed)

    @_translated()
    def add(self, offsets: Mapping[Partition, int]) -> None:
        self._consumer.incremental_assign([TopicPartition(*at, offset) for at, offset in offsets.items()])

    @_translated()
    def remove(self, partitions: Collection[Partition]) -> None:
        places = [TopicPartition(*partition) for partition in partitions]
        self._consumer.resume(places)  # or the pause would outlast a later `add`
        self._consumer.incremental_unassign(places)

    @_translated()
    def pause(self, partition: Partition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)([TopicPartition(*partition)])

    @_translated()
    def poll(self, limit: int, timeout: float) -> dict[Partition, Batch]:
        messages = self._consumer.consume(limit, 0)
        if not messages and timeout:  # `consume` waits until it has all that it was asked for
            messages = self._consumer.consume(1, timeout)
            messages += self._consumer.consume(limit, 0) if messages else []
        for message in filter(Message.error, messages):
            if message.error().code() == KafkaError._AUTO_OFFSET_RESET:
                raise OffsetGoneError(Partition(message.topic(), message.partition()))
            raise KafkaException(message.error())
        polled: dict[Partition, list[Message]] = defaultdict(list)
        for topic, of_topic in groupby(messages, Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                polled[Partition(topic, number)] += run
        return {partition: _batch(found) for partition, found in polled.items()}

    @_translated()
    def position(self, partition: Partition) -> int | None:
        offset: int = self._consumer.position([TopicPartition(*partition)])[0].offset
        return offset if offset >= 0 else None

    @_translated()
    def end(self, partition: Partition) -> int | None:
        offset: int = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]
        return offset if offset >= 0 else None

    def close(self) -> None:
        self._consumer.close()


class Writer:
    def __init__(
        self, connector: Connector, transactional_id: str, message_bytes: int = MESSAGE_BYTES
    ) -> None:
        self._timeout = connector.timeout
        tunable = {
            "linger.ms": 20,
            "batch.size": message_bytes,
            "retry.backoff.ms": 5,  # also the wait for the last transaction's markers
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 1 << 18,
            "transaction.timeout.ms": connector.milliseconds,
        }
        fixed = {"transactional.id": transactional_id, "partitioner": "murmur2_random"}
        self._producer = connector.connect(Producer, "producer", tunable, fixed)

    @_translated()
    def open(self) -> None:
        self._producer.poll(0)
        self._producer.init_transactions(self._timeout)

    @_translated()
    def begin(self, writes: Sequence[Write]) -> None:
        self._producer.begin_transaction()
        for topic, keys, values, partition, headers in writes:
            produce = self._producer.produce
            if headers:
                produce = partial(produce, headers=list(headers))
            number = -1 if partition is None else partition
            for key, value in zip(keys, values, strict=True):
                try:
                    produce(topic, value, key, number)
                except BufferError:
                    self._flush()
                    produce(topic, value, key, number)
        self._flush()

    @_translated()
    def claim(self, offsets: Mapping[Partition, int], ticket: object) -> None:
        places = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        try:
            self._producer.send_offsets_to_transaction(places, ticket, self._timeout)
        except KafkaException as exception:
            if exception.args[0].code() not in STALE:
                raise
            self._producer.abort_transaction(self._timeout)
            raise StaleTicketError(exception.args[0].str()) from None

    @_translated()
    def commit(self) -> None:
        self._producer.commit_transaction(self._timeout)

    def close(self) -> None:
        with suppress(KafkaException):  # it raises the fault that it is being closed for
            self._producer.purge(blocking=False)
            self._producer.flush(0)

    def _flush(self) -> None:
        if self._producer.flush(self._timeout):
            raise KafkaFaultError("the brokers did not take a transaction's records in time")


class Member:
    def __init__(self, connector: Connector, topic: str, listener: Listener) -> None:
        self._listener = listener
        self._shards: frozenset[int] = frozenset()
        self._closing = False
        tunable = {
            "session.timeout.ms": connector.milliseconds,
            "max.poll.interval.ms": max(300_000, connector.milliseconds),  # it may not be the shorter
            "heartbeat.interval.ms": min(500, connector.milliseconds // 6),
        }
        fixed = {
            "group.id": connector.settings.name,
            "group.protocol": "classic",  # the only one that kafka-python speaks, and that has our assignor
            "partition.assignment.strategy": "cooperative-sticky",
            "enable.auto.commit": False,
        }
        self._consumer = connector.connect(Consumer, "consumer", tunable, fixed)
        self._consumer.subscribe(
            [topic], on_assign=self._gain, on_revoke=self._give, on_lost=lambda *_: listener.lost()
        )

    @_translated()
    def poll(self, timeout: float) -> None:
        if (message := self._consumer.poll(timeout)) is not None and message.error():
            raise KafkaException(message.error())

    def close(self) -> None:
        self._closing = True
        self._consumer.close()

    def _gain(self, _: Consumer, places: list[TopicPartition]) -> None:
        self._consumer.incremental_assign(
            [TopicPartition(at.topic, at.partition, OFFSET_END) for at in places]
        )
        self._consumer.pause(places)
        self._tell(self._shards | {place.partition for place in places})

    def _give(self, _: Consumer, places: list[TopicPartition]) -> None:
        self._tell(self._shards - {place.partition for place in places})

    def _tell(self, shards: frozenset[int]) -> None:
        self._shards = shards
        if self._closing:
            return
        ticket = self._consumer.consumer_group_metadata()
        self._listener.assigned(shards, self._consumer.memberid() or "", ticket)


def _refuses_login(error: KafkaError) -> bool:
    """librdkafka has the same code for a login that a broker's restart cut short, and then names itself."""
    refused = error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL) or "SSL alert" in error.str()
    return refused and "Local: " not in error.str()


def _refusal(answer: Any) -> str | None:
    if (exception := answer.exception()) is None:
        return None
    error = exception.args[0]
    if error.code() < KafkaError.UNKNOWN:  # librdkafka's own codes: the broker gave no answer
        raise exception
    return refusal(error.code(), error.str())


def _id_text(topic_id: Any) -> str | None:
    """Brokers that have no ids give zeros."""
    halves = struct.pack(">qq", topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits())
    return str(UUID(bytes=halves)) if any(halves) else None


def _batch(messages: list[Message]) -> Batch:
    def records() -> list[Record]:
        columns = zip(
            map(Message.topic, messages),
            map(Message.partition, messages),
            offsets,
            [message.timestamp()[1] for message in messages],
            map(Message.key, messages),
            values,
            _headers(messages),
            strict=True,
        )
        return list(map(partial(tuple.__new__, Record), columns))

    values, first, last = list(map(Message.value, messages)), messages[0].offset(), messages[-1].offset()
    offsets = range(first, last + 1) if last - first < len(messages) else list(map(Message.offset, messages))
    return Batch(values, offsets, messages[0].timestamp()[1], records)


def _headers(messages: list[Message]) -> list[Headers | None]:
    """The wrapper fails on a name that is not UTF-8. Asked again, it gives a list that crashes Python."""
    found: list[Headers | None] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (UnicodeDecodeError, SystemError):
            found.append(None)
    return found
