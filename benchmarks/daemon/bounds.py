"""Restart time, state traffic, stored state and memory, on real Kafka. Exits non-zero on a miss."""

import argparse
import signal
import sys
import time
import tracemalloc
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import numpy as np
import psutil

from benchmarks.daemon.stand import Stand, cpu_seconds, new_name, stand
from streamfuse import Fuser
from streamfuse.analysis.simulate import draw_sources, simulate
from tools.daemon_process import DaemonProcess
from tools.traffic import wait_until

MEGABYTE = 1e6
WITHOUT_CACHE = "benchmarks.daemon.without_cache"
say = partial(print, flush=True)


def work_through(stand: Stand, name: str, topic: str, daemon: DaemonProcess, total: int) -> float:
    """Returns the most memory that the daemon held meanwhile."""
    worker, most = psutil.Process(daemon.process.pid), 0
    for done in stand.progress(name, topic, worker):
        most = max(most, worker.memory_info().rss)
        if done >= total:
            break
    return most / MEGABYTE


def stored_megabytes(stand: Stand, name: str) -> float:
    """What is left of the state once Kafka has compacted it."""
    records = [message for part in ("state", "trust") for message in stand.traffic.read(f"{name}.{part}")]
    sizes = {(each.topic(), each.partition(), each.key()): len(each.value() or b"") for each in records}
    return sum(sizes.values()) / MEGABYTE


def restart(stand: Stand, client: str) -> bool:
    """The targets are for SIGTERM. After kill -9, the group first waits out the session timeout."""
    reports, topic, name = simulate(100_000, 8, 8, seed=1).reports, stand.topic(), new_name()
    cuts = pairwise([0, len(reports) // 2, 3 * len(reports) // 4, len(reports)])
    readies, sent, written = [], 0, 0.0
    say("100,000 entities:")

    def start_again(daemon, number, occasion, module="streamfuse"):
        signalled = time.monotonic()
        daemon.stop(number)
        began = time.monotonic()
        daemon = stack.enter_context(stand.daemon(name, topic, client, module)).ready()
        ready, cpu = time.monotonic() - began, cpu_seconds(psutil.Process(daemon.process.pid))
        details = f"restoring {daemon.metric('restore_duration_seconds_sum'):.1f} s, CPU {cpu:.1f} s"
        say(f"  {occasion}: gone in {began - signalled:.1f} s, ready in {ready:.1f} s ({details})")
        return daemon, ready

    with ExitStack() as stack:
        daemon = stack.enter_context(stand.daemon(name, topic, client)).ready()
        for (start, stop), number in zip(cuts, [signal.SIGTERM, signal.SIGKILL, signal.SIGTERM], strict=True):
            sent += stand.send(topic, reports.rows_from(start, stop))
            work_through(stand, name, topic, daemon, stop)
            written += daemon.metric("state_written_bytes_total")
            daemon, ready = start_again(daemon, number, f"{number.name} after {stop:,} reports")
            readies += [ready] if number == signal.SIGTERM else []
        _, rebuilt = start_again(daemon, signal.SIGTERM, "SIGTERM, and all windows rebuilt", WITHOUT_CACHE)
    say(f"  state traffic while running: {written / sent:.2f} of the input's {sent / MEGABYTE:.0f} MB")
    return max(readies) <= 5 and rebuilt <= 20 and written < sent


def flat(stand: Stand, client: str) -> bool:
    reports, topic, name = simulate(10_000, 8, 168, seed=1).reports, stand.topic(), new_name()
    memory, stored, sent = [], [], 0
    with stand.daemon(name, topic, client) as daemon:
        for start, stop in pairwise(np.linspace(0, len(reports), 6, dtype=int)):
            sent += stand.send(topic, reports.rows_from(start, stop))
            memory.append(work_through(stand, name, topic, daemon, stop))
            stored.append(stored_megabytes(stand, name))
        written = daemon.metric("state_written_bytes_total")
    say(f"10,000 entities, after each fifth of {len(reports):,} reports:")
    say(f"  memory {', '.join(f'{each:.0f}' for each in memory)} MB")
    say(f"  stored state {', '.join(f'{each:.0f}' for each in stored)} MB")
    say(f"  state traffic: {written / sent:.2f} of the input's {sent / MEGABYTE:.0f} MB")
    return memory[-1] < 1.1 * max(memory[:2]) and stored[-1] < 1.5 * max(stored[:2]) and written < sent


def table_bytes(sources: list, updates: int, entities: int = 4_000) -> float:
    """What the engine allocates for each entity, once it has changed so many times."""
    reports = simulate(entities, sources, updates, seed=1).reports
    tracemalloc.start()
    fuser = Fuser()
    for start in range(0, len(reports), 1_000):
        fuser.ingest(reports.rows_from(start, start + 1_000))
        fuser.drain()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / entities


def million(stand: Stand, client: str) -> bool:
    """Windows fill over hundreds of updates, too many to send for a million. That is measured on fewer."""
    sources = [each._replace(miss=0) for each in draw_sources(np.random.default_rng(1), 8, "number", 60)]
    reports, topic, name = simulate(1_000_000, sources, 2, seed=1).reports, stand.topic(), new_name()
    stand.send(topic, reports)
    with stand.daemon(name, topic, client) as daemon:
        most = work_through(stand, name, topic, daemon, len(reports))
        wait_until(lambda: daemon.metric("entities") == 1_000_000)
    say(f"1,000,000 entities with 8 sources, {len(reports):,} reports: at most {most:,.0f} MB")
    young, old = table_bytes(sources, 2), table_bytes(sources, 300)
    full = most + old - young  # a byte for each entity is a megabyte
    say(f"  an entity takes {young:,.0f} bytes then, and {old:,.0f} after 300 updates: {full:,.0f} MB")
    return full < 4_000


def main() -> None:
    parts = {part.__name__: part for part in (restart, flat, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--client", choices=["confluent", "kafka-python"], default="confluent")
    options = parser.parse_args()
    with stand() as ready:
        missed = [name for name in options.only or parts if not parts[name](ready, options.client)]
    say(f"bounds MISSED: {', '.join(missed)}" if missed else "bounds passed")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
