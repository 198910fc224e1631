"""Times as users write them, to epoch seconds."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, cast
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamfuse.errors import quoted
from streamfuse.formats.checks import MISSING, BadRecordError, Faults, check_column
from streamfuse.formats.settings import Mapping

EARLIEST = -62_135_596_800.0
LATEST = 253_402_300_799.0
"""RFC 3339 has the years 1 to 9999."""

# 1e11 s is the year 5138, and 1e11 ms is 1973.
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])
_PER_SECOND = np.array([1.0, 1e3, 1e6, 1e9])
_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_EPOCH_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")


class Seconds(float):
    """A time that is already in epoch seconds, such as a record's timestamp."""


def times(column: list[Any], mapping: Mapping, faults: Faults) -> NDArray[np.float64]:
    zone = ZoneInfo(mapping.time_zone)
    types = set(map(type, column))
    if types <= {Seconds}:
        return np.array(column, dtype=np.float64)
    if types <= {int, float} and not mapping.time_format:
        return np.asarray(_in_seconds(np.array(column, dtype=np.float64)))

    def at_once(cells: list[Any]) -> list[float] | None:
        if mapping.time_format:
            return None
        if set(map(type, cells)) <= {int, float}:
            return list(times(cells, mapping, faults).tolist())
        moments = list(map(datetime.fromisoformat, cells))
        if all(map(attrgetter("tzinfo"), moments)):
            return list(map(datetime.timestamp, moments))
        # Some epoch numbers would pass for dates without dashes.
        return [_timestamp(each, zone) for each in moments] if all("-" in cell for cell in cells) else None

    seconds = check_column(column, lambda cell: _time(cell, mapping.time_format, zone), faults, 0.0, at_once)
    return np.array(seconds)


def _in_seconds(epoch: Any) -> Any:
    return epoch / _PER_SECOND[_UNIT_BOUNDS.searchsorted(abs(epoch), side="right")]


def _time(cell: Any, spelling: str | None, zone: ZoneInfo) -> float:
    if isinstance(cell, Seconds):
        return cell
    if cell is MISSING or cell is None or cell == "":
        raise BadRecordError("time", "time is missing")
    if type(cell) in (str, int, float):
        text = str(cell).strip()
        if spelling and spelling != "epoch":
            with suppress(ValueError, OverflowError):
                return _timestamp(_as_spelled(text, spelling), zone)
        is_date = spelling != "epoch" and (
            (type(cell) is str and _COMPACT_DATE.fullmatch(text))
            or (spelling and _has_digits_of(text, spelling))
        )
        if _EPOCH_NUMBER.fullmatch(text) and not is_date:
            return float(_in_seconds(float(text)))
        with suppress(ValueError):
            return _timestamp(datetime.fromisoformat(text.upper().removesuffix(" UTC")), zone)
    expected = f"does not fit {spelling}" if spelling else "is neither ISO 8601 nor an epoch number"
    raise BadRecordError("time", f"time {quoted(cell)} {expected} (see time_format)")


def _has_digits_of(text: str, spelling: str) -> bool:
    """Under %Y%m%d, 20261302 is a wrong date and no epoch number."""
    example = _EPOCH.strftime(spelling)
    return example.isdecimal() and len(example) == len(text)


def _as_spelled(text: str, spelling: str) -> datetime:
    if spelling != "spreadsheet":
        return datetime.strptime(text, spelling)
    days = float(text.replace(",", "."))
    return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(days * 86_400_000))


def _timestamp(moment: datetime, zone: ZoneInfo) -> float:
    return (
        moment.timestamp()
        if moment.tzinfo
        else (moment - _EPOCH - cast(timedelta, zone.utcoffset(moment))).total_seconds()
    )
