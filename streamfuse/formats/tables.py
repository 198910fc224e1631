"""CSV and TSV: the header, and the rows below it."""

import csv
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamfuse.errors import UserError, quoted
from streamfuse.formats.checks import Faults

SEPARATORS = ",;\t|"


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


class Header(NamedTuple):
    separator: str
    names: list[str]

    @classmethod
    def candidates(cls, line: bytes) -> Iterator["Header"]:
        """The line as each separator would cut it."""
        text = line[: csv.field_size_limit()].decode(errors="replace").rstrip("\r\n")
        for separator in SEPARATORS:
            names = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            yield cls(separator, [name.strip() for name in names])

    def lacks(self, names: Iterable[str]) -> list[str]:
        present = set(map(folded, self.names))
        return [name for name in names if folded(name) not in present]


class Rows(NamedTuple):
    lines: list[int]
    """The line on which each row starts."""
    cells: list[list[str]]
    faults: Faults


class Table:
    def __init__(self, name: str, header: Header, header_line: int, batches: Iterator[list[bytes]]) -> None:
        """`batches` starts below the header."""
        self.name, self.header = name, header
        self._header_line = self._taken = header_line
        self._batches = batches
        self._width = max(place for place, column in enumerate(header.names) if column) + 1

    def column(self, rows: Rows, name: str) -> list[str] | None:
        places = [place for place, own in enumerate(self.header.names) if folded(own) == folded(name)]
        if len(places) > 1:
            raise UserError(f"{self.name} line {self._header_line}: two columns are named {quoted(name)}")
        return [cells[places[0]].strip() for cells in rows.cells] if places else None

    def rows(self, at_once: bool) -> Iterator[Rows | None]:
        """All rows at once, or as they come. None says that a pipe has paused."""
        rows = Rows([], [], {})
        for batch in self._batches:
            self._read(batch, rows)
            if not at_once:
                yield rows if batch else None
                rows = Rows([], [], {})
        if at_once:
            yield rows

    def _read(self, batch: list[bytes], rows: Rows) -> None:
        before = line = self._taken
        separator, names, width = self.header.separator, self.header.names, self._width
        reader = csv.reader(self._text(batch), delimiter=separator, skipinitialspace=True, strict=True)
        while batch and (line == before or line < self._taken):
            try:
                cells = next(reader)
                fault = None if len(cells) == width else self._misfit(cells)
            except csv.Error as error:
                if before + reader.line_num > line + 1:
                    raise UserError(f"{self.name} line {line + 1}: a quote is never closed") from None
                cells, fault = [str(error)], f"not CSV: {error}"
            if any(cells) and cells != names and (cells[0].strip() or "".join(cells).strip()):
                if fault:
                    rows.faults[len(rows.cells)] = ("format", fault)
                    cells += [""] * (width - len(cells))
                rows.lines.append(line + 1)
                rows.cells.append(cells)
            line = before + reader.line_num

    def _misfit(self, cells: list[str]) -> str | None:
        if len(cells) > self._width and not "".join(cells[self._width :]).strip():
            return None
        if self._width < len(cells) <= len(self.header.names):
            return None
        return f"the row has {len(cells)} cells and the header {self._width}"

    def _text(self, batch: list[bytes] | None) -> Iterator[str]:
        """Goes on into the next batch only if a quoted cell does."""
        while batch is not None:
            try:
                lines = list(map(bytes.decode, batch))
            except UnicodeDecodeError as error:
                line = self._taken + batch.index(error.object) + 1
                raise UserError(f"{self.name} line {line} is not UTF-8: save the file as UTF-8") from None
            self._taken += len(lines)
            yield from lines
            batch = next(self._batches, None)
