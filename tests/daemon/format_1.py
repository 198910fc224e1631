"""A small state that release 0.1.0 stored, which every later release must open. Never write it again."""

from pathlib import Path

import msgpack

from tests.daemon.memory import Logs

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
