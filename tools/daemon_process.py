"""`streamfuse run` as a child process."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tools.local_kafka import free_port
from tools.traffic import PATIENCE, wait_until

ROOT = Path(__file__).resolve().parent.parent


class DaemonProcess:
    """Starts at once. `settings` go through the environment: `topics__shards=3` sets topics.shards."""

    def __init__(
        self,
        log: Path,
        arguments: Sequence[object] = (),
        *,
        module: str = "streamfuse",
        python: Sequence[str] | None = None,
        environment: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        port = free_port()
        self.url, self._log = f"http://127.0.0.1:{port}", log
        own = {
            f"STREAMFUSE_{key.upper()}": str(value) for key, value in {"http__port": port, **settings}.items()
        }
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("STREAMFUSE_")}
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [*(python or [sys.executable]), "-m", module, "run", *map(str, arguments)],
                stdout=file,
                stderr=file,
                cwd=ROOT,
                env=inherited | own | dict(environment or {}),
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def get(self, path: str) -> str | None:
        """None unless the answer is 200. Raises if the daemon has ended."""
        if not self.running:
            raise RuntimeError(f"the daemon ended with {self.process.returncode}:\n{self.log[-4000:]}")
        try:
            with build_opener(ProxyHandler({})).open(self.url + path, timeout=10) as answer:
                return str(answer.read().decode())
        except OSError:
            return None

    def scrape(self) -> Callable[..., float]:
        """A function like `metric` that answers from one reading."""
        return partial(_sum_of_samples, (self.get("/metrics") or "").splitlines())

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of streamfuse_NAME that have these labels."""
        return self.scrape()(name, **labels)

    def ready(self) -> Self:
        try:
            wait_until(lambda: self.get("/readyz"), "/readyz", 3 * PATIENCE)  # it may have to compile
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log[-4000:]}") from None
        return self

    def wait(self) -> int:
        return self.process.wait(PATIENCE)

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)


def _sum_of_samples(lines: list[str], name: str, **labels: str) -> float:
    text = "\n".join(line for line in lines if line.startswith(f"streamfuse_{name}"))
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    wanted = [each for each in samples if each.name == f"streamfuse_{name}"]
    return sum(each.value for each in wanted if labels.items() <= each.labels.items())
