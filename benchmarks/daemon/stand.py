"""What the daemon's benchmarks share: a broker, feeds in it, and ways to watch a worker."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

import psutil
from confluent_kafka import KafkaException, TopicPartition

from streamfuse.cli.shared import compile_kernels
from streamfuse.engine.records import Reports
from tools.daemon_process import DaemonProcess
from tools.local_kafka import LocalKafka, missing_program
from tools.traffic import Traffic, payloads

PARTITIONS = 12


class Stand:
    def __init__(self, brokers: str, folder: Path) -> None:
        self.brokers, self.folder, self.traffic = brokers, folder, Traffic(brokers)

    def topic(self) -> str:
        return self.traffic.create(new_name(), PARTITIONS)

    def send(self, topic: str, reports: Reports) -> int:
        """Keyed by entity. Returns the bytes of keys and values."""
        size = 0
        for start in range(0, len(reports), 500_000):
            part = reports.rows_from(start, start + 500_000)
            values = payloads(part)
            self.traffic.send(topic, values, part.entity, partitioner="murmur2", linger_ms=20)
            size += sum(map(len, values)) + sum(map(len, part.entity))
        return size

    def daemon(self, name: str, topic: str, client: str, module: str = "streamfuse") -> DaemonProcess:
        """On default settings."""
        log = self.folder / f"{new_name()}.log"
        return DaemonProcess(
            log, ["--brokers", self.brokers, "--name", name, "--input", topic], module=module, client=client
        )

    def progress(self, name: str, topic: str, *workers: psutil.Process) -> Iterator[int]:
        """The records that the group has committed, each time that this changes."""
        places = [TopicPartition(topic, number) for number in range(PARTITIONS)]
        last, changed = 0, time.monotonic()
        with closing(self.traffic.consumer(group_id=name, isolation_level="read_uncommitted")) as consumer:
            while time.monotonic() < changed + 300 and all(map(_alive, workers)):
                time.sleep(0.02)
                try:
                    done = sum(max(place.offset, 0) for place in consumer.committed(places, timeout=10))
                except KafkaException:
                    continue
                if done != last:
                    last, changed = done, time.monotonic()
                    yield done
        sys.exit(f"a worker ended or stalled after {last:,} records")


@contextmanager
def stand() -> Iterator[Stand]:
    compile_kernels()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        if address := os.environ.get("TEST_BROKERS"):
            yield Stand(address, Path(folder))
        elif reason := missing_program():
            sys.exit(reason)
        else:
            with LocalKafka(Path(folder, "kafka")) as kafka:
                yield Stand(kafka.address, Path(folder))


def new_name() -> str:
    return f"bench-{uuid4().hex[:8]}"


def cpu_seconds(worker: psutil.Process) -> float:
    """Of all its threads, in user and system mode."""
    return sum(worker.cpu_times()[:2])


def _alive(worker: psutil.Process) -> bool:
    return worker.status() != psutil.STATUS_ZOMBIE
