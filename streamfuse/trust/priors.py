"""Each source's priors, from its features: fitted on the sources' totals and written to their records."""

from typing import NamedTuple

import numpy as np

from streamfuse.trust.estimates import LEAST_NOISE, TRUTH_WEIGHT
from streamfuse.trust.features import NO_COLUMNS, Columns, Design, Floats, Integers
from streamfuse.trust.records import EM, ERM, USUAL_ACCURACY, Record, Table
from streamfuse.trust.regression import Fit, fit_rate, fit_size, logistic

ERM_CONSENSUS_WEIGHT = 0.02
"""Not quite none, so that a source of changing values which no known truth has judged is still rated."""
LEARNER_FITS = {EM: "em", ERM: "erm"}


class Totals(NamedTuple):
    total: Floats
    weight: Floats

    def plus(self, other: "Totals", factor: float = 1.0) -> "Totals":
        return Totals(self.total + factor * other.total, self.weight + factor * other.weight)

    def mean(self) -> Floats:
        return self.total / np.maximum(self.weight, 1e-9)


def totals_of(sources: Table, ids: Integers, group: str, name: str) -> Totals:
    """One of the means of these sources, over all instances."""
    own, peers = (sources[side][group][name] for side in ("own", "peers"))
    total, weight = ((own[part][ids] + peers[part][ids]).astype(np.float64) for part in Totals._fields)
    return Totals(total, weight.clip(0))


class Priors(NamedTuple):
    """One attribute's regressions, by what they predict."""

    columns: Columns = NO_COLUMNS
    fits: dict[str, Fit] = {}  # noqa: RUF012

    def apply(self, sources: Table, ids: Integers, design: Design) -> None:
        for index, name in LEARNER_FITS.items():
            if name in self.fits:
                sources["expected_right"][ids, index] = logistic(self.fits[name].score(design))
        for name in self.fits.keys() & {"right", "miss"}:
            sources["prior"][name][ids] = logistic(self.fits[name].score(design))
        for name in self.fits.keys() & {"noise", "lag"}:
            sources["prior"][name][ids] = np.exp(self.fits[name].score(design).clip(-30, 30))

    def weights(self, learner: int) -> dict[str, float]:
        fit = self.fits.get("reliability") or self.fits.get("right") or self.fits.get(LEARNER_FITS[learner])
        return dict(zip(self.columns.names, fit.weights.round(3).tolist(), strict=True)) if fit else {}


def fit_accuracy(design: Design, right: Totals, usual: float = USUAL_ACCURACY) -> Fit:
    return fit_rate(design, right.total.clip(0, right.weight), right.weight, usual)


def fit_fact_priors(sources: Table, ids: Integers, design: Design) -> dict[str, Fit]:
    """For labels that never change. ERM sees the known truths, and EM the consensus too."""
    judged, agreed = (totals_of(sources, ids, group, "right") for group in ("judged", "errors"))
    return {"em": fit_accuracy(design, judged.plus(agreed)), "erm": fit_accuracy(design, judged)}


def fit_priors(sources: Table, ids: Integers, design: Design, attribute: Record) -> dict[str, Fit]:
    """For numbers and for labels that change, with the evidence weighed as their ratings weigh it."""

    def evidence(name: str) -> Totals:
        judged, agreed = (totals_of(sources, ids, group, name) for group in ("judged", "errors"))
        consensus = float(attribute["consensus_weight"])
        weight = judged.weight + consensus * agreed.weight
        return Totals(judged.plus(agreed, consensus / TRUTH_WEIGHT).mean() * weight, weight)

    right, missed = evidence("right"), totals_of(sources, ids, "habits", "miss")
    fits = {"right": fit_accuracy(design, right, 0.97 if attribute["is_numeric"] else 0.8)}
    if missed.weight.any():
        fits["miss"] = fit_accuracy(design, missed, 0.2)
    lags = totals_of(sources, ids, "habits", "lag")
    sizes = {"lag": (lags, 0.01 * np.abs(lags.mean()).mean())}
    if attribute["is_numeric"]:
        sizes["noise"] = evidence("noise"), LEAST_NOISE
        fits["reliability"] = fit_accuracy(
            design, Totals(sources["reliability"][ids] * right.weight, right.weight)
        )
    for name, (totals, least) in sizes.items():
        if totals.weight.any() and least > 0:
            fits[name] = fit_size(design, totals.mean().clip(least), totals.weight)
    return fits
