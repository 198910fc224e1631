"""An entity's reports are fused in their partition's order, whatever their times and whoever reads them."""

import random
import time
from collections import defaultdict

import orjson
import pytest

from streamfuse.daemon.flow import exchange, inputs
from tests.daemon.memory import SHARDS, Instance, Logs, settle
from tools.traffic import wait_until

PLACES = [("in-a", 0), ("in-b", 0), ("in-b", 1), ("in-b", 2), ("in-b", 3)]


class Group:
    """Instances in memory, and the values that they have fused and committed, in order."""

    def __init__(self, chance):
        self.logs, self.fused, self._chance = Logs(), [], chance
        self.uncommitted = {}

    def join(self):
        instance = Instance(self.logs, [], poll=self._chance.choice([3, 50]))
        store, values = instance.pipeline._store, []
        fuse = store.fuse
        store.fuse = lambda rows, *rest: values.extend(rows.document()["value"]) or fuse(rows, *rest)
        self.uncommitted[instance] = values

    def commit(self, instance, leaving=()):
        if leaving:
            instance.give(leaving)
        elif instance.pipeline.held:
            instance.turn(0)
        self.fused += self.uncommitted[instance]
        self.uncommitted[instance].clear()

    def rebalance(self, instances):
        """Some crash first. Then the shards are dealt out anew to that many."""
        chance = self._chance
        self.uncommitted = {each: rest for each, rest in self.uncommitted.items() if chance.random() < 0.8}
        while len(self.uncommitted) < instances:
            self.join()
        staying = chance.sample(list(self.uncommitted), instances)
        owners = chance.sample(staying + chance.choices(staying, k=SHARDS - instances), SHARDS)
        for instance in self.uncommitted:
            self.commit(
                instance, {shard for shard in instance.pipeline.held if owners[shard] is not instance}
            )
        self.uncommitted = {instance: self.uncommitted[instance] for instance in staying}
        for instance in staying:
            own = {shard for shard, owner in enumerate(owners) if owner is instance}
            instance.take(own - instance.pipeline.held)


@pytest.mark.parametrize("seed", range(8))
def test_order_holds_through_backlogs_rebalances_and_crashes(seed, monkeypatch):
    monkeypatch.setattr(inputs, "STEP_ROWS", 10)
    monkeypatch.setattr(exchange, "STEP_ROWS", 10)
    monkeypatch.setattr(exchange, "HELD_ROWS", 120 if seed % 2 else 100_000)
    chance, sent = random.Random(seed), []
    group = Group(chance)
    for turn in range(400):
        if turn % 20 == 0:
            group.rebalance(chance.randint(1, 3))
        if turn % 100 < 70 and chance.random() < 0.5:
            place, age = chance.choice(PLACES), chance.choice([0, 5, 100, 1e5])
            for _ in range(chance.choice([1, 2, 25])):
                entity = f"e{chance.randrange(8)}"
                report = {"entity": entity, "source": "s", "value": len(sent) + 0.5}
                group.logs.append(place, report | {"time": time.time() - age * chance.random()})
                sent.append((place, entity))
        instance = chance.choice(list(group.uncommitted))
        for _ in range(chance.randint(1, 4)):
            instance.pipeline.step(0)
        if chance.random() < 0.5:
            group.commit(instance)
    for instance in group.uncommitted:
        group.commit(instance)
    settle(*group.uncommitted)
    fused = [int(value) for values in (group.fused, *group.uncommitted.values()) for value in values]

    assert sorted(fused) == list(range(len(sent)))
    streams = defaultdict(list)
    for number in fused:
        streams[sent[number]].append(number)
    assert [stream for stream, numbers in streams.items() if numbers != sorted(numbers)] == []


@pytest.mark.slow
def test_corrections_stand_while_two_instances_pass_in_and_out_of_a_backlog(start_daemon, traffic, name):
    topic = traffic.create(f"{name}.in")
    daemons = [start_daemon(inputs=topic, topics__shards=4) for _ in range(2)]
    wait_until(lambda: [daemon.metric("shards") for daemon in daemons] == [2, 2], "two equal shares", 360)
    producer, before = traffic.producer(linger_ms=0), []
    for burst in range(60):
        reports = [{"entity": f"e{burst}-{n}", "source": "s", "time": time.time() - 5} for n in range(40)]
        # Enough in every other burst that the reader falls behind for a moment.
        filling = [{"entity": "filling", "source": "s", "time": time.time() - 5}] * (burst % 2 * 5_000)
        for value, some in [(2.5, before), (1.5, reports + filling)]:
            for report in some:
                producer.produce(topic, orjson.dumps(report | {"value": value}))
        producer.flush()
        before = reports
        time.sleep(0.1)
    traffic.send(topic, [report | {"value": 2.5} for report in before])

    def last_corrections_are_out():
        fused = traffic.latest(f"{name}.fused")
        return all(fused.get(report["entity"], {}).get("value") == 2.5 for report in before)

    wait_until(last_corrections_are_out)
    assert [daemon.stop() for daemon in daemons] == [0, 0]
    fused = traffic.latest(f"{name}.fused")
    assert [key for key, record in fused.items() if record["value"] != 2.5] == ["filling"]
