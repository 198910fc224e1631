"""The input of a run, and what is wrong with a run's result."""

import random
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import orjson

from streamfuse import Fuser
from streamfuse.analysis.columns import Codebook
from streamfuse.analysis.simulate import simulate
from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.state.journal import Journal
from streamfuse.daemon.state.replay import read_all, replay
from streamfuse.engine.records import Key
from streamfuse.errors import UserError
from tools.traffic import Traffic, fused_reports, payloads

PARTITIONS = (1, 2, 5)
"""Of the three input topics. Records have no key, and go to any partition of any of them."""
REPORTS_PER_ENTITY = 1_000


@dataclass
class Verdict:
    problems: list[str]
    error: float
    """As a multiple of the error of one engine that is given all reports in order, at the same moments."""


class Feed:
    def __init__(self, traffic: Traffic, prefix: str, reports: int, seed: int) -> None:
        self._traffic, chance = traffic, random.Random(seed)
        simulation = simulate(
            max(40, reports // REPORTS_PER_ENTITY), 8, 170 if reports > 40_000 else reports // 235, seed=seed
        )
        self.topics = [traffic.create(f"{prefix}.in{count}", count) for count in PARTITIONS]
        self.expected: Counter[str] = Counter()
        self.bad: list[bytes] = []
        records = []
        for entity, payload in zip(simulation.reports.entity, payloads(simulation.reports), strict=True):
            copies = 2 if chance.random() < 0.002 else 1
            self.expected[entity] += copies
            records += [payload] * copies
            if chance.random() < 0.002:  # the decoder refuses the first, and only the engine the second
                wordy = orjson.dumps(orjson.loads(payload) | {"value": f"word {len(records)}"})
                self.bad.append(
                    chance.choice([b"broken %d" % len(records), wordy])
                    if len(records) > 5_000
                    else payload[:-1]
                )
                records.append(self.bad[-1])
        self.reports, self.records = self.expected.total(), len(records)
        places = [chance.choice(self.topics) for _ in records]
        for topic, count in zip(self.topics, PARTITIONS, strict=True):
            own = [record for record, place in zip(records, places, strict=True) if place == topic]
            traffic.send(topic, own, partitions=[chance.randrange(count) for _ in own])

        fuser, self._book = Fuser(every_change=True), Codebook(simulation.truth)
        fuser.ingest(simulation.reports)
        self._ideal, self._truth = self._book.track(fuser.drain()), self._book.track(simulation.truth)

    def judge(self, name: str) -> Verdict:
        """Reads only what is committed."""
        problems = []
        try:
            counts = self._counts_in_state(name)
            if wrong := [entity for entity in self.expected if counts[entity] != self.expected[entity]]:
                problems.append(f"{len(wrong)} entities miscounted: {counts.total():,} of {self.reports:,}")
        except UserError as error:
            problems.append(str(error))

        rejected = Counter(message.value() for message in self._traffic.read(f"{name}.rejected"))
        if rejected != Counter(self.bad):
            problems.append(f"{rejected.total()} rejections of {len(rejected)} records, not {len(self.bad)}")

        fused, last, backward = self._traffic.read(f"{name}.fused"), {}, 0
        for message in fused:
            time = np.datetime64(orjson.loads(message.value())["time"].removesuffix("Z"))
            backward += time < last.get(message.key(), time)
            last[message.key()] = time
        if backward:
            problems.append(f"time went back {backward} times")

        # Which moments get published depends on the pace of commits, so both are scored at the same ones.
        answers = self._book.track(fused_reports(fused))
        truth = self._truth.at(answers.entity, answers.time + 1e-6)
        ideal = self._ideal.at(answers.entity, answers.time + 1e-6)
        return Verdict(
            problems, float(np.nanmean(abs(answers.value - truth)) / np.nanmean(abs(ideal - truth)))
        )

    def _counts_in_state(self, name: str) -> Counter[str]:
        client, fuser = client_for(DaemonSettings(brokers=self._traffic.brokers)), Fuser()
        places = [Partition(f"{name}.state", number) for number in self._traffic.partitions(f"{name}.state")]
        with closing(client.cluster()) as cluster, closing(client.reader()) as reader:
            for place, held in cluster.bounds(places).items():
                replay(fuser, Journal(place, len(places)), read_all(reader, place, held, 30, lambda: None))
        counts: Counter[str] = Counter()
        for entity in self.expected:
            before = fuser.counters()["reports"]
            fuser.delete([Key(entity)])
            counts[entity] = before - fuser.counters()["reports"]
        return counts
