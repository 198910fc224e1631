"""An attribute's kind is told rightly from its first values, whatever odd cells come first."""

import itertools

import pytest

from streamfuse import Fuser, Reports


def fuse(values, sources="abc", one_by_one=False):
    """The sources take turns. A refused row is passed over, as the daemon does."""
    fuser, count = Fuser(), len(values)
    names = list(itertools.islice(itertools.cycle(sources), count))
    reports = Reports(["e"] * count, names, values, [1.7e9 + row for row in range(count)])
    for start in range(count) if one_by_one else [0]:
        fuser.ingest(reports.rows_from(start, start + 1 if one_by_one else None))
    return fuser.get("e")


@pytest.mark.parametrize("cell", ["NA", "na", "#DIV/0!", "#N/A", "inf", "-Inf", "NaN", "None", "", "unknown"])
@pytest.mark.parametrize("cells", [1, 3, 60])
@pytest.mark.parametrize("number", [48.9, "48.9", "49"])
def test_cells_without_a_number_never_turn_numbers_into_labels(cell, cells, number):
    fused = fuse([cell] * cells + [number] * 3, one_by_one=cells == 3)
    assert fused.value == float(number) and fused.confidence is None


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("104990", "104990.5"),
        ("4e-8", "4e-8"),
        ("3039", "3039.20"),
        ("-12", "+7"),
        ("1E5", "1e5"),
        ("0", "0.5"),
        ("1", "3"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_prices_as_text_are_numbers(first, last, count):
    fused = fuse([first] * count + [last] * 9)
    assert fused.value == float(last) and fused.confidence is None


@pytest.mark.parametrize("text", ["9007199254740993", "-9223372036854775807", "18446744073709551615"])
@pytest.mark.parametrize("as_sent", [str, int])
def test_a_big_whole_number_keeps_every_digit(text, as_sent):
    assert fuse([as_sent(text)] * 4).value == int(text)


@pytest.mark.parametrize("codes", [["02134"], ["90210", "02134"], ["007", "10115", "75001"]])
def test_codes_stay_labels(codes):
    assert fuse(codes * 4 + codes[-1:] * 9).value == codes[-1]


@pytest.mark.parametrize("marker", ["unknown", "Unknown", "UNAVAILABLE"])
@pytest.mark.parametrize("value", ["on", 21.5, True])
@pytest.mark.parametrize("before", [0, 30])
def test_unknown_withdraws_a_value(marker, value, before):
    assert fuse([value] * before + [marker, value, marker] * 3).value == value
    assert fuse([value] * 3 + [marker] * 3).value is None


def test_na_withdraws_only_among_numbers():
    assert fuse([48.9] * 30 + ["NA"] * 3).value is None
    assert fuse([48.9, "NA", "NA"] * 10).value == 48.9
    assert fuse(["ZA"] * 30 + ["NA"] * 9).value == "NA"
    assert fuse(["NA"] * 3 + ["ZA", "NA", "NA"] * 3).value == "NA"


@pytest.mark.parametrize("offs", [*itertools.permutations(["off", False, 0]), ("OFF", "false", "0")])
@pytest.mark.parametrize("before", [0, 8])
def test_the_spellings_of_a_boolean_are_one_label(offs, before):
    ons = ["on", True, 1, "on", "on"]
    fused = fuse(ons * before + [*offs, "on", "on"] * 4, sources="abcde")
    assert fused.value in offs and set(fused.sources) == set("abc")
