"""Topics in memory, to drive the pipeline step by step where a broker would add only waiting."""

from collections import Counter, defaultdict

import orjson

from streamfuse.daemon.clients.interface import Batch, Partition, Record
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.pipeline import Pipeline
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.state.documents import Assembler

SHARDS = 4
STATE, FORWARDED, TRUST = (f"streamfuse.{part}" for part in ("state", "forwarded", "trust"))


class Logs:
    def __init__(self, *empty_topics):
        self.records = defaultdict(list, {Partition(topic, 0): [] for topic in empty_topics})
        self.deletions = Counter()

    def append(self, place, value, key=None, headers=None, milliseconds=1_700_000_000_000):
        log = self.records[place := Partition(*place)]
        value = orjson.dumps(value) if isinstance(value, dict) else value
        log.append(Record(*place, len(log), milliseconds, key, value, headers))

    def commit(self, transaction):
        for topic, keys, values, partition, headers in transaction.writes:
            for key, value in zip(keys, values, strict=True):
                self.append((topic, partition or 0), value, key, headers)

    def of(self, topic):
        return [record for place, log in self.records.items() if place.topic == topic for record in log]

    def live(self, topic):
        """What compaction would leave."""
        newest = {(record.partition, record.key): record for record in self.of(topic)}
        return [record for record in newest.values() if record.value is not None]

    def assembled(self, place):
        read = Assembler(str(place))
        for record in self.records[place]:
            read.add(record.offset, record.key, record.value)
        return read

    def topics(self):
        return {topic: number + 1 for topic, number in sorted(self.records)}

    def topic_ids(self, topics):
        return {topic: f"{topic}-{self.deletions[topic]}" for topic in topics}

    def make_anew(self, topic):
        self.deletions[topic] += 1
        for place in self.records:
            if place.topic == topic:
                self.records[place] = []

    def bounds(self, places):
        return {place: range(len(self.records[place])) for place in places}


class Reader:
    """Gives one partition's records at a time, the lowest first: the worst order for event time."""

    def __init__(self, logs, limit):
        self.logs, self.limit, self.offsets, self.paused, self.stuck = logs, limit, {}, set(), set()

    def add(self, offsets):
        self.offsets |= offsets

    def remove(self, places):
        self.offsets = {place: offset for place, offset in self.offsets.items() if place not in places}
        self.paused -= set(places)

    def pause(self, place, paused):
        (self.paused.add if paused else self.paused.discard)(place)

    def poll(self, limit, timeout):
        for place in sorted(self.offsets.keys() - self.paused - self.stuck):
            if records := self.logs.records[place][self.offsets[place] : self.offsets[place] + self.limit]:
                self.offsets[place] += len(records)
                values, offsets = [each.value for each in records], [each.offset for each in records]
                return {place: Batch(values, offsets, records[0].milliseconds, records.copy)}
        return {}

    def position(self, place):
        return self.offsets[place]

    def end(self, place):
        return len(self.logs.records[place])


class Instance:
    def __init__(self, logs, shards=range(SHARDS), poll=200, **settings):
        self.logs, self.reader = logs, Reader(logs, poll)
        settings = DaemonSettings(**{"inputs": ["in*"], "ratings_interval": 1e-9} | settings)
        self.pipeline = Pipeline(settings, SHARDS, logs, self.reader, Reader(logs, poll), Metrics())
        self.fuser = self.pipeline.fuser
        self.take(shards)

    def take(self, shards):
        trust = Partition(TRUST, 0)
        self.pipeline.follow_trust(self.logs.assembled(trust), len(self.logs.records[trust]))
        for shard in shards:
            forwarded = range(len(self.logs.records[Partition(FORWARDED, shard)]))
            self.pipeline.open(shard, self.logs.assembled(Partition(STATE, shard)), forwarded)
        self.pipeline.resume()

    def give(self, shards):
        self.logs.commit(self.pipeline.seal(shards))
        self.pipeline.close(shards)

    def turn(self, steps=1):
        """Steps, then a commit. Returns whether there was anything to do."""
        busy = [self.pipeline.step(0) for _ in range(steps)]
        self.logs.commit(transaction := self.pipeline.seal())
        return any(busy) or transaction.published > 0


def settle(*instances):
    idle = 0
    while idle < 3:
        busy = [instance.turn(8) for instance in instances]
        idle = 0 if any(busy) else idle + 1
