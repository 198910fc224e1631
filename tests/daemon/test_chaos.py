"""The short form of `make chaos`, on one broker."""

from tools.chaos.run import Run


def test_three_instances_lose_nothing_through_faults(brokers, tmp_path, client_name):
    faults = {"confluent": ["kill claimed", "shrink"], "kafka-python": ["freeze sealed", "kill restoring"]}
    verdict = Run(brokers, tmp_path, client_name).go(faults[client_name])
    print(verdict.summary)
    assert verdict.problems == []
