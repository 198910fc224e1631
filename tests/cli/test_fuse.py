import gzip
import json
import logging
import os
import pty
import subprocess
import sys
from datetime import datetime
from importlib.resources import files

import jsonschema
import pytest
from typer.testing import CliRunner

from streamfuse.analysis.simulate import simulate
from streamfuse.cli import fuse as fuse_module
from streamfuse.cli.app import app
from streamfuse.errors import UserError
from tools.traffic import payloads

STREAMFUSE = [sys.executable, "-m", "streamfuse"]


def report(entity, source, value, time):
    return {"entity": entity, "source": source, "value": value, "time": time}


def simulated(kind="number", **options):
    return list(map(json.loads, payloads(simulate(4, 4, 25, kind=kind, seed=3, **options).reports)))


def parsed(text):
    return list(map(json.loads, text.splitlines()))


def seconds(fused):
    return datetime.fromisoformat(fused["time"]).timestamp()


@pytest.fixture(autouse=True)
def own_log_handlers(monkeypatch):
    """The command logs to a stream that is closed when it ends, which later tests must not inherit."""
    monkeypatch.setattr(logging.root, "handlers", logging.root.handlers.copy())


@pytest.fixture
def save(tmp_path):
    def save(documents, name="events.jsonl"):
        lines = (each if isinstance(each, str) else json.dumps(each) for each in documents)
        (path := tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return path

    return save


def invoke(*arguments):
    return CliRunner().invoke(app, ["fuse", *map(str, arguments)], catch_exceptions=False)


def fused(*arguments):
    return parsed(invoke(*arguments).stdout)


def test_neither_the_order_of_a_file_nor_its_batches_change_an_answer(save, monkeypatch):
    reports = list({each["time"]: each for each in simulated()}.values())
    labels = save([each | {"source": None} for each in reports[::15]], "labels.jsonl")
    expected = fused(save(reports), "--labels", labels)
    assert len(expected) > 50
    monkeypatch.setattr(fuse_module, "BATCH_REPORTS", 7)
    assert fused(save(reports[::-1]), "--labels", labels) == expected


def test_no_answer_depends_on_later_input(save):
    reports = simulated()
    cut = reports[150]["time"]
    whole, early = (fused(save(part)) for part in (reports, reports[:151]))
    assert [each for each in whole if seconds(each) < cut] == [each for each in early if seconds(each) < cut]


def test_a_truth_counts_from_its_time_on_and_a_fixed_fact_from_the_start(save):
    events = save(
        [report(entity, source, "red", time) for time in (10, 20) for entity in "ab" for source in "xy"]
    )
    truths = [{"entity": "a", "value": "blue", "time": 20}, {"entity": "b", "value": "green"}]
    answers = fused(events, "--labels", save(truths, "labels.jsonl"), "--static")
    of_a = {seconds(each): each["value"] for each in answers if each["entity"] == "a"}
    assert of_a == {10: "red", 20: "blue"}
    assert {each["value"] for each in answers if each["entity"] == "b"} == {"green"}


def test_a_value_turns_stale_while_other_entities_go_on(save):
    events = save(
        [report("quiet", "x", 1.5, 0), *(report("busy", "x", 2.5, time) for time in range(1, 2000))]
    )
    config = save(["[defaults]", "stale_after = 1600"], "settings.toml")
    last = [each for each in fused(events, "--config", config) if each["entity"] == "quiet"][-1]
    assert (last["value"], last["status"]) == (1.5, "stale")
    assert 1600 <= seconds(last) <= 1701


def test_a_bad_line_is_named_and_the_rest_is_fused(save):
    config = save(["[defaults]", "kind = 'number'"], "settings.toml")
    events = save([report("a", "x", "warm", 9), "{oops", report("b", "x", 1.5, 1)])
    labels = save(["", {"entity": "b", "value": "cold", "time": 5}], "labels.jsonl")
    result = invoke(events, "--config", config, "--labels", labels)
    assert {each["value"] for each in parsed(result.stdout)} == {1.5}
    for words in ("events.jsonl line 1: ", "events.jsonl line 2: not JSON", "labels.jsonl line 2: ", "3 bad"):
        assert words in result.stderr
    with pytest.raises(UserError, match="2 bad lines"):
        invoke(events, "--config", config, "--strict")


@pytest.mark.parametrize("option", ["--output", "--ratings"])
def test_an_output_never_overwrites_an_input(save, tmp_path, option):
    events = save(simulated())
    before = events.read_bytes()
    (link := tmp_path / "link").symlink_to(events)
    with pytest.raises(UserError, match="would overwrite"):
        invoke(events, option, link)
    assert events.read_bytes() == before


def test_an_earlier_output_outlives_a_mistaken_run(save):
    output = save(["kept"], "fused.jsonl")
    with pytest.raises(UserError):
        invoke(save(["a,b", "1,2"], "events.csv"), "--output", output)
    assert output.read_text() == "kept\n"


def test_real_messages_fit_the_schemas(save, tmp_path):
    withdrawn = [report("gone", "x", value, 1.7e9 + at) for at, value in enumerate([1.5, None])]
    reports = [*simulated(attribute="level"), *simulated("label", attribute="colour"), *withdrawn]
    truths = [
        {
            "entity": "entity-0",
            "attribute": "colour",
            "value": "red",
            "time": 1.7e9 + 500,
            "known": 1.7e9 + 510,
        }
    ]
    reports += [
        report("ramp", "steep", 2.0 * step, 1.7e9 + step) | {"attribute": "level"} for step in range(30)
    ]
    truths += [
        {"entity": "ramp", "attribute": "level", "value": step, "time": 1.7e9 + step} for step in range(30)
    ]
    features = [{"source": "source-0", "features": {"outlet": "wire", "age": 12.5}}]
    output, ratings = tmp_path / "fused.jsonl.gz", tmp_path / "ratings.jsonl"
    inputs = [save(reports), "--labels", save(truths, "labels"), "--sources", save(features, "sources")]
    invoke(*inputs, "--output", output, "--ratings", ratings)
    messages = {
        "report": reports,
        "truth": truths,
        "features": features,
        "fused": parsed(gzip.decompress(output.read_bytes())),
        "rating": parsed(ratings.read_text()),
    }
    for name, documents in messages.items():
        schema = json.loads(files("streamfuse").joinpath(f"schemas/{name}.json").read_bytes())
        kind = jsonschema.Draft202012Validator
        kind.check_schema(schema)
        validator = kind(schema, format_checker=kind.FORMAT_CHECKER)
        for document in documents:
            validator.validate(document)
        assert {field for document in documents for field in document} == set(schema["properties"])


def test_a_pipe_is_answered_before_it_ends_and_its_bad_lines_are_shown_whole():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["timeout", "200", *STREAMFUSE, "fuse", "-"], text=True, **pipes) as process:
        for entity in "ab":
            print(json.dumps(report(entity, "x", 1.5, 5)), "\x1b[2Jnot JSON", sep="\n", file=process.stdin)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["entity"] == entity
        _, errors = process.communicate()
    assert process.returncode == 0
    assert "stdin line 4: " in errors
    assert r"\x1b[2Jnot JSON" in errors


