"""What a fuser has learned, as sums by name. Sums add up, so instances can pool them."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from streamfuse.engine.batch import estimate_sources
from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.ratings import figures
from streamfuse.engine.snapshots import LAYOUT
from streamfuse.engine.store import gather
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.trainer import Trainer
from streamfuse.kinds.interface import KINDS
from streamfuse.model.constants import LEAST_NOISE
from streamfuse.model.jit import Table
from streamfuse.sources.means import MEAN, estimate_all
from streamfuse.sources.records import CLASSES, NOBODY, SUSPECT, WINDOW
from streamfuse.state.columns import Document, Floats, picked
from streamfuse.state.evidence import Attributes, Nature
from streamfuse.state.experience import Experience, Sources

Side = Literal["", "peer_"]
"""The prefix of the fields that hold this fuser's own sums, or those of its peers."""
OWN: Side = ""
PEERS: Side = "peer_"

METHOD = "window, poll and referee"
RATING_WEIGHT = 100.0
"""A rating without its sums counts as at most this many reports."""
STORED_PARTS = ("weight", "total", "samples", "prior")


def _means(table: Table, prefix: str = "") -> Iterator[tuple[str, Table]]:
    """Each column of means in a table, however deep, with its name."""
    for name in table.dtype.names or ():
        if table.dtype[name] == MEAN:
            yield prefix + name, table[name]
        elif not table.dtype[name].shape:
            yield from _means(table[name], f"{prefix}{name}.")


def _sums(table: Table) -> Document:
    return {name: {part: means[part].copy() for part in STORED_PARTS} for name, means in _means(table)}


def _add_sums(table: Table, rows: Ids, stored: Document, places: Ids, side: Side) -> None:
    for name, means in _means(table):
        if theirs := stored.get(name):
            means[f"{side}weight"][rows] += theirs["weight"][places]
            means[f"{side}total"][rows] += theirs["total"][places]
            means["samples"][rows] = np.maximum(means["samples"][rows], theirs["samples"][places])
            means["prior"][rows] = np.where(
                means["prior"][rows], means["prior"][rows], theirs["prior"][places]
            )


def collect(catalog: Catalog, trainer: Trainer) -> Experience:
    """Leaves out what only peers have told of, or instances would remind each other of it for ever."""
    store, every = catalog.store, catalog.store.sources[: len(catalog.source_names)]
    has_learned = (every["agreed"]["right"]["weight"] > 0) | (every["judged"]["right"]["weight"] > 0)
    ids = np.flatnonzero((every["reports"] > 0) | has_learned)
    sources = gather(every, ids)
    in_use = [each.id for each in catalog.attributes.values() if each.entities]
    attribute_ids = np.union1d(sources["attribute"], np.array(in_use, np.int64))
    attributes, records = (
        list(map(catalog.attribute_at, attribute_ids)),
        gather(store.attributes, attribute_ids),
    )
    places = np.full(len(every) + 1, NOBODY)
    places[ids] = np.arange(len(ids))
    sources["suspects"]["source"] = places[sources["suspects"]["source"]]
    return Experience(
        Attributes.of({each.name: each.nature for each in attributes}),
        Sources(
            picked(catalog.source_names, ids),
            np.searchsorted(attribute_ids, sources["attribute"]),
            sources["reports"].copy(),
            sources["heard"].copy(),
            copies=picked([*catalog.source_names, None], sources["copies"]),
            window_share=store.attributes["shares"][sources["attribute"], WINDOW],
            **figures(catalog, sources),
        ),
        METHOD,
        {
            "layout": LAYOUT,
            "classes": [[catalog.vocabulary.labels[label] for label in each.classes] for each in attributes],
            "attributes": _sums(records),
            "frequency": records["frequency"].copy(),
            "transitions": records["transitions"].copy(),
            "sources": _sums(sources),
            "suspects": {name: sources["suspects"][name].copy() for name in SUSPECT.names or ()},
            **trainer.experience(attributes, ids),
        },
        list(map(trainer.examples, attributes)),
    )


