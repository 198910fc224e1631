"""CPU time a report through each interface, on each shape of input, at its usual size and ten times that.

Start-up is measured on a tiny input and taken off. Exits with 1 if a target is missed.
"""

import argparse
import csv
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.daemon.speed import rate
from benchmarks.daemon.stand import Stand, new_name, stand
from streamfuse import Fuser, Reports
from streamfuse.analysis.simulate import simulate
from tools.traffic import payloads

STREAMFUSE = [sys.executable, "-m", "streamfuse"]
PLAIN = [sys.executable, Path(__file__).with_name("plain_median.py")]
MOST_TIMES_PLAIN, MOST_HELP_SECONDS, MOST_START_SECONDS = 6.0, 0.3, 2.0
BATCH = 4_096


class Shape(NamedTuple):
    kind: str = "number"
    sources: int = 8
    entities: int = 1_000
    hot: bool = False
    """One entity gets half of the reports."""
    suffix: str = "jsonl"
    reports: int = 200_000


USUAL = Shape()
SHAPES = {
    "numbers": USUAL,
    "labels": Shape(kind="label"),
    "3 sources": Shape(sources=3),
    "50 sources": Shape(sources=50, entities=200),
    "1 entity": Shape(entities=1),
    "one hot entity": Shape(hot=True),
    "100,000 entities": Shape(entities=100_000, reports=600_000),
    "CSV": Shape(suffix="csv"),
}
TINY = Shape(entities=2, reports=60)


@cache
def feeds(shape: Shape) -> tuple[Reports, Reports]:
    share = 2 if shape.hot else 1
    updates = max(1, round(shape.reports / share / (0.75 * shape.sources * shape.entities)))
    usual = simulate(shape.entities, shape.sources, updates, kind=shape.kind, start=1.0e9, seed=11)
    if not shape.hot:
        return usual.reports, usual.truth
    pace = {"interval": 60 / shape.entities, "start": 1.0e9}
    hot = simulate(1, shape.sources, updates * shape.entities, kind=shape.kind, seed=12, **pace)
    return merged(usual.reports, hot.reports), merged(usual.truth, hot.truth)


def merged(usual: Reports, hot: Reports) -> Reports:
    rows = [*rows_of(usual), *(("hot", *row[1:]) for row in rows_of(hot))]
    return Reports(*map(list, zip(*sorted(rows, key=lambda row: row[3]), strict=True)))


def rows_of(reports: Reports) -> Iterator[tuple]:
    values, times = np.asarray(reports.value).tolist(), np.asarray(reports.time).tolist()
    return zip(reports.entity, reports.source, values, times, strict=True)


def saved(reports: Reports, path: Path) -> Path:
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("entity", "source", "value", "time"), *rows_of(reports)])
    else:
        path.write_bytes(b"\n".join([*payloads(reports), b""]))
    return path


def cpu_seconds(*command: object) -> float:
    before = os.times()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def wall_seconds(*command: object) -> float:
    start = time.perf_counter()
    cpu_seconds(*command)
    return time.perf_counter() - start


class Bench:
    def __init__(self, stack: ExitStack, repeats: int) -> None:
        self._stack, self._repeats = stack, repeats
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def _kafka(self) -> Stand:
        return self._stack.enter_context(stand())

    def daemon_seconds(self, reports: Reports) -> float:
        kafka, name = self._kafka, new_name()
        kafka.send(topic := kafka.topic(), reports)
        process = kafka.daemon(name, topic, "confluent").process
        return len(reports) / rate(kafka, name, topic, len(reports), process).cpu

    def command(self, name: str, shape: Shape) -> list[object]:
        reports, truth = feeds(shape)
        suffix = "jsonl" if name == "plain" else shape.suffix
        events, output = saved(reports, self._folder / f"events.{suffix}"), self._folder / "output"
        if name == "plain":
            return [*PLAIN, events, output, shape.kind]
        if name == "evaluate":
            return [*STREAMFUSE, name, events, saved(truth, self._folder / f"truth.{suffix}")]
        return [*STREAMFUSE, name, events, "--output", output]

    def best(self, measure: Callable[..., float], *arguments: object, at_least: int = 1) -> float:
        return min(measure(*arguments) for _ in range(max(self._repeats, at_least)))

    def cost(self, interface: str, shape: Shape) -> float:
        """CPU µs a report."""
        reports = feeds(shape)[0]
        if measure := (PYTHON | {"daemon": self.daemon_seconds}).get(interface):
            return 1e6 * self.best(measure, reports) / len(reports)
        tiny = TINY._replace(kind=shape.kind, suffix=shape.suffix)
        start_up = self.best(cpu_seconds, *self.command(interface, tiny), at_least=2)
        return 1e6 * (self.best(cpu_seconds, *self.command(interface, shape)) - start_up) / len(reports)


