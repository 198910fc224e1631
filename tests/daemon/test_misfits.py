"""Where stored state, topics, limits or settings do not fit each other, it stops and nothing is lost."""

import itertools

import orjson
import pytest

from streamfuse.daemon import pipeline
from streamfuse.daemon.flow.rows import shards_of
from streamfuse.daemon.state import store
from streamfuse.errors import UserError
from tests.daemon.memory import FORWARDED, STATE, TRUST, Instance, Logs, settle

START = 1.7e9


@pytest.fixture(params=["in entries", "in pages"])
def stored(request, monkeypatch):
    """Fuses what is in the logs and stops cleanly, leaving the reports in one of their two stored forms."""

    def run(logs, **settings):
        settle(instance := Instance(logs, **settings))
        with monkeypatch.context() as patch:
            if request.param == "in pages":
                patch.setattr(store, "LEAST_WEIGHT", 1)
                patch.setattr(store, "DUE_WEIGHT", 0.01)
                for _ in range(12):
                    instance.pipeline.hurry_snapshots()
                    instance.turn(0)
            instance.give(instance.pipeline.held)

    return run


@pytest.fixture(autouse=True)
def tick_at_every_commit(monkeypatch):
    monkeypatch.setattr(pipeline, "TICK_SECONDS", 0)
    monkeypatch.setattr("streamfuse.daemon.timers.CPU_SHARE", float("inf"))


def send(logs, entities, sources="s", value=1.5, second=0, topic="in", **more):
    for entity, source in itertools.product(entities, sources):
        logs.append(
            (topic, 0), {"entity": entity, "source": source, "value": value, "time": START + second, **more}
        )


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def held_by(shards, count):
    """So many names of entities in these shards."""
    entities = names("e", 1_000)
    return [name for name, shard in zip(entities, shards_of(entities, 4), strict=True) if shard in shards][
        :count
    ]


def latest(logs, topic="fused"):
    return {each.key.decode(): orjson.loads(each.value) for each in logs.live(f"streamfuse.{topic}")}


def values(logs):
    return {key: record["value"] for key, record in latest(logs).items()}


def count(instance):
    return instance.fuser.counters()["reports"]


def test_entities_that_expired_take_no_room_in_a_restore():
    logs, options = Logs(), {"limits": {"entities": 20}, "defaults": {"expire_after": 100}}
    old, new = held_by([3], 20), held_by([0], 19)  # so the new ones are restored before the old expire
    send(logs, old)
    settle(instance := Instance(logs, **options))
    send(logs, old[:1], second=1_000)
    settle(instance)
    send(logs, new, second=1_001)
    settle(instance)
    assert not logs.of("streamfuse.rejected")
    settle(Instance(logs, **options))
    assert sorted(values(logs)) == sorted(old[:1] + new)


@pytest.mark.parametrize("limit", ["entities", "sources", "attributes", "sources_per_entity"])
def test_a_limit_below_what_is_stored_stops_it(stored, limit):
    logs = Logs()
    for attribute in "xyz":
        send(logs, names("e", 4), names("s", 40), attribute=attribute)
    stored(logs)
    with pytest.raises(UserError, match=rf"Raise limits\.{limit} "):
        Instance(logs, limits={limit: 2})
    restored = Instance(logs)
    assert count(restored) == 480 and len(restored.fuser.explain("e0", "x").reports) == 40


def test_sources_that_were_evicted_under_the_same_limit_do_not_stop_it(stored):
    logs, limits = Logs(), {"sources_per_entity": 3}
    for second, source in enumerate("abcde"):
        send(logs, ["e"], source, second=second)
    stored(logs, limits=limits)
    assert {report.source for report in Instance(logs, limits=limits).fuser.explain("e").reports} == set(
        "cde"
    )


def test_a_kind_that_cannot_hold_the_stored_values_stops_it_until_they_are_deleted(stored):
    logs, as_numbers = Logs(), {"defaults": {"kind": "number"}}
    send(logs, ["gate"], "ab", "B7")
    send(logs, names("code", 3), "ab", "012")
    stored(logs)
    with pytest.raises(UserError, match=r"""kind = "number": for 'gate', .*'B7'.*Remove that setting"""):
        Instance(logs, **as_numbers)
    settle(Instance(logs))
    assert values(logs) == {"gate": "B7"} | dict.fromkeys(names("code", 3), "012")

    logs.append(("streamfuse.deletions", 0), {"entity": "gate"})
    settle(Instance(logs))
    restored = Instance(logs, **as_numbers)
    assert (restored.fuser.get("code0").value, count(restored)) == (12, 6)


def test_a_word_from_before_the_kind_turned_to_numbers_does_not_stop_it(stored):
    logs = Logs()
    send(logs, ["odd"], value="error")
    send(logs, names("e", 30), second=1)
    stored(logs, poll=1)
    before, reports = values(logs), count(Instance(logs))
    settle(restored := Instance(logs, defaults={"kind": "number"}))
    assert values(logs) == before and before["e29"] == 1.5
    assert count(restored) == reports


