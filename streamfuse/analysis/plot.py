"""A picture of a history: each source's reports, the inferred Z, and the mapping between them."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from streamfuse.analysis.columns import Codebook, Floats, Integers, Track, select
from streamfuse.analysis.history.api import History
from streamfuse.engine.records import NO_ATTRIBUTE, Key, Reports
from streamfuse.engine.settings import FusionSettings
from streamfuse.errors import UserError
from streamfuse.logs import printable

PANELS = 4
UPDATES = 30  # the last ones; more cannot be told apart
NAMED = 10  # sources with a colour of their own, and the rest are grey
TICKS = 25  # labels on an axis
LONGEST_NAME = 40
GREY = "#999999"


def plot_history(
    reports: Reports,
    history: History,
    path: Path,
    settings: FusionSettings | None = None,
    *,
    entity: str | None = None,
    updates: int = UPDATES,
) -> None:
    """Draw the last updates of the first few entities, or of one. The format follows the file's suffix."""
    keys = dict.fromkeys(map(Key, history.updates.entity, history.updates.attribute or ()))
    chosen = list(islice((key for key in keys if entity in (None, key.entity)), PANELS))
    if not chosen:
        raise UserError("there is no update to draw" + (f" for the entity {entity!r}" if entity else ""))
    # Names are the user's text, so a dollar sign starts no formula.
    with rc_context({"text.parse_math": False, "font.size": 9, "date.converter": "concise"}):
        figure = Figure(figsize=(10, 1 + 3.2 * len(chosen)), layout="constrained")
        for key, axes in zip(chosen, figure.subplots(len(chosen), squeeze=False)[:, 0], strict=True):
            shown, own = _rows_of(history.updates, key)[-updates:], _rows_of(reports, key)
            book = Codebook(select(reports, own), (settings or FusionSettings()).of(key.attribute))
            z = book.track(select(history.updates, shown))
            mapping, time = history.mapping[own], np.asarray(reports.time)[own]
            own = own[
                (mapping >= shown[0]) | ((mapping < 0) & ((time >= z.time[0]) | (len(shown) < updates)))
            ]
            told = book.track(select(reports, own))
            _draw(axes, book, z, told, history.mapping[own][told.row] - shown[0])
            axes.set_title(_short(" / ".join(filter(None, key))), loc="left", fontweight="bold")
        figure.savefig(path, dpi=100)


def _rows_of(rows: Reports, key: Key) -> Integers:
    attributes = rows.attribute or [NO_ATTRIBUTE] * len(rows)
    return np.flatnonzero([pair == key for pair in zip(rows.entity, attributes, strict=True)])


def _draw(axes: Axes, book: Codebook, z: Track, told: Track, mapping: Integers) -> None:
    busiest = [source for source, _ in Counter(told.source.tolist()).most_common(NAMED)]
    colours = np.full(len(book.sources), GREY)
    colours[busiest] = [to_hex(colormaps["tab10"](index)) for index in range(len(busiest))]
    mapped, days = mapping >= 0, _days(told.time)
    points, corners = (
        np.column_stack([days, told.value]),
        np.column_stack([_days(z.time), z.value]),
    )
    links: Any = np.stack([corners[mapping[mapped]], points[mapped]], axis=1)
    axes.add_collection(LineCollection(links, colors=colours[told.source[mapped]], linewidths=0.7, alpha=0.5))

    steps = np.vstack([corners, [points[:, 0].max(), z.value[-1]]])
    legend: list[tuple[str, Any]] = [
        ("inferred truth", axes.step(steps[:, 0], steps[:, 1], "k", where="post", linewidth=1.6)[0])
    ]
    axes.scatter(_days(z.time), z.value, s=14, color="black", marker="s", zorder=3)
    axes.scatter(days[mapped], told.value[mapped], s=14, c=colours[told.source[mapped]], zorder=4)
    if not mapped.all():
        stray = axes.scatter(
            days[~mapped], told.value[~mapped], s=24, c=colours[told.source[~mapped]], marker="x", zorder=4
        )
        legend.append(("maps to nothing", stray))
    names = list(book.sources)
    for source in sorted(busiest, key=lambda source: str(names[source])):
        legend.append((_short(names[source]), axes.plot([], [], "o", markersize=4, color=colours[source])[0]))
    labels, artists = zip(*legend, strict=True)
    axes.legend(artists, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    if book.numeric:
        _frame_numbers(axes, z.value, told.value)
    else:
        ticks = np.unique(np.append(z.value, told.value[~np.isnan(told.value)]))[:TICKS]
        axes.set_yticks(ticks, list(map(_short, book.decode(ticks))))
    axes.xaxis_date()
    axes.spines[["top", "right"]].set_visible(False)


def _frame_numbers(axes: Axes, true: Floats, told: Floats) -> None:
    """A wild report would flatten the rest, so it is left off the picture."""
    middle = np.median(true)
    reach = 3 * max(np.ptp(true), np.nanquantile(np.abs(told - middle), 0.75)) or 1.0
    near = np.append(true, told[np.abs(told - middle) <= reach])
    margin = 0.05 * (np.ptp(near) or 1.0)
    axes.set_ylim(near.min() - margin, near.max() + margin)


def _days(seconds: Floats) -> Floats:
    """Matplotlib counts days from 1970."""
    return seconds / 86_400


def _short(name: object) -> str:
    text = printable(str(name))
    return text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"