def test_a_terminal_gets_a_progress_bar(save, tmp_path):
    ours, theirs = pty.openpty()
    command = [*STREAMFUSE, "fuse", save(simulated()), "--output", tmp_path / "fused"]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Fusing" in os.read(ours, 1 << 16)


def test_a_mistake_ends_in_one_line(tmp_path):
    done = subprocess.run([*STREAMFUSE, "fuse", "absent"], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "error: absent: No such file or directory\n")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamfuse", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pydantic", "kafka", "confluent_kafka", "rich.console"})


@pytest.mark.parametrize("whole", [2**53 + 1, 2**63 - 1, 1 - 2**63, 2**64 - 1])
def test_whole_numbers_come_out_to_the_last_digit(save, whole):
    lines = save([report("x", source, whole, 10) for source in "abc"])
    texts = save([report("x", source, str(whole), 10) for source in "abc"], "texts.jsonl")
    table = save(["entity,source,value,time", "y,a,0.5,9", "z,a,NA,9", f"x,a,{whole},10"], "events.csv")
    for path in (lines, texts, table):
        assert [each["value"] for each in fused(path) if each["entity"] == "x"] == [whole]


def test_whole_numbers_stay_exact_through_a_conversion(save):
    settings = save(["[[conversions]]", 'source = "a"', "scale = 1000"], "settings.toml")
    [answer] = fused(save([report("x", "a", 2**53 + 1, 10)]), "--config", settings)
    assert answer["value"] == 1000 * (2**53 + 1)


@pytest.mark.parametrize("first", ["NA", "#DIV/0!", "inf", "unknown"])
def test_an_odd_first_cell_does_not_make_numbers_labels(save, first):
    rows = [
        f"x,{source},{cell},{time}"
        for time, (source, cell) in enumerate(zip("abc", [first, 7, 7], strict=True))
    ]
    last = fused(save(["entity,source,value,time", *rows], "events.csv"))[-1]
    assert last["value"] == 7 and "low" in last


@pytest.mark.parametrize(
    ("before", "cell", "after"),
    [(1.5, "NA", None), (1.5, "Unknown", None), ("ZA", "NA", "NA"), ("ZA", "unknown", None)],
)
def test_unknown_always_withdraws_and_na_only_among_numbers(save, before, cell, after):
    table = save(["entity,source,value,time", f"x,a,{before},1", f"x,a,{cell},2"], "events.csv")
    assert [each["value"] for each in fused(table)] == [before, after]


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.csv"])
def test_a_truth_is_handed_over_when_it_is_known(save, name):
    """Both sources read 3 too high. The truths of the first 50 s all come at 100 s."""
    events = save([report("a", source, time % 7 + 3.5, time) for time in range(1, 200) for source in "xy"])
    truths = [{"entity": "a", "value": time % 7 + 0.5, "time": time, "known": 100} for time in range(2, 50)]
    truths.insert(0, {"entity": "a", "value": 1.5, "time": 1, "known": 1})
    if name.endswith("csv"):
        truths = ["Entity;Value;Time;Known", *(";".join(map(str, truth.values())) for truth in truths)]
    answers = fused(events, "--labels", save(truths, name))
    errors = {seconds(each): each["value"] - seconds(each) % 7 - 0.5 for each in answers}
    assert {round(errors[time], 1) for time in range(2, 100)} == {3}
    assert {round(errors[time], 1) for time in range(101, 200)} == {0}


def test_a_truth_is_not_published_before_it_is_known(save):
    events = save([report("a", "x", 1.5, 10)])
    truths = save([{"entity": "a", "value": 2.5, "time": 20, "known": 90}], "labels.jsonl")
    assert [(seconds(each), each["value"]) for each in fused(events, "--labels", truths)] == [
        (10, 1.5),
        (90, 2.5),
    ]
