"""A real Prometheus scrapes a real daemon."""

import json
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamfuse.analysis.simulate import simulate
from tools.local_kafka import free_port
from tools.traffic import payloads, wait_until

ROOT = Path(__file__).parents[2]
ODD_SOURCE = 'a "quoted\\ source"\n# TYPE forged counter'


def queries():
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    rules = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    filled = [query.replace("$job", "streamfuse").replace("$__rate_interval", "1m") for query in panels]
    return filled, [rule["expr"] for rule in rules]


@pytest.fixture
def daemon(start_daemon, traffic, name):
    """One that has seen some of everything."""
    daemon = start_daemon().ready()
    features = [{"source": f"source-{n}", "features": {"paid": n % 2 == 0}} for n in range(8)]
    traffic.send(f"{name}.sources", features)
    for kind in ("number", "label"):
        feeds = simulate(20, 8, 30, kind=kind, attribute=kind, interval=1, start=time.time() - 600)
        traffic.send(f"{name}.reports", payloads(feeds.reports))
    wait_until(lambda: daemon.metric("source_reports", attribute="label"), "the labels")
    traffic.send(f"{name}.labels", [{"entity": "entity-0", "attribute": "number", "value": 1.0}])
    wait_until(lambda: daemon.metric("proof_truths"), "the truth")
    traffic.send(f"{name}.reports", [b"not JSON", {"entity": "entity-0", "source": ODD_SOURCE, "value": 1.5}])
    wait_until(lambda: daemon.metric("source_reports", source=ODD_SOURCE), "the last report")
    wait_until(lambda: daemon.metric("records_rejected_total", reason="json"), "the rejection")
    wait_until(lambda: "\nstreamfuse_feature_weight{" in daemon.get("/metrics"), "feature weights")
    return daemon


@pytest.fixture
def prometheus(program, daemon, tmp_path):
    """Runs the shipped configuration against the daemon, and gives a function to query it."""
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [daemon.url.removeprefix("http://")]
    (file := tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        with build_opener(ProxyHandler({})).open(url) as answer:  # a query that does not parse gets a 400
            return json.load(answer)["data"]["result"]

    def scraped_twice():
        with suppress(OSError):
            return query("count_over_time(streamfuse_ready[1m]) >= 2")

    options = [
        f"--config.file={file}",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen([program("prometheus"), *options, "--log.level=error"]) as server:
        try:
            wait_until(scraped_twice, "two scrapes")
            yield query
        finally:
            server.kill()


def test_the_dashboard_and_the_alerts_run_on_what_the_daemon_serves(program, daemon, prometheus):
    panels, alerts = queries()
    for query in panels:
        assert prometheus(query), f"no data for {query}"
    for query in alerts:
        prometheus(query)
    for selector in set(re.findall(r"\b(?:streamfuse|process)_\w+", " ".join(panels + alerts))):
        assert prometheus(selector), f"no metric {selector}"
    sources = {series["metric"]["source"] for series in prometheus("streamfuse_source_reliability_ratio")}
    assert sources == {f"source-{n}" for n in range(8)}, "one report is no evidence"
    counted = {series["metric"]["source"] for series in prometheus("streamfuse_source_reports")}
    assert counted == {ODD_SOURCE, *sources}

    text = daemon.get("/metrics")
    linted = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")
    assert "entity-" not in text

    families = text_string_to_metric_families(text)
    served = {
        each.name + "_total" * (each.type == "counter") for each in families if "process_" not in each.name
    }
    section = (ROOT / "docs/operations.md").read_text().split("## Metrics")[1].split("\n## ")[0]
    documented = {
        name for row in re.findall(r"^\| (`.*?) \|", section, re.M) for name in re.findall(r"`(\w+)`", row)
    }
    assert served == {f"streamfuse_{name}" for name in documented}
