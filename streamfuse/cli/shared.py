"""Options and start-up steps that several commands share."""

import gc
import gzip
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, cast

import typer

from streamfuse.errors import UserError

if TYPE_CHECKING:
    from streamfuse.daemon.settings import DaemonSettings
    from streamfuse.formats.files import FileReader

log = logging.getLogger(__name__)

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", envvar="STREAMFUSE_CONFIG", metavar="FILE", help="Settings, in TOML."),
]
EventsArgument = Annotated[
    Path, typer.Argument(metavar="EVENTS", help="Reports: JSON Lines, CSV or TSV, maybe gzipped. - is stdin.")
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="KEY=VALUE",
        help="A key of the message mapping, such as entity=station or time_format=%d/%m/%Y. May be repeated.",
    ),
]
StaticOption = Annotated[bool | None, typer.Option("--static", help="The facts never change.")]


def load_settings(config: Path | None, mapping: list[str] | None = None, **flags: Any) -> "DaemonSettings":
    """Flags over environment over file. Flags nest as the file's tables do, and None means not given."""
    from streamfuse.daemon.settings import DaemonSettings

    settings = DaemonSettings.load(config, **flags)
    for pair in mapping or ():
        if "=" not in pair:
            raise UserError(f"--map takes KEY=VALUE, as in entity=station, not {pair}")
    return settings.remapped(dict(pair.partition("=")[::2] for pair in mapping)) if mapping else settings


def compile_kernels() -> None:
    from streamfuse.engine.fuser import Fuser

    if not Fuser.is_compiled():
        log.info("Compiling the engine for this machine. It takes up to a minute, and is kept for next time.")
    Fuser.compile()
    gc.freeze()  # numba brings many objects that never go, and no collection need scan them


def file_reader(settings: "DaemonSettings") -> "FileReader":
    from streamfuse.formats.files import FileReader

    return FileReader(settings.decoder())


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Standard output for None or "-". A name that ends in .gz is gzipped."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
        return
    with gzip.open(path, "wb", compresslevel=3) if path.suffix == ".gz" else path.open("wb") as file:
        yield cast(BinaryIO, file)


def refuse_overwriting(output: Path | None, others: Iterable[Path | None]) -> None:
    if output is None or str(output) == "-" or (output.exists() and not output.is_file()):
        return
    for other in filter(None, others):
        path = Path("/dev/stdin") if str(other) == "-" else other
        if path.samefile(output) if path.exists() and output.exists() else path.resolve() == output.resolve():
            raise UserError(f"writing to {output} would overwrite {path}: choose another name")
