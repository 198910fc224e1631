"""streamfuse beside a Quix Streams median, Kafka to Kafka. Exits non-zero if a target is missed."""

import argparse
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import psutil
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from benchmarks.daemon.stand import PARTITIONS, Stand, cpu_seconds, new_name, stand
from streamfuse.analysis.simulate import simulate
from streamfuse.engine.records import Reports
from tools.traffic import wait_until

CLIENTS = ("confluent", "kafka-python")
UPDATES = {2_000: 80, 100_000: 6}
"""By number of entities. An update gives about six reports, of 8 sources."""
ROUNDS = {2_000: 3, 100_000: 1}
"""The workers take turns, and each one's median counts: short runs vary by a tenth."""
TARGETS = {("confluent", 2_000): 2.0, ("confluent", 100_000): 2.0, ("kafka-python", 2_000): 1.0}
DELAY_TARGET = 0.25
LIVE_SECONDS = 12

say = partial(print, flush=True)


class Rate(NamedTuple):
    """Reports a second."""

    cpu: float
    wall: float


def rate(stand: Stand, name: str, topic: str, total: int, process: subprocess.Popen) -> Rate:
    """Between two commits, a tenth of the way in and near the end, so that start-up is left out."""
    worker, marks = psutil.Process(process.pid), []
    try:
        for done in stand.progress(name, topic, worker):
            if done >= (0.9 if marks else 0.1) * total:
                marks.append((done, cpu_seconds(worker), time.monotonic()))
            if len(marks) == 2:
                break
    finally:
        process.kill()
        process.wait()
    reports, cpu, wall = np.subtract(marks[1], marks[0])
    return Rate(reports / cpu, reports / wall)


def compare(stand: Stand, reports: Reports, quix_python: str, rounds: int) -> dict[str, Rate]:
    topic, runs, rates = stand.topic(), defaultdict(list), {}
    stand.send(topic, reports)

    def script(python: str, file: str, last: object, name: str) -> subprocess.Popen:
        return subprocess.Popen(
            [python, "-P", Path(__file__).with_name(file), stand.brokers, name, topic, last]
        )

    workers = {"Quix Streams median": partial(script, quix_python, "quix_median.py", stand.folder / topic)}
    for client in CLIENTS:
        workers[client] = lambda name, client=client: stand.daemon(name, topic, client).process
        workers[f"limit, {client}"] = partial(script, sys.executable, "bare_loop.py", client)
    for title, start in [*workers.items()] * rounds:
        name = new_name()
        runs[title].append(rate(stand, name, topic, len(reports), start(name)))
    for title, found in runs.items():
        cpu, wall = rates[title] = Rate(*np.median(found, axis=0))
        shown = f"streamfuse, {title}" if title in CLIENTS else title
        say(f"  {shown:26}{cpu:10,.0f} a CPU-second {wall:10,.0f} a second")
    return rates


