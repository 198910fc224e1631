"""Faults of kafka-python that only its private parts can mend.

Nothing else touches those parts. Since any release may change them, pyproject.toml pins one release.
"""

from typing import Any

from kafka import KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.net import KafkaConnectionManager


class AttentiveConnections(KafkaConnectionManager):  # type: ignore[misc]
    """Hears a broker's last words. The client drops bytes that it reads along with the hang-up."""

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        transport = await super()._build_transport(*arguments, **options)
        receive = transport._sock_recv

        def receive_before_failing() -> tuple[bytes, Exception | None]:
            received, error = receive()
            return received, None if received else error

        transport._sock_recv = receive_before_failing
        return transport


class _Records(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        marker = next(iter(batch), None) if batch.is_control_batch else None
        return marker is not None and bool(marker.abort)


def pass_emptied_markers(consumer: Any) -> None:
    """Compaction can leave a transaction marker's batch without its record (KAFKA-7467).

    The client expects that record, and would never read past the batch.
    """
    consumer._fetcher.PartitionRecords = _Records


def create_no_topics(client: Any) -> None:
    """`allow_auto_create_topics` never reaches the part that asks brokers about topics.

    A topic that was deleted would come back at once, empty and with the cluster's default settings.
    """
    metadata = client._metadata if isinstance(client, KafkaProducer) else client._cluster
    metadata.config["allow_auto_create_topics"] = False


def look_for_brokers(admin: Any) -> None:
    """The admin client learns of new leaders at each call, but not the address of a broker that came back."""
    admin._manager.cluster.request_update()


def finish_joining(consumer: Any) -> None:
    """A group's leader forgets why it was rejoining once it has shared out the partitions.

    If its poll ends just then, it never takes its own share, and sends no more heartbeats.
    """
    if consumer._coordinator.rejoining:
        consumer._coordinator.request_rejoin()
