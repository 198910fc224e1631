"""A small stored state of format 1, which every later release must open.

`python -m tests.daemon.format_1` writes it anew. Do that only while format 1 is in no release.
"""

from pathlib import Path

import msgpack

from streamfuse.daemon.state import store, trust
from tests.daemon.memory import Instance, Logs, settle

FILE = Path(__file__).with_suffix(".msgpack")
VALUES = {
    ("paged", "level"): 14.25,
    ("paged", "state"): "open",
    ("journaled", ""): 3.5,
    ("known", "state"): "shut",
}


def facts(instance):
    fuser = instance.fuser
    return {
        "reports": fuser.counters()["reports"],
        "keys": sorted(map(list, fuser.keys())),
        "rated": sorted([each.source, each.attribute, each.reports] for each in fuser.ratings()),
        "features": fuser.features,
    }


def load():
    stored, logs = msgpack.unpackb(FILE.read_bytes()), Logs()
    for topic, partition, key, value in stored["records"]:
        logs.append((topic, partition), value, key)
    return logs, stored["facts"]


def write():
    logs = Logs()

    def report(entity, attribute, rounds):
        for second in range(rounds):
            for source in "abc":
                told = {"entity": entity, "attribute": attribute, "source": source, "time": 1.7e9 + second}
                logs.append(("in", 0), told | {"value": VALUES.get((entity, attribute), 1.5)})

    for key in [("paged", "level"), ("paged", "state"), ("known", "state"), ("deleted", "")]:
        report(*key, rounds=30)
    logs.append(("streamfuse.labels", 0), {"entity": "known", "attribute": "state", "value": "shut"})
    logs.append(("streamfuse.sources", 0), {"source": "a", "features": {"outlet": "wire", "age": 12.5}})
    store.LEAST_WEIGHT, trust.BYTES_PER_SECOND = 120, float("inf")
    settle(Instance(logs))
    store.LEAST_WEIGHT = 10_000
    report("journaled", "", rounds=2)
    logs.append(("streamfuse.deletions", 0), {"entity": "deleted"})
    settle(Instance(logs))

    entries = [
        each.decode()
        for place in logs.records
        if place.topic.endswith("state")
        for each in logs.assembled(place).documents.values()
    ]
    assert {"rows", "stamps", "windows"} <= {part for entry in entries for part in entry}
    kept = [
        record
        for topic in logs.topics()
        for record in (logs.live if topic.endswith(("state", "trust")) else logs.of)(topic)
        if not topic.endswith(("fused", "ratings"))
    ]
    records = [(each.topic, each.partition, each.key, each.value) for each in kept]
    FILE.write_bytes(msgpack.packb({"records": records, "facts": facts(Instance(logs))}))


if __name__ == "__main__":
    write()
