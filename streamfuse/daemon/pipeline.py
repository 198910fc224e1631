"""Records in, transactions out: inputs, then the exchange, then the engine and its journals."""

import logging
import math
import time
from collections.abc import Collection

from streamfuse.daemon.clients.interface import Cluster, OffsetGoneError, Partition, Reader
from streamfuse.daemon.compaction import Nudges
from streamfuse.daemon.flow.deletions import unmatched
from streamfuse.daemon.flow.exchange import Exchange
from streamfuse.daemon.flow.inputs import Inputs, reader_of
from streamfuse.daemon.flow.intake import Intake, Rejection
from streamfuse.daemon.flow.rejections import Rejections
from streamfuse.daemon.flow.rows import NO_ROWS
from streamfuse.daemon.metrics import Metrics
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.state.journal import Journal, Setup
from streamfuse.daemon.state.kinds import agree
from streamfuse.daemon.state.lineage import LostTopicError, check_internal, made_anew
from streamfuse.daemon.state.roster import Roster
from streamfuse.daemon.state.store import Store
from streamfuse.daemon.state.trust import Trust
from streamfuse.daemon.timers import Clock, Every, Ratings
from streamfuse.daemon.topics import Topics
from streamfuse.daemon.transaction import Transaction
from streamfuse.engine.fuser import Fuser
from streamfuse.errors import UserError
from streamfuse.state.documents import Assembler

log = logging.getLogger(__name__)

POLL_RECORDS = 4_000
MOST_UNCOMMITTED = 25_000
REVISITS = 500
"""Entities decided again in one commit after trust has shifted."""
TICK_SECONDS = 0.5


