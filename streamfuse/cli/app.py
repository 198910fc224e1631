"""The list of commands, and how a run ends."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from streamfuse import logs
from streamfuse.cli.ask import explain, sources
from streamfuse.cli.check import check_config
from streamfuse.cli.demo import demo
from streamfuse.cli.evaluate import evaluate
from streamfuse.cli.fuse import fuse
from streamfuse.cli.history import history
from streamfuse.cli.run import run
from streamfuse.cli.simulate import simulate
from streamfuse.errors import UserError

COMMANDS: list[Callable[..., None]] = [
    run,
    fuse,
    demo,
    history,
    evaluate,
    simulate,
    sources,
    explain,
    check_config,
]

# Plain help is three times quicker than rich's, and a plain traceback shows no secret held in a local.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("streamfuse", version("streamfuse"))
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fuse conflicting, late and noisy reports into current true values, and rate their sources."""
    logs.set_up()


def main() -> None:
    # A batch makes thousands of containers and no cycles. Collecting after every 700 would scan them,
    # and all that is held, again and again.
    gc.set_threshold(200_000)
    try:
        app(prog_name="streamfuse")
    except (UserError, OSError) as error:
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        sys.exit(f"error: {logs.printable(logs.masked(str(cause)))}")
