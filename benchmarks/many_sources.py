"""CPU time a report, and the longest pause for a refit, as sources with three reports each multiply."""

import resource
import time
from itertools import islice

from rich.console import Console
from rich.table import Table

from streamfuse import Fuser
from tools.crowds import as_truths, crowd, error_rate, fact_fuser, fuse_facts

BATCH = 1_000


def main() -> None:
    Fuser.compile()
    small = crowd(entities=50, sources=20)
    fuse_facts(small.reports, features=small.features)  # imports scipy
    table = Table(
        "sources", "µs a report", "slowest batch, ms", "revisit, s", "error rate", "peak MB", box=None
    )
    for sources in (1_000, 10_000, 100_000, 300_000):
        world = crowd(entities=3 * sources // 5, sources=sources)
        fuser = fact_fuser(world.features)
        fuser.ingest(as_truths(dict(islice(world.truths.items(), 0, None, 100))))
        seconds = []
        for start in range(0, len(world.reports), BATCH):
            began = time.thread_time()
            fuser.ingest(world.reports.rows_from(start, start + BATCH))
            seconds.append(time.thread_time() - began)
        began = time.thread_time()
        fuser.revisit()
        revisiting = time.thread_time() - began
        table.add_row(
            f"{sources:,}",
            f"{sum(seconds) / len(world.reports) * 1e6:.1f}",
            f"{max(seconds) * 1e3:.0f}",
            f"{revisiting:.2f}",
            f"{error_rate(fuser, world.truths):.3f}",
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}",
        )
    Console().print(table)


if __name__ == "__main__":
    main()