def forget(catalog: Catalog, trainer: Trainer, side: Side) -> None:
    trainer.forget(of_peers=side == PEERS)
    for _, means in (*_means(catalog.store.attributes), *_means(catalog.store.sources)):
        means[f"{side}weight"] = means[f"{side}total"] = 0
    catalog.store.sources[f"{side}reports"] = 0


def _adopt(catalog: Catalog, name: str, nature: Nature, side: Side) -> Attribute:
    """An attribute that has had no reports here takes its kind from what is stored."""
    attribute = catalog.attribute(name)
    if nature.kind in KINDS and not attribute.is_settled:
        if attribute.kind.name != nature.kind and not attribute.entities:
            catalog.start_as(attribute, KINDS[KINDS.index(nature.kind)])
        if attribute.kind.name == nature.kind and (nature.settled or side == OWN):
            catalog.settle(attribute)
    return attribute


def add(catalog: Catalog, trainer: Trainer, experience: Experience, side: Side) -> None:
    """Counts always carry over. Sums do if they are this engine's and fit, and otherwise ratings may."""
    natures, rated, totals = experience.attributes.natures(), experience.sources, experience.totals or {}
    attributes = [_adopt(catalog, name, nature, side) for name, nature in natures.items()]
    ids = np.array(list(map(catalog.source, picked(attributes, rated.attribute), rated.name)), np.int64)
    sources = catalog.store.sources
    sources[f"{side}reports"][ids] += rated.reports
    sources["heard"][ids] = np.maximum(sources["heard"][ids], rated.heard)

    by_totals, by_ratings = {}, []
    for place, (attribute, nature) in enumerate(zip(attributes, natures.values(), strict=True)):
        examples = experience.examples[place] if experience.examples else None
        if examples and attribute.kind.name == nature.kind and not attribute.settings.static:
            trainer.add_examples(attribute, examples, from_peer=side == PEERS)
        # The sums of fixed facts hold each entity once. Rebuilt windows would be added to them again.
        is_known = experience.method == METHOD and (not nature.static or totals["layout"] == LAYOUT)
        if attribute.kind.name == nature.kind and is_known and attribute.settings.static == nature.static:
            by_totals[place] = attribute
        elif attribute.kind.name == nature.kind:
            by_ratings.append(place)
    if by_totals:
        usable = np.where(np.isin(rated.attribute, list(by_totals)), ids, NOBODY)
        _add_totals(catalog, by_totals, totals, usable, side)
        counts = {"source_attributes": rated.attribute, "source_reports": rated.reports}
        trainer.add(totals | counts, by_totals, usable, from_peer=side == PEERS)
    if by_ratings:
        _add_ratings(catalog, rated, np.flatnonzero(np.isin(rated.attribute, by_ratings)), ids, side)


def _add_totals(
    catalog: Catalog, attributes: dict[int, Attribute], totals: Document, ids: Ids, side: Side
) -> None:
    table, sources = catalog.store.attributes, catalog.store.sources
    rows = np.array([each.id for each in attributes.values()])
    _add_sums(table, rows, totals["attributes"], np.array(list(attributes)), side)
    for place, attribute in attributes.items():
        # Instances number their classes apart, so counts are matched by label. Those of more reports stand.
        if (
            totals["classes"][place]
            and totals["frequency"][place, -1] > table["frequency"][attribute.id, CLASSES]
        ):
            classes = catalog.classes_of(attribute, totals["classes"][place])
            there = np.flatnonzero(classes != NOBODY)
            here, with_sum, there_with_sum = classes[there], np.r_[classes[there], CLASSES], np.r_[there, -1]
            table["frequency"][attribute.id, with_sum] = totals["frequency"][place, there_with_sum]
            transitions = totals["transitions"][place][np.ix_(there, there_with_sum)]
            table["transitions"][attribute.id][np.ix_(here, with_sum)] = transitions

    there = np.flatnonzero(ids != NOBODY)
    _add_sums(sources, ids[there], totals["sources"], there, side)
    # Suspicions do not add up: the instance that has seen more of a source's mistakes is believed.
    theirs = totals["suspects"] | {"source": np.append(ids, NOBODY)[totals["suspects"]["source"]]}
    better = there[
        theirs["mistakes"][there].sum(axis=1) > sources["suspects"]["mistakes"][ids[there]].sum(axis=1)
    ]
    for name in SUSPECT.names or ():
        sources["suspects"][name][ids[better]] = theirs[name][better]


