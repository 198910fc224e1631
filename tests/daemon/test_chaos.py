"""The short form of `make chaos`."""

from uuid import uuid4

import pytest

from tools.chaos.feed import Feed
from tools.chaos.run import Run


@pytest.fixture(scope="module")
def feed(traffic):
    return Feed(traffic, f"feed-{uuid4().hex[:8]}", 40_000, seed=1)


def test_three_instances_lose_nothing_through_faults(brokers, feed, tmp_path, client_name):
    faults = {"confluent": ["kill claimed", "leave"], "kafka-python": ["freeze sealed", "kill restoring"]}
    verdict = Run(brokers, feed, tmp_path, client_name, rate=2_000).go(faults[client_name])
    assert verdict.problems == []
    assert verdict.error < 1.15, "so short a feed is mostly learning; `make chaos` holds it to 3%"
