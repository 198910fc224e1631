"""Tables for a terminal. Cells go in as Text, so that rich reads no markup in users' names."""

import sys
from typing import Any

import orjson
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamfuse.daemon.http import tables

STYLES = {
    "ok": "green",
    "unconfirmed": "yellow",
    "disputed": "red",
    "stale": "dim",
    "silent": "yellow",
    "copier": "yellow",
    "stuck": "red",
}
PIPE_WIDTH = 10_000
"""In a pipe, a row stays on one line."""


def show(*parts: RenderableType) -> None:
    console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
    for part in parts:
        console.print(part, "")


def print_json(document: Any) -> None:
    sys.stdout.buffer.write(orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def table(content: tables.Table) -> Group:
    names = content.columns
    columns = (
        Column(name, justify="right" if name in tables.FIGURES else "left", overflow="fold") for name in names
    )
    grid = Table(
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        header_style="none",
    )
    for row in content.rows:
        grid.add_row(*(cell(name, row[name]) for name in names))
    return Group(Text(content.title, "bold"), grid, *(Text(note, "dim") for note in content.notes))


def fields(title: str, values: dict[str, str]) -> Group:
    grid = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for name, text in values.items():
        grid.add_row(Text(name), cell(name, text))
    return Group(Text(title, "bold"), grid)


def cell(column: str, text: str) -> Text:
    return Text(text, STYLES.get(text.partition(" ")[0], "") if column in ("state", "status") else "")
