"""This instance's place in the consumer group, kept on its own thread so that slow work cannot cost it."""

import threading
from contextlib import closing

from streamfuse.daemon.clients import Client
from streamfuse.daemon.clients.interface import KafkaFaultError


class Membership:
    def __init__(self, client: Client, topic: str) -> None:
        self.ticket: object = None
        """Proves to the group which generation a transaction comes from."""
        self._shards: frozenset[int] | None = None
        self._in_use: frozenset[int] = frozenset()
        self._failure: Exception | None = None
        self._member_id = ""
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, args=(client, topic), name="group", daemon=True)
        self._thread.start()

    @property
    def shards(self) -> frozenset[int] | None:
        """What this instance should hold, or None before it has joined. Raises once it has been put out."""
        if self._failure:
            raise self._failure
        return self._shards

    def use(self, shards: frozenset[int]) -> bool:
        """Says which shards the loop works on from now. False, and no change, if they are not its share."""
        with self._changed:
            if shards != self.shards:
                return False
            self._in_use = shards
            self._changed.notify_all()
            return True

    def await_ticket(self, stale: object, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.ticket is not stale or self._failure or self._closed, timeout)
            if self.ticket is stale or self._failure or self._closed:
                raise KafkaFaultError("the group has fenced this instance")

    def close(self, timeout: float) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(timeout)

    def assigned(self, shards: frozenset[int], member_id: str, ticket: object) -> None:
        """Holds the group up until the loop has committed and dropped the shards that go elsewhere."""
        # A broker does not check a ticket without a member id. And kafka-python, if put out in the middle
        # of a rebalance, joins under a new id without a word.
        if not member_id or (self._in_use and member_id != self._member_id):
            self.lost()
        self._member_id = member_id
        with self._changed:
            if not (self._failure or self._closed):
                self._shards, self.ticket = shards, ticket
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._in_use <= shards or self._closed)

    def lost(self) -> None:
        self._fail(KafkaFaultError("the group has gone on without this instance"))

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def _run(self, client: Client, topic: str) -> None:
        try:
            with closing(client.member(topic, self)) as member:
                while not (self._closed or self._failure):
                    member.poll(0.25)
        except Exception as error:
            self._fail(error)
