"""The input of a run: sent round after round for as long as the faults last, with an account of it."""

import random
import threading
import time
from collections import Counter, deque
from functools import partial
from typing import Self

import orjson

from tools.chaos.output import Output
from tools.traffic import PATIENCE, Traffic

ROUND_SECONDS = 0.1
BACKLOG_ROUNDS = 100
"""The feed rests while the output is so far behind, so that a slow machine takes longer, and no more."""
PARTITIONS = {"keyed": 5, "unkeyed": 3, "old": 2}

# Many sources follow each of these entities. The attribute keeps what is learned of them apart.
LEVEL = {"attribute": "level"}
TRACKED, REPORTS_A_ROUND, CHANGES_A_ROUND = 120, 60, 1
KEYED_NOISE = {"a": 0.1, "b": 0.2, "c": 0.4, "d": 0.8}
UNKEYED_NOISE = {"e": 0.3, "coarse": 0.0}
"""The coarse one has a step of 1, so it tells the same value again and again, at new times."""

# Each of these gets a wrong report, and its correction a round later. So the output shows which stood.
WRONG, RIGHT = 1000.5, 2.5
AGES = (0, 0, 5, 5, 3600, 3600)
KEPT_ROUNDS = 100
"""After that most are deleted, so that restores take as long at the last fault as at the first."""

# Each of these has one report, which is sent again and again.
STEADY = 100

BURST_ROUNDS, BURST_REPORTS = 15, 300


def is_corrected(output: Output, entity: str) -> bool:
    value = output.values.get(entity)
    return value is not None and abs(value - RIGHT) < abs(value - WRONG)


