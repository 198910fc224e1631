"""Reports, known truths and source features from files and pipes. A bad line is named and left out."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamfuse.engine.records import Features, Refusal, Reports
from streamfuse.errors import UserError
from streamfuse.formats import checks
from streamfuse.formats.decode import Decoded, Decoder
from streamfuse.formats.layout import open_input
from streamfuse.formats.lines import is_pipe, name_of
from streamfuse.formats.mapping import FIELDS, STANDARD, Envelope
from streamfuse.formats.table_fields import TableFields, feature_documents, needed_columns
from streamfuse.formats.tables import Table
from streamfuse.logs import printable

log = logging.getLogger(__name__)

EXTENSIONS = (".gz", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt")
HOPELESS = 1_000
"""A file with this many bad lines before a good one is not what it was taken for."""


class FileReader:
    """In what it gives, `origins` are line numbers."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self.bad_lines = 0

    def reports(self, path: Path) -> Reports:
        return self.in_time_order(path).reports

    def truths(self, path: Path) -> Reports:
        return self.in_time_order(path, truths=True).reports

    def in_time_order(self, path: Path, truths: bool = False) -> Decoded:
        parts: list[Decoded] = []
        unnamed: list[Refusal] = []
        for part in self._parts(path, truths, whole=True):
            if part is not None:
                parts += [part] if len(part.reports) else []
                unnamed += part.rejections
            if parts:
                self.name_bad_lines(path, unnamed)
                unnamed = []
            elif len(unnamed) >= HOPELESS:
                break
        if unnamed:
            first, last = unnamed[0], unnamed[-1]
            cause = f"line {first.row}: {first.detail}"
            raise UserError(f"{name_of(path)} {cause}; and no line up to {last.row:,} is usable")
        if not parts:
            log.warning("%s is empty", name_of(path))
        whole = Decoded.joined(parts)
        seconds = np.asarray(whole.reports.time)
        return whole if (seconds[1:] >= seconds[:-1]).all() else whole.take(seconds.argsort(kind="stable"))

    def as_it_comes(self, path: Path) -> Iterator[Decoded | None]:
        """None says that the pipe has paused."""
        for part in self._parts(path, truths=False, whole=False):
            if part is not None:
                self.name_bad_lines(path, part.rejections)
            yield part

    def features(self, path: Path) -> dict[str, Features]:
        longest = self._decoder.limits.record_bytes
        found: dict[str, Features] = {}
        opened = open_input(path, longest, [["source"]])
        if isinstance(opened, Table):
            mapping = self._decoder.mapping_of(_topic(path))
            tables = filter(None, opened.rows(at_once=True))
            parts = [(rows.lines, feature_documents(opened, rows, mapping), rows.faults) for rows in tables]
        else:
            parts = []
            for numbers, lines in filter(None, _numbered(opened)):
                faults: checks.Faults = {}
                parts.append((list(numbers), checks.documents(lines, longest, faults), faults))
        for numbers, documents, faults in parts:
            features, rejections = self._decoder.checked_features(documents, faults)
            self.name_bad_lines(path, [bad._replace(row=numbers[bad.row]) for bad in rejections])
            found.update(features)
        return found

    def name_bad_lines(self, path: Path, rejections: Sequence[Refusal]) -> None:
        # Not through the log, which drops lines in a flood.
        self.bad_lines += len(rejections)
        for line, _, detail in rejections:
            print(printable(f"{name_of(path)} line {line}: {detail}"), file=sys.stderr)

    def _parts(self, path: Path, truths: bool, whole: bool) -> Iterator[Decoded | None]:
        decoder, topic = self._decoder, _topic(path)
        mapping = decoder.mapping_of(topic)
        # Fixed facts need no time.
        timeless = truths or decoder.fusion.defaults.static
        envelope = Envelope(timestamp=0.0 if timeless else None)
        mappings = [replace(mapping, source="source"), STANDARD] if truths else [mapping]
        optional = {"attribute", *["time"] * timeless, *["source"] * truths}
        opened = open_input(
            path, decoder.limits.record_bytes, [needed_columns(m, optional) for m in mappings]
        )
        if not isinstance(opened, Table):
            for batch in _numbered(opened):
                if batch is None:
                    yield None
                    continue
                decoded = decoder.reports(batch[1], time.time(), topic, lambda _: envelope, truths=truths)
                yield _by_line(decoded, *batch, path)
            return
        if truths and opened.header.lacks(needed_columns(mappings[0], optional)):
            mapping = replace(mapping, values={}, **{field: field for field in FIELDS})  # type: ignore[arg-type]
        picker = TableFields(opened, mapping, decoder.fusion, topic, whole)
        for rows in opened.rows(at_once=whole):
            if rows is None:
                yield None
                continue
            fields, known = picker.of(rows), picker.known(rows) if truths else None
            decoded = decoder.checked(
                fields, mapping, time.time(), rows.faults, lambda _: envelope, truths, known
            )
            yield _by_line(decoded, rows.lines, rows.cells, path)


def _topic(path: Path) -> str:
    name = name_of(path) if str(path) == "-" else path.name
    for extension in EXTENSIONS:
        name = name[: -len(extension)] if name.lower().endswith(extension) else name
    return name


def _numbered(batches: Iterator[list[bytes]]) -> Iterator[tuple[Sequence[int], list[bytes]] | None]:
    """Lines that are not blank, with their numbers."""
    first = 1
    for lines in batches:
        numbers: Sequence[int] = range(first, first := first + len(lines))
        if not lines:
            yield None
        elif any(map(bytes.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if not line.isspace()]
            yield numbers, [line for line in lines if not line.isspace()]
        else:
            yield numbers, lines


def _by_line(decoded: Decoded, numbers: Sequence[int], records: Sequence[Any], path: Path) -> Decoded:
    """A pipe cannot be read again, so its bad lines are given in full."""
    rejections = []
    for row, reason, detail in decoded.rejections:
        if reason != "size" and is_pipe(path):
            text = records[row]
            detail += f": {text.strip().decode(errors='replace') if isinstance(text, bytes) else text}"
        rejections.append(Refusal(numbers[row], reason, detail))
    lines = (
        decoded.origins + numbers.start
        if isinstance(numbers, range)
        else np.array(numbers, int)[decoded.origins]
    )
    return Decoded(decoded.reports, lines, rejections)
