"""The server and the commands that ask it, around a real engine on its own thread."""

import json
import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from email.message import Message
from html import unescape
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from streamfuse import AttributeSettings, Fuser, FusionSettings
from streamfuse.analysis.simulate import SourceProfile, simulate
from streamfuse.daemon.http import access, engine_metrics, routes, server, tables, timeline
from streamfuse.daemon.http.settings import HttpSettings

ENTITY = """<img src=x onerror="document.title='ran'">'&[bold]/?#\x1b[2J"""
SOURCE = "</title></svg><script>document.title='ran'</script>[/]"
LABEL = "<h1>open</h1>"


@pytest.fixture(scope="module")
def fuser():
    fuser = Fuser(FusionSettings(attributes={"born": AttributeSettings(static=True)}))
    profiles = [
        SourceProfile(name, noise, 5, 0.1) for name, noise in ((SOURCE, 0.1), ("fair", 0.3), ("poor", 1))
    ]
    feeds = simulate(10, profiles, 60, attribute="height").reports
    feeds.entity = [ENTITY if entity == "entity-0" else entity for entity in feeds.entity]
    for source in profiles:
        fuser.set_features(source.name, {"<b>paid": source.noise < 0.5})
    fuser.ingest(feeds)
    for source, label in ((SOURCE, LABEL), ("fair", LABEL), ("poor", "shut")):
        fuser.report(ENTITY, source, label, fuser.newest_time, "door")
    fuser.report("huge", "fair", 9e29, fuser.newest_time, "height")
    fuser.report("tiny", "fair", 1e-320, fuser.newest_time, "height")
    fuser.report("zero", "fair", 0, fuser.newest_time, "height")
    fuser.report("withdrawn", "fair", 1.5, fuser.newest_time, "height")
    fuser.report("withdrawn", "fair", None, fuser.newest_time + 1, "height")
    for source, value in (("fair", 2**63 - 1), ("poor", 2**63 - 1), ("wild", 5)):
        fuser.report("serial", source, value, fuser.newest_time, "height")
    fuser.report("alone", "novice", 1.5, fuser.newest_time, "width")
    fuser.report("fact", "fair", "Paris", fuser.newest_time, "born")
    fuser.truth("fact", "Lyon", attribute="born")
    fuser.revisit()
    return fuser


@contextmanager
def serving(fuser, **settings):
    stop = threading.Event()

    def loop():
        while not stop.wait(0.005):
            monitor.answer(fuser)

    with server.Monitor(HttpSettings(port=0, **settings)) as monitor:
        monitor.waiting_for = None
        (thread := threading.Thread(target=loop)).start()
        try:
            yield monitor
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def monitor(fuser):
    with serving(fuser) as monitor:
        yield monitor