def test_static_stops_it_over_values_that_have_changed_and_over_no_others(stored):
    logs = Logs()
    send(logs, names("e", 3), "ab", attribute="steady")
    for second in range(3):
        send(logs, names("e", 3), "ab", second + 0.5, second, attribute="moving")
    stored(logs)
    with pytest.raises(UserError, match=r"static = true: the value of 'e\d' \(attribute 'moving'\)"):
        Instance(logs, defaults={"static": True})
    restored = Instance(logs, attributes={"steady": {"static": True}})
    assert (restored.fuser.get("e0", "steady").value, count(restored)) == (1.5, 24)


@pytest.mark.parametrize("each", [3, 60])
@pytest.mark.parametrize("survivor", [0, 1])
def test_instances_that_saw_numbers_and_words_end_with_one_kind_and_lose_no_entity(each, survivor):
    logs = Logs()
    sent = dict.fromkeys(held_by([0, 1], each), 12) | dict.fromkeys(held_by([2, 3], each), "B7")
    for entity, value in sent.items():
        send(logs, [entity], value=value)
    instances = [Instance(logs, [0, 1]), Instance(logs, [2, 3])]
    for _ in range(10):  # both commit at once, so neither hears of the other's kind before it has its own
        for instance in instances:
            for _ in range(8):
                instance.pipeline.step(0)
        for transaction in [instance.pipeline.seal() for instance in instances]:
            logs.commit(transaction)
    settle(*instances)
    leaving = instances[1 - survivor]
    leaving.give(shards := leaving.pipeline.held)
    instances[survivor].take(shards)
    settle(instances[survivor])
    assert values(logs) == sent
    assert all("confidence" in record for record in latest(logs).values())
    assert count(Instance(logs)) == len(sent)


def test_a_kind_that_one_instance_has_settled_holds_for_the_others():
    logs = Logs("in")
    instances = [Instance(logs, [0, 1], ratings_interval=600), Instance(logs, [2, 3], ratings_interval=600)]
    send(logs, ["a", "d"], attribute="other")
    settle(*instances)
    send(logs, ["a"], names("s", 30), 12)
    settle(*instances)
    send(logs, ["d"], names("s", 30), "B7")
    settle(*instances)
    assert [len(each.fuser.keys()) for each in instances] in ([1, 2], [2, 1]), (
        "a and d are on different instances"
    )
    assert len(logs.of("streamfuse.rejected")) == 30


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("topic", [STATE, TRUST, FORWARDED])
def test_an_internal_topic_that_was_made_anew_stops_it(topic, has_ids):
    logs = Logs()
    if not has_ids:
        logs.topic_ids = dict.fromkeys
    send(logs, names("e", 20))
    settle(Instance(logs, [0, 1]), Instance(logs, [2, 3]))
    logs.make_anew(topic)
    with pytest.raises(UserError, match=rf"{topic}.* made anew"):
        Instance(logs)


@pytest.mark.parametrize("topic", ["in", STATE])
def test_a_topic_that_is_made_anew_under_a_running_instance_stops_it(topic):
    logs = Logs()
    send(logs, ["e"])
    settle(instance := Instance(logs))
    logs.make_anew(topic)
    send(logs, names("e", 5))
    with pytest.raises(UserError, match=rf"{topic} was .*made anew"):
        instance.pipeline.find_inputs()


def test_of_two_instances_that_start_together_with_other_inputs_the_later_stops():
    logs = Logs()
    first, second = Instance(logs, [0, 1]), Instance(logs, [2, 3], inputs=["other*"])
    with pytest.raises(UserError, match=r"this instance reads other\*, but another of its group reads in\*"):
        settle(first, second)
    first.take([2, 3])
    settle(first)


def test_inputs_may_change_once_all_instances_have_stopped():
    logs = Logs()
    send(logs, names("a", 10))
    send(logs, names("b", 10), topic="other")
    settle(instance := Instance(logs))
    instance.give(instance.pipeline.held)
    settle(*(Instance(logs, shards, inputs=["in*", "other"]) for shards in ([0, 1], [2, 3])))
    assert len(values(logs)) == 20


@pytest.mark.parametrize("shares", [[[0, 1, 2, 3]], [[0, 1], [2, 3]]])
def test_names_that_come_and_go_are_freed(shares):
    logs = Logs("in", "streamfuse.sources")
    options = {"limits": {"sources": 12, "attributes": 4}, "defaults": {"expire_after": 100}}
    instances = [Instance(logs, shards, **options) for shards in shares]
    for turn in range(8):
        sources = names(f"s{turn}-", 2)
        for source in sources:
            logs.append(("streamfuse.sources", 0), {"source": source, "features": {"age": turn}})
        send(logs, ["a", "d"], [*sources, "steady"], turn + 0.5, 1_000 * turn)
        send(logs, names("e", 4), sources, "word", 1_000 * turn, attribute=f"brief{turn}")
        settle(*instances)
    assert not logs.of("streamfuse.rejected")
    assert values(logs) == {"a": 7.5, "d": 7.5} | {f"e{n}/brief7": "word" for n in range(4)}
    rated = {(each["source"], each.get("attribute", "")) for each in latest(logs, "ratings").values()}
    assert rated == {("steady", ""), *itertools.product(sources, ["", "brief7"])}

    restored = Instance(logs, **options)
    for fuser in (restored.fuser, *(each.fuser for each in instances)):
        assert sorted(fuser.features) == sources
        assert sorted(fuser.attributes()) == ["", "brief7"]
    assert {report.source for report in restored.fuser.explain("a").reports} == {*sources, "steady"}
