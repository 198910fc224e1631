"""The instances of a run, and the faults that strike them."""

import random
import signal
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from tools.daemon_process import DaemonProcess
from tools.traffic import wait_until

SHARDS = 6
SESSION_TIMEOUT = 3


class Instance(DaemonProcess):
    """It shares three files with tools/chaos/instance.py."""

    def __init__(self, stem: Path, broken: str, **settings: object) -> None:
        self.trap, self.held, self.writer = map(stem.with_suffix, (".trap", ".held", ".writer"))
        environment = {"CHAOS_FILES": str(stem), "CHAOS_BROKEN": broken}
        super().__init__(
            stem.with_suffix(".log"), module="tools.chaos.instance", environment=environment, **settings
        )

    def await_trap(self) -> None:
        wait_until(lambda: not self.trap.exists() or not self.running, "an instance to reach its trap")
        if self.trap.exists():
            self.get("/readyz")  # raises, with the log

    def leave(self) -> None:
        if code := self.stop():
            raise RuntimeError(f"SIGTERM gave exit {code}:\n{self.log[-2000:]}")


class Fleet(ExitStack):
    """Kills what is left of its instances on exit."""

    def __init__(self, folder: Path, chance: random.Random, broken: str, **settings: object) -> None:
        super().__init__()
        self._folder, self._chance, self._broken = folder, chance, broken
        self._settings = settings | {
            "session_timeout": SESSION_TIMEOUT,
            "topics__shards": SHARDS,
            "log__clients": True,
        }
        self._started = 0
        self.live: list[Instance] = []
        self._spare: Instance | None = None

    def start(self, trap: str = "") -> Instance:
        """The next one is launched too, so that no fault has to wait for Python to start."""
        instance, self._spare = self._spare or self._launch(), self._launch()
        instance.trap.write_text(trap)
        self.live.append(instance)
        return instance

    def check_running(self) -> None:
        for instance in self.live:
            if not instance.running:
                instance.get("/readyz")  # raises, with the log

    def at_work(self) -> Instance:
        """Any one that holds shards."""
        return self._chance.choice(wait_until(lambda: [each for each in self.live if _shards([each])]))

    def await_shares(self) -> None:
        """The others would cover up for one that never finds its way back into the group."""
        wait_until(lambda: all(_shards([each]) for each in self.live), "every instance to hold shards")

    def dismiss(self, instances: Iterable[Instance]) -> None:
        for instance in list(instances):
            instance.ready().leave()
            self.live.remove(instance)

    def kill(self, point: str = "") -> None:
        if point == "restoring":
            (victim := self.start("restoring SIGKILL")).await_trap()
        else:
            victim = self._signal(signal.SIGKILL, point)
            self.start()
        victim.wait()
        self.live.remove(victim)

    def freeze(self, point: str = "") -> None:
        victim = self._signal(signal.SIGSTOP, point)
        others = [each for each in self.live if each is not victim]
        time.sleep(SESSION_TIMEOUT)
        with suppress(TimeoutError):  # the worst time to wake is after the others have moved on
            wait_until(lambda: _shards(others) == SHARDS, seconds=15)
        time.sleep(0.5)
        victim.process.send_signal(signal.SIGCONT)

    def leave(self) -> None:
        self.dismiss([self.at_work()])
        self.start()

    def join(self) -> None:
        victim = self.at_work()
        self.start().ready()
        self.dismiss([victim])

    def shrink(self) -> None:
        """To one instance, which then stops forwarding, and back."""
        self.await_shares()
        last = self.at_work()
        self.dismiss(others := [each for each in self.live if each is not last])
        wait_until(lambda: _shards([last]) == SHARDS, "one instance to hold all shards")
        for _ in others:
            self.start()

    def _launch(self) -> Instance:
        self._started += 1
        stem = self._folder / f"{self._settings['name']}-{self._started}"
        return self.enter_context(Instance(stem, self._broken, **self._settings))

    def _signal(self, number: signal.Signals, point: str) -> Instance:
        victim = self.at_work()
        if point:
            victim.trap.write_text(f"{point} {number.name}")
            victim.await_trap()
        else:
            victim.process.send_signal(number)
        return victim


def _shards(instances: Iterable[Instance]) -> float:
    return sum(each.metric("shards") for each in instances if each.get("/readyz"))
