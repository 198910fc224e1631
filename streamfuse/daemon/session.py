"""The loop, from joining the group until it is told to stop or something fails.

Memory is ahead of Kafka only by work not yet committed. So any fault ends the session, and the next one
starts from what is committed: there is no other way back.
"""

import logging
import threading
import time
from contextlib import ExitStack, closing, suppress

from streamfuse.daemon.clients import Client
from streamfuse.daemon.clients.interface import Partition
from streamfuse.daemon.committer import Committer
from streamfuse.daemon.http.server import Monitor
from streamfuse.daemon.membership import Membership
from streamfuse.daemon.pipeline import Pipeline
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.state.reading import Reading
from streamfuse.daemon.timers import Every
from streamfuse.daemon.topics import Topics

log = logging.getLogger(__name__)

LEAST_WAIT_SECONDS, IDLE_SECONDS = 0.003, 0.05
GATHER_SECONDS = 0.02
"""Until a commit is near, live records may pile up this long: small batches cost far more a record."""
PARTING_SECONDS, LEAVE_SECONDS = 5.0, 3.0


class _CancelledError(Exception):
    pass


class Session:
    def __init__(
        self, settings: DaemonSettings, client: Client, identity: str, monitor: Monitor, stop: threading.Event
    ) -> None:
        """Whatever it opens is closed by `run`, or here if it raises."""
        self._settings, self._client, self._monitor, self._stop = settings, client, monitor, stop
        self._topics, timeout = Topics(settings), settings.session_timeout
        with ExitStack() as stack:
            self._cluster = stack.enter_context(closing(client.cluster()))
            shards = self._topics.prepare(self._cluster)
            settings = settings.with_message_bytes(self._topics.message_bytes(self._cluster))
            self._group = Membership(client, self._topics.forwarded)
            stack.callback(self._group.close, LEAVE_SECONDS)
            committer = Committer(
                client.writer(identity, settings.topics.message_bytes),
                self._group,
                self._topics,
                monitor.metrics,
                timeout,
            )
            self._committer = stack.enter_context(closing(committer))
            reader, rereader = (stack.enter_context(closing(client.reader())) for _ in range(2))
            self._pipeline = Pipeline(settings, shards, self._cluster, reader, rereader, monitor.metrics)
            self._resources = stack.pop_all()
        self._shards = shards
        self._settled: frozenset[int] | None = None
        self._discovery = Every(settings.metadata_interval)

    def run(self) -> None:
        with self._resources:
            self._finish()  # opening the writer ends the last session's transaction, before any restore
            self._monitor.waiting_for = "joining the consumer group"
            busy, next_commit = False, 0.0
            while not self._stop.is_set():
                self._monitor.answer(self._pipeline.fuser)
                if (shards := self._group.shards) != self._settled and shards is not None:
                    self._rebalance(shards)
                elif not self._settled:
                    self._stop.wait(IDLE_SECONDS)
                else:
                    self._discovery.run(self._pipeline.find_inputs)
                    left = next_commit - time.monotonic()
                    if busy and self._pipeline.caught_up and left > 1.5 * GATHER_SECONDS:
                        self._stop.wait(GATHER_SECONDS)
                        left -= GATHER_SECONDS
                    busy = self._pipeline.step(
                        0 if busy else min(max(left, LEAST_WAIT_SECONDS), IDLE_SECONDS)
                    )
                    if (time.monotonic() >= next_commit and not self._committer.busy) or self._pipeline.full:
                        next_commit = time.monotonic() + self._settings.commit_interval
                        self._commit()
            self._part()

    def _part(self) -> None:
        """Loading pages is quicker than replaying reports, so long journals are cut short first."""
        self._monitor.waiting_for = "stopping"
        deadline = time.monotonic() + PARTING_SECONDS
        while self._pipeline.hurry_snapshots() and time.monotonic() < deadline:
            self._commit()
        self._commit(leaving=self._pipeline.held)
        self._finish()

    def _commit(self, leaving: frozenset[int] = frozenset()) -> None:
        if self._pipeline.held:
            transaction = self._pipeline.seal(leaving)
            self._finish()
            if transaction.writes:
                self._committer.start(transaction)

    def _finish(self) -> None:
        def when_slow() -> None:
            self._monitor.waiting_for = "waiting for Kafka to take a commit"
            self._monitor.answer(self._pipeline.fuser)

        before = self._monitor.waiting_for
        self._committer.finish(when_slow)
        self._monitor.waiting_for = before

    def _rebalance(self, shards: frozenset[int]) -> None:
        self._settled = None
        leaving = self._pipeline.held - shards
        self._commit(leaving)
        self._finish()
        if leaving:
            self._pipeline.close(leaving)
        if not self._group.use(shards):
            return
        with suppress(_CancelledError):
            if gained := shards - self._pipeline.held:
                self._monitor.waiting_for = "restoring state"
                with self._monitor.metrics.restores.time():
                    self._restore(gained, shards)
            self._pipeline.resume()
            self._settled, self._monitor.waiting_for = shards, None
            self._monitor.metrics.rebalances.inc()
            self._monitor.metrics.shards.set(len(shards))
            log.info("Ready, with %d of %d shards", len(shards), self._shards)

    def _restore(self, gained: frozenset[int], shards: frozenset[int]) -> None:
        """A shard is restored whole or not at all. Nothing is written meanwhile."""

        def pulse() -> None:
            self._monitor.answer(self._pipeline.fuser)
            if self._stop.is_set() or self._group.shards != shards:
                raise _CancelledError

        topics = self._topics
        trust = Partition(topics.trust, 0)
        places = [Partition(topic, shard) for topic in (topics.state, topics.forwarded) for shard in gained]
        bounds = self._cluster.bounds([trust, *places])
        with closing(self._client.reader()) as reader:
            reading = Reading(reader, self._settings.session_timeout, pulse)
            self._pipeline.follow_trust(reading.whole(trust, bounds[trust]), bounds[trust].stop)
            for shard in sorted(gained):
                pulse()
                state = reading.journal(place := Partition(topics.state, shard), bounds[place])
                self._pipeline.open(shard, state, bounds[Partition(topics.forwarded, shard)])