def _made_up(values: dict[str, Floats], samples: Floats) -> Document:
    """Sums whose means are these values. NaN gives none."""
    weights = {name: np.where(np.isfinite(value), samples, 0) for name, value in values.items()}
    return {
        name: {
            "weight": each,
            "total": each * np.nan_to_num(values[name]),
            "samples": each,
            "prior": 0 * each,
        }
        for name, each in weights.items()
    }


def _add_ratings(catalog: Catalog, rated: Sources, rows: Ids, ids: Ids, side: Side) -> None:
    """Makes up the sums that would give these ratings."""
    sources, here = catalog.store.sources, ids[rows]
    is_label, is_static = (
        catalog.store.attributes[name][sources["attribute"][here]] for name in ("is_label", "is_static")
    )
    scale, exact = np.where(rated.scale[rows] > 0, rated.scale[rows], math.nan), rated.exact_rate[rows]
    noise, bias, accuracy = (
        rated.noise[rows] / scale,
        rated.bias[rows] / scale,
        rated.accuracy[rows].clip(0.01, 0.999),
    )
    of_facts = {
        "agreed.exact": exact,
        "agreed.square": noise**2 / (1 - np.nan_to_num(exact)) + bias**2,
        "agreed.bias": bias,
    }
    of_changes = {
        "log_variance": np.log(np.where(is_label, 1 / accuracy - 1, np.maximum(noise, LEAST_NOISE) ** 2)),
        "noise": noise,
        "wrong": 1 - accuracy,
        "lag": rated.lag_seconds[rows],
        "lateness": rated.lag_seconds[rows],
        "jitter": rated.lag_seconds[rows],
        "miss": rated.miss_rate[rows],
        "error": rated.noise[rows],
        "offset": rated.bias[rows],
        "unit": scale,
    }
    values = {name: np.where(is_static, column, math.nan) for name, column in of_facts.items()}
    values |= {name: np.where(is_static, math.nan, column) for name, column in of_changes.items()}
    values["agreed.right"] = np.where(is_static, accuracy, rated.reliability[rows])
    reports = np.minimum(rated.reports[rows], RATING_WEIGHT)
    _add_sums(sources, here, _made_up(values, reports), np.arange(len(rows)), side)

    # The referee goes on as before. Its losses are so slight that the first real ones overrule them.
    share = np.where(is_static, math.nan, rated.window_share[rows])
    losses = {"window_loss": 1 - share, "poll_loss": share, "smoothed_loss": share}
    attributes, firsts = np.unique(sources["attribute"][here], return_index=True)
    slight = _made_up({name: 1e-6 * loss for name, loss in losses.items()}, np.ones(len(rows)))
    _add_sums(catalog.store.attributes, attributes, slight, firsts, side)

    for row, source in zip(rows.tolist(), here.tolist(), strict=True):
        origin = catalog.attribute_at(sources["attribute"][source]).sources.get(rated.copies[row])
        if rated.copies[row] is not None and origin is not None:
            suspect = sources["suspects"][source, :1]
            suspect["source"], suspect["shared"], suspect["mistakes"] = (
                origin,
                RATING_WEIGHT / 4,
                RATING_WEIGHT / 4,
            )


def estimate(catalog: Catalog) -> None:
    store, ids = catalog.store, np.arange(len(catalog.source_names))
    for table, rows in ((store.attributes, slice(len(catalog.attributes))), (store.sources, slice(len(ids)))):
        for _, means in _means(table):
            estimate_all(means, rows)
    estimate_sources(store.attributes, store.sources, ids)
