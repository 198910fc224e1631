"""`streamfuse simulate`: seeded feeds with their truth, to files or to Kafka."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamfuse.cli.run import BrokersOption, ClientOption, NameOption
from streamfuse.cli.shared import ConfigOption, load_settings, open_output, refuse_overwriting
from streamfuse.errors import UserError

if TYPE_CHECKING:
    from streamfuse.daemon.settings import DaemonSettings
    from streamfuse.engine.records import Reports

BATCH_REPORTS = 20_000
LIVE_SECONDS = 0.1  # between live batches, at least
MOST_REPORTS = 100_000_000  # about 10 GB of memory
LONGEST_SECONDS = 1e9


def simulate(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write reports here, not to stdout.")
    ] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the true updates here.")] = None,
    profiles: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each source's true noise, lag and miss rate.")
    ] = None,
    entities: Annotated[int, typer.Option(min=1)] = 10,
    sources: Annotated[int, typer.Option(min=1)] = 8,
    updates: Annotated[int, typer.Option(min=1, help="For each entity.")] = 100,
    kind: Literal["number", "label"] = "number",
    interval: Annotated[float, typer.Option(min=0.01, help="Mean seconds between updates.")] = 60.0,
    attribute: str | None = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    live: Annotated[
        bool, typer.Option("--live", help="Start now, and send each report at its time.")
    ] = False,
    brokers: BrokersOption = None,
    name: NameOption = None,
    client: ClientOption = None,
    config: ConfigOption = None,
) -> None:
    """Make seeded feeds with their truth.

    Reports go to a file or stdout or, only if --brokers is given, to the topic NAME.reports.
    """
    if brokers and output:
        raise UserError("reports go to --brokers or to --output: give one of them")
    if entities * sources * updates > MOST_REPORTS or not updates * interval <= LONGEST_SECONDS:
        raise UserError(
            f"entities × sources × updates may be at most {MOST_REPORTS:,}, "
            f"and updates × interval at most {LONGEST_SECONDS:,.0f} seconds"
        )
    refuse_overwriting(output, [config])
    refuse_overwriting(truth, [config, output])
    refuse_overwriting(profiles, [config, output, truth])

    import orjson

    from streamfuse.analysis import simulate as simulator
    from streamfuse.analysis.documents import encode_rows, lines

    settings = load_settings(config, brokers=brokers, name=name, client=client) if brokers else None
    with _to_kafka(settings) if settings else _to_file(output) as send:
        # Long feeds start early enough to end in the past, since reports from the future are refused.
        start = (
            time.time() if live else min(simulator.START, simulator.START + 5e7 - 1.5 * updates * interval)
        )
        made = simulator.simulate(
            entities,
            sources,
            updates,
            kind=kind,
            interval=interval,
            start=start,
            seed=seed,
            attribute=attribute,
        )
        if truth:
            with open_output(truth) as file:
                file.writelines(lines(encode_rows(made.truth)))
        if profiles:
            with open_output(profiles) as file:
                file.writelines(lines(orjson.dumps(profile._asdict()) for profile in made.sources))
        for batch in _batches(made.reports, live):
            send(batch.entity, list(encode_rows(batch)))


def _batches(reports: "Reports", live: bool) -> Iterator["Reports"]:
    from bisect import bisect_right

    start = 0
    while start < len(reports):
        end = start + BATCH_REPORTS
        if live:
            time.sleep(max(reports.time[start] - time.time(), LIVE_SECONDS))
            end = bisect_right(reports.time, time.time())
        columns = (reports.entity, reports.source, reports.value, reports.time, reports.attribute)
        yield type(reports)(*(None if column is None else column[start:end] for column in columns))  # type: ignore[arg-type]
        start = end


Send = Callable[[Sequence[str], list[bytes]], None]


@contextmanager
def _to_file(path: Path | None) -> Iterator[Send]:
    with open_output(path) as file:

        def send(entities: Sequence[str], documents: list[bytes]) -> None:
            file.write(b"\n".join([*documents, b""]))
            file.flush()

        yield send


@contextmanager
def _to_kafka(settings: "DaemonSettings") -> Iterator[Send]:
    from uuid import uuid4

    from streamfuse.daemon.clients import client_for
    from streamfuse.daemon.clients.interface import KafkaFaultError, Write
    from streamfuse.daemon.topics import Topics

    def send(entities: Sequence[str], documents: list[bytes]) -> None:
        writer.begin([Write(topics.reports, [entity.encode() for entity in entities], documents)])
        writer.commit()

    client, topics = client_for(settings), Topics(settings.model_copy(update={"inputs": ()}))
    try:
        with closing(client.cluster()) as cluster:
            topics.prepare(cluster)
        with closing(client.writer(f"{settings.name}-simulate-{uuid4().hex}")) as writer:
            writer.open()
            yield send
    except KafkaFaultError as fault:
        raise UserError(f"cannot send to Kafka at {settings.brokers}: {fault}") from fault
