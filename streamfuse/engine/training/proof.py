"""How the published values did against known truths, beside a plain median and the best single source."""

import numpy as np

from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.records import Proof
from streamfuse.engine.training.casebook import Casebook
from streamfuse.engine.training.teaching import source_ids
from streamfuse.model.centre import weighted_choices
from streamfuse.sources.records import NOBODY

LEAST_PRESENCE = 0.5
"""The best source must have spoken at this share as many truths as the one that did most often."""


def _short(figure: float) -> float:
    return float(f"{figure:.4g}")


def proof_of(catalog: Catalog, attribute: Attribute, casebook: Casebook) -> Proof | None:
    if not len(examples := casebook.examples(attribute.kind.name == "label")):
        return None
    errors = np.abs(examples.errors_of(examples.shown))
    medians = weighted_choices(examples.said, 1.0 * examples.is_live, examples.is_label)
    presence = examples.by_source(1.0 * examples.is_present)
    source_errors = examples.by_source(np.abs(examples.source_errors)) / presence.clip(1)
    best = int(np.where(presence >= LEAST_PRESENCE * presence.max(), source_errors, np.inf).argmin())
    source = source_ids(catalog.store, attribute, examples)[best]
    return Proof(
        attribute.name,
        len(examples),
        _short(errors.mean()),
        _short(np.abs(examples.errors_of(medians)).mean()),
        None if source == NOBODY else catalog.source_names[source],
        _short(source_errors[best]),
        None if examples.is_label else _short(examples.is_covered.mean()),
        _short((examples.shown_sureness - 1 + errors).mean()) if examples.is_label else None,
    )
