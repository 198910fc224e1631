"""One run: instances work through a feed while faults strike."""

import random
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

from tools.chaos.feed import Feed, Verdict
from tools.daemon_process import DaemonProcess
from tools.local_kafka import LocalKafka
from tools.traffic import wait_until

SHARDS = 12
SESSION_TIMEOUT = 3
PAST_THE_TIMEOUT = SESSION_TIMEOUT + 2

FAULTS = [
    "kill",
    "kill written",
    "kill claimed",
    "kill committed",
    "kill restoring",
    "freeze",
    "freeze sealed",
    "freeze written",
    "freeze claimed",
    "leave",
    "join",
]
"""A second word is the step of a commit or restore after which it strikes."""
BROKER_FAULTS = ["broker restart", "broker freeze"]


def plan(count: int, seed: int) -> list[str]:
    """Every kind of fault as soon as the count allows, in a seeded order."""
    chance, faults = random.Random(seed), BROKER_FAULTS + FAULTS
    while len(faults) < count:
        faults += chance.sample(FAULTS, len(FAULTS))
    return chance.sample(faults[:count], count)


class Run:
    def __init__(
        self,
        kafka: LocalKafka | str,
        feed: Feed,
        folder: Path,
        client: str,
        *,
        rate: float = 0,
        mutant: str = "",
        seed: int = 0,
        say: Callable[[str], None] = print,
    ) -> None:
        """`rate` is the reports a second that each instance is slowed down to."""
        self.name = f"chaos-{uuid4().hex[:8]}"
        self._kafka, self._feed, self._folder, self._client = kafka, feed, folder, client
        self._brake = folder / f"{self.name}.brake"
        self._environment = {"CHAOS_RATE": str(rate), "CHAOS_BRAKE": str(self._brake), "CHAOS_MUTANT": mutant}
        self._chance, self._say = random.Random(seed), say
        self._stack = ExitStack()
        self._live: dict[DaemonProcess, Path] = {}
        self._started = 0

    def go(self, faults: Sequence[str] = (), instances: int = 3) -> Verdict:
        problems, total = [], self._feed.reports
        with self._stack:
            for daemon in [self._start() for _ in range(instances)]:
                daemon.ready()
            try:
                for number, fault in enumerate(faults, 1):
                    goal = total * number / (len(faults) + 2)
                    if (done := self._progress(goal)) >= total:
                        problems.append(f"the input ran out before fault {number}")
                    self._say(f"  fault {number}, at {done:,.0f} reports: {fault}")
                    self._brake.touch()
                    self._strike(*fault.split())
                    self._brake.unlink()
                self._progress(total)
            except (RuntimeError, TimeoutError) as error:
                problems.append(str(error))
            for daemon in self._live:
                daemon.process.terminate()
                daemon.process.send_signal(signal.SIGCONT)
            problems += [f"SIGTERM gave exit {code}" for daemon in self._live if (code := daemon.wait())]
        verdict = self._feed.judge(self.name)
        return Verdict(problems + verdict.problems, verdict.error)

    def _progress(self, goal: float) -> float:
        """Waits until the instances hold so many reports, or until all are ready and have nothing left."""
        deadline, idle = time.monotonic() + 600, 0
        while time.monotonic() < deadline:
            scrapes = [daemon.scrape() for daemon in self._live]
            held = sum(metric("shards") * metric("ready") for metric in scrapes)
            # One that has just woken may still count what others have taken over.
            done = (
                sum(metric("held_reports") * metric("ready") for metric in scrapes) if held <= SHARDS else 0
            )
            lag = sum(metric("consumer_lag_records") for metric in scrapes)
            idle = idle + 1 if held == SHARDS and not lag else 0
            if (done >= goal and (goal < self._feed.reports or idle)) or idle > 20:
                return done
            time.sleep(0.25)
        raise TimeoutError("the instances stopped making progress")

    def _start(self, trap: str = "") -> DaemonProcess:
        self._started += 1
        stem = self._folder / f"{self.name}-{self._started}"
        file = stem.with_suffix(".trap")
        file.write_text(trap)
        daemon = DaemonProcess(
            stem.with_suffix(".log"),
            module="tools.chaos.instance",
            environment=self._environment | {"CHAOS_TRAP": str(file)},
            brokers=self._kafka if isinstance(self._kafka, str) else self._kafka.address,
            name=self.name,
            client=self._client,
            inputs=",".join(self._feed.topics),
            session_timeout=SESSION_TIMEOUT,
            topics__shards=SHARDS,
        )
        self._live[self._stack.enter_context(daemon)] = file
        return daemon

    def _strike(self, kind: str, point: str = "") -> None:
        victim = self._chance.choice(list(self._live))
        if kind == "broker":
            self._strike_broker(point)
        elif kind == "freeze":
            self._signal(victim, "SIGSTOP", point)
            time.sleep(PAST_THE_TIMEOUT)
            with suppress(TimeoutError):  # the worst time to wake is after the others have moved on
                others = [daemon for daemon in self._live if daemon is not victim]
                wait_until(lambda: sum(daemon.metric("shards") for daemon in others) == SHARDS, seconds=10)
            time.sleep(1.5)
            victim.process.send_signal(signal.SIGCONT)
        elif kind == "kill":
            if point == "restoring":
                victim = self._start("restoring SIGKILL")
            else:
                self._signal(victim, "SIGKILL", point)
                self._start()
            victim.wait()
            del self._live[victim]
        else:
            if kind == "join":
                self._start().ready()
            if (code := victim.ready().stop()) != 0:
                raise RuntimeError(f"SIGTERM gave exit {code}")
            del self._live[victim]
            if kind == "leave":
                self._start()

    def _signal(self, victim: DaemonProcess, name: str, point: str) -> None:
        if not point:
            victim.ready().process.send_signal(getattr(signal, name))
            return
        self._live[victim].write_text(f"{point} {name}")
        wait_until(lambda: not self._live[victim].exists(), f"a commit to be {point}")

    def _strike_broker(self, how: str) -> None:
        assert isinstance(self._kafka, LocalKafka)
        if how == "restart":
            self._kafka.stop(signal.SIGKILL)
            self._kafka.start()
            return
        self._kafka.send_signal(signal.SIGSTOP)
        try:
            time.sleep(PAST_THE_TIMEOUT)
            wait_until(
                lambda: not any(daemon.get("/readyz") for daemon in self._live), "all to be not ready", 30
            )
        finally:
            self._kafka.send_signal(signal.SIGCONT)
