"""Each source's priors, from its features: fitted on the sources' records and written to their means."""

from typing import NamedTuple

import numpy as np

from streamfuse.model.constants import LEAST_NOISE, TRUTH_WEIGHT
from streamfuse.model.jit import Table
from streamfuse.sources.estimates import ERM_CONSENSUS_WEIGHT
from streamfuse.sources.means import estimate_all
from streamfuse.sources.records import EM, ERM, USUAL_ACCURACY
from streamfuse.sources.slimfast.features import NO_COLUMNS, Columns, Design, Floats, Integers
from streamfuse.sources.slimfast.regression import Fit, fit_rate, fit_size, logistic

LEARNER_FITS = {EM: "em", ERM: "erm"}


class Totals(NamedTuple):
    total: Floats
    weight: Floats

    def plus(self, other: "Totals", factor: float = 1.0) -> "Totals":
        return Totals(self.total + factor * other.total, self.weight + factor * other.weight)

    def mean(self) -> Floats:
        return self.total / np.maximum(self.weight, 1e-9)


def totals_of(means: Table, ids: Integers) -> Totals:
    """The sums of one mean of these sources, over all instances."""
    total, weight = (
        (means[part][ids] + means[f"peer_{part}"][ids]).astype(np.float64) for part in Totals._fields
    )
    return Totals(total, weight.clip(0))


class Priors(NamedTuple):
    """One attribute's regressions, by what they predict."""

    columns: Columns = NO_COLUMNS
    fits: dict[str, Fit] = {}  # noqa: RUF012

    def apply(self, sources: Table, ids: Integers, design: Design) -> None:
        scores = {name: fit.score(design).clip(-30, 30) for name, fit in self.fits.items()}
        sources["has_features"][ids] = np.isin(np.arange(len(ids)), design.row) & bool(scores)
        for learner, name in LEARNER_FITS.items():
            if name in scores:
                sources["facts"]["expected_right"][ids, learner] = logistic(scores[name])
        for name, means, link in (
            ("right", sources["agreed"]["right"], logistic),
            ("wrong", sources["wrong"], logistic),
            ("miss", sources["miss"], logistic),
            ("noise", sources["noise"], np.exp),
            ("lag", sources["lag"], np.exp),
            ("lag", sources["jitter"], np.exp),
            ("variance", sources["log_variance"], np.positive),
        ):
            if name in scores:
                means["prior"][ids] = link(scores[name])
                estimate_all(means, ids)

    def weights(self, learner: int) -> dict[str, float]:
        fit = self.fits.get("right") or self.fits.get(LEARNER_FITS[learner])
        return dict(zip(self.columns.names, fit.weights.round(3).tolist(), strict=True)) if fit else {}


def fit_accuracy(design: Design, right: Totals, usual: float = USUAL_ACCURACY) -> Fit:
    return fit_rate(design, right.total.clip(0, right.weight), right.weight, usual)


def fit_fact_priors(sources: Table, ids: Integers, design: Design) -> dict[str, Fit]:
    """For labels that never change. ERM sees the known truths, and EM the consensus too."""
    judged, agreed = (totals_of(sources[group]["right"], ids) for group in ("judged", "agreed"))
    return {"em": fit_accuracy(design, judged.plus(agreed)), "erm": fit_accuracy(design, judged)}


def fit_priors(sources: Table, ids: Integers, design: Design, learner: int) -> dict[str, Fit]:
    """For numbers, and for labels that change. What has no evidence yet gets no fit."""

    def evidence(name: str) -> Totals:
        judged, agreed = (totals_of(sources[group][name], ids) for group in ("judged", "agreed"))
        consensus = 1.0 if learner == EM else ERM_CONSENSUS_WEIGHT
        weight = judged.weight + consensus * agreed.weight
        return Totals(judged.plus(agreed, consensus / TRUTH_WEIGHT).mean() * weight, weight)

    right, variances = evidence("right").weight, totals_of(sources["log_variance"], ids)
    rates = {name: totals_of(sources[name], ids) for name in ("wrong", "miss")}
    rates["right"] = Totals(sources["reliability"][ids] * right, right)
    fits = {name: fit_accuracy(design, rate, 0.5) for name, rate in rates.items() if rate.weight.any()}
    lags = totals_of(sources["lag"], ids)
    for name, totals, least in (
        ("lag", lags, 0.01 * np.abs(lags.mean()).mean()),
        ("noise", totals_of(sources["noise"], ids).plus(evidence("square")), LEAST_NOISE),
        ("variance", Totals(sources["variance"][ids] * variances.weight, variances.weight), 1e-9),
    ):
        if totals.weight.any() and least > 0:
            fits[name] = fit_size(design, totals.mean().clip(least), totals.weight)
    return fits
