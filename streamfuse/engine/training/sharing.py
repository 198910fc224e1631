"""SLiMFast's part of a fuser's experience: confusions, findings and fits, by name."""

from typing import Any

import numpy as np

from streamfuse.engine.catalog import Attribute, Catalog
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.findings import Checks, Findings, Training
from streamfuse.engine.training.refit import set_learner
from streamfuse.model.jit import Record
from streamfuse.sources.records import FACT_CLASSES, NOBODY
from streamfuse.sources.slimfast.confusion import ROW_TOTAL
from streamfuse.sources.slimfast.features import Columns
from streamfuse.sources.slimfast.optimizer import Contest, LearnerReport
from streamfuse.sources.slimfast.priors import Priors
from streamfuse.sources.slimfast.regression import Fit
from streamfuse.state.columns import Document


def collect(
    catalog: Catalog, trainings: dict[str, Training], attributes: list[Attribute], ids: Ids
) -> Document:
    """Of these attributes, and of the sources with these ids."""
    store = catalog.store
    store.fit_confusions()
    own = store.confusions[ids] - store.peer_confusions[ids]
    sources = np.flatnonzero(own[..., ROW_TOTAL].sum(axis=(1, 2)) > 0.5)
    return {
        "confused_sources": sources,
        "confusions": own[sources],
        "trainings": [
            _describe(trainings[each.name], store.attributes[each.id]) if each.name in trainings else None
            for each in attributes
        ],
    }


def _record(kind: Any, stored: dict[str, Any]) -> Any:
    return kind(**{name: stored[name] for name in kind._fields if name in stored})


def _describe(training: Training, record: Record) -> dict[str, Any] | None:
    (names, centres, scales), own = training.priors.columns, training.own
    return training.report and {
        "report": training.report._asdict(),
        "columns": [names, centres.tolist(), scales.tolist()],
        "fits": {
            name: [fit.intercept, fit.weights.tolist(), fit.strength]
            for name, fit in training.priors.fits.items()
        },
        "claims": own.claims,
        "checks": own.checks._asdict(),
        "contest": own.contest._asdict(),
        "misfits": own.misfits.tolist(),
        "classes": int(record["facts"]["classes"]),
    }


def findings_in(stored: dict[str, Any]) -> Findings:
    checks, contest = _record(Checks, stored["checks"]), _record(Contest, stored["contest"])
    return Findings(stored["claims"], checks, contest, np.array(stored["misfits"]))


def adopt(stored: dict[str, Any], training: Training, record: Record) -> None:
    """Take over another's fits and choice of learner, until the first refit here."""
    names, centres, scales = stored["columns"]
    fits = {
        name: Fit(start, np.array(weights), strength)
        for name, (start, weights, strength) in stored["fits"].items()
    }
    training.priors = Priors(Columns(names, np.array(centres), np.array(scales)), fits)
    training.report = _record(LearnerReport, stored["report"])
    set_learner(record, training.report)


def add_confusions(
    catalog: Catalog, attribute: Attribute, experience: Document, place: int, ids: Ids, from_peer: bool
) -> None:
    """Instances number their classes apart, so they are matched by label. `ids` are the sources' here."""
    store, classes = catalog.store, experience["trainings"][place]["classes"]
    index = catalog.classes_of(attribute, experience["classes"][place][:classes])
    there = np.flatnonzero((index != NOBODY) & (index < FACT_CLASSES))
    if len(there) < 2:
        return
    here, facts = index[there], store.attributes["facts"]
    facts["classes"][attribute.id] = max(facts["classes"][attribute.id], here.max() + 1)
    store.fit_confusions(int(facts["classes"][attribute.id]))
    sources = experience["confused_sources"]
    rows = np.flatnonzero((experience["source_attributes"][sources] == place) & (ids[sources] != NOBODY))
    counts = experience["confusions"][np.ix_(rows, np.arange(2), there, np.r_[ROW_TOTAL, 1 + there])]
    cells = np.ix_(ids[sources[rows]], np.arange(2), here, np.r_[ROW_TOTAL, 1 + here])
    store.confusions[cells] += counts
    if from_peer:
        store.peer_confusions[cells] += counts
