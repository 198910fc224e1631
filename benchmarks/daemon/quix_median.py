"""The rival: a Quix Streams app that keeps each source's latest value and publishes their median.

It is exactly-once with 0.1 s commits. A sink holds back all but an entity's last median in a commit, and
writes through the app's own transactional producer. Arguments: BROKERS NAME INPUT STATE_FOLDER.
"""

import sys
from statistics import median

import orjson
from quixstreams import Application
from quixstreams.sinks import BaseSink

brokers, name, topic, folder = sys.argv[1:]
app = Application(
    brokers,
    consumer_group=name,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=0.1,
    consumer_poll_timeout=0.05,
    producer_extra_config={"retry.backoff.ms": 5, "socket.nagle.disable": True},
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    state_dir=folder,
    loglevel="WARNING",
)
output = app.topic(f"{name}.fused").name


class OnceACommit(BaseSink):
    def __init__(self):
        super().__init__()
        self.changed = {}

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self.changed[key] = value

    def flush(self):
        for key, (report, latest) in self.changed.items():
            fused = {"entity": report["entity"], "value": median(latest.values()), "time": report["time"]}
            app._producer.produce(output, orjson.dumps(fused), key)
        self.changed = {}

    def on_paused(self):
        self.changed = {}


def remember(report, state):
    latest = state.get("latest", {})
    latest[report["source"]] = report["value"]
    state.set("latest", latest)
    return report, latest


app.dataframe(app.topic(topic)).apply(remember, stateful=True).sink(OnceACommit())
app.run()
