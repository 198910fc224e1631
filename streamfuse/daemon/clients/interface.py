"""What the daemon needs of a Kafka client.

Any call may raise `KafkaFaultError`, after which its object is only fit to be closed, or UserError, for
what a retry cannot mend. No call blocks for much longer than the session timeout, but for a `Writer`'s.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes | None]]

MESSAGE_BYTES = 1_000_000
"""The largest record, or batch of records, that clients and brokers take by default."""


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    milliseconds: int
    """Kafka's timestamp, or -1."""
    key: bytes | None
    value: bytes | None
    headers: Headers | None


@dataclass(eq=False)
class Batch:
    """Some of a partition's records. Most are read only for their values, so the rest is made on demand."""

    values: list[bytes | None]
    offsets: Sequence[int]
    milliseconds: int
    """Of the first."""
    make_records: Callable[[], list[Record]]

    @cached_property
    def records(self) -> list[Record]:
        return self.make_records()

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)


class Write(NamedTuple):
    """Records for one topic. Without a partition, each goes where Java's murmur2 would put its key."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partition: int | None = None
    headers: Headers | None = None


class Topic(NamedTuple):
    name: str
    partitions: int
    config: Mapping[str, str]
    replicas: int = 1


class KafkaFaultError(Exception):
    """It may pass: the broker is away, or this instance was fenced."""


class StaleTicketError(KafkaFaultError):
    """The group has moved on, so the transaction was aborted. The writer is still good."""


class MessageTooLargeError(KafkaFaultError):
    """A record, or a batch of them, is more than its topic takes."""


class OffsetGoneError(KafkaFaultError):
    """The partition does not hold the offset asked for. The reader is still good."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(f"{partition} does not hold the offset asked for")
        self.partition = partition


class Cluster(Protocol):
    def topics(self) -> dict[str, int]:
        """The number of partitions of each topic that we may see."""

    def topic_ids(self, topics: Collection[str]) -> dict[str, str | None]:
        """Each topic's id (KIP-516), which changes when a topic is deleted and made anew.

        It is a UUID's text, the same from both clients, or None where brokers are older than Kafka 2.8.
        A topic that does not exist is a fault.
        """

    def live_brokers(self) -> int: ...

    def replicas(self) -> dict[str, int]:
        """The fewest replicas of any partition of each topic, those on brokers that are down included."""

    def create(self, topic: Topic, trial: bool = False) -> str | None:
        """Returns why it was refused, if it was. A topic that exists is no refusal. A trial makes nothing."""

    def configs(self, topics: Collection[str]) -> dict[str, dict[str, str]]:
        """The settings in force, for each topic whose settings we may see."""

    def alter(self, topic: str, key: str, value: str, trial: bool = False) -> str | None:
        """Changes one setting. Returns why it was refused, if it was. A trial changes nothing."""

    def bounds(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        """The offsets that each holds, up to the high watermark: open transactions are included.

        It waits for partitions that have no leader, and is a fault unless every leader has answered.
        """

    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed records from the partitions that it is given. It is in no group."""

    def add(self, offsets: Mapping[Partition, int]) -> None: ...

    def remove(self, partitions: Collection[Partition]) -> None: ...

    def pause(self, partition: Partition, paused: bool) -> None: ...

    def poll(self, limit: int, timeout: float) -> dict[Partition, Batch]:
        """Returns as soon as there are records."""

    def position(self, partition: Partition) -> int | None:
        """The offset after all that was polled, transaction markers and aborted records included."""

    def end(self, partition: Partition) -> int | None:
        """The high watermark that the last fetch told of."""

    def close(self) -> None: ...


class Writer(Protocol):
    """Its calls may block for good, so the daemon makes them on a thread that it can abandon."""

    def open(self) -> None:
        """Fences earlier writers of the same id, and ends their open transaction."""

    def begin(self, writes: Sequence[Write]) -> None:
        """Starts a transaction, and returns once the brokers have its records."""

    def claim(self, offsets: Mapping[Partition, int], ticket: object) -> None:
        """Adds offsets, which the group takes only with a ticket of its present generation."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """An open transaction is left to the next `open`, or to its timeout."""


class Listener(Protocol):
    """Called during `Member.poll`, maybe on another thread."""

    def assigned(self, shards: frozenset[int], member_id: str, ticket: object) -> None:
        """All that the member holds in a new generation. Others get what it gave up only after this."""

    def lost(self) -> None:
        """The group went on without this member, which must now be closed."""


class Member(Protocol):
    """A place in the cooperative consumer group that shares out a topic's partitions. It reads nothing."""

    def poll(self, timeout: float) -> None: ...

    def close(self) -> None:
        """Leaves the group."""
