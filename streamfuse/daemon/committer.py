"""Commits transactions, one at a time, on a thread that can be abandoned if a call never returns."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from streamfuse.daemon.clients.interface import KafkaFaultError, StaleTicketError, Writer
from streamfuse.daemon.membership import Membership
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.topics import Topics
from streamfuse.daemon.transaction import Transaction

SLOW_SECONDS = 2.0
"""A commit that takes longer makes the daemon not ready."""


def in_background(work: Callable[[], None]) -> Future[None]:
    """Unlike an executor's, the thread does not keep the process from ending."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="commit", daemon=True).start()
    return future


class Committer:
    def __init__(
        self, writer: Writer, group: Membership, topics: Topics, metrics: Metrics, timeout: float
    ) -> None:
        self._writer, self._group, self._topics, self._metrics = writer, group, topics, metrics
        self._timeout = timeout
        self._started, self._running = time.monotonic(), in_background(writer.open)

    def start(self, transaction: Transaction) -> None:
        """Only after `finish`. The loop may go on with the next transaction meanwhile."""
        self._started, self._running = time.monotonic(), in_background(lambda: self._commit(transaction))

    @property
    def busy(self) -> bool:
        """Whether a commit is under way, and not yet slow."""
        return not self._running.done() and time.monotonic() < self._started + SLOW_SECONDS

    def finish(self, when_slow: Callable[[], None]) -> None:
        """Waits for the commit under way. If this raises, its outcome is unknown."""
        while not wait([self._running], 0.1).done:
            waited = time.monotonic() - self._started
            if waited > 2 * self._timeout:
                raise KafkaFaultError(f"a commit got no answer in {waited:.0f} s")
            if waited > SLOW_SECONDS:
                when_slow()
        self._running.result()

    def close(self) -> None:
        def close() -> None:
            wait([self._running], 2 * self._timeout)
            self._writer.close()

        with suppress(TimeoutError, KafkaFaultError):
            in_background(close).result(1.0)

    def _commit(self, transaction: Transaction) -> None:
        start = time.monotonic()
        while not self._attempt(transaction):
            pass
        metrics = self._metrics
        metrics.commits.labels("committed").inc()
        metrics.commit_duration.observe(time.monotonic() - start)
        metrics.published.inc(transaction.published)
        metrics.deleted.inc(transaction.deleted)
        metrics.forwarded.inc(transaction.forwarded)
        metrics.state_bytes.inc(
            sum(transaction.stored_bytes[t] for t in (self._topics.state, self._topics.trust))
        )
        for reason, count in transaction.rejected.items():
            metrics.rejected.labels(reason).inc(count)
        if (delay := time.time() - transaction.oldest_milliseconds / 1000) >= 0:
            metrics.publish_delay.observe(delay)

    def _attempt(self, transaction: Transaction) -> bool:
        """Records go first: whoever takes over a shard then finds them, and waits for their outcome."""
        try:
            self._writer.begin(transaction.writes)
            ticket = self._group.ticket
            self._writer.claim(transaction.offsets, ticket)
            self._writer.commit()
        except KafkaFaultError as fault:
            self._metrics.commits.labels("aborted").inc()
            if not isinstance(fault, StaleTicketError):
                raise
            # A member that gets a new ticket was never put out, so no one else has touched its shards.
            self._group.await_ticket(ticket, self._timeout)
            return False
        return True
