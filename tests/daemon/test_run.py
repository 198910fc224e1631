"""`streamfuse run` as a process on real Kafka."""

import time

import numpy as np
import pytest
from scipy.stats import spearmanr

from streamfuse.analysis.baselines import median
from streamfuse.analysis.columns import Codebook
from streamfuse.analysis.simulate import simulate
from tools.traffic import fused_reports, payloads, wait_until


def report(entity="a", source="s", value=1.5, **more):
    return {"entity": entity, "source": source, "value": value, **more}


def holds(daemon, reports):
    wait_until(lambda: daemon.metric("held_reports") == reports, f"{reports} reports", 60)


def test_simulated_feeds_come_back_better_than_the_median(start_daemon, traffic, name, client_name):
    feed = simulate(entities=300, sources=8, updates=40, seed=3)
    daemon = start_daemon(client=client_name, commit_interval=0.001, ratings_interval=0.2).ready()
    traffic.send(f"{name}.reports", payloads(feed.reports), keys=feed.reports.entity)
    holds(daemon, len(feed.reports))
    assert daemon.metric("records_consumed_total", topic=f"{name}.reports") == len(feed.reports)

    def ratings():
        found = traffic.latest(f"{name}.ratings")
        return found if len(found) == 8 and min(each["reports"] for each in found.values()) > 1000 else None

    rated = wait_until(ratings)
    noise = [source.noise for source in feed.sources]
    assert spearmanr(noise, [rated[source.name]["noise"] for source in feed.sources]).statistic > 0.9
    assert spearmanr(noise, [rated[source.name]["reliability"] for source in feed.sources]).statistic < -0.7
    wait_until(lambda: daemon.metric("values_published_total") == len(traffic.read(f"{name}.fused")))
    assert daemon.stop() == 0

    # Catching up, the daemon publishes only some moments. Both are scored at those.
    answers, truth = fused_reports(traffic.read(f"{name}.fused")), feed.truth
    book = Codebook(truth)
    ours, rival, truth = book.track(answers), book.track(median(feed.reports)), book.track(truth)
    moments = ours.entity, ours.time + 1e-6
    errors = [np.mean(abs(track.at(*moments) - truth.at(*moments))) for track in (ours, rival)]
    assert len(set(answers.entity)) == 300
    assert errors[0] < 0.9 * errors[1]


def test_bad_records_are_rejected_once_and_a_restart_counts_nothing_twice(
    start_daemon, traffic, name, client_name
):
    daemon = start_daemon(client=client_name, limits__record_bytes=2000, defaults__kind="number").ready()
    bad = {
        b"\xff\xfe not JSON": None,
        b"": "json",
        b'{"entity": "a", "value": 1}': "source",
        b'{"entity": "a", "source": "s", "value": "a word"}': "value",
        b'{"entity": "a", "source": "s", "value": 1, "time": "2999-01-01T00:00:00Z"}': "future",
        b"x" * 999_000: "size",
    }
    producer = traffic.producer()
    for value in [*bad, None]:
        producer.produce(f"{name}.reports", value, b"key", 1, headers=[("own", b"kept"), ("null", None)])
    producer.flush()
    traffic.send(f"{name}.reports", [report(source=source) for source in "abc"])
    holds(daemon, 3)
    wait_until(lambda: daemon.metric("records_rejected_total") == len(bad))
    assert daemon.metric("tombstones_consumed_total") == 1
    assert daemon.stop() == 0
    group = traffic.admin.describe_consumer_groups([name])[name].result()
    assert not group.members, "it has left the group"

    daemon = start_daemon(client=client_name).ready()
    traffic.send(f"{name}.reports", [report(source="d")])
    holds(daemon, 4)
    fused = traffic.latest(f"{name}.fused")["a"]
    assert fused["value"] == pytest.approx(1.5)
    assert abs(np.datetime64(fused["time"][:-1], "us").astype(int) / 1e6 - time.time()) < 120, "Kafka's time"

    rejected = traffic.read(f"{name}.rejected")
    assert len(rejected) == len(bad)
    for message in rejected:
        headers = dict(message.headers())
        value, reason = list(bad.items())[int(headers["streamfuse.offset"])]
        assert (headers["streamfuse.topic"].decode(), headers["streamfuse.partition"]) == (
            f"{name}.reports",
            b"1",
        )
        assert reason in (None, headers["streamfuse.reason"].decode())
        assert message.key() == b"key"
        if reason == "size":
            assert headers["streamfuse.truncated"] == b"true" and value.startswith(message.value())
        else:
            assert (message.value(), headers["own"]) == (value, b"kept")


def test_features_and_truths_change_ratings_and_values_while_it_runs(start_daemon, traffic, name):
    """Three sources agree on wrong answers and two are right, which only known truths can show."""
    daemon = start_daemon("--static", ratings_interval=0.2).ready()
    chance, start = np.random.default_rng(0), time.time() - 600
    good, poor = ["good-0", "good-1"], ["poor-0", "poor-1", "poor-2"]
    reports = [
        report(
            f"e{entity}",
            source,
            f"right{entity}" if chance.random() < (0.98 if source in good else 0.02) else f"wrong{entity}",
            time=start + entity,
        )
        for entity in range(300)
        for source in good + poor
    ]
    traffic.send(f"{name}.reports", reports, partitions=[0] * len(reports))
    holds(daemon, len(reports))

    def right_share():
        fused = traffic.latest(f"{name}.fused")
        return np.mean([fused.get(f"e{n}", {}).get("value") == f"right{n}" for n in range(100, 300)])

    def reliability(source):
        rated = traffic.latest(f"{name}.ratings").get(source, {}).get("reliability")
        return np.nan if rated is None else rated

    wait_until(lambda: len(traffic.latest(f"{name}.fused")) == 300)
    assert right_share() < 0.5
    sources = [*good, *poor, "good-new", "poor-new"]
    features = [{"source": source, "features": {"outlet": source[:4]}} for source in sources]
    traffic.send(f"{name}.sources", [*features, {"source": "x", "features": 3}])
    traffic.send(f"{name}.labels", [*({"entity": f"e{n}", "value": f"right{n}"} for n in range(100)), {}])
    wait_until(
        lambda: reliability("good-0") > reliability("poor-0") + 0.3, "ratings to follow the truths", 30
    )
    wait_until(lambda: right_share() > 0.9, "values to be decided again", 30)
    assert daemon.metric("records_rejected_total") == 2

    traffic.send(f"{name}.reports", [report(source, source, "x") for source in ("good-new", "poor-new")])
    wait_until(
        lambda: reliability("good-new") > reliability("poor-new") + 0.1, "features to rate newcomers", 30
    )
