"""What a fuser has learned, as totals by name. Totals add up, so instances can pool them."""

import math
from typing import Any, Literal

import numpy as np

from streamfuse.engine.batch import Ids, estimate_all
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.outputs import in_own_units
from streamfuse.engine.snapshots import LAYOUT, gather
from streamfuse.engine.store import raw
from streamfuse.engine.training.trainer import Trainer
from streamfuse.state.columns import Document, picked
from streamfuse.state.evidence import Attributes, Nature
from streamfuse.state.experience import Experience, Sources
from streamfuse.trust.estimates import NOISE_PER_CHANGE
from streamfuse.trust.records import ATTRIBUTE_TOTALS, NOBODY, SOURCE, SOURCE_TOTALS, Table

Side = Literal["own", "peers"]
COUNT_OF: dict[Side, str] = {"own": "reports", "peers": "peer_reports"}

METHOD = "forgetting means"
RATING_WEIGHT = 100.0
"""A rating without its totals counts as at most this many reports."""


def _floats(totals: Table) -> Table:
    """A copy of records that hold nothing but float32, as a matrix."""
    return (
        np.frombuffer(raw(totals).tobytes(), np.float32)
        .reshape(len(totals), totals.dtype.itemsize // 4)
        .copy()
    )


def _add(table: Table, rows: Any, totals: Table) -> None:
    raw(table)[rows] = raw((_floats(table[rows]) + _floats(totals)).view(table.dtype)[:, 0])


def _by_name(table: Table) -> Any:
    return {name: _by_name(table[name]) for name in table.dtype.names} if table.dtype.names else table.copy()


def _filled(table: Table, stored: Any) -> Table:
    """Fills the fields that are stored under their names and have kept their shapes."""
    if table.dtype.names:
        for name in stored.keys() & table.dtype.names:
            _filled(table[name], stored[name])
    elif np.shape(stored) == table.shape:
        table[:] = stored
    return table


def collect(catalog: Catalog, trainer: Trainer) -> Experience:
    """Leaves out what only peers have told of, or instances would remind each other of it for ever."""
    store, every = catalog.store, catalog.store.sources[: len(catalog.source_names)]
    ids = np.flatnonzero((every["reports"] > 0) | _floats(every["own"]).any(axis=1))
    sources = gather(every, ids)
    in_use = [each.id for each in catalog.attributes.values() if each.entities]
    attribute_ids = np.union1d(sources["attribute"], np.array(in_use, np.int64))
    attributes = [catalog.attributes[name] for name in picked(catalog.attribute_names, attribute_ids)]
    places = np.full(len(every) + 1, NOBODY)
    places[ids] = np.arange(len(ids))
    sources["suspects"]["source"] = places[sources["suspects"]["source"]]

    numeric = store.attributes["is_numeric"][sources["attribute"]]
    judged = sum(sources[side][by]["right"]["weight"] for side in COUNT_OF for by in ("errors", "judged")) > 0
    of_numbers = in_own_units(catalog, sources) | {"exact_rate": sources["exact"]}
    ratings = {name: np.where(judged & numeric, column, math.nan) for name, column in of_numbers.items()}
    named = {"reliability": "reliability", "accuracy": "right", "lag_seconds": "lag", "miss_rate": "miss"}
    ratings |= {name: np.where(judged, sources[field], math.nan) for name, field in named.items()}
    labels, classes = catalog.vocabulary.labels, catalog.vocabulary.classes
    return Experience(
        Attributes.of({each.name: each.nature for each in attributes}),
        Sources(
            picked(catalog.source_names, ids),
            np.searchsorted(attribute_ids, sources["attribute"]),
            sources["reports"].copy(),
            sources["heard"].copy(),
            copies=picked([*catalog.source_names, None], sources["copies"]),
            **ratings,
        ),
        METHOD,
        {
            "layout": LAYOUT,
            "classes": [[labels[label] for label in classes.get(each.id, [])] for each in attributes],
            "attribute_totals": _by_name(store.attributes["own"][attribute_ids]),
            "attribute_lessons": store.attributes["lessons"][attribute_ids],
            "source_totals": _by_name(sources["own"]),
            "source_lessons": sources["lessons"].copy(),
            "source_suspects": _by_name(sources["suspects"]),
            "source_lag_priors": sources["prior"]["lag"].copy(),
            **trainer.experience(attributes, ids),
        },
    )


def forget(catalog: Catalog, trainer: Trainer, side: Side) -> None:
    trainer.forget(of_peers=side == "peers")
    store = catalog.store
    for table in (store.attributes, store.sources):
        raw(table[side])[:] = raw(np.zeros(1, table.dtype[side]))
    store.sources[COUNT_OF[side]] = 0


def _adopt(catalog: Catalog, name: str, nature: Nature, side: Side) -> Attribute:
    """An attribute that has had no reports here takes its kind from what is stored."""
    attribute, kind = catalog.attribute(name), nature.kind
    if kind in ("number", "label") and not attribute.is_settled:
        if attribute.kind != kind and not attribute.entities:
            catalog.start_as(attribute, kind)  # type: ignore[arg-type]
        if attribute.kind == kind and (nature.settled or side == "own"):
            catalog.settle(attribute)
    return attribute


def add(catalog: Catalog, trainer: Trainer, experience: Experience, side: Side) -> None:
    """Counts always carry over. Totals do if they are this engine's and fit, and otherwise ratings may."""
    natures, rated, totals = experience.attributes.natures(), experience.sources, experience.totals or {}
    attributes = [_adopt(catalog, name, nature, side) for name, nature in natures.items()]
    ids = np.array(list(map(catalog.source, picked(attributes, rated.attribute), rated.name)), np.int64)
    sources = catalog.store.sources
    sources[COUNT_OF[side]][ids] += rated.reports
    sources["heard"][ids] = np.maximum(sources["heard"][ids], rated.heard)

    by_totals, by_ratings = {}, []
    for place, (attribute, nature) in enumerate(zip(attributes, natures.values(), strict=True)):
        # The totals of fixed facts hold each entity once. Rebuilt windows would be added to them again.
        is_known = experience.method == METHOD and (not nature.static or totals["layout"] == LAYOUT)
        if attribute.kind == nature.kind and is_known and attribute.settings.static == nature.static:
            by_totals[place] = attribute
        elif attribute.kind == nature.kind:
            by_ratings.append(place)
    if by_totals:
        usable = np.where(np.isin(rated.attribute, list(by_totals)), ids, NOBODY)
        _add_totals(catalog, by_totals, totals, usable, side)
        counts = {"source_attributes": rated.attribute, "source_reports": rated.reports}
        trainer.add(totals | counts, by_totals, usable, from_peer=side == "peers")
    if by_ratings:
        _add_ratings(catalog, rated, np.flatnonzero(np.isin(rated.attribute, by_ratings)), ids, side)


def _add_totals(
    catalog: Catalog, attributes: dict[int, Attribute], totals: Document, ids: Ids, side: Side
) -> None:
    table = catalog.store.attributes
    stored = _filled(np.zeros(len(totals["classes"]), ATTRIBUTE_TOTALS), totals["attribute_totals"])
    for place, attribute in attributes.items():
        # Instances number their classes apart, so frequencies and transitions are matched by label.
        labels = [catalog.vocabulary.id(attribute.id, label) for label in totals["classes"][place]]
        classes, theirs = catalog.store.labels["class_index"][labels], stored[place : place + 1]
        there = np.flatnonzero(classes != NOBODY)
        here, matched = classes[there], np.zeros(1, ATTRIBUTE_TOTALS)
        matched["dynamics"] = theirs["dynamics"]
        matched["frequency"][0, here] = theirs["frequency"][0, there]
        matched["transitions"][0][np.ix_(here, here)] = theirs["transitions"][0][np.ix_(there, there)]
        _add(table[side], [attribute.id], matched)
        table["lessons"][attribute.id] = max(
            table["lessons"][attribute.id], totals["attribute_lessons"][place]
        )

    there = np.flatnonzero(ids != NOBODY)
    sources, here = catalog.store.sources, ids[there]
    _add(sources[side], here, _filled(np.zeros(len(ids), SOURCE_TOTALS), totals["source_totals"])[there])
    sources["prior"]["lag"][here] = np.maximum(
        sources["prior"]["lag"][here], totals["source_lag_priors"][there]
    )

    # Suspicions do not add up: the instance that knows a source best is believed.
    better = totals["source_lessons"][there] > sources["lessons"][here]
    suspects = _filled(np.zeros(len(ids), SOURCE["suspects"]), totals["source_suspects"])[there[better]]
    suspects["source"] = np.append(ids, NOBODY)[suspects["source"]]
    sources["suspects"][here[better]] = suspects
    sources["lessons"][here[better]] = totals["source_lessons"][there[better]]


def _add_ratings(catalog: Catalog, rated: Sources, rows: Ids, ids: Ids, side: Side) -> None:
    """Makes up the totals that would give these ratings."""
    sources, here = catalog.store.sources, ids[rows]
    static = catalog.store.attributes["is_static"][sources["attribute"][here]]
    weight = np.minimum(rated.reports[rows], RATING_WEIGHT)
    scale, exact = np.where(rated.scale[rows] > 0, rated.scale[rows], math.nan), rated.exact_rate[rows]
    noise, bias = rated.noise[rows] / scale / np.sqrt(1 - np.nan_to_num(exact)), rated.bias[rows] / scale
    means = {
        ("errors", "right"): rated.accuracy[rows],
        ("errors", "exact"): exact,
        ("errors", "noise"): np.where(static, noise**2 + bias**2, noise),
        ("errors", "bias"): bias,
        ("errors", "bias_square"): bias**2,
        ("errors", "offset"): rated.bias[rows],
        ("errors", "unit"): scale,
        ("habits", "change"): np.maximum(noise / NOISE_PER_CHANGE, 1),
        ("habits", "lag"): rated.lag_seconds[rows],
        ("habits", "jitter"): rated.lag_seconds[rows],
        ("habits", "miss"): rated.miss_rate[rows],
    }
    totals = np.zeros(len(rows), SOURCE_TOTALS)
    for (group, name), mean in means.items():
        known = np.isfinite(mean)
        totals[group][name]["weight"][known] = weight[known]
        totals[group][name]["total"][known] = weight[known] * mean[known]
    _add(sources[side], here, totals)

    lessons = np.where(np.isfinite(rated.accuracy[rows]), rated.reports[rows], 0)
    for row, source in zip(rows.tolist(), here.tolist(), strict=True):
        if rated.copies[row] is not None and rated.reports[row] > sources["lessons"][source]:
            attribute = catalog.attributes[catalog.attribute_names[sources["attribute"][source]]]
            suspect = sources["suspects"][source, :1]
            suspect["source"] = attribute.sources.get(rated.copies[row], NOBODY)
            suspect["shared"] = suspect["chances"] = RATING_WEIGHT * (suspect["source"] != NOBODY)
    sources["lessons"][here] = np.maximum(sources["lessons"][here], lessons)


def estimate(catalog: Catalog) -> None:
    store = catalog.store
    estimate_all(store.attributes[: len(catalog.attributes)], store.sources[: len(catalog.source_names)])
