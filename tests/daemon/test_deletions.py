"""A deletion does just what it says, or is rejected with the cause."""

import orjson
import pytest

from tests.daemon.memory import Instance, Logs, settle

DELETIONS = ("streamfuse.deletions", 0)
START = 1_700_000_000
KEY = {"entity": "Z", "attribute": "z"}


def run(logs, instances):
    """The last fused record of each key, and the rejections' details."""
    settle(*instances)
    fused = {record.key: record.value for record in logs.of("streamfuse.fused")}
    return fused, [
        dict(each.headers)["streamfuse.detail"].decode() for each in logs.of("streamfuse.rejected")
    ]


def report(second):
    return KEY | {"source": "c", "value": 1.5, "time": START + second}


@pytest.mark.parametrize("shares", [[range(4)], [[0, 1], [2, 3]]], ids=["alone", "two"])
@pytest.mark.parametrize(
    ("deletion", "cause"),
    [
        (KEY | {"source": "c"}, "send a report of null"),
        (KEY | {"time": START - 5}, "no field 'time'"),
        ({"entity": "Z", "atribute": "z"}, "no field 'atribute'"),
        ({"entity": "Z"}, "'Z' has no value without an attribute"),
        (KEY | {"attribute": "y"}, "'Z' has no value of the attribute 'y'"),
    ],
)
def test_a_deletion_that_says_too_much_or_finds_nothing_is_rejected(deletion, cause, shares):
    logs = Logs()
    logs.append(("in", 0), report(-1))
    logs.append(DELETIONS, deletion)
    fused, (detail,) = run(logs, [Instance(logs, shards) for shards in shares])
    assert cause in detail
    assert list(fused) == [b"Z/z"]
    assert orjson.loads(fused[b"Z/z"])["value"] == 1.5
    assert orjson.loads(logs.of("streamfuse.rejected")[0].value) == deletion


def test_a_deletion_is_judged_at_its_turn_among_the_reports_of_a_backlog():
    logs = Logs()
    for second in (1, 4):
        logs.append(("in", 0), report(second))
    for second in (0, 2, 3, 5):
        logs.append(DELETIONS, KEY, milliseconds=1000 * (START + second))
    fused, _ = run(logs, [Instance(logs)])
    assert fused == {b"Z/z": None}
    assert [dict(each.headers)["streamfuse.offset"] for each in logs.of("streamfuse.rejected")] == [
        b"0",
        b"2",
    ]
