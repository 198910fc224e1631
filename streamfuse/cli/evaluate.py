"""`streamfuse evaluate`: does it beat the median on your feeds?"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfuse.cli import shared
from streamfuse.cli.shared import ConfigOption, EventsArgument, MapOption, StaticOption
from streamfuse.logs import printable

if TYPE_CHECKING:
    from streamfuse.analysis.evaluate import Evaluation


def evaluate(
    events: EventsArgument,
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="True values: reports without a source.")],
    at_rows: Annotated[
        bool, typer.Option("--at-rows", help="The truth is samples, rather than a list of every change.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="Numbers this close are one value. [default: half of the median true step]"),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each attribute.")] = False,
    static: StaticOption = None,
    mapping: MapOption = None,
    config: ConfigOption = None,
) -> None:
    """Score streamfuse beside the median and other baselines, on your own reports and truth."""
    import orjson

    from streamfuse.analysis import evaluate as analysis
    from streamfuse.analysis.columns import not_numbers

    settings = shared.load_settings(config, mapping, defaults={"static": static})
    reader = shared.file_reader(settings)
    told, known = reader.in_time_order(events), reader.in_time_order(truth, truths=True)
    reports, true = told.reports, known.reports
    for path, rows in ((events, told), (truth, known)):
        reader.name_bad_lines(path, rows.refused(not_numbers(rows.reports, reports, settings.fusion)))
    shared.compile_kernels()
    for result in analysis.evaluate(reports, true, settings.fusion, at_rows=at_rows, tolerance=tolerance):
        if json:
            scores = [score._asdict() for score in result.scores]
            print(orjson.dumps(result._asdict() | {"scores": scores}).decode())
        else:
            _show(result)


def _show(result: "Evaluation") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    numeric = result.kind == "number"
    named = f"{printable(result.attribute)}: " if result.attribute else ""
    print(f"{named}{result.reports:,} reports, {result.truths:,} true values")
    headings = ("error\nover time", "error\nat rows", "precision", "recall", "F", "seconds\nto notice")
    table = Table("method", *(Column(name, justify="right") for name in headings), box=box.SIMPLE_HEAD)
    table.collapse_padding, table.show_edge, table.pad_edge = True, False, False
    for score in result.scores:
        errors = map(_figure, (score.error_over_time, score.error_at_rows))
        shares = (f"{share:.2f}" for share in (score.precision, score.recall, score.f))
        table.add_row(score.method, *errors, *shares, _figure(score.seconds_to_notice))
    Console().print(table)
    ours, *_, lagged, timed = result.scores
    if numeric:
        print(f"Errors are mean absolute. Updates match within {result.tolerance:.3g}.")
        print(f"Calibration: the 90% interval held the truth {ours.coverage:.1%} of the time.")
    else:
        print("Errors are the share of wrong answers.")
        print(f"Calibration: mean confidence less accuracy is {ours.overconfidence:+.3f}.")
    print(
        f"Timeouts, tuned on the truth: {_figure(timed.timeout)} s, and {_figure(lagged.timeout)} s for B3.\n"
    )


def _figure(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
