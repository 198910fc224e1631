"""What known truths cost in memory and time, at 100,000 entities. Exits 1 if memory grows by a quarter."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil

from streamfuse import Fuser, Reports

ENTITIES, SOURCES, ROUNDS, BATCH = 100_000, 8, 14, 10_000
"""So many rounds fill each entity's past, and thin it."""
TRUTH_EVERY, LATE_ROUNDS = 10, 2


def cost(with_truths: bool) -> tuple[float, float]:
    """Megabytes of the whole process, and CPU µs for each report."""
    Fuser.compile()
    rng, fuser, names = np.random.default_rng(1), Fuser(), [f"entity-{n}" for n in range(ENTITIES)]
    true, began = rng.normal(0, 1, (ROUNDS, ENTITIES)).cumsum(axis=0), time.process_time()

    def send(rows: slice, source: str | None, turn: int, error: float) -> None:
        count = len(entities := names[rows])
        values = true[turn, rows] + error * rng.normal(3, 1, count)
        fuser.ingest(Reports(entities, [source] * count, values, np.full(count, 1.7e9 + 60 * turn)))
        fuser.drain()

    for turn in range(ROUNDS):
        for start in range(0, ENTITIES, BATCH):
            for source in range(SOURCES):
                send(slice(start, start + BATCH), f"source-{source}", turn, 0.1)
        if with_truths:
            send(slice(turn % TRUTH_EVERY, None, TRUTH_EVERY), None, max(turn - LATE_ROUNDS, 0), 0.0)
    return psutil.Process().memory_info().rss / 1e6, 1e6 * (time.process_time() - began) / (
        ROUNDS * ENTITIES * SOURCES
    )


def main() -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        without, taught = pool.map(cost, [False, True])
    for title, (megabytes, microseconds) in (("without truths", without), ("with truths", taught)):
        print(f"{title}: {megabytes:,.0f} MB, {microseconds:.1f} µs a report")
    raise SystemExit(taught[0] > 1.25 * without[0])


if __name__ == "__main__":
    main()
