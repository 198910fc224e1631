"""What `run` would meet, found without writing or joining the group. A fault raises UserError."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from streamfuse.daemon.clients import Client, client_for
from streamfuse.daemon.clients.interface import Cluster, KafkaFaultError, Partition, Record
from streamfuse.daemon.settings import DaemonSettings
from streamfuse.daemon.topics import Topics
from streamfuse.errors import UserError, quoted
from streamfuse.formats.encode import format_time
from streamfuse.formats.mapping import Envelope

Findings = Iterator[tuple[Literal["ok", "note"], str]]

SAMPLE_OFFSETS = 20
"""Read from the end of each input partition."""
SAMPLE_SECONDS = 5.0
LEAST_USUAL_SESSION = 6.0


def check_settings(settings: DaemonSettings) -> Findings:
    security = settings.security
    if security.sasl:
        security.sasl.check_credentials()
    if security.encrypted:
        security.tls.context()
    yield "ok", "the settings are valid"
    if security.sasl and not security.encrypted:
        yield "note", "TLS is off, so credentials and data cross the network in the clear"
    if security.encrypted and not security.tls.check_hostname:
        yield (
            "note",
            "host names are not checked, so any holder of a trusted certificate can pose as a broker",
        )
    if settings.session_timeout < LEAST_USUAL_SESSION:
        yield (
            "note",
            "brokers refuse a session_timeout under 6, unless group.min.session.timeout.ms is lowered",
        )
    if settings.http.expose_entities:
        yield "note", f"whoever reaches the HTTP port on {settings.http.host} can read every entity"


def check_cluster(settings: DaemonSettings) -> Findings:
    client, topics = client_for(settings), Topics(settings)
    try:
        with closing(client.cluster()) as cluster:
            existing = cluster.topics()
            client.writer(f"{settings.name}-check").close()  # never opened: this tests its options
            yield (
                "ok",
                f"connected to {settings.brokers} with {client.name} over {settings.security.protocol}",
            )
            _, notes = topics.provide(cluster, trial=True)
            for _, text in notes:
                yield "note", text
            if all(topic.name in existing for topic in topics.needed()):
                yield "ok", f"the topics of {settings.name} exist"
            side = (topics.labels, topics.sources, topics.deletions)
            inputs = {topic: count for topic, count in topics.inputs(existing).items() if topic not in side}
            samples = _newest(client, cluster, inputs)
    except KafkaFaultError as fault:
        raise UserError(
            f"cannot reach Kafka at {settings.brokers} over {settings.security.protocol}: {fault}"
        ) from None
    for name in sorted(inputs):
        yield from _check_mapping(settings, name, [record for record in samples if record.topic == name])


def _newest(client: Client, cluster: Cluster, topics: dict[str, int]) -> list[Record]:
    bounds = cluster.bounds([Partition(topic, n) for topic, count in topics.items() for n in range(count)])
    tails = {partition: held[-SAMPLE_OFFSETS:] for partition, held in bounds.items() if held}
    records: list[Record] = []
    with closing(client.reader()) as reader:
        if tails:
            reader.add({partition: tail.start for partition, tail in tails.items()})
        deadline = time.monotonic() + SAMPLE_SECONDS
        while tails and time.monotonic() < deadline:
            for partition, polled in reader.poll(1000, 0.1).items():
                records += [record for record in polled if record.offset in tails.get(partition, ())]
            tails = {at: tail for at, tail in tails.items() if (reader.position(at) or 0) < tail.stop}
    return records


def _check_mapping(settings: DaemonSettings, topic: str, records: list[Record]) -> Findings:
    records = [record for record in records if record.value is not None]
    if not records:
        yield "note", f"{topic} has no recent records to try the mapping on"
        return
    envelopes = [
        Envelope(r.key, r.headers, r.milliseconds / 1000 if r.milliseconds >= 0 else None) for r in records
    ]
    decoded = settings.decoder().reports(
        [r.value for r in records], time.time(), topic, envelopes.__getitem__
    )
    reports, rejections = decoded.reports, decoded.rejections
    cause = rejections[0].detail if rejections else "they hold none of the mapped values"
    if not len(reports):
        raise UserError(f"{topic}: none of its {len(records)} newest records gives a report: {cause}")
    named = {"entity": reports.entity, "attribute": reports.attribute or [""], "source": reports.source}
    example = "".join(f"{field} {quoted(column[-1])}, " for field, column in named.items() if column[-1])
    example += f"value {quoted(reports.value[-1])}, time {format_time(reports.time[-1])}"
    yield "ok", f"{topic}: {len(records)} records give {len(reports)} reports, such as {example}"
    if rejections:
        yield "note", f"{topic}: {len(rejections)} of them would be rejected, the first for this: {cause}"
