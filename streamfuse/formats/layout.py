"""Tells JSON Lines from a table by how the input starts."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from streamfuse.errors import UserError, quoted
from streamfuse.formats.checks import file_format
from streamfuse.formats.lines import line_batches, name_of
from streamfuse.formats.tables import Header, Table

TITLE_LINES = 100
"""Lines that may stand above a table's header."""


def open_input(path: Path, longest: int, headers: Sequence[list[str]]) -> Table | Iterator[list[bytes]]:
    """A table if a line has all the names of one of `headers`, or else the lines of JSON."""
    name, batches = name_of(path), line_batches(path, longest)
    lines: list[bytes] = []
    for batch in batches:
        lines += batch
        for number, line in enumerate(batch[:TITLE_LINES], len(lines) - len(batch) + 1):
            if number == 1:
                _refuse_other_formats(name, line)
            if line.lstrip().startswith(b"{"):
                return chain([lines], batches)
            for header in Header.candidates(line):
                if any(header.names) and not all(map(header.lacks, headers)):
                    return Table(name, header, number, chain([lines[number:]], batches))
        if len(lines) >= TITLE_LINES:
            break
    if {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)) or not any(
        map(bytes.strip, lines)
    ):
        return chain([lines], batches)
    candidates = [header for line in lines[:TITLE_LINES] for header in Header.candidates(line)]
    best = min(candidates, key=lambda header: (len(header.lacks(headers[0])), -len(header.names)))
    raise UserError(
        f"{name} is neither JSON Lines nor a table with the columns {', '.join(headers[0])}: no "
        f"{', '.join(best.lacks(headers[0]))} in {quoted(best.separator.join(best.names))}. "
        "Name other columns as in --map entity=station"
    )


def _refuse_other_formats(name: str, first_line: bytes) -> None:
    if other := file_format(first_line):
        raise UserError(f"{name} looks like {other}: save it as JSON Lines or CSV, in UTF-8")
    start = b"".join(first_line[:64].split())
    if start == b"[" or start.startswith(b"[{"):
        raise UserError(f"{name} is a JSON array, not one object a line: convert it with jq -c '.[]'")
    if start == b"{":
        raise UserError(f"{name} is indented JSON, not one object a line: convert it with jq -c .")
