"""Records to columns of reports. No bytes raise: a bad record comes back as a rejection."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.engine.records import ALWAYS, Features, Refusal, Reports, Value
from streamfuse.engine.settings import FusionSettings
from streamfuse.errors import quoted
from streamfuse.formats import checks
from streamfuse.formats.checks import MISSING, BadRecordError, Faults
from streamfuse.formats.mapping import (
    FIELDS,
    KNOWN,
    STANDARD,
    Envelope,
    Envelopes,
    Fields,
    Records,
    no_envelope,
    spelled,
)
from streamfuse.formats.settings import Conversion, InputLimits, Mapping
from streamfuse.formats.times import EARLIEST, Seconds, times

__all__ = ["Decoded", "Decoder", "Envelope"]


@dataclass(slots=True)
class Decoded:
    reports: Reports
    origins: NDArray[np.int64]
    """For each report, the index of its record. A mapped record may hold several."""
    rejections: list[Refusal]
    """One for each bad record, whose index is the `row`. Such a record gives no report."""

    @classmethod
    def joined(cls, parts: Sequence["Decoded"]) -> "Decoded":
        """The parts' reports and origins, end to end."""

        def column(name: str) -> list[Any]:
            return reduce(iadd, (getattr(part.reports, name) for part in parts), [])

        time = np.concatenate([np.empty(0), *(part.reports.time for part in parts)])
        reports = Reports(column("entity"), column("source"), column("value"), time, column("attribute"))
        if any(part.reports.known is not None for part in parts):
            reports.known = np.concatenate(
                [
                    np.full(len(part.reports), np.nan) if part.reports.known is None else part.reports.known
                    for part in parts
                ]
            )
        return cls(reports, np.concatenate([np.empty(0, np.int64), *(part.origins for part in parts)]), [])

    def refused(self, refusals: Iterable[Refusal]) -> list[Refusal]:
        """The engine's refusals of these reports, as one rejection for each record."""
        faults: Faults = {}
        for row, reason, detail in refusals:
            faults.setdefault(int(self.origins[row]), (reason, detail))
        return _rejections(faults)

    def take(self, rows: NDArray[np.intp] | slice) -> "Decoded":
        whole = self.reports
        columns: list[Any] = [whole.entity, whole.source, whole.value, whole.attribute]
        if isinstance(rows, slice):
            entity, source, value, attribute = (column[rows] for column in columns)
        else:
            picks = rows.tolist()
            entity, source, value, attribute = ([column[row] for row in picks] for column in columns)
        known = None if whole.known is None else whole.known[rows]
        part = Reports(entity, source, value, np.asarray(whole.time)[rows], attribute, known)
        return Decoded(part, self.origins[rows], self.rejections)