class Pipeline:
    def __init__(
        self,
        settings: DaemonSettings,
        shards: int,
        cluster: Cluster,
        reader: Reader,
        rereader: Reader,
        metrics: Metrics,
    ) -> None:
        self._shards, self._cluster, self._reader, self._metrics = shards, cluster, reader, metrics
        self._topics = topics = Topics(settings)
        self.fuser = Fuser(settings.fusion)
        self._inputs = Inputs(
            reader, Intake(settings.decoder(), topics, shards, metrics), settings.skip_expired
        )
        self._exchange = Exchange(cluster, reader, topics.forwarded, shards, 3 * settings.session_timeout)
        self._rejections = Rejections(cluster, rereader, topics.rejected, settings.session_timeout)
        self._store = Store(self.fuser, settings.fusion, topics, shards)
        self._internal_ids = cluster.topic_ids([topics.state, topics.forwarded, topics.trust])
        self._skip_expired = settings.skip_expired
        self._roster = Roster(settings.inputs or [topics.reports], settings.session_timeout)
        self._trust = Trust(
            self.fuser, topics.trust, self._internal_ids, self._roster, settings.ratings_interval
        )
        self._ratings = Ratings(self.fuser, topics.ratings, settings.ratings_interval)
        self._clock, self._nudges = Clock(), Nudges((topics.state, topics.forwarded))
        self._ticks, self._sharing = Every(TICK_SECONDS), Every(settings.ratings_interval / 2)
        self._rating = Every(0)
        self._transaction = Transaction(settings.topics.message_bytes)
        self._follows_trust = False
        self._last_read = 0
        self.fuser.on_forgotten_sources(self._forget_sources)

    @property
    def held(self) -> frozenset[int]:
        return frozenset(self._store.journals)

    @property
    def full(self) -> bool:
        return max(self._store.uncommitted, len(self._transaction.writes)) >= MOST_UNCOMMITTED

    @property
    def caught_up(self) -> bool:
        """Whether there is no backlog, and the last step found little."""
        return self._exchange.released_to == math.inf and self._last_read < POLL_RECORDS // 2

    def hurry_snapshots(self) -> bool:
        """Returns whether further commits would shorten the next restore."""
        return self._store.hurry()

    def follow_trust(self, read: Assembler, end: int) -> None:
        """Takes the trust topic as read up to `end`, and reads on from there."""
        if self._follows_trust:
            self._reader.remove([self._trust.place])
        self._reader.add({self._trust.place: end})
        self._follows_trust = True
        self._trust.catch_up(read)
        if self._trust.has_reports:  # this needs no topic ids, which older state and older brokers lack
            places = [Partition(self._topics.state, shard) for shard in range(self._shards)]
            if not any(held.stop for held in self._cluster.bounds(places).values()):
                raise LostTopicError(self._topics.state)

    def open(self, shard: int, state: Assembler, forwarded: range) -> None:
        journal = Journal(Partition(self._topics.state, shard), self._shards)
        journal.open(state)
        check_internal(journal.topic_ids, self._internal_ids)
        journal.topic_ids |= self._internal_ids
        if journal.has_taught and not self._trust.has_totals:
            raise LostTopicError(self._topics.trust)
        setup = journal.setup or Setup(self._trust.natures if state.documents else {}, {}, {})
        agree(self.fuser, setup.natures)
        self._trust.open(shard)
        self._store.open(journal, state, setup)
        self._exchange.open(shard, journal.bookmark, forwarded)

    def close(self, shards: Collection[int]) -> None:
        """Only after a transaction that was told of them has been committed."""
        self._inputs.close([each for each in self._inputs.lanes if reader_of(each, self._shards) in shards])
        self._exchange.close(shards)
        self._store.close(shards)
        self._trust.close(shards)
        self._metrics.set_lag(self._inputs.lag())

    def resume(self) -> None:
        """Call it once all the shards that it is to hold are open."""
        self._roster.check(self._exchange.alone)
        self.fuser.free_idle(
            max((each.freed_to for each in self._store.journals.values()), default=-math.inf)
        )
        self.find_inputs()

    def find_inputs(self) -> None:
        """Starts on each input partition that a held shard reads."""
        counts, journals = self._topics.inputs(self._cluster.topics()), self._store.journals
        ids = self._cluster.topic_ids([*counts, *self._internal_ids])
        check_internal(self._internal_ids, {topic: ids[topic] for topic in self._internal_ids})
        for shard, journal in journals.items():
            for topic in made_anew(journal.topic_ids, ids):
                self._start_over(topic, shard)
        partitions = (Partition(topic, number) for topic, count in counts.items() for number in range(count))
        new = [
            at
            for at in partitions
            if reader_of(at, self._shards) in journals and at not in self._inputs.lanes
        ]
        positions = {at: offset for journal in journals.values() for at, offset in journal.positions.items()}
        self._inputs.open(self._cluster.bounds(new), positions)
        for at in new:
            journals[reader_of(at, self._shards)].topic_ids[at.topic] = ids[at.topic]

    def _start_over(self, topic: str, shard: int) -> None:
        """A shard's positions in a topic that was made anew mean nothing, however many records it has."""
        fault = f"{topic} was read before, but it has another id now: the topic was made anew"
        if not self._skip_expired:
            raise UserError(f"{fault}. To go on from its oldest record, run with --skip-expired")
        log.error("%s. Going on from its oldest record", fault)
        journal = self._store.journals[shard]
        journal.positions = {at: offset for at, offset in journal.positions.items() if at.topic != topic}
        del journal.topic_ids[topic]
        lanes = self._inputs.lanes
        self._inputs.close([at for at in lanes if at.topic == topic and reader_of(at, self._shards) == shard])

    def step(self, timeout: float) -> bool:
        """Reads, and fuses what is due. Returns whether there was anything to do."""
        start = time.monotonic()
        try:
            polled = self._reader.poll(POLL_RECORDS, timeout)
        except OffsetGoneError as error:
            if (lane := self._inputs.lanes.get(place := error.partition)) is None:
                raise
            self.find_inputs()  # it starts a new lane if the topic was made anew
            if self._inputs.lanes.get(place) is lane:
                self._inputs.skip_gap(place, self._cluster.bounds([place])[place])
            return True
        self._last_read = sum(len(batch.values) for batch in polled.values())
        self._inputs.receive(polled, waited=min(time.monotonic() - start, timeout))
        self._exchange.receive(polled)
        self._trust.receive(polled.get(self._trust.place, []))
        self._roster.check(self._exchange.alone)

        transaction, accepting = self._transaction, self._exchange.accepting
        released, asides = self._inputs.release(self._exchange.waiting) if accepting else (NO_ROWS, [])
        for aside in asides:
            if isinstance(aside, Rejection):
                transaction.reject(self._topics.rejected, *aside)
            else:
                self._trust.set_features(aside.source, aside.features, transaction)
        rows = self._exchange.route(released, self._inputs.frontier if accepting else None, transaction)
        self._rejections.write(rows, refusals := unmatched(rows, self.fuser), transaction)
        rows = rows.without([refusal.row for refusal in refusals])
        self._rejections.write(rows, self._store.fuse(rows, transaction), transaction)
        return bool(polled or released or rows)

    def seal(self, leaving: Collection[int] = ()) -> Transaction:
        """All that has happened since the last call. `leaving` are shards about to be given up."""
        transaction, journals, trust = self._transaction, self._store.journals, self._trust
        self._run_timers(transaction)
        self._exchange.flush(transaction)
        unsettled = any(journal.unsettled for journal in journals.values()) or self._store.uncommitted > 0
        is_urgent = bool(leaving) or (not self._exchange.alone and trust.has_new_kinds)
        saving = is_urgent or ((unsettled or trust.has_forgotten) and trust.due)
        if saving:
            trust.save(min(journals.keys() - set(leaving) or journals), transaction)
        self._store.flush(transaction, self._note_positions(transaction), saving)
        self._roster.announce(self.held.difference(leaving), trust.place, transaction)
        self._transaction = Transaction(transaction.message_bytes)
        return transaction

    def _forget_sources(self, forgotten: list[tuple[str, str]]) -> None:
        self._trust.has_forgotten = True
        if 0 in self._store.journals:  # as for ratings, one instance speaks for all
            self._ratings.withdraw(forgotten)
            self._trust.erase_freed_features([source for source, _ in forgotten], self._transaction)

    def _run_timers(self, transaction: Transaction) -> None:
        frontier = self._exchange.released_to
        now = self._clock.now(self.fuser.newest_time, frontier, time.time())
        # Their records bear the engine's newest time. After a move in a backlog, some shards are behind that.
        if now > -math.inf and all(journal.reached <= frontier for journal in self._store.journals.values()):
            self._ticks.run(lambda: self._tick(now, transaction))
            self.fuser.revisit(REVISITS)
        self._sharing.run(self._trust.share)
        self._nudges.flush(self.held, transaction)
        if 0 in self._store.journals:  # every instance knows all ratings, and one publishes them
            self._rating.run(self._ratings.look)
            self._ratings.flush(transaction)
        self._metrics.set_lag(self._inputs.lag())

    def _tick(self, now: float, transaction: Transaction) -> None:
        self._store.expire(self.fuser.tick(now), transaction)
        for journal in self._store.journals.values() if self._trust.has_forgotten else ():
            journal.freed_to = now

    def _note_positions(self, transaction: Transaction) -> set[int]:
        """Returns the shards whose positions moved. The group gets a copy, which fences and shows lag."""
        moved = set()
        for partition, lane in self._inputs.lanes.items():
            journal = self._store.journals[shard := reader_of(partition, self._shards)]
            if journal.positions.get(partition) != lane.position:
                journal.positions[partition] = transaction.offsets[partition] = lane.position
                moved.add(shard)
        for shard, inbox in self._exchange.inboxes.items():
            if inbox.moved:
                moved.add(shard)
            bookmark = self._store.journals[shard].bookmark = inbox.bookmark()
            transaction.offsets[inbox.partition] = bookmark["offset"]
        return moved
