"""`streamfuse demo`: simulated feeds through the real daemon, shown live."""

from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from streamfuse.cli.run import ClientOption
from streamfuse.cli.shared import ConfigOption, compile_kernels, load_settings


def demo(
    brokers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Use this Kafka instead of an embedded broker.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="By default, until Ctrl-C.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The topics' prefix. With --brokers: streamfuse-demo."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the simulation.")] = 0,
    client: ClientOption = None,
    config: ConfigOption = None,
) -> None:
    """Send simulated feeds through the daemon, and watch it beside the truth and a median."""
    typer.echo("Loading the engine…", err=True)
    from streamfuse.cli.demo.show import show
    from streamfuse.daemon.clients.embedded import embedded_broker
    from streamfuse.daemon.settings import DaemonSettings

    # The name never comes from the user's settings: simulated reports must not end up among real ones.
    name = name or ("streamfuse-demo" if brokers else "streamfuse")
    given = load_settings(config, name=name, client=client and client.value)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if brokers:
            kafka = {key: getattr(given, key) for key in ("client", "security", "options", "topics")}
        else:
            brokers, kafka = stack.enter_context(embedded_broker()), {"client": "confluent"}
        settings = DaemonSettings.model_construct(
            brokers=brokers, name=name, http=given.http, ratings_interval=1.0, **kafka
        )
        compile_kernels()
        show(settings, duration, seed)
