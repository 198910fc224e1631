"""`streamfuse run`, slowed down, with traps at each step of a commit and, on request, a part taken out.

All of it is patched in from here. The product has no switch for any of it.
"""

import os
import signal
import time
from importlib import import_module
from pathlib import Path

from streamfuse.cli import main
from streamfuse.daemon.flow import exchange, inputs
from streamfuse.daemon.state import journal, store

TRAP = Path(os.environ["CHAOS_TRAP"])
BRAKE = Path(os.environ["CHAOS_BRAKE"])
RATE = float(os.environ["CHAOS_RATE"])
MUTANT = os.environ["CHAOS_MUTANT"]


def spring(point):
    """The trap file names a point and a signal. It is removed as it goes off."""
    if TRAP.exists() and (words := TRAP.read_text().split()) and words[0] == point:
        TRAP.unlink()
        signal.raise_signal(getattr(signal, words[1]))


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


def dawdle(_, rows, __):
    """Slower still while a fault strikes, so that the input lasts for all of them."""
    time.sleep(len(rows) / RATE * (4 if BRAKE.exists() else 1))


def only_heads(self, read, restore=journal.Journal.restore):
    """Gives back positions, and none of what the engine knew."""
    return ((dict.fromkeys(entry), unlearned) for entry, unlearned in restore(self, read))


client = {"confluent": "confluent", "kafka-python": "kafka_python"}[os.environ["STREAMFUSE_CLIENT"]]
writer = import_module(f"streamfuse.daemon.clients.{client}").Writer
if MUTANT == "no-fencing":
    writer.claim = lambda *_: None
if MUTANT == "no-restore":
    journal.Journal.restore = only_heads

around(writer, "begin", lambda *_: spring("sealed"), lambda *_: spring("written"))
around(writer, "claim", after=lambda *_: spring("claimed"))
around(writer, "commit", after=lambda *_: spring("committed"))
around(store.Store, "open", after=lambda *_: spring("restoring"))

# A slow run has the faults land in a backlog. Small bounds bring on the pauses and snapshots of a fast one.
if RATE:
    around(store.Store, "fuse", after=dawdle)
    inputs.STEP_ROWS = exchange.STEP_ROWS = int(RATE / 30)
    inputs.HELD_ROWS, exchange.LEAD_ROWS, store.LEAST_WEIGHT, store.PAGE_KEYS = 20_000, 4 * RATE, 3_000, 10

main()
