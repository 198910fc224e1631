"""From the kernels' records back to names: fused values, ratings and explanations."""

import operator
import struct
from collections.abc import Callable
from itertools import compress
from typing import Any, get_args

import numpy as np

from streamfuse.engine.catalog import Catalog
from streamfuse.engine.records import (
    Explanation,
    FusedValue,
    FusedValues,
    Rating,
    SourceState,
    Status,
    WindowReport,
    WindowUpdate,
)
from streamfuse.engine.store import raw
from streamfuse.trust.estimates import TRUTH_WEIGHT
from streamfuse.trust.records import NOBODY, Table

STATUSES: tuple[Status, ...] = get_args(Status)
KNOWN_TRUTH = "(known truth)"
NEW_FOR = 10
"""A source is `new` until it has sent this many reports."""
RANKED_PAIR = struct.Struct("ii")


def _ranked(names: list[Any], rankings: Table, collect: Callable[[Any], Any]) -> list[Any]:
    """Each ranking as names with scores. Most recur, and are built once."""
    packed = np.frombuffer(rankings.tobytes(), f"V{rankings.itemsize * rankings.shape[1]}").tolist()
    built = {
        ranking: collect(
            [(names[at], score / 1000) for at, score in RANKED_PAIR.iter_unpack(ranking) if at >= 0]
        )
        for ranking in set(packed)
    }
    return list(map(collect, map(built.__getitem__, packed)))


def fused_values(catalog: Catalog, answers: Table) -> FusedValues:
    count, has_value = len(answers), answers["has_value"].tolist()
    fused = FusedValues(
        entity=list(map(catalog.entity_names.__getitem__, answers["entity"].tolist())),
        attribute=list(map(catalog.attribute_names.__getitem__, answers["attribute"].tolist())),
        value=answers["value"].tolist(),
        low=answers["low"].tolist(),
        high=answers["high"].tolist(),
        confidence=[None] * count,
        alternatives=[None] * count,
        status=list(map(STATUSES.__getitem__, answers["status"].tolist())),
        time=answers["time"].copy(),
        since=answers["since"].copy(),
        sources=_ranked(catalog.source_names, raw(answers["backers"]), dict),
    )
    if True in (is_label := answers["is_label"].tolist()):
        labels, confidences = catalog.vocabulary.labels, answers["confidence"].tolist()
        alternatives = _ranked(labels, raw(answers["alternatives"]), list)
        ids = answers["value"].tolist()
        for row in compress(range(count), map(operator.and_, is_label, has_value)):
            fused.value[row], fused.confidence[row] = labels[int(ids[row])], confidences[row]
            fused.alternatives[row], fused.low[row], fused.high[row] = alternatives[row], None, None
    if False in has_value:
        for row in compress(range(count), map(operator.not_, has_value)):
            fused.value[row] = fused.low[row] = fused.high[row] = None
    return fused


def concatenate(parts: list[FusedValues]) -> FusedValues:
    whole = parts[0]
    for name in FusedValue._fields if len(parts) > 1 else ():
        columns = [getattr(part, name) for part in parts]
        joined = np.concatenate(columns) if name in ("time", "since") else [x for c in columns for x in c]
        setattr(whole, name, joined)
    return whole


def _mean(sources: Table, name: str, otherwise: float) -> Table:
    groups = {"habits": 1.0} if name in ("stuck", "patience") else {"errors": 1.0, "judged": TRUTH_WEIGHT}
    weight, total = (
        sum(
            factor * sources[side][group][name][part].astype(np.float64)
            for side in ("own", "peers")
            for group, factor in groups.items()
        )
        for part in ("weight", "total")
    )
    return np.where(weight > 0, total / np.maximum(weight, 1e-30), otherwise)


def _states(sources: Table, reports: Table, newest: Table) -> Table:
    tests: dict[SourceState, Table] = {
        "shadow": sources["is_shadow"],
        "silent": newest - sources["heard"] > _mean(sources, "patience", np.inf),
        "stuck": _mean(sources, "stuck", 0) > 0.4,
        "copier": sources["copies"] != NOBODY,
        "new": reports < NEW_FOR,
    }
    return np.select(list(tests.values()), [np.array(state) for state in tests], "ok")


def in_own_units(catalog: Catalog, sources: Table) -> dict[str, Table]:
    """The noise and bias of sources of numbers, and the scale that the engine measures those by."""
    static = catalog.store.attributes["is_static"][sources["attribute"]]
    fact_scale = np.exp(catalog.store.attributes["facts"]["log_scale"][sources["attribute"]])
    scale = np.where(static, fact_scale, _mean(sources, "unit", 0))
    bias = np.where(static, sources["bias"] * scale, _mean(sources, "offset", 0))
    return {"noise": sources["noise"] * np.sqrt(1 - sources["exact"]) * scale, "bias": bias, "scale": scale}


def ratings(catalog: Catalog, limit: int | None, attribute: str | None, now: float) -> list[Rating]:
    every = catalog.store.sources[: len(catalog.source_names)]
    counts = np.where(every["is_truth"], 0, every["reports"] + every["peer_reports"]).astype(np.int64)
    if attribute is not None:
        counts[
            every["attribute"]
            != (catalog.attributes[attribute].id if attribute in catalog.attributes else -1)
        ] = 0
    ids = np.flatnonzero(counts)
    if limit is not None:
        ids = ids[np.argsort(-counts[ids], kind="stable")[:limit]]
    sources = every[ids]
    numeric = catalog.store.attributes["is_numeric"][sources["attribute"]]
    sizes = in_own_units(catalog, sources)

    def rounded(column: Table, shown: Any = True) -> list[Any]:
        pairs = zip(column.tolist(), np.broadcast_to(shown, len(column)).tolist(), strict=True)
        return [float(f"{number:.4g}") if is_shown else None for number, is_shown in pairs]

    return list(
        map(
            Rating,
            [str(catalog.source_names[index]) for index in ids.tolist()],
            [catalog.attribute_names[index] for index in sources["attribute"].tolist()],
            rounded(sources["reliability"]),
            rounded(sizes["noise"], numeric),
            rounded(sources["right"], ~numeric),
            rounded(sizes["bias"], numeric),
            rounded(sources["lag"]),
            rounded(sources["miss"]),
            counts[ids].tolist(),
            [
                None if index == NOBODY else catalog.source_names[index]
                for index in sources["copies"].tolist()
            ],
            _states(sources, counts[ids], now).tolist(),
        )
    )


def explanation(catalog: Catalog, entity: int, fused: FusedValue) -> Explanation:
    store, ids = catalog.store, np.array([entity])
    numeric = catalog.attributes[fused.attribute].kind == "number"

    def shown(value: float) -> Any:
        return value if numeric else catalog.vocabulary.labels[int(value)]

    updates = [
        WindowUpdate(time if time > -np.inf else fused.since, shown(value), round(belief, 3))
        for time, value, belief in store.updates[store.held("updates", ids)][
            ["time", "value", "belief"]
        ].tolist()
    ]
    reports = []
    for voice in store.held("voices", ids).tolist():
        name = catalog.source_names[store.voices["source"][voice]] or KNOWN_TRUTH
        held = store.reports[voice, : store.voices["held"][voice]]
        for time, until, value, update in held[["time", "until", "value", "update"]].tolist():
            for moment in dict.fromkeys((time, until)):
                moment = moment if moment > -np.inf else fused.since
                reports.append(
                    WindowReport(
                        name,
                        moment,
                        shown(value),
                        update if update >= 0 and updates[update].time <= moment else None,
                    )
                )
    return Explanation(fused, updates, sorted(reports, key=lambda report: report.time))