def get(monitor, path, headers=(), **query):
    connection = HTTPConnection(monitor.url.removeprefix("http://"))
    connection.request("GET", f"{path}?{urlencode(query)}", headers=dict(headers))
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def test_probes_tell_waiting_from_stalled(monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(engine_metrics, "PATIENCE_SECONDS", 0.01)
    with server.Monitor(HttpSettings(port=0)) as monitor:
        monitor.waiting_for = "restoring state"
        assert get(monitor, "/readyz") == (503, "restoring state\n")
        assert get(monitor, "/api/sources") == (503, "no answer yet (restoring state): try again\n")
        assert "streamfuse_ready 0.0" in get(monitor, "/metrics")[1]
        assert get(monitor, "/healthz")[0] == 200
        monitor.waiting_for = None
        assert get(monitor, "/readyz")[0] == 200
        monkeypatch.setattr(server, "STALLED_SECONDS", 0)
        assert get(monitor, "/healthz")[0] == 503


def test_a_second_instance_finds_a_port_unless_it_was_given_one(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "DEFAULT_PORT", port := taken.getsockname()[1])
        with server.Monitor(HttpSettings()) as monitor:
            assert get(monitor, "/healthz")[0] == 200
        with pytest.raises(OSError, match=f"port {port}"), server.Monitor(HttpSettings(port=port)):
            pass


@pytest.mark.parametrize(
    ("client", "local", "host", "settings", "allowed"),
    [
        ("127.0.0.1", "127.0.0.1", "localhost:9480", {}, True),
        ("::1", "::1", "[::1]:9480", {}, True),
        ("::ffff:127.0.0.1", "::ffff:127.0.0.1", "127.0.0.1", {}, True),
        ("192.0.2.7", "192.0.2.1", "localhost", {"host": "0.0.0.0"}, False),
        ("127.0.0.6", "192.0.2.1", "localhost", {"host": "0.0.0.0"}, False),  # a service mesh's sidecar
        ("192.0.2.7", "192.0.2.1", "192.0.2.1:9480", {"expose_entities": True}, True),
        ("192.0.2.7", "192.0.2.1", "fuse.example", {"expose_entities": True}, False),
        (
            "192.0.2.7",
            "192.0.2.1",
            "fuse.example",
            {"expose_entities": True, "allowed_hosts": ["Fuse.example"]},
            True,
        ),
        ("127.0.0.1", "127.0.0.1", "localhost.example", {}, False),
        ("127.0.0.1", "127.0.0.1", "[", {}, False),
    ],
)
def test_who_may_see_entities(client, local, host, settings, allowed):
    headers = Message()
    headers["Host"] = host
    assert (access.refusal(HttpSettings(**settings), client, local, headers) is None) == allowed


@pytest.mark.parametrize("headers", [{"Host": "other.example"}, {"X-Forwarded-For": "192.0.2.7"}])
def test_a_refused_visitor_gets_only_metrics_and_probes(monitor, headers):
    for path in ("/", "/api/sources", "/api/explain"):
        assert get(monitor, path, headers, entity="entity-1")[0] == 403
    assert [get(monitor, path, headers)[0] for path in ("/", "/metrics", "/healthz", "/readyz")] == [
        403,
        200,
        200,
        200,
    ]


def test_series_by_source_are_capped(fuser):
    with serving(fuser, max_rated_sources=2) as monitor:
        text = get(monitor, "/metrics")[1]
    assert len(re.findall(r"^streamfuse_source_reliability_ratio\{", text, re.MULTILINE)) == 2
    assert "entity-" not in text


@pytest.mark.parametrize("entity", ["huge", "tiny", "zero", "withdrawn", "fact", "serial"])
def test_odd_windows_are_shown(monitor, entity):
    status, page = get(monitor, "/", entity=entity)
    assert status == 200 and f"<h1>{entity} / " in page
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_bad_questions_are_named(monitor):
    assert get(monitor, "/api/sources", limit="-1") == (400, "limit must be a whole number below a billion\n")
    assert get(monitor, "/api/explain")[0] == 400
    assert get(monitor, "/", entity="<b>")[0] == 404


def test_sources_ranks_them_and_names_the_learner(monitor, streamfuse):
    shown = streamfuse("sources", "--url", monitor.url, "--attribute", "height").stdout
    assert SOURCE in shown and shown.index("\nfair ") < shown.index("\npoor ")
    assert "Learner: EM" in shown and "<b>paid" in shown and "door" not in shown


def test_explain_shows_each_attribute_with_names_as_text(monitor, streamfuse, fuser):
    shown = streamfuse("explain", ENTITY, http__port=monitor.url.rsplit(":")[-1]).stdout
    spelled = ENTITY.replace("\x1b", "\\x1b")
    assert f"{spelled} / height" in shown and f"{spelled} / door" in shown
    assert SOURCE in shown and LABEL in shown and "\x1b" not in shown
    [window] = json.loads(streamfuse("explain", "entity-1", "--json", "--url", monitor.url).stdout)
    assert window["reports"] == [report._asdict() for report in fuser.explain("entity-1", "height").reports]


def test_explain_accounts_for_every_source(monitor, streamfuse):
    [window] = json.loads(get(monitor, "/api/explain", entity="serial")[1])
    assert {each["source"]: each["reason"] for each in window["sources"]} == {
        "fair": None,
        "poor": None,
        "wild": "outlier",
    }
    assert sum(each["weight"] for each in window["sources"]) == pytest.approx(1, abs=0.01)
    for shown in (
        streamfuse("explain", "serial", "--url", monitor.url).stdout,
        get(monitor, "/", entity="serial")[1],
    ):
        assert "outlier (too far from the others)" in shown and str(2**63 - 1) in shown


def test_a_report_without_weight_is_not_behind_the_value():
    window = {
        "updates": [{"time": 1.0, "value": 4.0, "belief": 1.0}],
        "reports": [{"source": name, "time": 1.0, "value": 4.0, "update": 0} for name in ("used", "trial")],
        "sources": [{"source": "used", "reason": None}, {"source": "trial", "reason": "shadow"}],
    }
    rows = tables.window(window).rows
    assert [(row["true value"], row["source"]) for row in rows] == [("4", "used"), ("", "trial")]
    assert rows[1]["update at"] == "(behind none)"


def test_a_source_that_stopped_long_ago_does_not_stretch_the_timeline():
    window = {
        "fused": {"low": 3.0},
        "updates": [{"time": 9_000.0, "value": 4.0, "belief": 1.0}],
        "reports": [
            {"source": "gone", "time": 1.0, "value": 4.0, "update": None},
            {"source": "used", "time": 9_060.0, "value": 4.0, "update": 0},
        ],
        "sources": [{"source": "used", "reason": None}, {"source": "gone", "reason": "silent"}],
    }
    assert timeline.draw(window).time_ticks[0][1] == "02:30:00"


def test_a_source_without_evidence_has_no_figures(monitor, streamfuse):
    [rating] = json.loads(get(monitor, "/api/sources", attribute="width")[1])["ratings"]
    assert rating["reliability"] is rating["miss_rate"] is None
    shown = streamfuse("sources", "--url", monitor.url, "--attribute", "width").stdout
    assert re.search(r"novice +– +– +– ", shown)
    metrics = get(monitor, "/metrics")[1]
    assert 'reliability_ratio{attribute="width"' not in metrics
    assert 'streamfuse_source_skew_seconds{attribute="height",source="fair"}' in metrics


def test_explain_says_what_is_not_there(fuser, streamfuse):
    with serving(fuser) as monitor:
        unknown = streamfuse("explain", "LAX", "--url", monitor.url)
    assert unknown.returncode == 1 and "this instance does not hold 'LAX'" in unknown.stderr
    assert "no daemon answers" in streamfuse("sources", "--url", monitor.url).stderr


def test_chromium_shows_markup_as_text(program, monitor, fuser, tmp_path):
    def rendered(link):
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags = [
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            *quiet,
            *["--no-sandbox"] * (os.geteuid() == 0),
        ]
        outputs = [
            f"--user-data-dir={tmp_path}",
            f"--screenshot={tmp_path}/page.png",
            "--window-size=1100,1600",
        ]
        command = [program("chromium"), *flags, *outputs, "--dump-dom", f"{monitor.url}/{link}"]
        document = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
        # The browser wrote this from its tree, so outside of attributes each "<" opens a real element.
        bare = re.sub(r'="[^"]*"', "", document)
        assert not re.search(r"<(script|img|b)\b", bare) and "<title>ran<" not in bare
        assert not re.search(r"(href|src)=\"[^?d]|url\(|@import", document)
        assert SOURCE in unescape(document)
        return document

    [link] = re.findall(r'href="(\?entity=%3Cimg[^"]*height)"', rendered(""))
    page = rendered(unescape(link).split("&")[0])
    windows = [fuser.explain(ENTITY, attribute) for attribute in ("height", "door")]
    assert page.count("<h1>") == 2 and LABEL in unescape(page)
    assert page.count('class="report ') == sum(len(window.reports) for window in windows)
    older = sum(map(int, re.findall(r"Not shown: (\d+) older", page)))
    assert page.count('class="update ') + older == sum(len(window.updates) for window in windows)
