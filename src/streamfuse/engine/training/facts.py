"""The part of a refit that only labels which never change need: classes, confusions and calibration."""

from dataclasses import replace

import numpy as np

from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.training.contest import best_sharpness, contest_on_facts
from streamfuse.engine.training.findings import Checks, Findings, Training
from streamfuse.engine.training.sample import Sample, claims_on, entities_with, pooled_counts
from streamfuse.trust import calibration
from streamfuse.trust.calibration import Claims
from streamfuse.trust.confusion import CLASS_STRENGTH, pool
from streamfuse.trust.priors import LEARNER_FITS
from streamfuse.trust.records import BY_TRUTH, EM, ERM, FACT_CLASSES, NOBODY

LEAST_CLAIMS = 200
"""With fewer, a vocabulary that is open may look closed."""
CLOSED = 0.98
"""The share of reports that the classes must cover for confusions to be used."""
MOST_CLAIMS = 30_000
MOST_HELD_OUT_CLAIMS = 6_000


def study_facts(sample: Sample, claims: Claims, training: Training) -> Findings:
    """Run the checks and the contest on this instance's entities, under the new fits in `training`."""
    store, findings = sample.store, training.own
    _count_classes(sample, claims)
    set_models(store, sample.attribute, training)
    table, entities = store.entities, sample.entities
    is_credited, is_known = table["is_credited"][entities], table["judge"][entities] == BY_TRUTH
    # Known truths are left out: the checks are of what the model believes by itself.
    if len(unknown := entities[is_credited & ~is_known]):
        claims = claims_on(store, entities_with(store, unknown, MOST_CLAIMS), numeric=False)
        findings = replace(findings, claims=len(claims.entity), checks=_check(sample, claims))
    for name, value in (findings + training.peers).checks._asdict().items():
        sample.facts[name] = value
    if len(known := entities[is_credited & is_known]):
        contest, scores = contest_on_facts(sample, entities_with(store, known, MOST_HELD_OUT_CLAIMS))
        findings = replace(findings, contest=contest, brier_scores=scores)
    return findings


def set_models(store: Store, attribute: Attribute, training: Training) -> None:
    """Write what the kernels read, for the learner that is set."""
    facts, findings = store.attributes["facts"][attribute.id], training.own + training.peers
    for name, value in findings.checks._asdict().items():
        facts[name] = value
    facts["sharpness"] = best_sharpness(findings.brier_scores[facts["learner"]])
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


def _check(sample: Sample, claims: Claims) -> Checks:
    store, classes, random = sample.store, int(sample.facts["classes"]), np.random.default_rng(0)
    ways = calibration.ways_to_be_wrong(claims)
    if not classes:
        right, expected = calibration.draw_right(claims, random), store.sources["right"][claims.source]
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
