"""`streamfuse run`."""

import gc
import os
import signal
import sys
import threading
from enum import StrEnum
from typing import Annotated

import typer

from streamfuse import logs
from streamfuse.cli.shared import ConfigOption, StaticOption, compile_kernels, load_settings

SIGNALS = (signal.SIGTERM, signal.SIGINT)


class ClientName(StrEnum):
    KAFKA_PYTHON = "kafka-python"
    CONFLUENT = "confluent"


BrokersOption = Annotated[
    str | None, typer.Option("--brokers", metavar="HOST:PORT", help="Kafka. Put commas between several.")
]
InputsOption = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="TOPIC", help="A topic of reports, or a pattern. May be repeated."),
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The consumer group, and the topics' prefix.")
]
ClientOption = Annotated[
    ClientName | None, typer.Option("--client", help="By default confluent, where it is installed.")
]


def run(
    brokers: BrokersOption = None,
    inputs: InputsOption = None,
    name: NameOption = None,
    client: ClientOption = None,
    skip_expired: Annotated[
        bool | None, typer.Option("--skip-expired", help="Go on although Kafka has deleted unread input.")
    ] = None,
    static: StaticOption = None,
    config: ConfigOption = None,
) -> None:
    """Fuse reports from Kafka until stopped. Copies with the same --name share the work."""
    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once, which loses nothing either
        threading.Thread(target=stop.set).start()  # this thread may be holding the event's lock

    for number in SIGNALS:  # until it serves there is nothing to commit, and a compile cannot be interrupted
        signal.signal(number, lambda *_: os._exit(0))

    from streamfuse.daemon.clients import client_for
    from streamfuse.daemon.http.server import Monitor
    from streamfuse.daemon.service import serve

    flags = {"brokers": brokers, "inputs": inputs or None, "name": name, "skip_expired": skip_expired}
    settings = load_settings(
        config, None, **flags, client=client and client.value, defaults={"static": static}
    )
    logs.set_up(settings.log)
    client_for(settings)  # refuses bad settings before the wait for the compiler
    with Monitor(settings.http) as monitor:
        monitor.waiting_for = "compiling the engine"
        compile_kernels()
        # Batches make many short-lived objects and no cycles, so looking for cycles often is wasted.
        gc.freeze()
        gc.set_threshold(200_000, 50, 100)
        sys.setswitchinterval(0.001)  # each step of a commit must win the GIL back from the loop
        for number in SIGNALS:
            signal.signal(number, on_signal)
        serve(settings, monitor, stop)
