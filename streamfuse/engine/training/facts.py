"""The part of a refit that only fixed facts need: classes, confusions, scales and calibration."""

from dataclasses import replace

import numpy as np

from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.tables import Ids
from streamfuse.engine.training.contest import best_sharpness, contest_on_labels, contest_on_numbers
from streamfuse.engine.training.findings import Checks, Training
from streamfuse.engine.training.sample import Sample, claims_on, distances_on, entities_with, pooled_counts
from streamfuse.sources.records import BY_TRUTH, EM, ERM, FACT_CLASSES, NOBODY
from streamfuse.sources.slimfast import calibration
from streamfuse.sources.slimfast.calibration import Claims
from streamfuse.sources.slimfast.confusion import CLASS_STRENGTH, pool
from streamfuse.sources.slimfast.priors import LEARNER_FITS

LEAST_CLAIMS = 200
"""With fewer, a vocabulary that is open may look closed."""
CLOSED = 0.98
"""The share of reports that the classes must cover for confusions to be used."""
VOTE_LOG_ODDS = 2.0
"""About what the model itself gives one report."""
MOST_CLAIMS = 30_000
MOST_HELD_OUT_CLAIMS = 6_000


def study_facts(sample: Sample, claims: Claims, training: Training) -> None:
    """Renew the findings on this instance's entities, under the new fits in `training`."""
    store, entities, numeric = sample.store, sample.entities, sample.attribute.kind.name == "number"
    if not numeric:
        _count_classes(sample, claims)
    is_credited, is_known = (
        store.entities["is_credited"][entities],
        store.entities["judge"][entities] == BY_TRUTH,
    )
    # The checks of labels are of what the model believes by itself, so they leave known facts out.
    if len(checked := entities[is_credited & (numeric | ~is_known)]):
        checked = entities_with(store, checked, MOST_CLAIMS)
        checks = _check_numbers(store, checked) if numeric else _check_labels(sample, checked)
        count = int(store.entities["streams"][checked].sum())
        training.own = replace(training.own, claims=count, checks=checks)
    if len(known := entities[is_credited & is_known]):
        known = entities_with(store, known, MOST_HELD_OUT_CLAIMS)
        set_models(store, sample.attribute, training)
        sample.profiles.apply(training.priors, np.unique(claims_on(store, known, numeric).source))
        hold_contest = contest_on_numbers if numeric else contest_on_labels
        contest, misfits = hold_contest(sample, known)
        training.own = replace(training.own, contest=contest, misfits=misfits)


def set_models(store: Store, attribute: Attribute, training: Training) -> None:
    """Write what the kernels read, for the learner that is set."""
    facts, findings = store.attributes["facts"][attribute.id], training.own + training.peers
    for name, value in findings.checks._asdict().items():
        facts[name] = value
    facts["sharpness"] = best_sharpness(findings.misfits[store.attributes["learner"][attribute.id]])
    if not findings.contest.labels:
        # Plain votes only break ties that the model should not have been sure of. They add no confidence.
        facts["sharpness"] = 1 / (1 + findings.checks.vote_weight / VOTE_LOG_ODDS)
    counts = pooled_counts(store, attribute)
    for learner, its_counts in ((EM, counts.sum(axis=0)), (ERM, counts[BY_TRUTH])):
        if fit := training.priors.fits.get(LEARNER_FITS[learner]):
            facts["models"]["strength"][learner] = fit.strength
        if facts["classes"]:
            pool(facts["models"][learner], its_counts)


def _count_classes(sample: Sample, claims: Claims) -> None:
    if len(claims.label) < LEAST_CLAIMS:
        return
    index = sample.store.labels["class_index"][claims.label]
    index = index[(index != NOBODY) & (index < FACT_CLASSES)]
    is_closed = len(index) >= CLOSED * len(claims.label) and index.any()
    sample.facts["classes"] = max(sample.facts["classes"], index.max() + 1) if is_closed else 0
    sample.store.fit_confusions(int(sample.facts["classes"]))


def _check_numbers(store: Store, entities: Ids) -> Checks:
    mean, variance = calibration.spread_of_scales(*distances_on(store, entities))
    return Checks(log_scale=mean, log_scale_variance=variance)


def _check_labels(sample: Sample, entities: Ids) -> Checks:
    claims = claims_on(sample.store, entities, numeric=False)
    store, classes, random = sample.store, int(sample.facts["classes"]), np.random.default_rng(0)
    ways = calibration.ways_to_be_wrong(claims)
    if not classes:
        right, expected = (
            calibration.draw_right(claims, random),
            store.sources["facts"]["right"][claims.source],
        )
        return Checks(ways, 0.0, calibration.error_correlation(claims.entity, right, expected))

    claims = claims._replace(label=store.labels["class_index"][claims.label])
    claims = claims.where((claims.label != NOBODY) & (claims.label < classes))
    if not len(claims.label):
        return Checks(ways)
    truths = calibration.draw_classes(claims, classes, random)
    truth = truths[claims.entity]
    shared = np.ones((classes, classes))
    np.add.at(shared, (truth, claims.label), 1)
    shared *= CLASS_STRENGTH * sample.facts["models"]["strength"][EM] / shared.sum(axis=1, keepdims=True)
    chances = store.confusions[claims.source, :, truth, 1 : 1 + classes].sum(axis=1).clip(0) + shared[truth]
    expected = chances[np.arange(len(truth)), truth] / chances.sum(axis=1)
    correlation = calibration.error_correlation(claims.entity, claims.label == truth, expected)
    return Checks(ways, calibration.vote_weight(claims, truths, chances, random), correlation)
