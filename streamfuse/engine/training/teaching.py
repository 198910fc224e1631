"""Learns from an attribute's examples, and writes the result where kernels and ratings read it."""

import math

import numpy as np

from streamfuse.engine.batch import estimate_sources
from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.casebook import MOST_EXAMPLES
from streamfuse.engine.training.findings import Training
from streamfuse.engine.training.sample import as_ids
from streamfuse.sources.records import NOBODY, blank_source
from streamfuse.sources.slimfast.corrections import GAIN, OFFSET, POLL, PULLS, TREND, Taught, teach
from streamfuse.sources.slimfast.examples import Examples
from streamfuse.sources.slimfast.optimizer import Contest
from streamfuse.sources.slimfast.traits import Traits, record_of, traits_of

FRESH_SHARE = 0.1
"""It learns again once this share of an attribute's truths is new."""


def source_ids(store: Store, attribute: Attribute, examples: Examples) -> Ids:
    """Of the examples' sources. NOBODY for one that has been freed."""
    ids = as_ids([index for name, index in attribute.sources.items() if name is not None])
    by_hash = dict(zip(store.sources["name_hash"][ids].tolist(), ids.tolist(), strict=True))
    return as_ids([by_hash.get(each, NOBODY) for each in examples.name_hashes.tolist()])


def _write_correction(store: Store, attribute: Attribute, examples: Examples, taught: Taught) -> None:
    correction, record = taught.correction, store.attributes["taught"][attribute.id]
    record["has_sureness"], record["has_correction"] = True, taught.share > 0
    record["poll"], record["offset"], record["gain"], record["trend"] = correction.terms[
        [POLL, OFFSET, GAIN, TREND]
    ]
    record["centre"], record["usual_precision"] = correction.centre, correction.precision[-1]
    for name, value in taught.sureness._asdict().items():
        record[name] = value
    ids, sources = source_ids(store, attribute, examples), store.sources["taught"]
    sources["precision"][ids[ids != NOBODY]] = correction.precision[: len(ids)][ids != NOBODY]
    panel = ids[correction.panel]
    for name, column in zip(
        ("pull", "low", "high"), (correction.terms[PULLS:], *correction.ranges), strict=True
    ):
        sources[name][panel[panel != NOBODY]] = column[panel != NOBODY]
    for name, offset in zip(examples.entity_names, correction.entity_offsets.tolist(), strict=False):
        if name in attribute.entities:
            store.entities["taught_offset"][attribute.entities[name]] = offset


def _write_ratings(store: Store, attribute: Attribute, pooled: Examples, own: Examples) -> None:
    """A source's record is a sum that instances add up, so only own examples go into it."""
    if len(pooled.name_hashes):
        ids, traits = source_ids(store, attribute, pooled), np.array(traits_of(pooled))
        for name, column in zip(Traits._fields, traits[ids != NOBODY].T, strict=True):
            store.sources["taught"][name][ids[ids != NOBODY]] = column
    if len(own.name_hashes):
        ids, right = source_ids(store, attribute, own), store.sources["judged"]["right"]
        right["total"][ids[ids != NOBODY]], right["weight"][ids[ids != NOBODY]] = record_of(own)[
            ids != NOBODY
        ].T


def _unlearn(store: Store, attribute: Attribute, sources: Ids) -> None:
    store.attributes["taught"][attribute.id] = np.zeros((), store.attributes.dtype["taught"])
    store.entities["taught_offset"][as_ids(attribute.entities.values())] = 0
    store.sources["taught"][sources] = blank_source(False, False)["taught"]
    right = store.sources["judged"]["right"]
    right["total"][sources] = right["weight"][sources] = 0


def learn_from_truths(store: Store, attribute: Attribute, training: Training) -> None:
    """All of it follows from the examples alone, so one that is withdrawn leaves no trace."""
    casebook, truths = training.casebook, attribute.sources.get(None)
    seen = 0 if truths is None else store.sources["reports"][truths]
    store.attributes["truths_to_refit"][attribute.id] = min(
        math.ceil(FRESH_SHARE * seen) or 1, MOST_EXAMPLES // 2
    )
    if training.taught_version == casebook.version:
        return
    casebook.trim()
    is_label, sources = attribute.kind.name == "label", as_ids(attribute.sources.values())
    examples, training.taught_version = casebook.examples(is_label), casebook.version
    _unlearn(store, attribute, sources)
    _write_ratings(
        store, attribute, examples, casebook.examples(is_label, False) if casebook.peers else examples
    )
    estimate_sources(store.attributes, store.sources, sources)
    training.contest, training.has_paid = Contest(), False
    if taught := teach(examples, may_correct=attribute.settings.learner != "em"):
        _write_correction(store, attribute, examples, taught)
        training.contest, training.has_paid = Contest.of(*taught.losses), taught.share > 0
