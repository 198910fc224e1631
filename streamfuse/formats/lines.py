"""A file or a pipe, plain or gzipped, as batches of lines."""

import codecs
import gzip
import io
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from streamfuse.errors import UserError

CHUNK_BYTES = 1 << 17
"""Small enough that a batch stays in the processor's cache while its columns are picked."""
PAUSE_SECONDS = 0.2
"""A pipe that is quiet for this long has paused, and its reader should not wait for the rest of a round."""


def is_pipe(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and not path.is_file())


def name_of(path: Path) -> str:
    return "stdin" if str(path) == "-" else str(path)


def line_batches(path: Path, longest: int) -> Iterator[list[bytes]]:
    """Lines keep their ends. An empty batch says that a pipe has paused.

    A line of more than `longest` bytes is cut short, so that it takes no memory but is still too long.
    """
    rest = b""
    for index, chunk in enumerate(_chunks(path)):
        if not chunk:
            yield []
            continue
        lines = (rest + (chunk if index else chunk.removeprefix(codecs.BOM_UTF8))).splitlines(keepends=True)
        rest = b"" if not lines or lines[-1].endswith(b"\n") else lines.pop()
        if len(rest) > longest + 2:
            rest = rest[: longest + 1] + rest[-1:]
        if lines:
            yield lines
    if rest:
        yield [rest]


def _chunks(path: Path) -> Iterator[bytes]:
    with ExitStack() as stack:
        raw = cast(
            io.BufferedReader, sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        )
        stream = stack.enter_context(gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        may_pause = is_pipe(path) and stream is raw and sys.platform != "win32"
        try:
            while chunk := stream.read1(CHUNK_BYTES):
                yield chunk
                if may_pause and not select.select([raw], [], [], PAUSE_SECONDS)[0]:
                    yield b""
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{name_of(path)} is a damaged gzip file: {error}") from None