def delays(stand: Stand, reports: Reports, client: str, pace: float) -> np.ndarray:
    """For each report: from its produce call until a reader has a value from the commit that took it in.

    A report that changes nothing is not published. But a partition is fused in order, so any value that
    bears the time of a later report of the same partition shows that it was committed.
    """
    topic, name, count = stand.topic(), new_name(), min(len(reports), int(pace * LIVE_SECONDS))
    rows = zip(reports.entity[:count], reports.source, reports.value.tolist(), strict=False)
    homes = {entity: place % PARTITIONS for place, entity in enumerate(dict.fromkeys(reports.entity))}
    heads = [(e, f'{{"entity":"{e}","source":"{s}","value":{v},"time":%.6f}}'.encode()) for e, s, v in rows]
    sent, received, finished = np.zeros(count), [], threading.Event()

    def listen() -> None:
        with closing(stand.traffic.consumer(fetch_wait_max_ms=100)) as consumer:
            fused = f"{name}.fused"
            consumer.assign(
                [TopicPartition(fused, n, OFFSET_BEGINNING) for n in stand.traffic.partitions(fused)]
            )
            while not finished.is_set():
                messages = consumer.consume(100_000, 0.005)
                received.append((time.time(), [message.value() for message in messages]))

    with stand.daemon(name, topic, client) as daemon:
        daemon.ready()
        listener, producer = threading.Thread(target=listen), stand.traffic.producer(linger_ms=2)
        producer.list_topics(topic, timeout=30)
        listener.start()
        start, done = time.time(), 0
        while done < count:
            time.sleep(0.005)
            now = time.time()
            due = min(count, int((now - start) * pace))
            for entity, head in heads[done:due]:
                producer.produce(topic, head % now, entity, homes[entity])
            producer.poll(0)
            sent[done:due], done = now, due
        producer.flush()
        wait_until(lambda: daemon.metric("held_reports") == count)
        time.sleep(1)
        finished.set()
        listener.join()

    answers: dict[int, list[tuple[float, float]]] = {}
    for moment, values in received:
        for each in map(orjson.loads, values):
            stamp = np.datetime64(each["time"][:-1], "us").astype(int) / 1e6
            answers.setdefault(homes[each["entity"]], []).append((stamp, moment))
    found, partitions = np.full(count, np.inf), np.array([homes[entity] for entity, _ in heads])
    for partition, pairs in answers.items():
        rows, (stamps, moments) = np.flatnonzero(partitions == partition), np.transpose(pairs)
        later = np.searchsorted(np.maximum.accumulate(stamps), sent[rows] + 1e-5)
        found[rows] = np.append(moments, np.inf)[later] - sent[rows]
    # The first seconds go to connections and new entities, and the last reports have no later ones.
    return found[(sent > start + 2) & (sent < sent[-1] - 0.1)]


def cost(stand: Stand, reports: Reports, instances: int) -> list[float]:
    """The CPU µs that each instance spends for each report of the whole stream."""
    topic, name = stand.topic(), new_name()
    with ExitStack() as stack:
        daemons = [stack.enter_context(stand.daemon(name, topic, "confluent")) for _ in range(instances)]
        wait_until(
            lambda: all(daemon.metric("shards") == 12 / instances for daemon in daemons), "even shares"
        )
        workers = [psutil.Process(daemon.process.pid) for daemon in daemons]
        before = np.array(list(map(cpu_seconds, workers)))
        stand.send(topic, reports)
        next(done for done in stand.progress(name, topic, *workers) if done >= len(reports))
        wait_until(lambda: sum(daemon.metric("held_reports") for daemon in daemons) == len(reports))
        return (1e6 * (list(map(cpu_seconds, workers)) - before) / len(reports)).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quix-python", required=True, help="A Python that has quixstreams installed.")
    quix_python = parser.parse_args().quix_python
    feeds = {
        entities: simulate(entities, 8, updates, seed=1).reports for entities, updates in UPDATES.items()
    }
    rates, results, misses = {}, [], []

    def result(text: str, met: bool) -> None:
        results.append(text)
        misses.extend([] if met else [text])

    with stand() as ready:
        for entities, reports in feeds.items():
            say(f"{entities:,} entities, {len(reports):,} reports:")
            rates[entities] = compare(ready, reports, quix_python, ROUNDS[entities])
        for client in CLIENTS:
            for entities, found in rates.items():
                cpu, wall = np.divide(found[client], found["Quix Streams median"])
                text = f"{client} {cpu:.2f}× ({wall:.2f}× in wall time) at {entities:,}"
                result(text, cpu >= TARGETS.get((client, entities), 0))
        for client in CLIENTS:
            pace = rates[2_000][client].wall / 2
            median, high = np.quantile(
                delays(ready, feeds[2_000], client, pace), [0.5, 0.99], method="higher"
            )
            say(
                f"Delay with {client} at {pace:,.0f} a second: {median * 1e3:.0f} ms, p99 {high * 1e3:.0f} ms"
            )
            result(f"p99 {high * 1e3:.0f} ms with {client}", high < DELAY_TARGET)
        for instances in (1, 2, 3):
            shares = cost(ready, feeds[2_000], instances)
            each = " + ".join(f"{share:.1f}" for share in shares)
            say(f"{instances} instance(s): {each} = {sum(shares):.1f} CPU µs a report")

    verdict = f"MISSED {', '.join(misses)}" if misses else "passed"
    say(f"bench {verdict}. Over Quix Streams: {'; '.join(results)}")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
