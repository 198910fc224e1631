"""Feature encoding, the fits and the optimizer, against dense or brute-force versions."""

import itertools

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from streamfuse.sources.slimfast import optimizer
from streamfuse.sources.slimfast.features import MAX_COLUMNS, NO_COLUMNS, FeatureTable
from streamfuse.sources.slimfast.optimizer import Contest
from streamfuse.sources.slimfast.regression import fit_rate, fit_size


def encode(features):
    table = FeatureTable()
    for source, its_features in enumerate(features):
        table.set(str(source), its_features)
    rows = table.rows(map(str, range(len(features))))
    columns = table.columns(rows)
    return table, columns, table.design(rows, columns)


def dense(design):
    return np.column_stack([design.times(unit) for unit in np.eye(design.shape[1])])


def test_numbers_are_standardised_and_categories_get_a_column_each():
    _, columns, design = encode(
        [
            {"age": 10, "outlet": "wire", "paid": True},
            {"age": 30, "outlet": "wire", "id": "only one has this"},
            {"paid": True},
            {},
        ]
    )
    assert columns.names == ["age", "outlet=wire", "paid=true"]
    assert dense(design).tolist() == [[-1, 1, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_new_features_replace_old_ones_and_a_wild_number_is_clipped():
    table, columns, _ = encode([{"age": 10, "outlet": "wire"}, {"age": 30, "outlet": "wire"}])
    table.set("0", {"age": 1e308})
    table.set("1", {})
    assert dense(table.design(table.rows(["0", "1", "unknown"]), columns)).tolist() == [
        [3, 0],
        [0, 0],
        [0, 0],
    ]
    assert list(table.by_source) == ["0"]


def test_only_the_commonest_categories_are_kept():
    _, columns, _ = encode([{"town": f"t{source // 2}", "land": "one"} for source in range(2_000)])
    assert len(columns.names) == MAX_COLUMNS
    assert "land=one" in columns.names


def test_a_fit_finds_the_weights_from_two_reports_a_source():
    random = np.random.default_rng(0)
    ages, is_wire = random.normal(size=6_000), random.random(6_000) < 0.5
    _, _, design = encode(
        [{"age": age} | ({"wire": True} if wire else {}) for age, wire in zip(ages, is_wire, strict=True)]
    )
    trials = np.full(6_000, 2.0)
    fit = fit_rate(design, random.binomial(2, expit(0.3 + 0.8 * ages + 1.5 * is_wire)), trials, 0.75)
    assert [fit.intercept, *fit.weights] == pytest.approx([0.3, 0.8, 1.5], abs=0.12)


@pytest.mark.parametrize("strength", [3, 20])
def test_the_prior_is_as_strong_as_the_sources_are_alike(strength):
    random = np.random.default_rng(0)
    trials = random.integers(1, 60, 2_000)
    hits = random.binomial(trials, random.beta(0.7 * strength, 0.3 * strength, 2_000))
    design = FeatureTable().design(np.zeros(2_000, np.int64), NO_COLUMNS)
    assert fit_rate(design, hits, trials, 0.75).strength == pytest.approx(strength, rel=0.2)


def test_sizes_are_fitted_in_proportion():
    _, _, design = encode([{"link": "slow" if source % 2 else "fast"} for source in range(200)])
    sizes = np.tile([2.0, 50.0], 100)
    assert np.exp(fit_size(design, sizes, np.full(200, 30.0)).score(design)) == pytest.approx(sizes, rel=0.05)


def test_the_agreement_rate_is_that_of_all_pairs():
    random = np.random.default_rng(0)
    entity, value = np.sort(random.integers(20, size=100)), random.integers(4, size=100)
    pairs = [value[a] == value[b] for a, b in itertools.combinations(range(100), 2) if entity[a] == entity[b]]
    assert optimizer.agreement_rate(entity, value) == pytest.approx(np.mean(pairs))


@pytest.mark.parametrize("values", [2, 5, 100])
def test_average_accuracy_is_found_for_any_number_of_values(values):
    random = np.random.default_rng(0)
    said = (random.random(30_000) > 0.65) * random.integers(1, values, 30_000)
    rate = optimizer.agreement_rate(np.arange(30_000) // 6, said)
    assert optimizer.average_accuracy(rate, values) == pytest.approx(0.65, abs=0.015)


def test_bits_are_near_those_of_the_exact_binomial():
    right = binom.sf(4, 9, 0.7)
    exact = 1 + right * np.log2(right) + (1 - right) * np.log2(1 - right)
    assert optimizer.agreement_bits(np.array([9, 9, 1]), 0.7, 2) == pytest.approx(2 * exact, rel=0.05)


def test_the_rule_weighs_labels_against_features_and_then_against_bits():
    assert optimizer.apply_rule(0, 3, 0.0) == ("em", "no_labels")
    assert optimizer.apply_rule(30, 3, 1e6) == ("erm", "labels_outnumber_features")
    assert optimizer.apply_rule(20, 3, 19.0) == ("erm", "bits")
    assert optimizer.apply_rule(20, 3, 21.0) == ("em", "bits")


@pytest.mark.parametrize(
    ("labels", "erm_wrong", "em_wrong", "winner"),
    [
        (5, 0, 1, None),
        (3, 0, 2, "erm"),
        (2, 2, 2, "erm"),
        (200, 10, 11, "em"),
        (200, 10, 20, "erm"),
        (200, 20, 10, "em"),
    ],
)
def test_cross_validation_overrules_only_on_evidence(labels, erm_wrong, em_wrong, winner):
    erm, em = (1.0 * (np.arange(labels) < wrong) for wrong in (erm_wrong, em_wrong))
    assert Contest.of(erm, em).winner() == winner
