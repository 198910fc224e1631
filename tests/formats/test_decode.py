import math
from datetime import UTC, datetime

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse.engine.records import ALWAYS, Refusal
from streamfuse.engine.settings import AttributeSettings, FusionSettings
from streamfuse.formats.checks import REASONS
from streamfuse.formats.decode import Decoder, Envelope
from streamfuse.formats.settings import Constant, Conversion, InputLimits, Mapping

NOW = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
NOON = datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp()
GOOD = {"entity": "SFO", "source": "metar", "value": 14.2, "time": NOON}


def record(**changes):
    return orjson.dumps({name: value for name, value in (GOOD | changes).items() if value is not ...})


def rows(decoded):
    reports = decoded.reports
    columns = (reports.entity, reports.attribute, reports.source, reports.value, reports.time.tolist())
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize(
    "time",
    [
        NOON,
        int(NOON),
        int(NOON) * 10**3,
        int(NOON) * 10**6,
        int(NOON) * 10**9,
        str(int(NOON) * 1000),
        "2026-03-04T12:00:00Z",
        "2026-03-04t12:00:00.000000000z",
        "2026-03-04 17:30:00+05:30",
        "2026-03-04T13:00:00+0100",
        "2026-03-04 12:00:00 UTC",
        "2026-03-04T12:00",
        "20260304T120000Z",
    ],
)
def test_every_spelling_of_a_time_gives_the_same_instant(time):
    alone = Decoder().reports([record(time=time)], NOW)
    beside_a_bad_one = Decoder().reports([record(time=time), record(time=[])], NOW)
    assert rows(alone) == rows(beside_a_bad_one) == [("SFO", "", "metar", 14.2, NOON)]


def test_a_missing_time_is_the_records_timestamp_which_is_not_scaled():
    payloads = [record(time=...), record(time=None), record()]
    decoded = Decoder().reports(payloads, NOW, envelope=lambda index: Envelope(timestamp=5.0 + index))
    assert decoded.reports.time.tolist() == [5.0, 6.0, NOON]


def test_values_keep_their_type():
    values = ["02134", "0", True, 7, 7.5, None, ""]
    decoded = Decoder().reports([record(value=value) for value in values], NOW)
    assert list(map(repr, decoded.reports.value)) == list(map(repr, values))


def test_names_that_look_the_same_are_the_same():
    payloads = [record(entity=name) for name in ("Zürich", "Zu\u0308rich", " Zürich ")]
    assert set(Decoder().reports(payloads, NOW).reports.entity) == {"Zürich"}
    assert Decoder().reports([record(value="Zu\u0308rich")], NOW).reports.value == ["Zürich"]
    assert Decoder().reports([*payloads, record(entity=12)], NOW).reports.entity == [*["Zürich"] * 3, "12"]


@pytest.mark.parametrize(
    ("payload", "reason", "words"),
    [
        (None, "tombstone", "no value"),
        (b"", "json", "not JSON"),
        (b'{"entity": "SFO"', "json", "not JSON"),
        (b"[1]", "json", "object"),
        (b'{"value": NaN}', "json", "column 11"),
        (b'{"value": 1e999}', "json", "infinity"),
        (b'{"entity": "\\ud800"}', "json", "surrogate"),
        (b'{"entity": "\xff"}', "json", "UTF-8"),
        (b"[" * 1500, "json", "not JSON"),
        (b"\x00\x00\x00\x00\x07\x06SFO\x0ametar", "format", "Avro or Protobuf in Schema Registry framing"),
        (b"\x00\x00\x00\x00\x07\x00\n\x03SFO", "format", "schema id 7"),
        (b"\n\x03SFO\x12\x05metar", "format", "Protobuf"),
        (b"Obj\x01\x04\x14avro.codec", "format", "Avro"),
        (record(note="x" * 2000), "size", "limits.record_bytes"),
        (record(entity=...), "entity", "missing"),
        (record(entity=" "), "entity", "empty"),
        (record(entity=True), "entity", "True"),
        (record(entity="x" * 513), "entity", "limits.name_length"),
        (record(attribute=[1]), "attribute", "[1]"),
        (record(source=None), "source", "empty"),
        (record(value=...), "value", "missing"),
        (record(value={"a": 1}), "value", "{'a': 1}"),
        (record(value="x" * 1025), "value", "limits.value_length"),
        (record(time=...), "time", "missing"),
        (record(time=True), "time", "True"),
        (record(time="03/04/2026"), "time", "time_format"),
        (record(time=-1e300), "time", "year 1"),
        (record(time=NOW + 3601), "future", "limits.future_seconds"),
        (record(time="9999-12-31T23:59:59-23:00"), "future", "9999"),
    ],
)
def test_a_bad_record_is_rejected_with_its_cause_and_stops_nothing(payload, reason, words):
    decoded = Decoder(limits=InputLimits(record_bytes=2000)).reports([record(), payload, record()], NOW)
    [rejection] = decoded.rejections
    assert rejection[:2] == (1, reason)
    assert words in rejection.detail
    assert decoded.origins.tolist() == [0, 2]


