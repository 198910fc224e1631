"""Cross-validation: how each learner does on known truths that it has not seen."""

import numpy as np

from streamfuse.engine.batch import guess_facts
from streamfuse.engine.sureness import INTERVAL
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.sample import Sample, claims_on, pooled_counts
from streamfuse.sources.records import BY_TRUTH, EM, ERM, NOBODY
from streamfuse.sources.slimfast.confusion import pool
from streamfuse.sources.slimfast.features import Floats
from streamfuse.sources.slimfast.optimizer import Contest
from streamfuse.sources.slimfast.priors import Totals, fit_accuracy, totals_of
from streamfuse.sources.slimfast.regression import logistic

FOLDS = 3
SHARPNESSES = np.array([0.2, 0.3, 0.45, 0.67, 1.0, 1.5, 2.25])
SHARPNESS_PENALTY = 0.3
"""In misfit, for each squared logarithm: a few labels leave the sharpness at 1."""


def contest_on_labels(sample: Sample, known: Ids) -> tuple[Contest, Floats]:
    """Decide each known fact as if it were not known. Also gives Brier scores, by learner and sharpness.

    The kernel leaves each entity out of its own sources' counts. What ERM fits across sources, which a
    single label can sway, is fitted without the entity's fold. This overwrites ERM's priors.
    """
    store, facts, claims = sample.store, sample.facts, claims_on(sample.store, known, numeric=False)
    truths = store.entities["value"][known].real.astype(np.int64)
    true_class, reported = (store.labels["class_index"][ids] for ids in (truths[claims.entity], claims.label))
    classes = int(facts["classes"])
    has_class = (np.minimum(true_class, reported) != NOBODY) & (np.maximum(true_class, reported) < classes)
    judged, counts = (
        totals_of(store.sources["judged"]["right"], sample.fitted),
        pooled_counts(store, sample.attribute)[BY_TRUTH],
    )
    places = np.searchsorted(sample.fitted, claims.source).clip(max=len(sample.fitted) - 1)
    is_fitted = sample.fitted[places] == claims.source
    voters = np.unique(claims.source)
    voters_design = sample.profiles.design(voters, sample.columns)

    wrong, confidence = np.zeros((2, 2, len(SHARPNESSES), len(known)))
    for fold in range(min(FOLDS, len(known))):
        held = claims.entity % FOLDS == fold
        parts = (
            np.bincount(places, held * is_fitted * part, len(sample.fitted)) for part in (claims.credit, 1)
        )
        fit = fit_accuracy(sample.fitted_design, judged.plus(Totals(*np.array(list(parts))), -1))
        store.sources["facts"]["expected_right"][voters, ERM] = logistic(fit.score(voters_design))
        facts["models"]["strength"][ERM] = fit.strength
        if classes:
            others = counts.copy()
            np.subtract.at(others, (true_class[held & has_class], reported[held & has_class]), 1)
            pool(facts["models"][ERM], others.clip(0))
        entities = known[fold::FOLDS].copy()
        guesses = np.zeros((2, len(entities)))
        for learner in (EM, ERM):
            for place, sharpness in enumerate(SHARPNESSES):
                sample.record["learner"], facts["sharpness"] = learner, sharpness
                guess_facts(store.tables, store.scratch, entities, guesses)
                wrong[learner, place, fold::FOLDS], confidence[learner, place, fold::FOLDS] = guesses
    return Contest.of(wrong[ERM, 0], wrong[EM, 0]), ((1 - wrong - confidence) ** 2).sum(axis=2)


def contest_on_numbers(sample: Sample, known: Ids) -> tuple[Contest, Floats]:
    """Likewise for numbers, whose intervals are scored by the pinball loss. This overwrites the learner."""
    errors, deviations = np.zeros((2, 2, len(known)))
    for learner in (EM, ERM):
        sample.record["learner"], guesses = learner, np.zeros((2, len(known)))
        guess_facts(sample.store.tables, sample.store.scratch, known, guesses)
        errors[learner], deviations[learner] = guesses
    beyond = (errors / deviations).clip(max=20)[:, None, :] - INTERVAL / SHARPNESSES[:, None]
    losses = errors.clip(max=1)
    return Contest.of(losses[ERM], losses[EM]), np.maximum(0.9 * beyond, -0.1 * beyond).sum(axis=2)


def best_sharpness(misfits: Floats) -> float:
    return float(SHARPNESSES[np.argmin(misfits + SHARPNESS_PENALTY * np.log(SHARPNESSES) ** 2)])
