"""Real Apache Kafka on loopback, from Apache's Maven jars: one node, or a cluster. `make kafka` runs this."""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from confluent_kafka.admin import AdminClient

POM = Path(__file__).with_name("kafka-pom.xml")
CLUSTER_ID = "c3RyZWFtZnVzZS1sb2NhbA"
START_SECONDS = 180

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "3000",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    "log.cleaner.backoff.ms": "1000",
    "log.index.size.max.bytes": str(1 << 20),
}
FAILOVER_SECONDS = 2
# Quick to notice a fault, and few threads, since all nodes share one machine.
CLUSTER = {
    "broker.heartbeat.interval.ms": "300",
    "broker.session.timeout.ms": str(FAILOVER_SECONDS * 1000),
    "replica.lag.time.max.ms": "5000",
    "replica.fetch.backoff.ms": "200",
    "leader.imbalance.check.interval.seconds": "5",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "background.threads": "2",
}
# The quick compiler and the simple collector start soonest and leave most of a small machine to others.
JAVA = ["java", "-Xmx600m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=WARN"]


def missing_program() -> str | None:
    """Why Kafka cannot start here, or None if it can."""
    needed = ["java"] if _jar_folder().exists() else ["java", "mvn"]
    absent = [program for program in needed if not shutil.which(program)]
    return f"Apache Kafka needs Java 17 and Maven, and PATH has no {' or '.join(absent)}" if absent else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class LocalKafka:
    """Runs while entered. Its data outlives `stop`, so `start` may be called again.

    `listeners` maps a name to a security protocol; their addresses are then in `addresses`.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, str] | None = None,
        listeners: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.port = port or free_port()
        ports = {name: free_port() for name in protocols} | {"PLAINTEXT": self.port}
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.data, self.log = folder / "data", folder / "kafka.log"
        self._file = folder / "server.properties"
        self._format_arguments = format_arguments
        self._process: subprocess.Popen[bytes] | None = None
        lines = SINGLE_NODE | {
            "log.dirs": str(self.data),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            **(properties or {}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._file.write_text("".join(f"{key}={value}\n" for key, value in lines.items()))

    def start(self) -> None:
        """Blocks until clients can connect."""
        self.launch()
        self.await_clients()

    def launch(self) -> None:
        """The first half of `start`, which does not wait."""
        java = [*JAVA, "-cp", f"{_jars()}/*"]
        with self.log.open("ab") as log:
            if not self.data.exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(self._file)]
                subprocess.run([*java, *tool, *self._format_arguments], stdout=log, stderr=log, check=False)
            self._process = subprocess.Popen([*java, "kafka.Kafka", str(self._file)], stdout=log, stderr=log)

    def await_clients(self) -> None:
        """The second half of `start`."""
        deadline = time.monotonic() + START_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
                return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-3000:]}")

    def pause(self) -> None:
        """Its connections stay open, and nothing answers on them."""
        self.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self, number: int = signal.SIGTERM) -> None:
        if self._process:
            self._process.send_signal(number)
            self._process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)


class LocalCluster:
    """Brokers that replicate everything, and can each be killed, paused and restarted. Runs while entered.

    `brokers` is by node id, from 1. The controller is a process of its own that no fault touches, so a
    broker that falls silent loses its partitions to the others after FAILOVER_SECONDS.
    """

    def __init__(
        self,
        folder: Path,
        brokers: int = 3,
        port: int | None = None,
        *,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        """The brokers listen on `port` and those after it, or on any that are free."""
        replicas = min(brokers, 3)
        quorum = f"127.0.0.1:{(controller_port := free_port())}"
        shared = {
            "controller.quorum.voters": f"0@{quorum}",
            "default.replication.factor": str(replicas),
            "offsets.topic.replication.factor": str(replicas),
            "transaction.state.log.replication.factor": str(replicas),
            "transaction.state.log.min.isr": str(replicas // 2 + 1),
            **CLUSTER,
            **(properties or {}),
        }
        role = {"process.roles": "controller", "node.id": "0", "listeners": f"CONTROLLER://{quorum}"}
        self._controller = LocalKafka(folder / "controller", controller_port, properties=shared | role)
        self.brokers: dict[int, LocalKafka] = {}
        for node in range(1, brokers + 1):
            own = port + node - 1 if port else free_port()
            role = {
                "process.roles": "broker",
                "node.id": str(node),
                "listeners": f"PLAINTEXT://127.0.0.1:{own}",
            }
            self.brokers[node] = LocalKafka(folder / f"broker-{node}", own, properties=shared | role)
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def __enter__(self) -> Self:
        nodes = [self._controller, *self.brokers.values()]
        with ExitStack() as stack:
            for node in nodes:
                stack.push(node)
                node.launch()
            for node in nodes:
                node.await_clients()
            self._await_members()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _await_members(self) -> None:
        """A broker listens before the cluster counts it in."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        deadline = time.monotonic() + START_SECONDS
        while len(admin.list_topics(timeout=START_SECONDS).brokers) < len(self.brokers):
            if time.monotonic() > deadline:
                raise RuntimeError("not all brokers have joined the cluster")
            time.sleep(0.1)


def _jar_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(cache, "streamfuse", f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}")


def _jars() -> Path:
    folder = _jar_folder()
    if not folder.exists():
        print("Fetching Apache Kafka's jars with Maven. They are kept in", folder, file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            subprocess.run(["mvn", "-q", "-B", "-f", shutil.copy(POM, scratch), *goal], check=True)
            with suppress(OSError):  # another run got there first
                Path(scratch, "jars").rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--brokers", type=int, default=1, help="they listen on PORT and the ports after it")
    options = parser.parse_args()
    if options.brokers < 1:
        parser.error("--brokers must be 1 or more")
    if reason := missing_program():
        sys.exit(reason)
    for port in range(options.port, options.port + options.brokers):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            sys.exit(
                f"Cannot listen on port {port} ({error.strerror}): try make kafka ARGS='--port {port + 1}'"
            )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="kafka-") as scratch:
        folder, count, port = Path(scratch), options.brokers, options.port
        with LocalCluster(folder, count, port) if count > 1 else LocalKafka(folder, port) as kafka:
            print(
                f"Apache Kafka is listening on {kafka.address}. Ctrl-C stops it and deletes its data.",
                flush=True,
            )
            signal.pause()


if __name__ == "__main__":
    main()
