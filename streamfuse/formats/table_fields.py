"""The columns of a table as the fields of reports, or as source features."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from streamfuse.engine.settings import FusionSettings
from streamfuse.errors import UserError, quoted
from streamfuse.formats.checks import MISSING
from streamfuse.formats.mapping import KNOWN, Fields, Records, pick_fields, spelled
from streamfuse.formats.settings import Mapping, Selector
from streamfuse.formats.spellings import AmbiguousError, Dates, Numbers
from streamfuse.formats.tables import Rows, Table, folded

log = logging.getLogger(__name__)


def column_name(selector: Selector) -> str | None:
    """None for a selector that points outside the row."""
    in_row = isinstance(selector, tuple) or (isinstance(selector, str) and not selector.startswith("$"))
    return spelled(selector) if in_row else None


def needed_columns(mapping: Mapping, optional: set[str]) -> list[str]:
    """A field in `optional` is needed all the same if the user said where it is."""
    fields = ["entity", "source", "time", *(() if mapping.values else ("attribute", "value"))]
    selectors = [
        own for field in fields if (own := getattr(mapping, field)) != field or field not in optional
    ]
    return [name for name in map(column_name, (*selectors, *mapping.values.values())) if name]


class TableFields:
    def __init__(
        self, table: Table, mapping: Mapping, fusion: FusionSettings, topic: str, whole: bool
    ) -> None:
        self._table, self._fusion, self._topic = table, fusion, topic
        self._mapping = replace(mapping, each=None)
        self._numbers = Numbers(whole, mapping.decimal_mark, table.header.separator)
        self._dates = Dates(whole)
        used = {*map(folded, needed_columns(mapping, set())), "", KNOWN}
        if unused := [name for name in table.header.names if folded(name) not in used]:
            log.info("%s: columns not used: %s", table.name, ", ".join(map(quoted, unused[:20])))

    def of(self, rows: Rows) -> Fields:
        def column(selector: Selector) -> list[Any]:
            if (name := column_name(selector)) is None:
                return Records.of([{}] * len(rows.cells), self._topic).column(selector)
            return self._table.column(rows, name) or [MISSING] * len(rows.cells)

        fields = pick_fields(range(len(rows.cells)), column, self._mapping, {})
        if self._mapping.values:
            # A wide table leaves a cell empty where there is no reading, which is not a withdrawal.
            fields = Fields.of(
                [row for row in zip(*fields, strict=True) if row[4] != "" or row[0] in rows.faults]
            )
        with _placed(self._table, rows):
            return fields._replace(value=self._values(fields), time=self._times(fields.time))

    def known(self, rows: Rows) -> dict[int, Any]:
        """By row, when each truth came to be known."""
        with _placed(self._table, rows):
            return dict(enumerate(self._times(self._table.column(rows, KNOWN) or [])))

    def _times(self, cells: list[Any]) -> list[Any]:
        if set(map(type, cells)) != {str}:
            return cells
        return [cell or None for cell in cells] if self._mapping.time_format else self._dates.values(cells)

    def _values(self, fields: Fields) -> list[Any]:
        if set(map(type, fields.value)) != {str}:
            return fields.value
        kinds = {
            name: self._fusion.of(name if name is not MISSING else "").kind for name in set(fields.attribute)
        }
        if "label" not in kinds.values():
            return self._numbers.values(fields.value)
        cells = [
            (kinds[name] == "label", cell) for name, cell in zip(fields.attribute, fields.value, strict=True)
        ]
        numbers = iter(self._numbers.values([cell for is_label, cell in cells if not is_label]))
        return [(cell or None) if is_label else next(numbers) for is_label, cell in cells]


def feature_documents(table: Table, rows: Rows, mapping: Mapping) -> list[dict[str, Any]]:
    """Each column but `source` is a feature."""
    numbers = Numbers(True, mapping.decimal_mark, table.header.separator)
    names = [name for name in table.header.names if folded(name) not in ("source", "")]
    with _placed(table, rows):
        columns = {name: numbers.values(table.column(rows, name) or []) for name in names}
    return [
        {"source": source, "features": {name: column[row] for name, column in columns.items()}}
        for row, source in enumerate(table.column(rows, "source") or ())
    ]


@contextmanager
def _placed(table: Table, rows: Rows) -> Iterator[None]:
    try:
        yield
    except AmbiguousError as error:
        numbered = zip(rows.lines, rows.cells, strict=True)
        line = next((line for line, cells in numbered if error.cell in map(str.strip, cells)), rows.lines[0])
        raise UserError(f"{table.name} line {line}: {error}") from None
