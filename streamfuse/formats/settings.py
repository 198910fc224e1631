"""What a user may say about their input."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamfuse.engine.settings import Limits

ROOTS = ("$key", "$header", "$topic", "$item")


@dataclass(frozen=True)
class InputLimits(Limits):
    record_bytes: int = 1 << 20
    """Of a Kafka record's value, or of a line."""
    name_length: int = 512
    """Characters in the name of an entity, attribute, source or feature."""
    value_length: int = 1_024
    """Characters in a label."""
    features: int = 256
    """Features of one source."""
    future_seconds: float = 3_600.0
    """How far past the wall clock a time may be. Kafka allows its own timestamps as much."""


@dataclass(frozen=True)
class Constant:
    constant: str


Selector = str | tuple[str, ...] | Constant
"""A dotted path, the same as a list (for names that hold dots), or a constant. See `ROOTS` for others."""


@dataclass(frozen=True)
class Mapping:
    """Where the fields of a report are in the user's own messages."""

    topic: str = "*"
    """A topic or a shell-style pattern. A file's name, less its extensions, stands for its topic."""
    entity: Selector = "entity"
    attribute: Selector = "attribute"
    source: Selector = "source"
    value: Selector = "value"
    time: Selector = "time"
    values: dict[str, Selector] = field(default_factory=dict)
    """For several attributes in a record: where each one's value is. Replaces `attribute` and `value`."""
    each: Selector | None = None
    """A list in the record. Each of its items, `$item`, is mapped in turn."""
    time_format: str | None = None
    """A strptime pattern, "epoch", or "spreadsheet" for days since 1899."""
    time_zone: str = "UTC"
    """Of times that state none."""
    decimal_mark: Literal[".", ","] | None = None
    """In CSV. Told from the file if unset."""

    def __post_init__(self) -> None:
        selectors = (self.entity, self.attribute, self.source, self.value, self.time, *self.values.values())
        for selector in (*selectors, self.each):
            if selector in ("", ()):
                raise ValueError("a path may not be empty")
            if isinstance(selector, str) and selector[0] == "$" and selector.split(".")[0] not in ROOTS:
                raise ValueError(f"{selector} starts with none of {', '.join(ROOTS)}")
            if isinstance(selector, str) and selector.startswith("$item") and self.each in (None, selector):
                raise ValueError(f"{selector} needs `each` to name a list")
        if self.time_format not in (None, "epoch", "spreadsheet") and not _reads_dates(str(self.time_format)):
            raise ValueError(f"time_format {self.time_format!r} is no pattern such as %d/%m/%Y %H:%M")
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"time_zone {self.time_zone!r} is no zone such as Europe/Paris") from None


def _reads_dates(time_format: str) -> bool:
    example = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        return datetime.strptime(example.strftime(time_format), time_format).year == example.year
    except (ValueError, re.error):
        return False


@dataclass(frozen=True)
class Conversion:
    """Brings a source's numbers to the common unit: value × scale + offset."""

    source: str
    attribute: str | None = None
    """All of the source's attributes if unset."""
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if self.scale == 0:
            raise ValueError("scale may not be 0")
