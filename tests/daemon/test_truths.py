"""Late truths through two instances on real Kafka."""

import signal
import time

import numpy as np
import orjson
from pytest import approx

from tools.traffic import wait_until

ENTITIES, ROUNDS = [f"e{n}" for n in range(12)], 40


def test_a_truth_teaches_once_across_a_kill_and_both_instances_use_it(start_daemon, traffic, name):
    """All sources read 3 too high. Only the entities of one instance get truths."""
    start, rng = time.time() - 3000, np.random.default_rng(0)

    def start_one():
        return start_daemon(ratings_interval=0.2, session_timeout=6)

    def true(turn):
        return float(20 + 5 * np.sin(turn / 3))

    def send(turns, *daemons):
        reports = [
            {
                "entity": entity,
                "source": source,
                "value": true(turn) + rng.normal(3, 0.05),
                "time": start + turn,
            }
            for turn in turns
            for entity in ENTITIES
            for source in "abc"
        ]
        traffic.send(f"{name}.reports", reports, keys=[each["entity"] for each in reports])
        total = 3 * len(ENTITIES) * turns.stop
        wait_until(lambda: sum(each.metric("held_reports") for each in daemons) == total, "all reports")

    def send_truths(entities, turns):
        truths = [
            {"entity": each, "value": true(turn), "time": start + turn} for each in entities for turn in turns
        ]
        traffic.send(f"{name}.labels", truths)

    def held_by(daemon):
        return [each for each in ENTITIES if orjson.loads(daemon.get(f"/api/explain?entity={each}") or "[]")]

    doomed, survivor = start_one().ready(), start_one().ready()
    wait_until(lambda: doomed.metric("shards") and survivor.metric("shards"), "both to have shards")
    send(range(1), doomed, survivor)
    send_truths(ENTITIES, [0])  # from the first truth on, the past is kept
    wait_until(lambda: survivor.metric("proof_truths") == len(ENTITIES), "the first truths")
    send(range(1, ROUNDS), doomed, survivor)
    theirs = held_by(doomed)
    doomed.stop(signal.SIGKILL)
    send_truths(theirs, range(1, ROUNDS - 1))

    both, count = (survivor, start_one().ready()), len(ENTITIES) + len(theirs) * (ROUNDS - 2)
    for daemon in both:
        wait_until(
            lambda each=daemon: each.metric("shards") and each.metric("proof_truths") == count, "the truths"
        )
        wait_until(lambda each=daemon: each.metric("learner_known_truths") == count, "a refit")
        assert daemon.metric("truths_too_late_total") == 0
    send(range(ROUNDS, ROUNDS + 1), *both)
    assert 0 < len(theirs) < len(ENTITIES) and all(map(held_by, both))
    expected = approx(dict.fromkeys(ENTITIES, true(ROUNDS)), abs=0.2)
    wait_until(
        lambda: {key: each["value"] for key, each in traffic.latest(f"{name}.fused").items()} == expected
    )
    assert [each.metric("learner_known_truths") for each in both] == [count, count]
