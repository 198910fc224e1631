"""Why an entity has its value: the window, each report's mapping, and an account of every source."""

import math

import numpy as np

from streamfuse.engine import layout
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.records import (
    Explanation,
    FusedValue,
    Reason,
    SourceAccount,
    WindowReport,
    WindowUpdate,
)
from streamfuse.engine.store import gather
from streamfuse.model.jit import Record, Table
from streamfuse.sources.records import NOBODY, WINDOW
from streamfuse.state.columns import Floats

KNOWN_TRUTH = "(known truth)"
LEAST_WEIGHT = 0.0005
"""A source with less weight than this is too old to bear on the value."""
REASONS: dict[int, Reason] = {
    layout.COUNTED: "stale",
    layout.OUTLIER: "outlier",
    layout.LEFT_BEHIND: "stale",
    layout.STUCK: "stuck",
    layout.SILENT: "silent",
    layout.SHADOW: "shadow",
    layout.WITHDRAWN: "withdrawn",
}


def _updates(attribute: Attribute, entity: Record, streams: Table, fused: FusedValue) -> list[WindowUpdate]:
    """Each is no later than its first report. An entity without a window rests on one update."""
    updates = entity["updates"][: entity["length"]]
    if not len(updates):
        return [] if fused.value is None else [WindowUpdate(fused.since, fused.value, 1.0)]
    times, told = (
        np.minimum(updates["time"], updates["first_seen"]),
        streams["reports"]["time"] - streams["skew"][:, None],
    )
    for place in range(len(times) - 1, -1, -1):
        latest = told[streams["reports"]["update"] == updates["serial"][place]].min(initial=times[place])
        times[place] = min(
            latest, np.nextafter(times[place + 1], -math.inf) if place + 1 < len(times) else latest
        )
    points = updates["value"].real * (1 + 1j) if attribute.kind.name == "label" else updates["value"]
    beliefs = updates["belief"].astype(np.float64).round(3).tolist()
    return list(map(WindowUpdate, times.tolist(), attribute.kind.describe(points), beliefs))


def _weights(catalog: Catalog, entity: Record, streams: Table, is_counted: Table) -> Floats:
    """By the poll and by the newest update, as the referee weighs those.

    A copier's part goes to its origin.
    """
    newest = streams["reports"][:, 0]
    is_on_newest = newest["update"] == entity["updates"]["serial"][entity["length"] - 1]
    share = catalog.store.attributes["shares"][entity["attribute"], WINDOW] * bool(entity["length"])
    share *= bool((is_on_newest & is_counted).any())
    weights = np.zeros(len(streams))
    for part, its in ((1 - share, streams["weight"]), (share, newest["weight"] * is_on_newest)):
        weights += part * its * is_counted / max(float((its * is_counted).sum()), 1e-300)
    places = {source: place for place, source in enumerate(streams["source"].tolist())}
    for place, source in enumerate(catalog.store.sources[streams["source"]]):
        if (
            source["copies"] != NOBODY
            and (origin := places.get(source["family"])) is not None
            and is_counted[origin]
        ):
            weights[origin], weights[place] = weights[origin] + weights[place], 0
    if entity["is_known"]:
        weights = 1.0 * (np.arange(len(streams)) == entity["truth"])
    return np.asarray(weights / max(weights.sum(), 1e-300))


def explanation(catalog: Catalog, index: int, fused: FusedValue) -> Explanation:
    store, attribute = catalog.store, catalog.attributes[fused.attribute]
    entity, streams = store.entities[index], gather(store.streams, store.streams_of(np.array([index]))[0])
    updates, standings = _updates(attribute, entity, streams, fused), streams["standing"]
    places = {
        serial: place for place, serial in enumerate(entity["updates"]["serial"][: entity["length"]].tolist())
    }
    weights = _weights(catalog, entity, streams, standings == layout.COUNTED).tolist()
    reports, accounts = [], []
    for stream, standing, weight in zip(streams, standings.tolist(), weights, strict=True):
        held, source = stream["reports"][: stream["held"]], store.sources[stream["source"]]
        name, values = (
            catalog.source_names[stream["source"]] or KNOWN_TRUTH,
            attribute.kind.describe(held["value"]),
        )
        for slot, (report, value) in reversed(list(enumerate(zip(held, values, strict=True)))):
            for time in {max(float(report[at] - stream["skew"]), -math.inf) for at in ("time", "until")}:
                time = time if time > -math.inf else fused.since
                backs = slot == 0 and standing == layout.COUNTED and bool(updates) and time >= updates[0].time
                update = places.get(report["update"]) if entity["length"] else 0 if backs else None
                reports.append(WindowReport(name, time, value, update))
        reason = (
            "copier"
            if standing == layout.COUNTED and stream["share"] < 1 and source["copies"] != NOBODY
            else REASONS[standing]
        )
        if weight >= LEAST_WEIGHT or not source["is_truth"]:
            shown = (round(weight, 3), None) if weight >= LEAST_WEIGHT else (0.0, reason)
            accounts.append(SourceAccount(name, values[0] if values else None, *shown))
    reports.sort(key=lambda report: (report.time, report.source))
    return Explanation(
        fused, updates, reports, sorted(accounts, key=lambda each: (-each.weight, each.source))
    )
