"""The demo's side of Kafka: reports out, fused values and ratings back."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple
from uuid import uuid4

import orjson

from streamfuse.cli.demo.feeds import Event
from streamfuse.cli.demo.scores import Scores
from streamfuse.daemon.clients import client_for
from streamfuse.daemon.clients.interface import Partition, Reader, Write, Writer
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.topics import Topics


class Link(NamedTuple):
    topics: Topics
    writer: Writer
    reader: Reader

    def send(self, events: Iterable[Event]) -> None:
        if reports := list(events):
            keys = [report.entity.encode() for report in reports]
            self.writer.begin(
                [Write(self.topics.reports, keys, [orjson.dumps(r._asdict()) for r in reports])]
            )
            self.writer.commit()

    def receive(self, scores: Scores) -> None:
        for partition, records in self.reader.poll(10_000, 0).items():
            take = scores.take_fused if partition.topic == self.topics.fused else scores.take_rating
            for record in records:
                if record.value is not None:
                    take(orjson.loads(record.value))


@contextmanager
def linked(settings: DaemonSettings) -> Iterator[Link]:
    """Creates the topics, and reads from their present end."""
    client, topics = client_for(settings), Topics(settings)
    with closing(client.cluster()) as cluster:
        topics.prepare(cluster)
        counts = cluster.topics()
        outputs = [
            Partition(topic, n) for topic in (topics.fused, topics.ratings) for n in range(counts[topic])
        ]
        ends = {partition: held.stop for partition, held in cluster.bounds(outputs).items()}
    with ExitStack() as stack:
        writer = stack.enter_context(closing(client.writer(f"{settings.name}-feeds-{uuid4().hex}")))
        reader = stack.enter_context(closing(client.reader()))
        writer.open()
        reader.add(ends)
        yield Link(topics, writer, reader)
