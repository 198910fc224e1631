"""Release 0.1.0 fills a real Kafka, and this checkout takes over. It fails if anything is lost or doubled.

The release is installed from git into an environment of its own, under build/.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import orjson

from streamfuse.analysis.simulate import simulate
from streamfuse.cli.shared import compile_kernels
from streamfuse.engine.records import Reports
from streamfuse.state.documents import Assembler
from tools.daemon_process import ROOT, DaemonProcess
from tools.local_kafka import LocalKafka, missing_program
from tools.traffic import Traffic, payloads, wait_until

RELEASE = "1b25dd4"
ENTITIES, SOURCES = 400, 6
CONFIG = """
session_timeout = 6
ratings_interval = 0.5
topics = { shards = 4, partitions = 4 }
attributes.fact.static = true
"""
TRUTHS = [{"entity": f"entity-{n}", "attribute": "fact", "value": f"known-{n}"} for n in range(20)]


def installed_release() -> Path:
    """Returns its Python."""
    folder = ROOT / "build" / f"release-{RELEASE}"
    python = folder / "bin" / "python"
    if not (folder / ".installed").exists():
        print(f"Installing commit {RELEASE} in {folder}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        archive = folder / "streamfuse.tar.gz"
        subprocess.run(
            ["git", "archive", "--prefix=streamfuse/", "-o", archive, RELEASE], cwd=ROOT, check=True
        )
        pip = [python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"{archive}[fast]"], check=True)
        (folder / ".installed").touch()
    return python


def mixed_feed() -> Reports:
    """Numbers, labels and fixed facts in time order. It is long enough for the release to take snapshots."""
    shapes = {"level": ("number", 60), "state": ("label", 60), "fact": ("label", 1)}
    feeds = {
        name: simulate(ENTITIES, SOURCES, n, kind=kind, seed=1).reports for name, (kind, n) in shapes.items()
    }
    rows = [
        (feed.entity[row], feed.source[row], value, time, name)
        for name, feed in feeds.items()
        for row, (value, time) in enumerate(zip(np.array(feed.value, object), feed.time, strict=True))
    ]
    return Reports(*map(list, zip(*sorted(rows, key=lambda row: row[3]), strict=True)))


class Trial:
    """One deployment, from its first start under the release to the checks under this checkout."""

    def __init__(self, traffic: Traffic, folder: Path, release: Path, client: str, stack: ExitStack) -> None:
        self._traffic, self._folder, self._release, self._stack = traffic, folder, release, stack
        self._name, self._client, self._feed = f"upgrade-{uuid4().hex[:8]}", client, mixed_feed()
        self._sent = 0
        self._dropped: dict[DaemonProcess, float] = {}
        self.failures: list[str] = []

    def start(self, old: bool) -> DaemonProcess:
        (config := self._folder / "streamfuse.toml").write_text(CONFIG)
        arguments = ["--config", config, "--brokers", self._traffic.brokers, "--name", self._name]
        python = [str(self._release), "-I"] if old else None  # -I keeps this checkout off its path
        daemon = DaemonProcess(
            self._folder / f"{uuid4().hex}.log", arguments, python=python, client=self._client
        )
        return self._stack.enter_context(daemon)

    def send(self, share: float) -> None:
        """Sends the feed up to this share of it."""
        part = self._feed.rows_from(self._sent, end := int(share * len(self._feed)))
        self._traffic.send(f"{self._name}.reports", payloads(part), part.entity)
        self._sent = end

    def trickle(self, share: float, until: Callable[[], object]) -> None:
        """Keeps reports coming while `until` runs, and then sends the rest up to this share."""
        with ThreadPoolExecutor() as pool:
            running = pool.submit(until)
            for step in np.linspace(self._sent / len(self._feed), share, 100)[1:]:
                self.send(step)
                if running.done():
                    break
            running.result()
        self.send(share)

    def fill(self, *daemons: DaemonProcess) -> None:
        sources = sorted(set(self._feed.source))
        features = [
            {"source": source, "features": {"age": n, "odd": n % 2 == 1}} for n, source in enumerate(sources)
        ]
        self._traffic.send(f"{self._name}.sources", features)
        self._traffic.send(f"{self._name}.labels", TRUTHS)
        self.send(0.7)
        self.caught_up(*daemons)
        wait_until(self._has_pages, "the release to store windows")
        self.note_drops(*daemons)
        wait_until(self._all_rated, "the release to rate every report")

    def note_drops(self, *olds: DaemonProcess) -> bool:
        """Returns whether all have exited.

        Two instances of the release can reorder reports. They leave those out of their sources' counts.
        """
        for old in olds:
            with suppress(RuntimeError):
                metric = old.scrape()
                dropped = metric("reports_late_total") + metric("reports_duplicate_total")
                self._dropped[old] = max(dropped, self._dropped.get(old, 0))
        return not any(old.running for old in olds)

    def caught_up(self, *daemons: DaemonProcess) -> None:
        wait_until(lambda: sum(each.metric("held_reports") for each in daemons) >= self._sent, "all reports")

    def view(self, daemon: DaemonProcess) -> dict[str, Any]:
        """What a daemon that holds all shards says of some entities, and of the sources."""
        windows = [each for n in range(40) for each in _ask(daemon, f"explain?entity=entity-{n}")]
        return {
            "reports": {
                (each["fused"]["entity"], each["fused"]["attribute"]): {
                    (report["source"], report["time"], report["value"])
                    for report in each["reports"]
                    if report["source"].startswith("source")
                }
                for each in windows
            },
            "ratings": {
                (each["source"], each["attribute"]): each for each in _ask(daemon, "sources")["ratings"]
            },
            "fused": self._traffic.latest(f"{self._name}.fused"),
        }

    def compare(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        """With no report in between."""
        self.check("the held reports are the same", before["reports"] == after["reports"])
        pairs = [(rating, after["ratings"][key]) for key, rating in before["ratings"].items()]
        lost = [
            old for old, new in pairs for name in ("noise", "accuracy") if old[name] and new[name] is None
        ]
        self.check("every source that was rated still is", not lost)
        pairs = [(old, new) for old, new in pairs if old not in lost]
        noise = max(abs(new["noise"] / old["noise"] - 1) for old, new in pairs if old["noise"])
        accuracy = max(abs(new["accuracy"] - old["accuracy"]) for old, new in pairs if old["accuracy"])
        self.check(
            f"noise is within {noise:.0%} and accuracy within {accuracy:.3f}", noise < 0.3 and accuracy < 0.1
        )
        same = np.mean([_within(old, after["fused"][key]["value"]) for key, old in before["fused"].items()])
        self.check(f"{same:.1%} of the values are the same label, or in the old interval", same > 0.95)

    def finish(self, *daemons: DaemonProcess) -> None:
        self.send(1.0)
        self.caught_up(*daemons)
        wait_until(self._all_rated, "every report to be rated")
        held = sum(each.metric("held_reports") for each in daemons)
        self.check(f"entities count {held:,.0f} of {self._sent:,} reports", held == self._sent)
        rated, dropped = self._rated(), sum(self._dropped.values())
        claim = f"ratings count {rated.total():,}, none twice; the release had left out {dropped:.0f}"
        self.check(claim, rated <= self._counts())
        for daemon in daemons:
            daemon.stop()
        daemon = self.start(old=False).ready()
        self.check("so it is after another restart", daemon.metric("held_reports") == self._sent)
        wait_until(lambda: daemon.metric("learner_features", attribute="fact"), "a fit of the fixed facts")
        self.check("the features are in use", daemon.metric("learner_features", attribute="fact") == 3)
        known = daemon.metric("learner_known_truths", attribute="fact")
        self.check(f"{known:.0f} of {len(TRUTHS)} known truths count", known == len(TRUTHS))

        times: dict[bytes, list[np.datetime64]] = {}
        for message in self._traffic.read(f"{self._name}.fused"):
            time = orjson.loads(message.value())["time"][:-1] if message.value() else "NaT"
            times.setdefault(message.key(), []).append(np.datetime64(time, "us"))
        rising = all((np.diff([each[0], *each]) >= np.timedelta64(0)).all() for each in times.values())
        self.check("no time goes back, and no entity is deleted", rising and len(times) == 3 * ENTITIES)
        fused = self._traffic.latest(f"{self._name}.fused")
        self.check(
            "known truths stand",
            all(fused[f"{each['entity']}/fact"]["value"] == each["value"] for each in TRUTHS),
        )
        self.check("nothing is rejected", not self._traffic.read(f"{self._name}.rejected"))

    def check(self, claim: str, holds: object) -> None:
        print(f"  {'ok    ' if holds else 'FAILED'} {claim}", flush=True)
        self.failures += [] if holds else [claim]

    def _all_rated(self) -> bool:
        return self._rated().total() + sum(self._dropped.values()) >= self._sent

    def _counts(self) -> Counter[str]:
        sent = self._feed.rows_from(0, self._sent)
        return Counter(map("/".join, zip(sent.source, sent.attribute, strict=True)))

    def _rated(self) -> Counter[str]:
        ratings = self._traffic.latest(f"{self._name}.ratings")
        return Counter({key: rating["reports"] for key, rating in ratings.items()})

    def _has_pages(self) -> bool:
        read = Assembler("the first shard")
        for message in self._traffic.read(f"{self._name}.state"):
            if message.partition() == 0:
                read.add(message.offset(), message.key(), message.value())
        return any(each.format == 1 and "page" in each.decode() for each in read.documents.values())


def _ask(daemon: DaemonProcess, path: str) -> Any:
    return orjson.loads(wait_until(lambda: daemon.get(f"/api/{path}"), path))


def _within(record: dict[str, Any], value: Any) -> bool:
    return bool(record["low"] <= value <= record["high"] if "low" in record else record["value"] == value)


def sigterm(trial: Trial) -> None:
    trial.fill(old := trial.start(old=True).ready())
    before = trial.view(old)
    trial.check("the release exits with 0", old.stop() == 0)
    new = trial.start(old=False).ready()
    wait_until(lambda: new.metric("commits_total", outcome="committed"), "a commit")
    trial.compare(before, trial.view(new))
    trial.finish(new)


def kill(trial: Trial) -> None:
    """The release is killed while reports flow."""
    trial.fill(old := trial.start(old=True).ready())

    def kill_when_busy(start: float = old.metric("held_reports")) -> None:
        wait_until(lambda: old.metric("held_reports") > start + 5_000, "more reports")
        old.stop(signal.SIGKILL)

    trial.trickle(0.9, kill_when_busy)
    trial.finish(trial.start(old=False).ready())


def rolling(trial: Trial) -> None:
    """A new instance joins two old ones while reports flow. They exit once they meet what it writes."""
    olds, news = [trial.start(old=True).ready() for _ in range(2)], []
    wait_until(lambda: all(each.metric("shards") == 2 for each in olds), "both to have shards")
    trial.fill(*olds)

    def replace() -> None:
        news.append(trial.start(old=False))
        wait_until(lambda: trial.note_drops(*olds), "the old instances to exit")
        for old in olds:
            trial.check(
                "an old instance exits, and names the format", old.wait() and "has format 2" in old.log
            )
        again = trial.start(old=True)  # as its supervisor would
        trial.check("so does one that is started again", again.wait() and "has format 2" in again.log)
        news.append(trial.start(old=False).ready())

    trial.trickle(0.95, replace)
    wait_until(lambda: all(each.metric("shards") == 2 for each in news), "both to have shards")
    trial.finish(*news)


def main() -> None:
    ways = {way.__name__: way for way in (sigterm, kill, rolling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ways, action="append")
    parser.add_argument("--client", choices=["confluent", "kafka-python"], default="confluent")
    options, brokers, failures = parser.parse_args(), os.environ.get("TEST_BROKERS"), []
    if not brokers and (reason := missing_program()):
        sys.exit(reason)
    release = installed_release()
    compile_kernels()
    with ExitStack() as outer:
        folder = Path(outer.enter_context(tempfile.TemporaryDirectory(prefix="upgrade-")))
        traffic = Traffic(brokers or outer.enter_context(LocalKafka(folder / "kafka")).address)
        for name in options.only or ways:
            print(f"{name}:", flush=True)
            with ExitStack() as stack:
                ways[name](trial := Trial(traffic, folder, release, options.client, stack))
                failures += trial.failures
    print("upgrade FAILED" if failures else "upgrade passed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
