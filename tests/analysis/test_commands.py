import json
import time
from datetime import datetime

import numpy as np
import pytest
from typer.testing import CliRunner

from streamfuse import FusionSettings, Reports, evaluate, simulate
from streamfuse.analysis.baselines import median
from streamfuse.analysis.scoring import current_error
from streamfuse.cli.app import app
from streamfuse.engine.records import ALWAYS
from streamfuse.engine.settings import AttributeSettings
from streamfuse.errors import UserError


def run(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate", "--entities", "3", "--updates", "60", "-o", "e.jsonl", "--truth", "t.jsonl.gz")
    return tmp_path


def test_simulate_writes_what_the_function_gives(folder):
    made = simulate(2, 3, 5, kind="label", seed=4, attribute="colour")
    options = (
        "--entities 2 --sources 3 --updates 5 --kind label --seed 4 --attribute colour --profiles p.jsonl"
    )
    reports = parsed(run("simulate", *options.split()).stdout)
    assert [report["value"] for report in reports] == made.reports.value
    assert [datetime.fromisoformat(r["time"]).timestamp() for r in reports] == pytest.approx(
        made.reports.time, abs=1e-5
    )
    assert parsed((folder / "p.jsonl").read_text()) == [profile._asdict() for profile in made.sources]


def test_live_reports_are_stamped_now_and_never_early():
    start = time.time()
    reports = parsed(run("simulate", "--live", "--updates", "3", "--interval", "0.05").stdout)
    assert len(reports) == len(simulate(updates=3).reports)
    assert all(start <= datetime.fromisoformat(r["time"]).timestamp() <= time.time() for r in reports)


def test_simulate_sends_to_kafka(brokers, client_name, name, traffic):
    run("simulate", "--updates", "5", "--brokers", brokers, "--name", name, "--client", client_name)
    messages = traffic.read(f"{name}.reports")
    assert sorted(m.value().decode() for m in messages) == sorted(
        run("simulate", "--updates", "5").stdout.splitlines()
    )
    assert all(m.key().decode() == json.loads(m.value())["entity"] for m in messages)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("simulate --entities 100000000", "at most"),
        ("simulate -o x --truth x", "overwrite"),
        ("history e.jsonl --reports e.jsonl", "overwrite"),
        ("history e.jsonl --plot x.doc", "png"),
        ("history e.jsonl --plot x.png --plot-entity nobody", "nobody"),
        ('history e.jsonl --step {"name":"describe"}', "continuous distribution"),
        ('history e.jsonl --step {"name":"t"}', "df"),
        ('history e.jsonl --noise {"name":"norm","scale":-1}', "out of range"),
        ("history e.jsonl --noise laplace", "takes JSON"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(UserError, match=cause):
        run(*arguments.split())


def test_history_writes_updates_mappings_ratings_and_a_picture(folder):
    outputs = "--reports r.jsonl --ratings s.jsonl --plot h.png"
    updates = parsed(run("history", "e.jsonl", *outputs.split()).stdout)
    assert len(updates) == pytest.approx(180, rel=0.1)
    assert all(update["low"] < update["value"] < update["high"] for update in updates)
    mapped = [report for report in parsed((folder / "r.jsonl").read_text()) if report["update"] is not None]
    assert len(mapped) == sum(update["reports"] for update in updates) > 1000
    assert all(updates[report["update"]]["entity"] == report["entity"] for report in mapped)
    assert len(parsed((folder / "s.jsonl").read_text())) == 8
    assert (folder / "h.png").read_bytes().startswith(b"\x89PNG")


def test_history_reads_csv_names_bad_lines_and_draws_names_as_text(folder):
    rows = [
        f"$\\frac{{$,{source},{turn}.5,{1_700_000_000 + 60 * turn}" for turn in range(15) for source in "ab"
    ]
    rows.append("x,a,broken,1700009000")
    (folder / "e.csv").write_text("\n".join(["entity,source,value,time", *rows]))
    result = run("history", "e.csv", "--plot", "h.svg", "--noise", '{"name": "laplace", "scale": 0.01}')
    assert [update["value"] for update in parsed(result.stdout)] == pytest.approx(
        [t + 0.5 for t in range(15)], abs=0.02
    )
    assert "32" in result.stderr and "broken" in result.stderr
    assert "$\\frac{$" in (folder / "h.svg").read_text()


def test_evaluate_scores_what_fuse_gives(folder):
    (result,) = parsed(run("evaluate", "e.jsonl", "t.jsonl.gz", "--json").stdout)
    ours, _, plain, lagged, timed = result["scores"]
    made, fused = simulate(3, updates=60), parsed(run("fuse", "e.jsonl").stdout)
    times = [datetime.fromisoformat(row["time"]).timestamp() for row in fused]
    answers = Reports(
        [row["entity"] for row in fused], [None] * len(fused), [row["value"] for row in fused], times
    )
    assert ours["error_over_time"] == pytest.approx(current_error(answers, made.truth), rel=1e-4)
    assert plain["error_over_time"] == pytest.approx(
        current_error(median(made.reports), made.truth), rel=1e-4
    )
    assert max(lagged["error_over_time"], timed["error_over_time"]) < plain["error_over_time"]
    assert 0 < ours["coverage"] < 1 and ours["overconfidence"] is None

    table = run("evaluate", "e.jsonl", "t.jsonl.gz").stdout
    assert all(
        score["method"] in table and f"{score['error_over_time']:.4g}" in table for score in result["scores"]
    )


def test_evaluate_takes_fixed_facts_and_labels():
    reports = Reports(list("eeefff"), list("abcabc"), ["x", "x", "y", "y", "y", "y"], [1.0, 2, 3, 4, 5, 6])
    truth = Reports(["e", "f"], [None] * 2, ["x", "y"], [ALWAYS] * 2)
    (result,) = evaluate(reports, truth, FusionSettings(AttributeSettings(static=True)))
    assert [score.error_at_rows for score in result.scores[:3]] == [0, 0.5, 0]
    assert -1 < result.scores[0].overconfidence <= 0
    with pytest.raises(UserError, match="no true value"):
        evaluate(reports, Reports(["other"], [None], ["x"], [1.0]))


def test_evaluate_hands_over_only_truths_that_have_a_known_time():
    times = [1.7e9 + step for step in range(300)]
    true = [step % 7 + 0.5 for step in range(300)]
    reports = Reports(["e"] * 300, ["s"] * 300, [value + 3 for value in true], times)

    def error(known):
        (result,) = evaluate(
            reports, Reports(["e"] * 300, [None] * 300, true, times, known=known), at_rows=True
        )
        return result.scores[0].error_at_rows

    assert error(None) == 3
    assert 3 * 100 / 300 < error(np.add(times, 50)) < 3 * 120 / 300, "the past begins with the first truth"
    assert 0 < error(np.array(times)) < 0.2, "no answer is scored against a truth that it has seen"
