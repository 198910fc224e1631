"""Numbers and dates as spreadsheets write them. Where a cell can be read in two ways, the others decide."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

import orjson

from streamfuse.errors import quoted


class AmbiguousError(Exception):
    def __init__(self, cell: str, cause: str) -> None:
        super().__init__(f"{quoted(cell)} {cause}")
        self.cell = cell


class Convention:
    """One of two ways to write something. A cell that only one of them can read proves that way."""

    def __init__(self, foresight: bool) -> None:
        """With `foresight` a later cell may decide an earlier one. A pipe has none."""
        self._foresight = foresight
        self.proven: set[str] = set()

    def read(self, cells: Iterable[str]) -> dict[str, Any]:
        """The value of each cell that is written in either way."""
        readable = {cell: readings for cell in dict.fromkeys(cells) if (readings := self.readings(cell))}
        if self._foresight:
            self.proven.update(*(readings for readings in readable.values() if len(readings) == 1))
        return {cell: self._choose(cell, readings) for cell, readings in readable.items()}

    def _choose(self, cell: str, readings: dict[str, Any]) -> Any:
        if len(readings) == 1:
            self.proven.update(readings)
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if len(self.proven) == 1:
            return readings[next(iter(self.proven))]
        return self.undecided(cell, readings)

    def readings(self, cell: str) -> dict[str, Any]:
        raise NotImplementedError

    def undecided(self, cell: str, readings: dict[str, Any]) -> Any:
        raise NotImplementedError


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{grouping} '’\xa0\u202f][0-9]{{3}})+"
    return re.compile(rf"([-+−]?)(?=[{mark}]?[0-9])({whole})?(?:[{mark}]([0-9]+))?([eE][-+]?[0-9]+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Numbers(Convention):
    """A decimal point or a decimal comma. A cell with a leading zero is a code, not a number."""

    def __init__(self, foresight: bool, mark: str | None, separator: str) -> None:
        super().__init__(foresight)
        self._marks = [mark] if mark else list(_NUMBERS)
        # Semicolons separate cells where commas are decimal, so only there is 1.234 in doubt.
        self._point_is_usual = mark == "." or (mark is None and separator != ";")

    def values(self, cells: list[str]) -> list[Any]:
        """Numbers, text, and None for an empty cell."""
        if self._point_is_usual and "," not in self.proven:
            with suppress(ValueError):
                plain = list(map(orjson.loads, cells))
                if set(map(type, plain)) <= {int, float}:
                    return plain
        numbers = self.read(cells) | {"": None}
        return [numbers.get(cell, cell) for cell in cells]

    def readings(self, cell: str) -> dict[str, Any]:
        found = {}
        for mark in self._marks:
            if match := _NUMBERS[mark].fullmatch(cell):
                sign, whole, fraction, exponent = match.groups("")
                digits = "".join(filter(str.isdigit, whole)) or "0"
                plain = (
                    ("-" if sign in ("-", "−") else "") + digits + (fraction and f".{fraction}") + exponent
                )
                with suppress(ValueError):
                    found[mark] = orjson.loads(plain)
        return found

    def undecided(self, cell: str, readings: dict[str, Any]) -> Any:
        if self._point_is_usual and "," not in cell and not self.proven:
            return readings["."]
        choice = "pass --map decimal_mark=. or --map decimal_mark=,"
        raise AmbiguousError(cell, f"may be {readings['.']} or {readings[',']}: {choice}")


_FIRST_DAY, _LAST_DAY = 32_874, 54_789
"""1990 and 2050, as spreadsheets count days."""
_DATE_AND_CLOCK = re.compile(r"(.*?)(?:(?:T|,? +)([0-9]{1,2}:[0-9]{2}.*))?", re.DOTALL)
_NUMERIC_DATES = [f"{{}}{mark}{{}}{mark}{year}" for mark in "/-" for year in ("%Y", "%y")]
_PLAIN_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *(day + date for day in ("", "%a ", "%A ") for date in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")),
]
_DATES = {
    "day": (*(date.format("%d", "%m") for date in _NUMERIC_DATES), *_PLAIN_DATES),
    "month": (*(date.format("%m", "%d") for date in _NUMERIC_DATES), *_PLAIN_DATES),
}
_CLOCKS = tuple(
    clock.format(seconds) + zone
    for zone in ("", "%z", " %z")
    for clock in ("%H:%M{}", "%I:%M{} %p", "%I:%M{}%p")
    for seconds in (":%S", "", ":%S.%f")
)


class Dates(Convention):
    """The day first or the month first."""

    def values(self, cells: list[str]) -> list[Any]:
        """Epoch numbers, ISO 8601, None for an empty cell, and any other text as it is."""
        with suppress(ValueError):
            numbers = list(map(orjson.loads, cells))
            # Eight digits may be a date, which the decoder can tell only from text.
            if set(map(type, numbers)) <= {int, float} and set(map(len, cells)) != {8}:
                if self._foresight and _FIRST_DAY <= min(numbers) <= max(numbers) < _LAST_DAY:
                    choice = "pass --map time_format=spreadsheet or --map time_format=epoch"
                    raise AmbiguousError(cells[0], f"may be a spreadsheet's day or epoch seconds: {choice}")
                return numbers
        with suppress(ValueError):
            if all(map(datetime.fromisoformat, cells)):
                return cells
        spelled = self.read(cells) | {"": None}
        return [spelled.get(cell, cell) for cell in cells]

    def readings(self, cell: str) -> dict[str, Any]:
        match = _DATE_AND_CLOCK.fullmatch(cell) if len(cell) < 64 else None
        if not match or not (clock := _clock(match[2] or "0:00")):
            return {}
        return {first: f"{date}T{clock}" for first, date in _dates(match[1]).items()}

    def undecided(self, cell: str, readings: dict[str, Any]) -> Any:
        day, month = readings["day"][:10], readings["month"][:10]
        choice = "say which, as in --map 'time_format=%d/%m/%Y %H:%M'"
        raise AmbiguousError(cell, f"may be {day} or {month}: {choice}")


@lru_cache(maxsize=1 << 12)
def _dates(text: str) -> dict[str, str]:
    found = {first: _parse(text.replace(",", ""), formats) for first, formats in _DATES.items()}
    return {first: moment.date().isoformat() for first, moment in found.items() if moment}


@lru_cache(maxsize=1 << 17)
def _clock(text: str) -> str | None:
    moment = _parse(re.sub(" (UTC|GMT)$", "Z", text), _CLOCKS)
    return moment.timetz().isoformat() if moment else None


def _parse(text: str, formats: Iterable[str]) -> datetime | None:
    for spelling in formats:
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    return None