def by_columns(reports: Reports) -> float:
    fuser, start = Fuser(), time.process_time()
    for at in range(0, len(reports), BATCH):
        columns = (reports.entity, reports.source, reports.value, reports.time)
        fuser.ingest(Reports(*(column[at : at + BATCH] for column in columns)))
        fuser.drain()
    return time.process_time() - start


def by_report(reports: Reports) -> float:
    fuser, rows, start = Fuser(), list(rows_of(reports)), time.process_time()
    for row in rows:
        fuser.report(*row)
    return time.process_time() - start


PYTHON = {"columns": by_columns, "report": by_report}
# The slower interfaces are usually given less.
SHARES = {"fuse": 1, "daemon": 1, "columns": 1, "report": 10, "evaluate": 4, "history": 20}


def sized(shape: Shape, share: int, factor: int) -> Shape:
    """A share has fewer entities. A multiple has longer histories or, where they are short, more entities."""
    grows = factor if shape.entities * shape.sources > shape.reports else 1
    entities = max(1, shape.entities // share) * grows
    return shape._replace(reports=shape.reports // share * factor, entities=entities)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interfaces", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--factors", nargs="+", type=int, default=[1, 10], help="multiples of the usual size")
    parser.add_argument("--repeats", type=int, default=1, help="take the best of this many runs")
    options = parser.parse_args()
    Fuser.compile()
    table = Table("interface", "input", "reports", "entities", "CPU µs a report", "× plain script", box=None)
    ratios = {}
    with ExitStack() as stack:
        bench = Bench(stack, options.repeats)
        help_seconds = bench.best(wall_seconds, *STREAMFUSE, "--help", at_least=5)
        start_seconds = bench.best(wall_seconds, *bench.command("fuse", TINY), at_least=3)
        for interface, name, factor in product(options.interfaces, options.shapes, options.factors):
            shape = sized(SHAPES[name], SHARES[interface], factor)
            if interface in (*PYTHON, "daemon") and shape.suffix != USUAL.suffix:
                continue
            cost, ratio = bench.cost(interface, shape), ""
            if interface == "fuse":
                ratios[name, factor] = cost / bench.cost("plain", shape)
                ratio = f"{ratios[name, factor]:.1f}"
            row = (interface, name, f"{len(feeds(shape)[0]):,}", f"{shape.entities:,}", f"{cost:.1f}", ratio)
            print(*row, file=sys.stderr)
            table.add_row(*row)
            feeds.cache_clear()
    Console(width=110).print(table)

    usual = max((ratio for (name, _), ratio in ratios.items() if SHAPES[name] == USUAL), default=math.nan)
    print(
        f"fuse: {usual:.1f} times the plain script on numbers (target {MOST_TIMES_PLAIN:g}), "
        f"{max(ratios.values(), default=math.nan):.1f} at worst; "
        f"--help: {help_seconds:.2f} s ({MOST_HELP_SECONDS:g}); "
        f"start: {start_seconds:.2f} s ({MOST_START_SECONDS:g})"
    )
    sys.exit(
        usual > MOST_TIMES_PLAIN or help_seconds > MOST_HELP_SECONDS or start_seconds > MOST_START_SECONDS
    )


if __name__ == "__main__":
    main()
