import gzip
from datetime import UTC, datetime

import pytest

from streamfuse.engine.records import ALWAYS
from streamfuse.engine.settings import AttributeSettings, FusionSettings
from streamfuse.errors import UserError
from streamfuse.formats import lines
from streamfuse.formats.decode import Decoder
from streamfuse.formats.files import FileReader
from streamfuse.formats.settings import InputLimits, Mapping

FIRST, SECOND = (datetime(2026, 3, day, 13, 5, tzinfo=UTC).timestamp() for day in (4, 14))
EXPECTED = [("Zürich", "a", 1234.5, FIRST), ("SFO", "b", 7, SECOND)]
JSON = (
    '{"entity": "SFO", "source": "b", "value": 7, "time": "2026-03-14T13:05:00Z"}\n'
    '{"entity": "Zürich", "source": "a", "value": 1234.5, "time": "2026-03-04T13:05:00Z"}\n'
)
HEADER = "entity,source,value,time\n"
CSV = HEADER + "Zürich,a,1234.5,2026-03-04T13:05:00Z\nSFO,b,7,2026-03-14T13:05:00Z\n"


@pytest.fixture(params=[1 << 17, 5], ids=["whole", "in small chunks"])
def save(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", request.param)

    def save(content, name="events"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def rows(reports):
    return list(zip(reports.entity, reports.source, reports.value, reports.time.tolist(), strict=True))


def read(path, **mapping):
    return rows(FileReader(Decoder(mappings=[Mapping(**mapping)])).reports(path))


def dated(first, second):
    return HEADER + f'Zürich,a,1234.5,"{first}"\nSFO,b,7,"{second}"\n'


SAME = {
    "JSON Lines": JSON,
    "gzip": gzip.compress(JSON.encode()),
    "JSON from Windows": "\ufeff" + JSON.replace("\n", "\r\n \r\n").rstrip(),
    "CSV": CSV,
    "gzipped CSV": gzip.compress(CSV.encode()),
    "CSV from Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " , "),
    "header case": CSV.replace(HEADER, HEADER.upper()),
    "title": "sep=,\nReadings, March\n\n" + CSV,
    "empty rows": CSV.replace("\n", ",\n\n,,,,\n  \n"),
    "two files joined": CSV.replace("SFO", HEADER + "SFO"),
    "a note over two lines": CSV.replace("time\n", "time,note\n").replace("Z\n", 'Z,"one\ntwo"\n'),
    "decimal comma": CSV.replace(",", ";").replace("1234.5", "1234,5"),
    "thousands points": CSV.replace(",", ";").replace("1234.5", "1.234,5"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CSV.replace("1234.5", '"1\xa0234,5"'),
    "epoch": dated(int(FIRST * 1000), int(SECOND * 1000)),
    "day first": dated("04/03/2026 13:05", "14/03/2026 13:05"),
    "month first": dated("3/4/26 1:05 PM", "3/14/26 1:05:00 PM"),
    "dots": dated("04.03.2026 14:05:00 +01:00", "14.03.2026 13:05"),
    "year first": dated("2026/03/04 13:05:00", "2026/3/14 13:05"),
    "month names": dated("March 4, 2026, 1:05 PM", "Sat, 14 Mar 2026 13:05:00 GMT"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_clean_result(save, content, capsys):
    assert read(save(content)) == EXPECTED
    assert capsys.readouterr().err == ""


REFUSED = {
    "day or month": (
        dated("04/03/2026", "05/03/2026"),
        "line 2: '04/03/2026' may be 2026-03-04 or 2026-04-03",
    ),
    "both orders": (dated("13/03/2026", "03/13/2026") + "a,b,1,03/04/2026", "line 4: .*time_format"),
    "comma": (CSV.replace(",7,", ',"1,234",').replace("1234.5", "1"), "line 3: '1,234' may be 1234 or 1.234"),
    "point": (CSV.replace(",", ";").replace("1234.5", "1.234"), "line 2: .*decimal_mark"),
    "day numbers": (dated(46085.5, 46095), "line 2: '46085.5' may be a spreadsheet's day"),
    "other names": (CSV.replace("entity", "station"), "no entity in 'station,source,value,time'.*--map"),
    "twin columns": ("Value," + CSV.replace("\n", "\n1,").removesuffix("1,"), "two columns are named"),
    "open quote": (CSV.replace(",a,", ',"a,'), "line 2: a quote is never closed"),
    "Latin-1": (CSV.encode("latin-1"), "line 2 is not UTF-8"),
    "UTF-16": (CSV.encode("utf-16"), "UTF-16"),
    "workbook": (b"PK\x03\x04\x14\x00", "spreadsheet"),
    "array": ("[" + JSON.replace("\n", ",") + "]", "JSON array"),
    "indented": (JSON.replace("{", "{\n"), "indented JSON"),
    "cut gzip": (gzip.compress(JSON.encode())[:-9], "damaged gzip"),
    "nothing usable": (JSON.replace("source", "from"), "line 1: source is missing"),
}


@pytest.mark.parametrize(("content", "words"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_read_surely_is_refused_with_the_cause(save, content, words):
    with pytest.raises(UserError, match=words):
        read(save(content))


def test_the_mapping_settles_what_is_ambiguous(save):
    path = save("Station;Temp;When\nSFO;1.234;04/03/2026 14:05\n", "buoy.CSV")
    mapping = {"entity": "station", "source": "$topic", "value": "temp", "time": "when", "decimal_mark": ","}
    found = read(path, **mapping, time_format="%d/%m/%Y %H:%M", time_zone="Europe/Zurich")
    assert found == [("SFO", "buoy", 1234, FIRST)]


def test_a_wrong_date_in_digits_is_not_taken_for_an_epoch_number(save, capsys):
    assert read(save(dated(202603041305, 202613141305)), time_format="%Y%m%d%H%M") == EXPECTED[:1]
    assert "line 3: time '202613141305' does not fit" in capsys.readouterr().err


def test_day_numbers_are_read_as_the_user_says(save):
    path = save(dated(46085.545138888889, "46095,545138888889"))
    assert read(path, time_format="spreadsheet") == EXPECTED
    assert [row[3] for row in read(save(dated(46085, 20260304)), time_format="epoch")] == [46085, 20260304]


def test_a_wide_table_gives_an_attribute_for_each_filled_cell(save):
    mapping = Mapping(values={"temperature": "t", "wind": "w"})
    path = save("entity,source,time,T,W\nSFO,a,1,14.5,3\nSFO,a,2,,4\n")
    reports = FileReader(Decoder(mappings=[mapping])).reports(path)
    assert (reports.attribute, reports.value) == (["temperature", "wind", "wind"], [14.5, 3, 4])


def test_a_cell_is_a_number_unless_it_has_a_leading_zero_or_the_kind_is_label(save):
    cells = {"02134": "02134", "0": 0, "-.5": -0.5, "+1e3": 1000.0, "B12": "B12", "": None, "1e999": "1e999"}
    path = save(HEADER + "".join(f"007,a,{cell},1\n" for cell in cells))
    assert [(entity, repr(value)) for entity, _, value, _ in read(path)] == [
        ("007", repr(v)) for v in cells.values()
    ]
    labels = FileReader(Decoder(FusionSettings(AttributeSettings(kind="label"))))
    assert labels.reports(path).value == [cell or None for cell in cells]


def test_bad_lines_are_named_by_number_and_the_rest_is_kept(save, capsys):
    reader = FileReader(Decoder(limits=InputLimits(record_bytes=100)))
    content = "\x1b[2Joops\r\n\r\n" + JSON + "x" * 500 + '\r\n{"entity": "\\u001b", "source": []}'
    assert rows(reader.reports(save(content))) == EXPECTED
    assert rows(reader.reports(save("Title\n" + CSV + "\nSFO,a,1,5,2026\nTotal,,8,\n"))) == EXPECTED
    named = [line.split(" line ")[1] for line in capsys.readouterr().err.splitlines()]
    assert [line.split(":")[0] for line in named] == ["1", "5", "6", "6", "7"]
    assert "over 100 bytes" in named[1]
    assert "5 cells" in named[3]
    assert reader.bad_lines == 5


def test_reports_of_one_time_keep_their_order(save):
    path = save(HEADER + "".join(f"e,s,{number},{number % 2}\n" for number in range(100)))
    assert [value for _, _, value, _ in read(path)] == [*range(0, 100, 2), *range(1, 100, 2)]


@pytest.mark.parametrize("content", ["", "\n\n", HEADER])
def test_an_empty_file_has_no_reports(save, content):
    assert read(save(content)) == []


@pytest.mark.parametrize("header", ["id,reading,at", "entity,value,time"])
def test_truths_in_a_table_may_be_mapped_or_standard(save, header):
    reader = FileReader(Decoder(mappings=[Mapping(entity="id", source="by", value="reading", time="at")]))
    path = save(f"{header}\na,1,5\nb,2,\n")
    assert rows(reader.truths(path)) == [("b", None, 2, ALWAYS), ("a", None, 1, 5)]


def test_facts_that_never_change_need_no_time(save):
    reader = FileReader(Decoder(FusionSettings(AttributeSettings(static=True))))
    for content in ("entity,source,value\na,b,c\n", '{"entity": "a", "source": "b", "value": "c"}'):
        assert rows(reader.reports(save(content))) == [("a", "b", "c", 0)]


@pytest.mark.parametrize(
    "content",
    [
        '{"source": "a", "features": {"outlet": "wire", "age": 12.5}}\n'
        '{"source": "b", "features": {"age": 3}}',
        "Source;outlet;age\na;wire;12,5\nb;;3\n",
    ],
)
def test_features(save, content):
    assert FileReader(Decoder()).features(save(content)) == {
        "a": {"outlet": "wire", "age": 12.5},
        "b": {"age": 3},
    }
