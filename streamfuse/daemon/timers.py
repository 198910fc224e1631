"""Work that no report calls for: going stale, expiry, deciding again, and publishing ratings."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from streamfuse.daemon.clients.interface import Write
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.fuser import Fuser
from streamfuse.engine.records import Rating
from streamfuse.formats.encode import encode_keys, encode_rating

CPU_SHARE = 0.03
"""The most that one periodic job may take."""
MOST_RATINGS = 20_000
"""In one transaction."""


class Every:
    """Runs a job at most once an interval, and less often if it is slow."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    def run(self, job: Callable[[], object]) -> None:
        if time.monotonic() >= self._next:
            start = time.thread_time()
            job()
            self._next = time.monotonic() + max(self._seconds, (time.thread_time() - start) / CPU_SHARE)


class Clock:
    """Event time. It follows the reports, and goes on at the wall clock's pace when none comes."""

    def __init__(self) -> None:
        self._newest, self._since = -math.inf, 0.0

    def now(self, newest: float, frontier: float, wall: float) -> float:
        """It stays behind reports that wait in a backlog, and no wrong clock puts it past the wall's."""
        # `newest` goes back when more sources show that the first to speak was ahead.
        if newest != self._newest or frontier < math.inf:
            self._newest, self._since = newest, wall
        return min(self._newest + wall - self._since, frontier, wall)


class Ratings:
    """Publishes the ratings that have changed. A round over all sources is taken in short steps."""

    def __init__(self, fuser: Fuser, topic: str, interval: float) -> None:
        self._fuser, self._topic, self._interval = fuser, topic, interval
        self._round: Iterator[list[Rating]] = iter(())
        self._next_round = 0.0
        self._sent: dict[tuple[str, str], int] = {}
        self._waiting: dict[tuple[str, str], bytes | None] = {}

    def look(self) -> None:
        """One step. A new round starts once the last is over, and at most once an interval."""
        if (step := next(self._round, None)) is None and time.monotonic() >= self._next_round:
            self._round, self._next_round = self._fuser.ratings_in_steps(), time.monotonic() + self._interval
            step = next(self._round, None)
        for rating in step or ():
            key, digest = (rating.source, rating.attribute), hash(rating)
            if self._sent.get(key) != digest:
                # A copy, since each result of orjson holds kilobytes.
                self._sent[key], self._waiting[key] = digest, bytes(memoryview(encode_rating(rating)))

    def withdraw(self, keys: Iterable[tuple[str, str]]) -> None:
        """Tombstones the ratings of these sources, each with its attribute."""
        for key in keys:
            self._sent.pop(key, None)
            self._waiting[key] = None

    def flush(self, transaction: Transaction) -> None:
        if keys := list(islice(self._waiting, MOST_RATINGS)):
            names = encode_keys([key[0] for key in keys], [key[1] for key in keys])
            transaction.writes.append(Write(self._topic, names, [self._waiting.pop(key) for key in keys]))
