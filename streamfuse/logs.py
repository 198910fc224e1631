"""Logs on standard error: readable or JSON, rate-limited, with secrets masked and users' text inert."""

import logging
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import orjson

MASK = "**********"
BURST = 20
"""Lines that one logging call may write in a period. A flood of bad records must not fill a disk."""
PERIOD_SECONDS = 60.0

_secrets: set[str] = set()


@dataclass(frozen=True)
class LogSettings:
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"
    clients: bool = False
    """Let the Kafka clients log at `level` too. They repeat what streamfuse says, at length."""


def set_up(settings: LogSettings | None = None, handler: logging.Handler | None = None) -> None:
    settings = settings or LogSettings()
    handler = handler or logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.format == "json" else TextFormatter())
    handler.addFilter(RateLimit())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    logging.getLogger("streamfuse").setLevel(level)
    # Never below INFO: at DEBUG kafka-python prints raw requests, SASL exchanges among them.
    logging.getLogger("kafka").setLevel(max(level, logging.INFO) if settings.clients else logging.CRITICAL)


def conceal(secret: str) -> str:
    """Mask this text in every later log line, and return it."""
    if secret:
        _secrets.add(secret)
    return secret


def forget(secret: str) -> None:
    """For a token that was replaced, so that they do not pile up."""
    _secrets.discard(secret)


def masked(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text


def printable(text: str) -> str:
    """Spell out what a terminal would obey: escape sequences, line breaks and direction overrides."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class RateLimit(logging.Filter):
    """Passes a burst a period from each place in the code. The next line says how many were dropped."""

    def __init__(self) -> None:
        super().__init__()
        self._periods: dict[tuple[str, int], tuple[float, int]] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        place = (record.pathname, record.lineno)
        with self._lock:
            start, count = self._periods.get(place, (record.created, 0))
            if not 0 <= record.created - start < PERIOD_SECONDS:
                record.suppressed = max(0, count - BURST)
                start, count = record.created, 0
            self._periods[place] = (start, count + 1)
        return count < BURST


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_timestamp(record)} {record.levelname:<7} {printable(masked(record.getMessage()))}"
        if suppressed := getattr(record, "suppressed", 0):
            line += f" ({suppressed} more like this were not logged)"
        if record.exc_info:
            trace = masked(self.formatException(record.exc_info))
            line += "".join(f"\n    {printable(part)}" for part in trace.split("\n"))
        return line


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, str | int] = {
            "time": _timestamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": printable(masked(record.getMessage())),
        }
        if suppressed := getattr(record, "suppressed", 0):
            fields["suppressed"] = suppressed
        if record.exc_info:
            trace = masked(self.formatException(record.exc_info))
            fields["exception"] = "\n".join(map(printable, trace.split("\n")))
        return orjson.dumps(fields).decode()


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
