import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.engine.records import ALWAYS, FusedValue, FusedValues, Rating
from streamfuse.formats.encode import decode_key, encode_fused, encode_keys, encode_rating, format_time

NUMBER = FusedValue("SFO", "temp", 14.1, 13.9, 14.4, None, None, "ok", 1798894800, 1798894721.2, {"a": 0.97})
LABEL = FusedValue("gate", "", True, None, None, 0.8, [("B1", 0.1)], "disputed", 0.5, ALWAYS, {})
quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)


def encoded(*rows):
    columns = dict(zip(FusedValue._fields, map(list, zip(*rows, strict=True)), strict=True))
    times = {name: np.array(columns[name], float) for name in ("time", "since")}
    return list(map(json.loads, encode_fused(FusedValues(**columns | times))))


def test_numbers_carry_an_interval_and_labels_their_alternatives():
    assert encoded(NUMBER, LABEL) == [
        {
            "entity": "SFO",
            "attribute": "temp",
            "value": 14.1,
            "low": 13.9,
            "high": 14.4,
            "status": "ok",
            "time": "2027-01-02T13:00:00Z",
            "since": "2027-01-02T12:58:41.200000Z",
            "sources": {"a": 0.97},
        },
        {
            "entity": "gate",
            "value": True,
            "confidence": 0.8,
            "alternatives": [{"value": "B1", "confidence": 0.1}],
            "status": "disputed",
            "time": "1970-01-01T00:00:00.500000Z",
            "since": "1970-01-01T00:00:00Z",
            "sources": {},
        },
    ]
    assert format_time(NUMBER.since) == "2027-01-02T12:58:41.200000Z"


@quick
@given(st.lists(st.sampled_from(['},{"entity":', "},{", "entity", '"', "\\", "\n", "\u2028"])).map("".join))
def test_no_text_splits_or_joins_messages(text):
    row = LABEL._replace(entity=text, value=text, alternatives=[(text, 0.1)] * 2, sources={text: 1.0})
    assert [(each["entity"], each["value"]) for each in encoded(row, row)] == [(text, text)] * 2


def test_keys():
    assert encode_keys(["SFO", "SFO"], ["", "temp"]) == [b"SFO", b"SFO/temp"]
    assert encode_keys(["a/b", "5%"], ["", "m/s"]) == [b"a%2Fb", b"5%25/m%2Fs"]


@quick
@given(st.text("a/%2Fé", min_size=1), st.text("a/%2Fé"))
def test_a_key_gives_its_names_back(entity, attribute):
    assert decode_key(encode_keys([entity], [attribute])[0]) == (entity, attribute)


def test_a_rating_has_the_figures_of_its_kind():
    rating = json.loads(encode_rating(Rating("a", "", 0.9, None, 0.8, None, 2.0, 0.1, 7, None, "ok", -0.5)))
    assert rating == {
        "source": "a",
        "reliability": 0.9,
        "accuracy": 0.8,
        "lag_seconds": 2.0,
        "miss_rate": 0.1,
        "reports": 7,
        "copies": None,
        "state": "ok",
        "skew_seconds": -0.5,
    }


def test_a_figure_without_evidence_is_null():
    new = Rating("a", "x", None, None, None, None, None, None, 1, None, "new", None)
    assert json.loads(encode_rating(new)) | {"gain": None} == new._asdict()
    number = json.loads(encode_rating(new._replace(noise=0.5)))
    assert number["bias"] is None and number["reliability"] is None and "accuracy" not in number
