"""One run: instances work through a feed while faults strike."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from streamfuse import Fuser
from tools.chaos import check
from tools.chaos.brokers import Brokers
from tools.chaos.feed import Feed
from tools.chaos.fleet import SHARDS, Fleet
from tools.chaos.output import Output
from tools.local_kafka import LocalCluster
from tools.traffic import Traffic, wait_until

INSTANCES = 3
SETTLING_SECONDS = 20
CATCH_UP_EVERY = 4
"""After so many faults the instances may catch up. The faults in between strike in the last one's backlog."""

FAULTS = [
    # Of an instance. A second word is the step of a commit or of a restore at which it strikes.
    "kill",
    "kill written",
    "kill claimed",
    "kill committed",
    "kill restoring",
    "freeze sealed",
    "freeze written",
    "freeze claimed",
    "join",
    "shrink",
    # Of a broker: a state partition's leader, or a coordinator. A third word is a step of a restore.
    "leader kill",
    "leader pause",
    "group kill",
    "group pause",
    "transactions kill",
    "transactions pause",
    "leader kill measuring",
    "leader pause restoring",
    "group kill restoring",
    "transactions pause restoring",
    # Runs of more than 20 faults have these too.
    "freeze",
    "leave",
    "leader kill restoring",
    "leader pause measuring",
    "group pause restoring",
    "transactions kill restoring",
]


def plan(count: int, seed: int) -> list[str]:
    """Each kind of fault about as often, in a seeded order."""
    return random.Random(seed).sample([FAULTS[number % len(FAULTS)] for number in range(count)], count)


@dataclass
class Verdict:
    problems: list[str]
    summary: str


class Run:
    def __init__(
        self,
        kafka: LocalCluster | str,
        folder: Path,
        client: str,
        *,
        broken: str = "",
        seed: int = 0,
        say: Callable[[str], None] = print,
    ) -> None:
        """Given only an address, it can strike no broker. `broken` names a fault to put back."""
        Fuser.compile()  # or all instances would, each for itself
        address = kafka if isinstance(kafka, str) else kafka.address
        self._name = name = f"chaos-{uuid4().hex[:8]}"
        self._traffic, self._chance, self._say = Traffic(address), random.Random(seed), say
        self._brokers = None if isinstance(kafka, str) else Brokers(kafka, name)
        self._output = Output(self._traffic, name)
        self._feed = Feed(self._traffic, name, seed, self._output)
        settings = {"brokers": address, "name": name, "client": client, "topics__partitions": 2}
        self._fleet = Fleet(
            folder, self._chance, broken, inputs=",".join(self._feed.topics.values()), **settings
        )

    def go(self, faults: Sequence[str]) -> Verdict:
        feed, output = self._feed, self._output
        with self._fleet, closing(output):
            try:
                with feed:
                    self._begin()
                    for number, fault in enumerate(faults, 1):
                        start = time.monotonic()
                        self._strike(*fault.split())
                        (self._await_progress if number % CATCH_UP_EVERY else self._await_catching_up)()
                        self._say(f"  fault {number}: {fault}, {time.monotonic() - start:.1f} s")
                self._end()
            except (RuntimeError, TimeoutError) as error:
                return Verdict([_gist(str(error))], "it did not come to its end")
        problems, error = check.differences(feed, output), check.error(feed, output)
        if not error <= check.MOST_ERROR:
            problems.append(f"the error is {error:.3f} times an undisturbed engine's")
        problems += self._brokers.shortcomings() if self._brokers else []
        summary = (
            f"{feed.distinct.total():,} distinct reports, {feed.repeats:,} repeats, "
            f"{len(feed.corrected):,} corrections checked, {len(feed.deleted):,} deletions, "
            f"{len(feed.bad):,} bad records; error {error:.3f} of an undisturbed engine's"
        )
        return Verdict(problems, summary)

    def _begin(self) -> None:
        for instance in [self._fleet.start() for _ in range(INSTANCES)]:
            instance.ready()
        if self._brokers:
            self._brokers.hasten_compaction()
        self._output.start()
        self._await_catching_up()
        self._feed.numbers_known = True

    def _end(self) -> None:
        """The last word is that of a new instance, which knows only what Kafka has kept."""
        self._fleet.await_shares()
        self._fleet.dismiss(self._fleet.live)
        self._fleet.start().ready()
        self._feed.send_round()
        self._feed.finish()
        self._await_entities(self._feed.corrected[-3 * SHARDS :])
        with suppress(TimeoutError):
            wait_until(lambda: not check.differences(self._feed, self._output), seconds=SETTLING_SECONDS)
        self._fleet.dismiss(self._fleet.live)
        self._output.read_to_end()

    def _await_progress(self) -> None:
        goal = len(self._output.values) + 3 * SHARDS
        self._await(lambda: len(self._output.values) >= goal)

    def _await_catching_up(self) -> None:
        """Until reports that are sent from now on come out."""
        sent = self._feed.corrected
        start = len(sent)
        self._await(lambda: len(sent) >= start + 3 * SHARDS)
        self._await_entities(sent[start : start + 3 * SHARDS])

    def _await_entities(self, entities: Sequence[str]) -> None:
        self._await(lambda: all(entity in self._output.values for entity in entities))

    def _await(self, shown: Callable[[], bool]) -> None:
        wait_until(lambda: self._fleet.check_running() or shown(), "the output to go on")

    def _strike(self, kind: str, *details: str) -> None:
        if kind in ("leader", "group", "transactions"):
            self._strike_broker(kind, *details)
        else:
            getattr(self._fleet, kind)(*details)

    def _strike_broker(self, role: str, how: str, point: str = "") -> None:
        """With a point, an instance is replaced, and the new one is held there until the broker is down."""
        brokers, fleet = self._brokers, self._fleet
        assert brokers, "only a cluster of its own can be struck"
        brokers.await_health()
        instance, shard = fleet.at_work(), self._chance.randrange(SHARDS)
        if point:
            fleet.dismiss([instance])
            (instance := fleet.start(f"{point} hold")).await_trap()
            shard = int(instance.held.read_text())
            brokers.await_health()
        node = {
            "leader": brokers.leader(f"{self._name}.state", shard),
            "group": brokers.coordinator("__consumer_offsets", self._name),
            "transactions": brokers.coordinator("__transaction_state", instance.writer.read_text()),
        }[role]
        brokers.take_down(node, how)
        instance.held.unlink(missing_ok=True)
        brokers.bring_back(node, how)


def _gist(error: str) -> str:
    """Without the log between its first line and its last."""
    lines = error.strip().splitlines()
    return " ".join(dict.fromkeys([lines[0], lines[-1]]))
