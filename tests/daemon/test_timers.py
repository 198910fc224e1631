"""One source's clock runs no timer, and ratings are published in short steps."""

import numpy as np
import orjson
import pytest

from streamfuse import AttributeSettings, Fuser, FusionSettings, Reports
from streamfuse.daemon import pipeline, timers
from streamfuse.daemon.transaction import Transaction
from tests.daemon.memory import Instance, Logs, settle

START = 1.7e9


@pytest.fixture(autouse=True)
def tick_at_every_commit(monkeypatch):
    monkeypatch.setattr(pipeline, "TICK_SECONDS", 0)
    monkeypatch.setattr(timers, "CPU_SHARE", np.inf)


def report(entity, source, second):
    return {"entity": entity, "source": source, "value": second + 0.5, "time": START + second}


def test_the_clock_comes_back_from_a_first_stamp_in_the_future():
    clock = timers.Clock()
    clock.now(newest=900, frontier=np.inf, wall=1_000)
    assert clock.now(newest=100, frontier=np.inf, wall=1_001) == 100


@pytest.mark.parametrize("is_backlog", [False, True])
@pytest.mark.parametrize("partition", [0, 1], ids=["among the others", "in its own partition"])
@pytest.mark.parametrize("error", [3_000, -START + 1])
@pytest.mark.parametrize("seconds", [[0], [30], range(60)], ids=["first", "once", "always"])
def test_a_wrong_clock_makes_no_other_entity_stale_or_expire(is_backlog, partition, error, seconds):
    logs = Logs("in")
    logs.append(("in", 1), b"bad")
    instance = Instance(logs, defaults={"stale_after": 100, "expire_after": 1_000})
    for second in range(60):
        if second in seconds:
            logs.append(("in", partition), report("other", "wrong", second + error))
            is_backlog or settle(instance)
        for source in "abc":
            logs.append(("in", 0), report("busy", source, second))
        is_backlog or settle(instance)
    settle(instance)
    values = [record.value for record in logs.of("streamfuse.fused") if record.key == b"busy"]
    assert None not in values
    answers = list(map(orjson.loads, values))
    assert answers[-1]["value"] == 59.5 and "stale" not in {each["status"] for each in answers}
    assert max(np.datetime64(each["time"][:-1], "s").astype(int) for each in answers) == START + 59


def crowd(count):
    fuser = Fuser(FusionSettings(AttributeSettings(expire_after=10)))
    names = [str(number) for number in range(count)]
    fuser.ingest(Reports(names, names, [1.5] * count, [START] * count))
    return fuser


def published(ratings):
    ratings.look()
    ratings.flush(transaction := Transaction(1_000_000))
    return [key for write in transaction.writes for key in write.keys]


def test_ratings_are_published_in_steps_and_each_once():
    ratings = timers.Ratings(crowd(4_500), "ratings", interval=0)
    steps = [published(ratings) for _ in range(6)]
    assert list(map(len, steps)) == [2_000, 2_000, 500, 0, 0, 0]
    assert len({key for step in steps for key in step}) == 4_500


def test_a_source_that_is_freed_during_a_round_is_not_rated():
    ratings = timers.Ratings(fuser := crowd(2_500), "ratings", interval=0)
    assert published(ratings)
    fuser.tick(START + 100)
    assert not published(ratings)