def test_a_few_odd_records_among_many_are_found_in_their_places():
    batch = [record(value=index) for index in range(300)]
    odd = {0: b"?", 70: record(entity=[]), 128: record(value=[]), 200: record(time="x"), 299: None}
    decoded = Decoder().reports([odd.get(index, each) for index, each in enumerate(batch)], NOW)
    assert [each.row for each in decoded.rejections] == list(odd)
    assert decoded.reports.value == decoded.origins.tolist() == [at for at in range(300) if at not in odd]


def test_a_known_truth_has_no_source_and_without_a_time_is_a_fixed_fact():
    decoded = Decoder().truths(
        [record(), record(source=..., time=...)], NOW, "", lambda _: Envelope(timestamp=9)
    )
    assert rows(decoded) == [("SFO", "", None, 14.2, NOON), ("SFO", "", None, 14.2, ALWAYS)]


def test_features():
    documents = [
        {"source": "a", "features": {"outlet": "wire", "age": 12.5, "unknown": None}},
        {"source": "b", "features": {"tags": ["x"]}},
        {"source": "c"},
        {"features": {}},
        {"source": "d", "features": dict.fromkeys(map(str, range(257)), 1)},
    ]
    found, rejections = Decoder().features([*map(orjson.dumps, documents), b"?"])
    assert found == [("a", {"outlet": "wire", "age": 12.5})]
    assert [each.reason for each in rejections] == ["features", "features", "source", "features", "json"]
    assert "'tags'" in rejections[0].detail


VENDOR = Mapping(
    topic="vendor.*",
    entity="station.ids.0",
    source="$topic.1",
    time="seen",
    time_format="%d/%m/%Y %H:%M",
    time_zone="Europe/Paris",
    values={"temperature": "obs.temp", "wind": ("obs", "wind.kt")},
)
LISTED = Mapping(
    topic="lists",
    each="readings",
    entity="$key",
    source="$header.x.origin",
    attribute="$item.name",
    value="$item.value",
)
KEYED = Mapping(topic="keyed", entity="$key.id", source=Constant("fixed"), value="a.b")


def test_nested_fields_and_several_attributes_by_topic_pattern():
    decoder = Decoder(mappings=[VENDOR])
    base = {"station": {"ids": ["SFO"]}, "seen": "04/03/2026 13:00"}
    documents = [
        base | {"obs": {"temp": 14, "wind.kt": None}},
        base | {"obs": {}},
        base | {"obs": {"temp": 15, "wind.kt": [3]}},
        base | {"obs": {"temp": 16}, "station": 1},
        base | {"obs": {"temp": 17}},
    ]
    decoded = decoder.reports(list(map(orjson.dumps, documents)), NOW, "vendor.acme")
    assert rows(decoded) == [
        ("SFO", "temperature", "acme", 14, NOON),
        ("SFO", "wind", "acme", None, NOON),
        ("SFO", "temperature", "acme", 17, NOON),
    ]
    assert [each[:2] for each in decoded.rejections] == [(1, "value"), (2, "value"), (3, "entity")]
    assert "station.ids.0" in decoded.rejections[2].detail
    refusals = [Refusal(row, "value", str(row)) for row in range(3)]
    assert decoded.refused(refusals) == [(0, "value", "0"), (4, "value", "2")]
    assert len(decoder.reports([record()], NOW, "other").reports) == 1


