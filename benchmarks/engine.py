"""The engine's cost a report on one core, by kind and by number of sources. Exits 1 on a missed target."""

import time

from streamfuse import Fuser
from streamfuse.analysis.simulate import simulate

REPORTS, ENTITIES, BATCH, RUNS = 600_000, 500, 10_000, 3
LEAST_RATE = 250_000


def microseconds(kind, sources):
    """The best of a few runs, from columns of names to changed values."""
    updates = int(REPORTS / (0.75 * ENTITIES * sources))
    reports, best = simulate(ENTITIES, sources, updates, kind=kind).reports, float("inf")
    batches = [reports.rows_from(start, start + BATCH) for start in range(0, len(reports), BATCH)]
    for _ in range(RUNS):
        fuser, began = Fuser(), time.process_time()
        for batch in batches:
            fuser.ingest(batch)
            fuser.drain()
        best = min(best, time.process_time() - began)
    return 1e6 * best / len(reports)


def main():
    Fuser.compile()
    costs = {
        (kind, sources): microseconds(kind, sources) for kind in ("number", "label") for sources in (3, 8, 50)
    }
    for (kind, sources), cost in costs.items():
        print(f"{kind}s, {sources:2} sources: {cost:5.2f} µs a report, {1e6 / cost:9,.0f} a second")
    rate, growth = 1e6 / costs["number", 8], costs["number", 50] / costs["number", 8]
    labels = costs["label", 8] / costs["number", 8]
    print(f"{rate:,.0f} a second at 8 sources; 50 cost {growth:.1f} times that, labels {labels:.1f} times")
    raise SystemExit(rate < LEAST_RATE or growth > 50 / 8 or labels > 2)


if __name__ == "__main__":
    main()
