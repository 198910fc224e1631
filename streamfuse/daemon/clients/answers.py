"""Judging what brokers answer, alike for both clients."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from kafka import errors

from streamfuse.daemon.clients.interface import KafkaFaultError, MessageTooLargeError, Partition
from streamfuse.errors import UserError

Answer = TypeVar("Answer")
Offsets = Mapping[Partition, int]

RETRY_SECONDS = 0.1

# The numbers of Kafka's protocol. kafka-python is always installed, and has names for them.
TOO_LARGE = {errors.MessageSizeTooLargeError.errno, errors.RecordListTooLargeError.errno}
WAY_OUT = {
    errors.TopicAuthorizationFailedError.errno: "grant Read on inputs, and Read and Write on the others",
    errors.GroupAuthorizationFailedError.errno: "grant Read on the group",
    errors.TransactionalIdAuthorizationFailedError.errno: "grant Write on ids that start with `name`",
    errors.ClusterAuthorizationFailedError.errno: "grant the right on the cluster",
    errors.InvalidSessionTimeoutError.errno: (
        "keep session_timeout between group.min.session.timeout.ms (6 s by default) and its .max"
    ),
    errors.InvalidTransactionTimeoutError.errno: "keep session_timeout within transaction.max.timeout.ms",
    errors.InvalidRecordError.errno: "check the settings of the topics that are written to",
    errors.InvalidTimestampError.errno: "check this machine's clock against the brokers'",
}


def failure(code: int | None, text: str) -> Exception:
    """What to raise for an error of Kafka's protocol: UserError if no retry can mend it."""
    if code in WAY_OUT:
        return UserError(f"Kafka refused: {text.rstrip('.')}: {WAY_OUT[code]}")
    return MessageTooLargeError(text) if code in TOO_LARGE else KafkaFaultError(text)


def refusal(code: int, text: str | None) -> str | None:
    """Why a topic was not created or changed. A cluster that is only busy has refused nothing."""
    if code in (0, errors.TopicAlreadyExistsError.errno):
        return None
    error = errors.for_code(code)
    text = (text or error.message).rstrip(".")
    if issubclass(error, errors.RetriableError):
        raise KafkaFaultError(text)
    return text


def patiently(ask: Callable[[], Answer], seconds: float) -> Answer:
    """Asks again after each fault, as while a leader is elected or brokers learn of a new topic."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except KafkaFaultError:
            if time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)


def real_bounds(partitions: Collection[Partition], first: Offsets, end: Offsets) -> dict[Partition, range]:
    """Where a leader did not answer, librdkafka gives a negative offset and no error."""
    for partition in partitions:
        if not 0 <= first.get(partition, -1) <= end.get(partition, -1):
            raise KafkaFaultError(f"the leader of {partition} did not tell its offsets")
    return {partition: range(first[partition], end[partition]) for partition in partitions}