def test_keys_headers_lists_and_constants():
    decoder = Decoder(mappings=[LISTED, KEYED])
    payload = orjson.dumps({"readings": [{"name": "t", "value": 1}, {"name": "h", "value": 2}]})
    envelopes = [Envelope(key, [("x.origin", b"buoy")], NOON) for key in (b"SFO", b"\xff", None, b"LAX")]
    decoded = decoder.reports([payload] * 3 + [b"{}"], NOW, "lists", envelopes.__getitem__)
    assert rows(decoded) == [("SFO", "t", "buoy", 1, NOON), ("SFO", "h", "buoy", 2, NOON)]
    assert [each.reason for each in decoded.rejections] == ["entity", "entity", "value"]

    payloads = [b'{"a": {"b": 1}}', b'{"a.b": 2}']
    decoded = decoder.reports(payloads, NOW, "keyed", lambda _: Envelope(b'{"id": 7}', None, NOON))
    assert rows(decoded) == [("7", "", "fixed", 1, NOON), ("7", "", "fixed", 2, NOON)]


def test_truths_may_be_standard_or_mapped():
    decoder = Decoder(mappings=[Mapping(entity="id", time="at")])
    decoded = decoder.truths([orjson.dumps({"id": "a", "value": 1, "at": 5}), record(source=...)], NOW)
    assert rows(decoded) == [("a", "", None, 1, 5), ("SFO", "", None, 14.2, NOON)]


def test_a_sources_numbers_are_converted_but_not_its_markers_or_labels():
    fusion = FusionSettings(AttributeSettings(null_markers=(-999,)), {"zip": AttributeSettings(kind="label")})
    conversions = [Conversion("metar", scale=1.8, offset=32), Conversion("metar", "wind", scale=2)]
    values = [10.1, "10.1", -999, "-999", "NaN", "calm", True, None]
    payloads = [record(value=value) for value in values]
    payloads += [record(attribute="wind"), record(attribute="zip"), record(source="b"), record(value=1e308)]
    decoded = Decoder(fusion, conversions=conversions).reports(payloads, NOW)
    assert decoded.reports.value == [50.18, 50.18, *values[2:], 28.4, 14.2, 14.2]
    assert [each.reason for each in decoded.rejections] == ["value"]


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8)
moments = st.datetimes().map(datetime.isoformat) | st.sampled_from(
    ["1e999", "-1e999", "0001-01-01T00:00+23:00"]
)
names = st.sampled_from([*GOOD, "attribute", "features", "station", "ids", "obs", "temp", "readings", "seen"])
anything = st.recursive(
    scalars | moments, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=3
)
payloads = st.one_of(
    st.none(),
    st.binary(max_size=20),
    st.dictionaries(names, anything, max_size=3).map(lambda changes: record(**changes)),
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(payloads, max_size=5), st.sampled_from(["", "vendor.a", "lists", "keyed"]), st.booleans())
def test_any_bytes_give_clean_reports_or_a_rejection_however_they_are_batched(batch, topic, truths):
    decoder = Decoder(mappings=[VENDOR, LISTED, KEYED], conversions=[Conversion("metar", scale=1e10)])

    def decode(batch):
        return decoder.reports(batch, NOW, topic, lambda index: Envelope(batch[index]), truths=truths)

    decoded = decode(batch)
    rejected = [each.row for each in decoded.rejections]
    assert sorted({*decoded.origins.tolist()}.union(rejected)) == list(range(len(batch)))
    assert {*decoded.origins.tolist()}.isdisjoint(rejected)
    assert all(each.reason in REASONS and each.detail.encode() for each in decoded.rejections)
    for entity, _, _, value, time in rows(decoded):
        assert entity.encode()
        assert not isinstance(value, float) or math.isfinite(value)
        assert time <= NOW + 3600 and (math.isfinite(time) or truths)
    assert rows(decoded) == [row for payload in batch for row in rows(decode([payload]))]
    found, rejections = decoder.features(batch)
    assert len(found) + len(rejections) == len(batch)


@pytest.mark.parametrize(("known", "cause"), [("soon", "known: time"), (5, "before the truth's own time")])
def test_a_bad_known_time_is_named(known, cause):
    truths = [
        orjson.dumps({"entity": "e", "value": 1, "time": 10, "known": each}) for each in (known, 20, None)
    ]
    decoded = Decoder().truths(truths, 1e9)
    assert cause in decoded.rejections[0].detail
    assert decoded.reports.known_times().tolist() == [20, 10]
