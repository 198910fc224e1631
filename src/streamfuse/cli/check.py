"""The `check-config` command."""

from typing import Annotated

import typer

from streamfuse.cli.shared import ConfigOption, load_settings


def check_config(
    brokers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Several take commas between.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="TOPIC", help="May be repeated.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="As for run.")] = None,
    client: Annotated[str | None, typer.Option(metavar="NAME", help="kafka-python or confluent.")] = None,
    config: ConfigOption = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not connect.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Print all settings, with secrets masked.")] = False,
) -> None:
    """Test the settings, the connection, the topics and the mappings. Nothing is written."""
    from streamfuse import logs
    from streamfuse.daemon.checkup import check_cluster, check_settings

    settings = load_settings(config, brokers=brokers, inputs=inputs or None, name=name, client=client)
    logs.set_up(settings.log)
    if show:
        print(settings.model_dump_json(indent=2, ensure_ascii=True))
    for check in (check_settings,) if offline else (check_settings, check_cluster):
        for verdict, text in check(settings):
            print(f"{verdict:<4} {logs.printable(logs.masked(text))}", flush=True)
