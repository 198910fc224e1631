"""The `check-config` command."""

from typing import Annotated

import typer

from streamfuse.cli.run import BrokersOption, ClientOption, InputsOption, NameOption
from streamfuse.cli.shared import ConfigOption, load_settings


def check_config(
    brokers: BrokersOption = None,
    inputs: InputsOption = None,
    name: NameOption = None,
    client: ClientOption = None,
    config: ConfigOption = None,
    offline: Annotated[bool, typer.Option("--offline", help="Do not connect.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Print all settings, with secrets masked.")] = False,
) -> None:
    """Test the settings, the connection, the topics and the mappings. Nothing is written."""
    from streamfuse import logs
    from streamfuse.daemon.checkup import check_cluster, check_settings

    settings = load_settings(
        config, brokers=brokers, inputs=inputs or None, name=name, client=client and client.value
    )
    logs.set_up(settings.log)
    if show:
        print(settings.model_dump_json(indent=2, ensure_ascii=True))
    for check in (check_settings,) if offline else (check_settings, check_cluster):
        for verdict, text in check(settings):
            print(f"{verdict:<4} {logs.printable(logs.masked(text))}", flush=True)
