"""One refit of one attribute: fit the priors, compare the learners, and choose."""

import logging

import numpy as np

from streamfuse.engine.catalog import Attribute
from streamfuse.engine.store import Store
from streamfuse.engine.training.facts import set_models, study_facts
from streamfuse.engine.training.findings import Training
from streamfuse.engine.training.profiles import Profiles
from streamfuse.engine.training.sample import Sample, as_ids, claims_on, entities_with
from streamfuse.engine.training.teaching import learn_from_truths
from streamfuse.model.jit import Record
from streamfuse.sources.records import EM, ERM
from streamfuse.sources.slimfast import optimizer
from streamfuse.sources.slimfast.calibration import Claims
from streamfuse.sources.slimfast.optimizer import Contest, Learner, LearnerReport
from streamfuse.sources.slimfast.priors import Priors, fit_fact_priors, fit_priors

log = logging.getLogger(__name__)

MOST_CLAIMS = 4_000
"""For the agreement between sources, and for counting classes."""


def set_learner(record: Record, report: LearnerReport) -> int:
    learner = record["learner"] = ERM if report.learner == "erm" else EM
    return learner


def refit(store: Store, attribute: Attribute, profiles: Profiles, training: Training) -> None:
    if not attribute.settings.static:
        learn_from_truths(store, attribute, training)
    sample, numeric = Sample(store, attribute, profiles), attribute.kind.name == "number"
    if not len(sample.sources):
        return
    before, static = training.report, attribute.settings.static
    claims = claims_on(store, entities_with(store, sample.entities, MOST_CLAIMS), numeric)
    if static and not numeric:
        training.priors = Priors(
            sample.columns, fit_fact_priors(store.sources, sample.fitted, sample.fitted_design)
        )
    elif sample.columns.names or training.priors.fits:
        fits = fit_priors(store.sources, sample.fitted, sample.fitted_design, sample.record["learner"])
        training.priors = Priors(sample.columns, fits)
    if static:
        study_facts(sample, claims, training)
        contest = (training.own + training.peers).contest
        winner = contest.winner()
    else:
        contest = training.contest
        winner = "erm" if training.has_paid else "em" if contest.labels >= optimizer.ENOUGH_LABELS else None

    report = _choose(attribute, sample, claims, contest, winner)
    learner = set_learner(sample.record, report)
    if static:
        set_models(store, attribute, training)
    training.report = report._replace(weights=training.priors.weights(learner))
    is_news = report.learner != (before.learner if before else "em")
    if training.priors.fits or is_news or static:
        profiles.apply(training.priors, as_ids(attribute.sources.values()))
    if is_news or (report.labels and not (before and before.labels)):
        log.info("%s", report.describe())


def _choose(
    attribute: Attribute, sample: Sample, claims: Claims, contest: Contest, winner: Learner | None
) -> LearnerReport:
    values = max(len(np.unique(claims.label)), 2)
    accuracy = optimizer.average_accuracy(optimizer.agreement_rate(claims.entity, claims.label), values)
    bits = optimizer.agreement_bits(np.bincount(claims.entity), accuracy, values)
    bits *= sample.reports / max(len(claims.entity), 1)
    columns = len(sample.columns.names)
    rule, reason = optimizer.apply_rule(sample.truths, columns or len(sample.sources), bits)
    learner = rule
    if attribute.settings.learner:
        learner, reason = attribute.settings.learner, "setting"
    elif winner:
        learner, reason = winner, "cross_validation"
    erm_error, em_error = (
        round(loss / contest.labels, 4) if contest.labels else None
        for loss in (contest.erm_loss, contest.em_loss)
    )
    figures = int(sample.truths), columns, round(bits, 1), round(accuracy, 3), erm_error, em_error
    return LearnerReport(attribute.name, learner, reason, rule, *figures, {})