class Decoder:
    """Works a column at a time, and looks at single cells only in a column that is not plainly right."""

    def __init__(
        self,
        fusion: FusionSettings | None = None,
        limits: InputLimits | None = None,
        mappings: Sequence[Mapping] = (),
        conversions: Sequence[Conversion] = (),
    ) -> None:
        self.fusion = fusion or FusionSettings()
        self.limits = limits or InputLimits()
        self._mappings = mappings
        self._conversions = {(each.source, each.attribute): each for each in conversions}

    def mapping_of(self, topic: str) -> Mapping:
        return next((mapping for mapping in self._mappings if fnmatchcase(topic, mapping.topic)), STANDARD)

    def reports(
        self,
        payloads: Sequence[bytes | None],
        now: float,
        topic: str = "",
        envelope: Envelopes | None = None,
        *,
        truths: bool = False,
    ) -> Decoded:
        """Decode records of one topic. `now` is the wall clock."""
        faults: Faults = {}
        documents = checks.documents(payloads, self.limits.record_bytes, faults)
        mapping, envelope = self.mapping_of(topic), envelope or no_envelope
        records = Records.of(documents, topic, envelope).without(faults)
        fields = records.truths(mapping, faults) if truths else records.reports(mapping, faults)
        known = dict(zip(records.origins, records.column(KNOWN), strict=True)) if truths else None
        return self.checked(fields, mapping, now, faults, envelope, truths, known)

    def truths(
        self, payloads: Sequence[bytes | None], now: float, topic: str = "", envelope: Envelopes | None = None
    ) -> Decoded:
        return self.reports(payloads, now, topic, envelope, truths=True)

    def features(self, payloads: Sequence[bytes | None]) -> tuple[list[tuple[str, Features]], list[Refusal]]:
        faults: Faults = {}
        return self.checked_features(checks.documents(payloads, self.limits.record_bytes, faults), faults)

    def checked_features(
        self, documents: list[dict[str, Any]], faults: Faults
    ) -> tuple[list[tuple[str, Features]], list[Refusal]]:
        found = checks.check_column(documents, self._source_features, faults, None)
        return [each for row, each in enumerate(found) if each and row not in faults], _rejections(faults)

    def checked(
        self,
        fields: Fields,
        mapping: Mapping,
        now: float,
        faults: Faults,
        envelope: Envelopes = no_envelope,
        truths: bool = False,
        known: dict[int, Any] | None = None,
    ) -> Decoded:
        """`faults` holds the records that are already found bad. `known` has that field, by record."""
        bad: Faults = {}
        count, longest = len(fields.origins), self.limits.name_length
        entity = checks.names(fields.entity, "entity", longest, bad)
        source: Sequence[str | None]
        source = [None] * count if truths else checks.names(fields.source, "source", longest, bad)
        attribute = checks.names(fields.attribute, "attribute", longest, bad)
        value = checks.values(fields.value, self.limits.value_length, bad)
        if self._conversions:
            value = self._in_common_units(source, attribute, value, bad)
        time = self._times(fields, mapping, now, envelope, truths, bad)
        known_times = (
            _known_times([known[at] for at in fields.origins], time, mapping, bad) if known else None
        )

        for row, (reason, detail) in sorted(bad.items()):
            if reason in FIELDS and (selector := getattr(mapping, reason)) != reason:
                detail += f" (mapped from {spelled(selector)})"
            faults.setdefault(fields.origins[row], (reason, detail))
        origins = np.arange(count) if fields.origins == range(count) else np.array(fields.origins, int)
        decoded = Decoded(
            Reports(entity, source, value, time, attribute, known_times), origins, _rejections(faults)
        )
        if faults and (of_bad_records := np.isin(origins, list(faults))).any():
            return decoded.take(np.flatnonzero(~of_bad_records))
        return decoded

    def _times(
        self, fields: Fields, mapping: Mapping, now: float, envelope: Envelopes, truths: bool, bad: Faults
    ) -> NDArray[np.float64]:
        def default(origin: int) -> Any:
            stamp = ALWAYS if truths else envelope(origin).timestamp
            return MISSING if stamp is None else Seconds(stamp)

        column = fields.time
        if not {object, type(None)}.isdisjoint(map(type, column)):
            cells = zip(fields.origins, column, strict=True)
            column = [default(at) if cell is MISSING or cell is None else cell for at, cell in cells]
        seconds = times(column, mapping, bad)
        horizon = now + self.limits.future_seconds
        for row in np.flatnonzero((seconds > horizon) | (seconds < EARLIEST)).tolist():
            if seconds[row] > horizon:
                ahead = f"over {self.limits.future_seconds:,g} s past the clock (limits.future_seconds)"
                bad.setdefault(row, ("future", f"time {quoted(column[row])} is {ahead}"))
            elif not isinstance(column[row], Seconds):
                bad.setdefault(row, ("time", f"time {quoted(column[row])} is before the year 1"))
        return seconds

    def _in_common_units(
        self, source: Sequence[Any], attribute: list[str], value: list[Value], bad: Faults
    ) -> list[Value]:
        converted, value = {name for name, _ in self._conversions}, list(value)
        for row in [row for row, name in enumerate(source) if name in converted]:
            try:
                value[row] = self._converted(source[row], attribute[row], value[row])
            except OverflowError:
                bad.setdefault(row, ("value", f"value {quoted(value[row])} is too large once scaled"))
        return value

    def _converted(self, source: str, attribute: str, value: Value) -> Value:
        conversion = self._conversions.get((source, attribute)) or self._conversions.get((source, None))
        if conversion is None or value is None or isinstance(value, bool):
            return value
        settings = self.fusion.of(attribute)
        try:
            number = float(value)
        except ValueError:
            return value
        markers = settings.null_markers
        if (
            settings.kind == "label"
            or not math.isfinite(number)
            or number in markers
            or str(value) in markers
        ):
            return value
        if isinstance(value, str):
            with suppress(ValueError):
                value = int(value)
        if isinstance(value, int) and conversion.scale % 1 == conversion.offset % 1 == 0:
            exact = value * int(conversion.scale) + int(conversion.offset)
            if -(2**63) <= exact < 2**64:
                return exact
        # Fifteen digits drop the rounding error, so that equal readings in two units agree exactly.
        converted = float(f"{number * conversion.scale + conversion.offset:.15g}")
        if not math.isfinite(converted):
            raise OverflowError
        return converted

    def _source_features(self, document: dict[str, Any]) -> tuple[str, Features]:
        limits = self.limits
        source = checks.name(document.get("source", MISSING), "source", limits.name_length)
        given = document.get("features")
        if type(given) is not dict:
            raise BadRecordError("features", f"features must be an object, not {quoted(given)}")
        if len(given) > limits.features:
            raise BadRecordError("features", f"there are over {limits.features:,} features (limits.features)")
        for name, value in given.items():
            try:
                checks.name(name, "name", limits.name_length)
                checks.value(value, limits.value_length)
            except BadRecordError as fault:
                raise BadRecordError("features", f"feature {quoted(name)}: {fault.detail}") from None
        return source, {name: value for name, value in given.items() if value is not None}


def _known_times(
    cells: list[Any], time: NDArray[np.float64], mapping: Mapping, bad: Faults
) -> NDArray[np.float64] | None:
    rows = [row for row, cell in enumerate(cells) if cell is not MISSING and cell not in (None, "")]
    if not rows:
        return None
    known, faults = np.full(len(cells), np.nan), Faults()
    known[rows] = times([cells[row] for row in rows], mapping, faults)
    for place, row in enumerate(rows):
        if place in faults:
            bad.setdefault(row, ("known", f"{KNOWN}: {faults[place][1]}"))
        elif known[row] < time[row]:
            bad.setdefault(row, ("known", f"{KNOWN} {quoted(cells[row])} is before the truth's own time"))
    return known


def _rejections(faults: Faults) -> list[Refusal]:
    return [Refusal(row, *fault) for row, fault in sorted(faults.items())]
