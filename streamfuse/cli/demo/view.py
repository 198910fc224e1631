"""One frame of the demo. It fits 80 by 24, and the charts take any more room."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import ConsoleDimensions, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamfuse.cli import terminal
from streamfuse.cli.demo.chart import chart
from streamfuse.cli.demo.feeds import ENTITIES, SOURCES
from streamfuse.cli.demo.scores import RECENT_SECONDS, SAMPLES_A_SECOND, TRACE_SAMPLES, Scores
from streamfuse.daemon.http import tables

TRUTH, FUSED, MEDIAN = "default", "bold green", "bold magenta"
WIDEST, TALLEST_CHART = 140, 18
LINES_BESIDE_CHARTS = 17


class Addresses(NamedTuple):
    brokers: str
    topic: str
    page: str | None

    def invitation(self) -> list[str]:
        """How to join in. The command may be pasted into a shell."""
        return [
            f"Kafka is at {self.brokers}"
            + (f", the page at {self.page}" if self.page else "")
            + ". Join in:",
            """echo '{"entity": "kitchen", "source": "me", "value": 21.5}' |""",
            f"  kcat -P -b {self.brokers} -t {self.topic}",
        ]


def frame(
    scores: Scores, addresses: Addresses, seconds: float, notices: Sequence[str], size: ConsoleDimensions
) -> Group:
    width = min(size.width, WIDEST)
    extras = [_line(guest, "bold") for guest in guests(scores)]
    extras += [_line(notice, "yellow") for notice in notices]
    height = max(2, min(size.height - LINES_BESIDE_CHARTS - len(extras), TALLEST_CHART))
    title = Text.assemble(
        ("streamfuse", "bold"),
        f"  {len(SOURCES)} unreliable sources, {ENTITIES} values, ",
        f"{scores.feeds.sent:,} reports in {seconds:.0f} s",
        ("  Ctrl-C ends", "dim"),
    )
    about, *command = addresses.invitation()
    return Group(
        title,
        _charts(scores, width, height),
        _errors(scores, width),
        "",
        sources(scores),
        "",
        Text(about, "dim"),
        *(Text(line, "cyan") for line in command),
        *extras,
    )


def summary(scores: Scores) -> str:
    if scores.errors is None:
        return f"{scores.feeds.sent:,} reports sent, and no fused value back yet"
    fused, median = scores.errors
    return f"{scores.feeds.sent:,} reports. Recent mean error: streamfuse {fused:.3f}, median {median:.3f}"


def _charts(scores: Scores, width: int, height: int) -> RenderableType:
    if not scores.trace:
        return Text(
            "\n" * (height // 2 + 1)
            + "Waiting for the first fused value…".center(width)
            + "\n" * (height - height // 2)
        )
    truth, fused, median = zip(*scores.trace, strict=True)
    low, high = min(*truth, *fused, *median) - 0.1, max(*truth, *fused, *median) + 0.1
    unseen, half = (math.nan,) * (TRACE_SAMPLES - len(truth)), (width - 4) // 2
    grid = Table.grid(Column(width=half, no_wrap=True), Column(width=half, no_wrap=True), padding=(0, 3))
    sides = (("streamfuse", FUSED, fused), ("median", MEDIAN, median))
    grid.add_row(
        *(
            Text.assemble((f"{name} {line[-1]:.2f}", style), (f"  truth {truth[-1]:.2f}", TRUTH))
            for name, style, line in sides
        )
    )
    grid.add_row(
        *(
            chart({TRUTH: truth + unseen, style: line + unseen}, low, high, half, height)
            for _, style, line in sides
        )
    )
    about = f"One of them, {scores.featured}, over {TRACE_SAMPLES // SAMPLES_A_SECOND} s:"
    return Group(Text(about, "dim"), grid)


def _errors(scores: Scores, width: int) -> Table:
    fused, median = scores.errors or (0.0, 0.0)
    scale = (width - 52) / (max(fused, median) or 1)
    ratio = f"  {fused / median:.0%} of the median's" if median else ""
    grid = Table.grid(padding=(0, 1))
    grid.add_row(
        Text("Mean error", "bold"),
        "streamfuse",
        f"{fused:.3f}",
        Text("━" * round(fused * scale) + ratio, FUSED),
    )
    grid.add_row(
        Text(f"last {RECENT_SECONDS} s", "dim"),
        "median",
        f"{median:.3f}",
        Text("━" * round(median * scale), MEDIAN),
    )
    return grid


def sources(scores: Scores) -> Table:
    """What the daemon has learned, beside what the simulation was told."""
    figures = (
        Column(name, justify="right") for name in ("says", "noise (true)", "lag (true)", "missed (true)")
    )
    grid = Table("source", *figures, "reliability", "", box=None, pad_edge=False, header_style="dim")
    for column in grid.columns:
        column.no_wrap = True
    latest = scores.feeds.latest.get(scores.featured or "", {})
    for source in SOURCES:
        says = f"{latest[source.name]:.2f}" if source.name in latest else ""
        if (rating := scores.ratings.get(source.name)) is None:
            grid.add_row(source.name, says)
            continue
        grid.add_row(
            source.name,
            says,
            Text.assemble(_figure(rating.get("noise"), "{:.2f}"), (f" ({source.noise:.2f})", "dim")),
            Text.assemble(_figure(rating["lag_seconds"], "{:.1f} s"), (f" ({source.lag:.1f})", "dim")),
            Text.assemble(_figure(rating["miss_rate"], "{:.0%}"), (f" ({source.miss:.0%})", "dim")),
            Text.assemble(
                _figure(rating["reliability"], "{:.2f} "),
                ("━" * round(8 * (rating["reliability"] or 0)), "blue"),
            ),
            terminal.cell("state", rating["state"]),
        )
    return grid


def guests(scores: Scores) -> list[str]:
    return [
        f"Yours: {tables.name(fused)} is {tables.estimate(fused['value'])} ({fused['status']})"
        for fused in scores.guests.values()
    ]


def _figure(number: float | None, layout: str) -> str:
    return tables.figure(number, layout.format)


def _line(text: str, style: str) -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")
