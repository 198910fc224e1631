"""The demo's run: the daemon on a thread, and the feeds and the screen on this one."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from streamfuse import logs
from streamfuse.cli.demo import view
from streamfuse.cli.demo.feeds import Feeds
from streamfuse.cli.demo.link import Link, linked
from streamfuse.cli.demo.scores import SAMPLES_A_SECOND, Scores
from streamfuse.daemon.clients.interface import KafkaFaultError
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.service import serve
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.errors import UserError

STEPS_A_SAMPLE, STEPS_A_FRAME, STEPS_A_LINE = 2, 4, 100
STEP_SECONDS = 1 / (STEPS_A_SAMPLE * SAMPLES_A_SECOND)


def show(settings: DaemonSettings, duration: float | None, seed: int) -> None:
    console = Console(highlight=False, markup=False)
    logs.set_up(logs.LogSettings(level="warning"))
    try:
        with (
            console.status(f"Starting the daemon, with Kafka at {settings.brokers}") as starting,
            linked(settings) as link,
            Monitor(settings.http) as monitor,
            _daemon(settings, monitor) as pause,
        ):
            while monitor.waiting_for:
                pause(STEP_SECONDS)
            starting.stop()
            addresses = view.Addresses(str(settings.brokers), link.topics.reports, monitor.url)
            scores = Scores(Feeds(time.time(), seed))
            steps = _play(link, scores, math.inf if duration is None else duration, pause)
            try:
                (_draw if console.is_interactive else _print)(console, steps, scores, addresses)
            finally:
                console.print(view.summary(scores))
    except KafkaFaultError as fault:
        raise UserError(f"cannot reach Kafka at {settings.brokers}: {fault}") from None


@contextmanager
def _daemon(settings: DaemonSettings, monitor: Monitor) -> Iterator[Callable[[float], None]]:
    """Gives a function that sleeps, and raises what ended the daemon if anything did."""
    stop = threading.Event()

    def pause(seconds: float) -> None:
        time.sleep(seconds)
        if serving.done():
            serving.result()

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve, settings, monitor, stop)
        try:
            yield pause
        finally:
            stop.set()


def _play(link: Link, scores: Scores, duration: float, pause: Callable[[float], None]) -> Iterator[float]:
    """Yields the seconds so far, once a step."""
    start, step = time.monotonic(), 0
    while (seconds := time.monotonic() - start) < duration:
        link.receive(scores)
        link.send(scores.feeds.due(time.time()))
        if step % STEPS_A_SAMPLE == 0:
            scores.sample()
        yield seconds
        step += 1
        pause(-(time.monotonic() - start) % STEP_SECONDS)


def _draw(console: Console, steps: Iterator[float], scores: Scores, addresses: view.Addresses) -> None:
    notices = _Notices()
    logs.set_up(logs.LogSettings(level="warning"), notices)
    try:
        with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
            for step, seconds in enumerate(steps):
                if step % STEPS_A_FRAME == 0:
                    live.update(
                        view.frame(scores, addresses, seconds, [*notices.lines], console.size), refresh=True
                    )
    finally:
        logs.set_up(logs.LogSettings(level="warning"))


def _print(console: Console, steps: Iterator[float], scores: Scores, addresses: view.Addresses) -> None:
    """For a pipe or a log."""
    print(*addresses.invitation(), sep="\n", flush=True)
    told: list[str] = []
    for step, seconds in enumerate(steps, 1):
        if step % STEPS_A_LINE == 0:
            console.print(f"{seconds:4.0f} s  {view.summary(scores)}")
        guests = view.guests(scores)
        for line in guests:
            if line not in told:
                console.print(line)
        told = guests
    console.print(view.sources(scores))


class _Notices(logging.Handler):
    """Keeps the last warning for the frame, such as why somebody's own report was rejected."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=1)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(logs.printable(logs.masked(record.getMessage())))
