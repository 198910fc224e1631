"""Sees to it that all instances have the same inputs.

Each input partition is read only by the holder of one shard, so an instance with other inputs would leave
partitions unread. Instances say what they read whenever shards move. The later of two that differ stops.
"""

import time
from collections.abc import Iterable

from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.transaction import Transaction
from streamfuse.errors import UserError
from streamfuse.state.columns import Document

INPUTS = "inputs"
"""The name of the document in the trust topic."""


class Roster:
    def __init__(self, patterns: Iterable[str], timeout: float) -> None:
        """A notice older than `timeout` may be from an instance that has died since."""
        self._patterns, self._timeout, self._started = sorted(set(patterns)), timeout, time.time()
        self._announced: frozenset[int] = frozenset()
        self._must_answer = False
        self._senior: list[str] | None = None

    def hear(self, notice: Document, is_live: bool) -> None:
        """`is_live` says that it was written while this instance was listening."""
        self._senior = None
        is_recent = is_live or time.time() < notice["time"] + self._timeout
        if notice["patterns"] == self._patterns or notice["leaving"] or not is_recent:
            return
        if self._announced and (self._started, self._patterns) < (notice["started"], notice["patterns"]):
            self._must_answer = True
        else:
            self._senior = notice["patterns"]

    def check(self, alone: bool) -> None:
        senior, self._senior = self._senior, None
        if senior and not alone:
            raise UserError(
                f"this instance reads {', '.join(self._patterns)}, but another of its group reads "
                f"{', '.join(senior)}. Give all the same --input; to change it, stop them all first"
            )

    def announce(self, held: frozenset[int], place: Partition, transaction: Transaction) -> None:
        """`held` are the shards that it has after this transaction."""
        if held != self._announced or self._must_answer:
            self._announced, self._must_answer = held, False
            notice = {"patterns": self._patterns, "started": self._started, "time": time.time()}
            transaction.store(place, INPUTS, notice | {"leaving": not held})