class Feed:
    """Sends while entered. It sees the output only to know when it may go on, and what it may delete."""

    def __init__(self, traffic: Traffic, name: str, seed: int, output: Output) -> None:
        self.topics = {part: traffic.create(f"{name}.{part}", count) for part, count in PARTITIONS.items()}
        self._deletions, self._output, self._chance = f"{name}.deletions", output, random.Random(seed)
        self._producer = traffic.producer(delivery_report_only_error=True, linger_ms=20)
        self._produce = partial(self._producer.produce, on_delivery=self._failed)
        self._start = round(time.time() - BACKLOG_ROUNDS * ROUND_SECONDS, 1)
        self._levels = {f"tracked-{n}": self._chance.uniform(50, 150) for n in range(TRACKED)}
        self._uncorrected: list[tuple[str, dict]] = []
        self._to_delete: deque[tuple[int, str]] = deque()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)

        self._ticks = self.rounds = 0
        self.numbers_known = False
        """Once set, some values are words. Any sooner, they could make the attribute one of labels."""
        self.distinct: Counter[str] = Counter()
        """Reports, by source."""
        self.repeats = 0
        self.corrected: list[str] = []
        self.deleted: set[str] = set()
        self.bad: list[bytes] = []
        self.failures: list[str] = []
        # Of the tracked entities, as (entity, source, value, time).
        self.reports: list[tuple] = []
        self.truth = [(entity, None, level, self._start - 1) for entity, level in self._levels.items()]

    def __enter__(self) -> Self:
        while self.rounds < BACKLOG_ROUNDS:
            self.send_round()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self.finish()

    def send_round(self) -> None:
        now = round(self._start + self._ticks * ROUND_SECONDS, 1)
        self._correct()
        self._send_tracked(now)
        self._send_wrong(now)
        self._send_steady()
        if self.rounds % BURST_ROUNDS == 0:
            self._send_burst(now)
        if self.rounds % 3 == 0:
            self._send_bad(now)
        self._delete()
        self._producer.poll(0)
        self._ticks += 1
        self.rounds += 1

    def finish(self) -> None:
        """Sends the corrections that are due, and waits until Kafka has everything."""
        self._correct()
        if unsent := self._producer.flush(PATIENCE):
            self.failures.append(f"{unsent} records timed out")

    def _keep_sending(self) -> None:
        while not self._stop.wait(self._start + self._ticks * ROUND_SECONDS - time.time()):
            due = self.corrected[-BACKLOG_ROUNDS * len(AGES) :][: len(AGES)]
            if all(entity in self._output.values for entity in due):
                self.send_round()
            else:
                self._ticks += 1

    def _send_tracked(self, now: float) -> None:
        chance, entities, noises = self._chance, list(self._levels), KEYED_NOISE | UNKEYED_NOISE
        for entity in chance.sample(entities, CHANGES_A_ROUND):
            self._levels[entity] += chance.gauss(0, 1)
            self.truth.append((entity, None, self._levels[entity], now))
        for source, noise in noises.items():
            for entity in chance.sample(entities, REPORTS_A_ROUND // len(noises)):
                value = round(chance.gauss(self._levels[entity], noise), 4)
                value = value // 1 + 0.5 if source == "coarse" else value
                # Only within a partition is a correction, or a repeat, sure to follow its report at once.
                keyed, luck = source in KEYED_NOISE, chance.random()
                for told in [value + 3, value] if keyed and luck < 0.01 else [value]:
                    report = {"entity": entity, "source": source, "value": told, "time": now}
                    self.reports.append(tuple(report.values()))
                    self._send("keyed" if keyed else "unkeyed", report := report | LEVEL)
                if keyed and luck > 0.98:
                    self._send("keyed", report, repeat=True)

    def _send_wrong(self, now: float) -> None:
        for age in AGES:
            entity = f"corrected-{self.rounds}-{len(self._uncorrected)}"
            report = {"entity": entity, "source": f"corrector-{age}", "value": WRONG, "time": now - age}
            self._uncorrected.append((topic := "old" if age else "keyed", report))
            self._send(topic, report)

    def _correct(self) -> None:
        for topic, report in self._uncorrected:
            self._send(topic, report | {"value": RIGHT})
            self.corrected.append(report["entity"])
            if self._chance.random() < 0.95:
                self._to_delete.append((self.rounds + KEPT_ROUNDS, report["entity"]))
        self._uncorrected = []

    def _send_steady(self) -> None:
        report = {"entity": f"steady-{self.rounds % STEADY}", "source": "repeater", "value": 7.5}
        self._send("unkeyed", report | {"time": self._start}, repeat=self.rounds >= STEADY)

    def _send_burst(self, now: float) -> None:
        """Old reports, more than an instance takes in one step: a short backlog."""
        for number in range(BURST_REPORTS):
            report = {"entity": "burst", "source": "burster", "value": number + 0.5}
            self._send("old", report | {"time": now - 5 + number / 10_000})

    def _send_bad(self, now: float) -> None:
        """The decoder refuses the first kind. The second is forwarded, and only the engine refuses it."""
        record = b"broken %d" % self.rounds
        if self.numbers_known and self.rounds % 2:
            report = {"entity": self._chance.choice(list(self._levels)), "source": "a", "time": now}
            record = orjson.dumps(report | LEVEL | {"value": "a word", "unmapped": self.rounds})
        self.bad.append(record)
        self._produce(self.topics["unkeyed"], record)

    def _delete(self) -> None:
        """A deletion has a topic of its own, so it is sent only once it cannot overtake the reports."""
        waiting = self._to_delete
        while waiting and waiting[0][0] <= self.rounds and is_corrected(self._output, waiting[0][1]):
            self.deleted.add(entity := waiting.popleft()[1])
            self._produce(self._deletions, orjson.dumps({"entity": entity}))

    def _send(self, topic: str, report: dict, repeat: bool = False) -> None:
        if topic == "unkeyed":
            place = {"partition": self._chance.randrange(PARTITIONS[topic])}
        else:
            place = {"key": report["entity" if topic == "keyed" else "source"]}
        self._produce(self.topics[topic], orjson.dumps(report), **place)
        self.distinct[report["source"]] += not repeat
        self.repeats += repeat

    def _failed(self, error: object, _: object) -> None:
        self.failures.append(str(error))
