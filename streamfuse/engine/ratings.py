"""Each source's rating, from its record. A figure that would only be a prior is left unknown."""

import math

import numpy as np

from streamfuse.engine.catalog import Catalog
from streamfuse.engine.records import Rating, SourceState
from streamfuse.engine.store import gather
from streamfuse.engine.tables import Ids
from streamfuse.model.constants import OVERDUE_BEATS
from streamfuse.model.jit import Table
from streamfuse.sources.records import NOBODY
from streamfuse.state.columns import Flags, Floats, picked

NEW_FOR = 10
"""A source is `new` until it has sent this many reports."""
MOSTLY_STUCK = 0.4
"""A source is `stuck` if this share of its last reports were."""


def _has_evidence(means: Table) -> Flags:
    return np.asarray(means["weight"] + means["peer_weight"] > 0)


def _learned(means: Table) -> Floats:
    return np.where(_has_evidence(means), means["value"].astype(np.float64), math.nan)


def figures(catalog: Catalog, sources: Table) -> dict[str, Floats]:
    """Under their stored names, with NaN for what is unknown or of the other kind."""
    attributes, facts = catalog.store.attributes, sources["facts"]
    is_label, is_static = (attributes[name][sources["attribute"]] for name in ("is_label", "is_static"))
    is_rated = _has_evidence(sources["agreed"]["right"]) | _has_evidence(sources["judged"]["right"])
    is_foreseen = sources["has_features"] & (sources["lag"]["prior"] > 0)
    is_rated |= sources["has_features"]  # by the regression, which rests on other sources' records
    fact_scale = np.exp(attributes["facts"]["log_scale"][sources["attribute"]])
    sound = np.where(is_static, facts["right"], 1 - sources["wrong"]["value"])
    lag = np.where(
        is_foreseen & (sources["lateness"]["weight"] == 0),
        sources["lag"]["value"],
        _learned(sources["lateness"]),
    )

    def taught(name: str, otherwise: Floats) -> Floats:
        return np.where(np.isnan(sources["taught"][name]), otherwise, sources["taught"][name])

    of_numbers = {
        "noise": np.where(
            is_static,
            facts["noise"] * np.sqrt(1 - facts["exact"]) * fact_scale,
            taught("noise", _learned(sources["error"])),
        ),
        "bias": np.where(is_static, facts["bias"] * fact_scale, taught("bias", _learned(sources["offset"]))),
        "scale": np.where(is_static, fact_scale, _learned(sources["unit"])),
        "exact_rate": np.where(is_static, facts["exact"], math.nan),
    }
    return {name: np.where(is_rated & ~is_label, column, math.nan) for name, column in of_numbers.items()} | {
        "reliability": np.where(is_rated, sources["reliability"].clip(0, 1), math.nan),
        "accuracy": np.where(
            is_rated, np.where(is_label, sources["reliability"], sound).clip(0, 1), math.nan
        ),
        "lag_seconds": taught("delay", lag).clip(0),
        "miss_rate": np.where(is_foreseen, sources["miss"]["value"], _learned(sources["miss"])).clip(0, 1),
    }


def _are_silent(sources: Table, now: float) -> Flags:
    """Only entities can tell silence from a lull.

    But one of them may miss a source that still reports on others.
    """
    with np.errstate(invalid="ignore"):
        return np.asarray(
            sources["was_missed"] & ~(now - sources["heard"] <= OVERDUE_BEATS * _learned(sources["beat"]))
        )


def busiest(catalog: Catalog, limit: int | None, attribute: str | None) -> Ids:
    every = catalog.store.sources[: len(catalog.source_names)]
    counts = np.where(every["is_truth"], 0, every["reports"] + every["peer_reports"])
    if attribute is not None:
        chosen = catalog.attributes[attribute].id if attribute in catalog.attributes else NOBODY
        counts[every["attribute"] != chosen] = 0
    ids = np.flatnonzero(counts)
    return ids if limit is None else ids[np.argsort(-counts[ids], kind="stable")[:limit]]


def _shown(column: Floats) -> list[float | None]:
    """To four digits."""
    return [None if number != number else float(f"{number:.4g}") for number in column.tolist()]


def ratings(catalog: Catalog, ids: Ids, now: float) -> list[Rating]:
    sources = gather(catalog.store.sources, ids)
    known, reports = (
        figures(catalog, sources),
        (sources["reports"] + sources["peer_reports"]).astype(np.int64),
    )
    states: dict[SourceState, Flags] = {
        "shadow": sources["is_shadow"],
        "silent": _are_silent(sources, now),
        "stuck": sources["stuck"]["value"] > MOSTLY_STUCK,
        "copier": sources["copies"] != NOBODY,
        "new": reports < NEW_FOR,
    }
    is_label = catalog.store.attributes["is_label"][sources["attribute"]]
    columns = (
        picked(catalog.source_names, ids),
        picked(catalog.attribute_names, sources["attribute"]),
        *map(_shown, (known["reliability"], known["noise"], np.where(is_label, known["accuracy"], math.nan))),
        *(_shown(known[name]) for name in ("bias", "lag_seconds", "miss_rate")),
        reports.tolist(),
        [None if origin == NOBODY else catalog.source_names[origin] for origin in sources["copies"].tolist()],
        np.select(list(states.values()), [np.array(state) for state in states], "ok").tolist(),
        _shown(_learned(sources["skew"]).round(3)),
        _shown(sources["taught"]["gain"].astype(np.float64)),
    )
    return list(map(Rating._make, zip(*columns, strict=True)))
