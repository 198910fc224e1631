import io
import re
import sys

import pytest
from rich.console import Console

from streamfuse.cli.demo import feeds, view
from streamfuse.cli.demo.chart import chart
from streamfuse.cli.demo.scores import Scores
from streamfuse.daemon.clients.embedded import embedded_broker
from streamfuse.errors import UserError


def test_the_demo_fuses_and_rates_through_its_embedded_broker(streamfuse):
    """The brokers and the name of a user's real deployment must not draw simulated reports."""
    ended = streamfuse("demo", "--duration", 4, http__port=0, brokers="unused.invalid:9092", name="real")
    assert (ended.returncode, "WARNING" in ended.stderr) == (0, False), ended.stderr
    assert re.search(r"kcat -P -b 127.0.0.1:\d+ -t streamfuse.reports", ended.stdout)
    assert re.search(r"^quick .* \(0.15\)", ended.stdout, re.MULTILINE)
    assert re.search(r"Recent mean error: streamfuse 0\.\d+, median 0\.\d+\n$", ended.stdout)


def test_feeds_go_on_past_a_round_and_never_report_early(monkeypatch):
    monkeypatch.setattr(feeds, "ROUND_SECONDS", 30.0)
    playing = feeds.Feeds(0.0, seed=1)
    for now in range(10, 100, 10):
        before = dict(playing.truth)
        times = [report.time for report in playing.due(now)]
        assert all(abs(playing.truth[entity] - value) < 20 for entity, value in before.items())
        assert times == sorted(times) and now - 10 < times[0] and times[-1] <= now


def played(seconds):
    """Scores of a daemon that is always off by a quarter."""
    scores = Scores(feeds.Feeds(0.0, seed=0))
    for step in range(10 * seconds):
        list(scores.feeds.due(step / 10))
        for entity in scores.feeds.latest:
            scores.take_fused({"entity": entity, "value": scores.feeds.truth[entity] + 0.25})
        scores.sample()
    for source in feeds.SOURCES:
        figures = {"noise": 10.0, "lag_seconds": 10.0, "miss_rate": 1.0, "reliability": 1.0}
        scores.take_rating({"source": source.name, "state": "silent", **figures})
    return scores


def test_errors_are_means_over_time_and_entities():
    assert played(2).errors[0] == pytest.approx(0.25)


@pytest.mark.parametrize("seconds", [0, 3])
@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60)])
def test_a_frame_fits_the_terminal_and_shows_a_guest_as_text(seconds, width, height):
    scores = played(seconds)
    scores.take_fused({"entity": "[/]\x1b[2J", "value": "on", "status": "ok"})
    console = Console(file=io.StringIO(), width=width, height=height)
    addresses = view.Addresses("127.0.0.1:40000", "streamfuse.reports", "http://127.0.0.1:9480")
    console.print(view.frame(scores, addresses, seconds, ["rejected " * 40], console.size))
    lines = console.file.getvalue().splitlines()
    assert len(lines) <= height
    assert lines[-2] == "Yours: [/]\\x1b[2J is on (ok)"


def test_a_figure_without_evidence_is_a_dash():
    scores, console = played(1), Console(file=io.StringIO(), width=80)
    unknown = dict.fromkeys(("noise", "lag_seconds", "miss_rate", "reliability"))
    scores.take_rating({"source": "quick", "state": "new", **unknown})
    console.print(view.sources(scores))
    assert re.search(r"^quick .*(–.*){4}new", console.file.getvalue(), re.MULTILINE)


def test_a_step_is_drawn_as_one_joined_line():
    assert chart({"": [0, 0, 1, 1]}, 0, 1, width=2, height=1).plain == "⣀⡏"


def test_without_the_fast_extra_the_demo_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(UserError, match=r"`fast` extra.*--brokers"), embedded_broker():
        pass
