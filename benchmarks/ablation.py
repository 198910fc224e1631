"""Switches off each mechanism of the engine in turn, and gives each suite's error over that with all on.

Each needs kernels of its own, so a row takes a minute or two. The real suite needs DATA: a folder for each
set, with events.jsonl.gz and truth.jsonl.gz. What moves no suite by 1% must hold a promise, or go.
"""

import argparse
import math
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean

import numpy as np

MECHANISMS = {
    # The constants that switch it off, or the kernel to leave out, and the promise that it holds.
    "steady biases": ({"STEADY_BIAS": math.inf}, "a value stays when a biased source leaves"),
    "shared staleness": ({"SHARED_STALENESS": 0.0}, ""),
    "smoothed poll": ({"MOST_SMOOTHING": 0.0}, ""),
    "less blame for the reporter": ({"REPORTER_BLAME": 1.0}, ""),
    "judging earlier estimates": ({"EARLIER_BEATS": 0.0}, ""),
    "room for movement": ({"MOVEMENT_ROOM": 0.0}, ""),
    "wide steps": ({"WIDE_SHARE": 0.0}, "a fall of all sources is followed"),
    "copy detection": ({"COPYING": math.inf}, "copiers share one voice"),
    "anchored lags": ({"LAG_ANCHOR": 0.0}, "lags keep their precision"),
    "weighed dissent": ("fence._weigh_dissent", ""),
    "probed lags": ("window.align.probe_lags", ""),
    "referee of labels": ("take.settle_split", ""),
    "referee of numbers": ("lessons._let_judge", ""),
    "motion by age": ("lessons.learn_motion", ""),
    "corrected clocks": ("take.correct_clocks", "no clock silences another"),
}


def switch_off(change: dict[str, float] | str) -> None:
    if isinstance(change, dict):
        vars(import_module("streamfuse.model.constants")).update(change)
        return
    from streamfuse.model.jit import kernel

    module, name = change.rsplit(".", 1)
    setattr(import_module(f"streamfuse.engine.{module}"), name, kernel(lambda *arguments: None))


def error(reports, truth, at_rows=False) -> float:
    from streamfuse import Fuser
    from streamfuse.analysis.scoring import current_error

    fuser = Fuser(every_change=True)
    fuser.ingest(reports)
    return current_error(fuser.drain(), truth, at_rows=at_rows)


def error_in(world) -> float:
    """In the world's steps, with a little slack so that a world without any error counts as the others do."""
    from tests.engine.world import LABELS

    errors = [
        fused.value != LABELS[true % len(LABELS)]
        if world.kind == "label"
        else abs(fused.value / world.unit - true)
        for report, fused in world.play(start=world.begin)
        for true in [world.path[min(int(report.tick), world.ticks - 1)]]
    ]
    return float(np.mean(errors)) + 0.02


def suites(change: dict[str, float] | str, data: Path | None) -> dict[str, float]:
    """In a process of its own, before the engine is imported."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        switch_off(change)
        from streamfuse import simulate
        from streamfuse.cli.shared import file_reader, load_settings
        from tests.engine.world import CLOCKS, LIES, World

        feeds = (
            simulate(40, 8, 120, kind=kind, seed=seed) for kind in ("number", "label") for seed in range(4)
        )
        faults = [*product(LIES, [None]), *product(["offset"], CLOCKS)]
        worlds = (
            World(seed, kind, *fault, ticks=300)
            for seed, kind, fault in product(range(4), ("number", "label"), faults)
        )
        errors = {
            "simulated": [error(feed.reports, feed.truth) for feed in feeds],
            "faults": list(map(error_in, worlds)),
        }
        if data:
            reader = file_reader(load_settings(None))
            errors["real"] = [
                error(reader.reports(events), reader.truths(events.with_name("truth.jsonl.gz")), at_rows=True)
                for events in sorted(data.glob("*/events.jsonl.gz"))
            ]
        return {suite: geometric_mean(each) for suite, each in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--only", choices=MECHANISMS, action="append")
    options = parser.parse_args()
    names = options.only or list(MECHANISMS)
    changes = [{}, *(MECHANISMS[name][0] for name in names)]
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        results = pool.map(suites, changes, [options.data] * len(changes))
        whole = next(results)
        print(f"{'without':30}" + "".join(f"{suite:>11}" for suite in whole))
        for name, errors in zip(names, results, strict=True):
            ratios = [errors[suite] / whole[suite] for suite in whole]
            verdict = "" if max(ratios) >= 1.01 else MECHANISMS[name][1] or "EARNS NOTHING HERE"
            print(f"{name:30}" + "".join(f"{ratio:11.3f}" for ratio in ratios) + f"  {verdict}", flush=True)


if __name__ == "__main__":
    main()
