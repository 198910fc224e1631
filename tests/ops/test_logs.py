import io
import json
import logging

import pytest

from streamfuse import logs

log = logging.getLogger("streamfuse.test")


@pytest.fixture
def lines():
    """Sets logging up, and returns a function that gives the lines so far."""
    root, before = logging.getLogger(), logging.getLogger().handlers[:]

    def start(**settings):
        stream = io.StringIO()
        logs.set_up(logs.LogSettings(**settings), logging.StreamHandler(stream))
        return lambda: stream.getvalue().splitlines()

    yield start
    root.handlers = before
    logging.captureWarnings(False)
    for name in ("streamfuse", "kafka"):
        logging.getLogger(name).setLevel(logging.NOTSET)


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_name_cannot_forge_a_line_or_drive_the_terminal(lines, format):
    written = lines(format=format)
    log.warning("bad source %s", "Zürich\n2027 ERROR forged\x1b[2J\x9b\u202e\u2028\udc80")
    [line] = written()
    assert line.isprintable()
    assert "Zürich" in line and "forged" in line


@pytest.mark.parametrize("format", ["text", "json"])
def test_secrets_are_masked_in_messages_and_tracebacks(lines, format):
    written = lines(format=format)
    secret = logs.conceal("cor\\rect-horse")
    try:
        raise ValueError(f"refused {secret}")
    except ValueError:
        log.exception("with %s and %r", secret, {"password": secret})
    text = "\n".join(written())
    assert "rect-horse" not in text
    assert text.count(logs.MASK) == 3


def test_a_flood_is_cut_short_and_counted_but_hides_nothing_else(lines, monkeypatch):
    written = lines(format="json")

    def flood(count):
        for index in range(count):
            log.warning("bad record %d", index)

    flood(1000)
    log.error("something else")
    monkeypatch.setattr(logs, "PERIOD_SECONDS", 0)
    flood(1)
    entries = [json.loads(line) for line in written()]
    assert len(entries) == logs.BURST + 2
    assert (entries[-2]["level"], entries[-2]["message"]) == ("error", "something else")
    assert entries[-1]["suppressed"] == 1000 - logs.BURST


def test_kafka_python_never_logs_its_raw_requests(lines):
    written = lines(level="debug", clients=True)
    logging.getLogger("kafka.net").debug("raw request")
    logging.getLogger("kafka.net").info("connected")
    assert [line.split()[-1] for line in written()] == ["connected"]
