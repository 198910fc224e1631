"""Where to draw a window: inferred updates as steps, reports as dots, and the mapping as threads."""

import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from streamfuse.daemon.http import tables
from streamfuse.daemon.http.answers import Document

LEFT, RIGHT, TOP, BOTTOM = 104, 936, 16, 284
"""The plot's edges in a picture of 960 by 312."""
TICKS = 5
LONGEST_TICK = 13


class Mark(NamedTuple):
    x: float
    y: float
    tip: str
    style: str = ""
    source: int = 0
    """Its place in the legend."""
    update: "Mark | None" = None


class Timeline(NamedTuple):
    updates: list[Mark]
    reports: list[Mark]
    sources: list[str]
    time_ticks: list[tuple[float, str]]
    value_ticks: list[tuple[float, str]]


def draw(explanation: Document) -> Timeline | None:
    """None if there is nothing to draw."""
    first = tables.first_shown(explanation)
    updates = explanation["updates"][first:]
    # The old reports of a source that has stopped would squeeze the rest into a corner.
    stopped = {each["source"] for each in explanation["sources"] if each["reason"] == "silent"}
    reports = [
        report if report["update"] is None else report | {"update": report["update"] - first}
        for report in tables.backing_reports(explanation)
        if report["value"] is not None and (report["update"] is not None or report["source"] not in stopped)
    ]
    if not (updates and reports):
        return None
    x, time_ticks = _time_axis([each["time"] for each in updates + reports])
    numeric = explanation["fused"]["low"] is not None
    y, value_ticks = _number_axis(updates, reports) if numeric else _label_axis(updates + reports)
    sources = sorted({tables.source(report) for report in reports})
    places = {source: place for place, source in enumerate(sources)}
    steps = [
        Mark(
            x(update["time"]),
            y(update["value"]),
            f"{tables.estimate(update['value'])} from {tables.moment(update['time'])}, "
            f"belief {tables.share(update['belief'])}",
            "doubtful" if update["belief"] < 0.5 else "",
        )
        for update in updates
    ]
    dots = []
    fan = (
        0 if numeric else min(7, 18 / len(sources))
    )  # or sources that agree at one time would hide each other
    for report in reports:
        source = tables.source(report)
        height = y(report["value"]) + fan * (places[source] - (len(sources) - 1) / 2)
        update = None if report["update"] is None else steps[report["update"]]
        style = "outside" if not TOP <= height <= BOTTOM else "" if update else "unmapped"
        tip = f"{source}: {tables.spelled(report['value'])} at {tables.moment(report['time'])}"
        dots.append(
            Mark(x(report["time"]), min(max(height, TOP), BOTTOM), tip, style, places[source], update)
        )
    return Timeline(steps, dots, sources, time_ticks, value_ticks)


Axis = tuple[Callable[[Any], float], list[tuple[float, str]]]


def _time_axis(times: list[float]) -> Axis:
    known = [time for time in times if tables.is_timed(time)] or [0.0]
    start, span = min(known), max(known) - min(known) or 1.0

    def x(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (0.02 + 0.95 * (max(time, start) - start) / span), 1)

    # Slices of "2027-01-02 13:00:00.000 UTC": as many fields as tell the ticks apart.
    shown = slice(0, 16) if span > 43200 else slice(11, 19) if span > 10 else slice(11, 23)
    ticks = (start + span * step / (TICKS - 1) for step in range(TICKS))
    return x, [(x(time), tables.moment(time)[shown]) for time in ticks]


def _number_axis(updates: list[Document], reports: list[Document]) -> Axis:
    """Wide enough for ordinary noise. A wild report must not flatten the rest, so it falls outside."""
    low, high = min(each["value"] for each in updates), max(each["value"] for each in updates)
    misses = [abs(r["value"] - updates[r["update"]]["value"]) for r in reports if r["update"] is not None]
    reach = max(high - low, 8 * statistics.median(misses or [0])) or abs(high) / 10 or 1.0
    near = [low, high, *(r["value"] for r in reports if low - reach <= r["value"] <= high + reach)]
    margin = (max(near) - min(near)) / 12 or reach
    bottom, span = min(near) - margin, max(near) - min(near) + 2 * margin

    def y(value: float) -> float:
        return round(float(BOTTOM - (BOTTOM - TOP) * (value - bottom) / span), 1)

    power = 10.0 ** math.floor(math.log10(span / TICKS))
    step = next(power * size for size in (1, 2, 5, 10) if span / (power * size) <= TICKS + 1)
    ticks = (step * n for n in range(math.ceil(bottom / step), math.floor((bottom + span) / step) + 1))
    return y, [(y(value), f"{value:.10g}") for value in ticks]


def _label_axis(marks: list[Document]) -> Axis:
    labels = list(dict.fromkeys(tables.spelled(mark["value"]) for mark in marks))
    row = (BOTTOM - TOP) / len(labels)
    heights = {label: round(TOP + row * (index + 0.5), 1) for index, label in enumerate(labels)}
    ticks = [
        (height, label if len(label) <= LONGEST_TICK else label[: LONGEST_TICK - 1] + "…")
        for label, height in heights.items()
    ]
    return lambda value: heights[tables.spelled(value)], ticks[:: math.ceil(14 / row)]
