"""`streamfuse run`, with traps in a commit and in a restore and, on request, a mended fault put back.

All of it is patched in from here. The product has no switch for any of it.
"""

import math
import os
import signal
import time
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np

from streamfuse.cli import main
from streamfuse.daemon import service
from streamfuse.daemon.flow import exchange, inputs
from streamfuse.daemon.flow.rows import SHARD, Rows
from streamfuse.daemon.state import store

FILES = Path(os.environ["CHAOS_FILES"])
TRAP, HELD, WRITER = map(FILES.with_suffix, (".trap", ".held", ".writer"))
client = import_module(f"streamfuse.daemon.clients.{os.environ['STREAMFUSE_CLIENT'].replace('-', '_')}")


def await_turn(*_):
    """An instance is started ahead of need, and joins once it has a trap file, be it empty."""
    while not TRAP.exists():
        time.sleep(0.02)


def spring(point, shard=None):
    """The trap file names a point, and a signal or `hold`. It is removed as it goes off."""
    if TRAP.exists() and (words := TRAP.read_text().split()) and words[0] == point:
        if words[1] == "hold":
            HELD.write_text(str(shard))
        TRAP.unlink()
        if words[1] != "hold":
            signal.raise_signal(getattr(signal, words[1]))
        while HELD.exists():
            time.sleep(0.005)


def spring_in_restore(point, partitions):
    if shards := [each.number for each in partitions if each.topic.endswith(".state")]:
        spring(point, shards[0])


def around(owner, name, before=None, after=None):
    original = getattr(owner, name)

    def wrapped(*arguments):
        if before:
            before(*arguments)
        result = original(*arguments)
        if after:
            after(*arguments)
        return result

    setattr(owner, name, wrapped)


def replace(owner, name, value):
    """Unlike an assignment, it fails if the product no longer has that name."""
    patch.object(owner, name, value).start()


def any_bounds(partitions, first, end):
    """Takes whatever the client answers for an offset."""
    return {partition: range(first[partition], end[partition]) for partition in partitions}


def short_cut(self, rows, frontier, transaction, route=exchange.Exchange.route):
    """Without a backlog, rows for shards held here pass those that are still being forwarded."""
    here = np.isin(rows.numbers[SHARD], list(self.inboxes) if self.frontier == frontier == math.inf else [])
    return Rows.merged([rows.where(here), route(self, rows.where(~here), frontier, transaction)])


match os.environ["CHAOS_BROKEN"]:
    case "false-offsets":
        replace(client, "real_bounds", any_bounds)
    case "overtaking":
        replace(exchange.Exchange, "route", short_cut)
    case "no-fencing":
        replace(client.Writer, "claim", lambda *_: None)

around(service, "serve", await_turn)
around(client.Writer, "__init__", lambda _, __, identity, *___: WRITER.write_text(identity))
around(client.Writer, "begin", lambda *_: spring("sealed"), lambda *_: spring("written"))
around(client.Writer, "claim", after=lambda *_: spring("claimed"))
around(client.Writer, "commit", after=lambda *_: spring("committed"))
around(client.Cluster, "bounds", lambda _, partitions: spring_in_restore("measuring", partitions))
around(client.Reader, "add", lambda _, partitions: spring_in_restore("restoring", partitions))

# With small bounds, a light feed brings on the backlogs, pauses and snapshots of a heavy one.
for module in (inputs, exchange):
    replace(module, "STEP_ROWS", 250)
    replace(module, "HELD_ROWS", 20_000)
replace(store, "LEAST_WEIGHT", 3_000)
replace(store, "PAGE_KEYS", 50)

main()
