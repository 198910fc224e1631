from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.paper import inputs, measures
from streamfuse import AttributeSettings, FusionSettings, Reports, history, simulate
from streamfuse.analysis.baselines import median
from streamfuse.analysis.columns import select
from streamfuse.analysis.scoring import current_error
from streamfuse.analysis.simulate import SourceProfile


@cache
def feeds(kind):
    return simulate(3, 6, 100, kind=kind, seed=5)


def reports_of(rows):
    return Reports(*map(list, zip(*rows, strict=True)))


def rounds(values, seconds=60):
    """Each source reports once a round, and None is no report."""
    return reports_of(
        ("e", f"s{source}", value, seconds * turn)
        for turn, row in enumerate(values)
        for source, value in enumerate(row)
        if value is not None
    )


def declared(**priors):
    return FusionSettings(AttributeSettings(**priors))


def assert_feasible(reports, found):
    """Definitions 1 and 3."""
    z, last = found.updates, {}
    assert np.isfinite(z.time).all() and np.isfinite(found.log_likelihood)
    for row in range(1, len(z)):
        if z.entity[row] == z.entity[row - 1]:
            assert z.value[row] != z.value[row - 1] and z.time[row] >= z.time[row - 1]
    assert set(found.mapping) - {-1} == set(range(len(z)))
    for row in np.argsort(reports.time, kind="stable"):
        if (update := found.mapping[row]) >= 0:
            stream = reports.entity[row], reports.source[row]
            assert z.entity[update] == reports.entity[row] and z.time[update] <= reports.time[row] + 1e-6
            assert update >= last.get(stream, 0)
            last[stream] = update


@pytest.mark.parametrize("kind", ["number", "label"])
@pytest.mark.parametrize("options", [{}, {"method": "ema"}, {"method": "gibbs"}, {"distributions": "paper"}])
def test_it_recovers_the_history(kind, options):
    made = feeds(kind)
    found = history(made.reports, **options)
    assert_feasible(made.reports, found)
    assert current_error(found.updates, made.truth) < current_error(median(made.reports), made.truth) / 2.5
    assert len(found.updates) == pytest.approx(len(made.truth), rel=0.1)


def test_it_learns_the_sources():
    profiles = [SourceProfile(f"s{k}", 0.1 + 0.1 * k, 2.0 + 3 * k, 0.4 - 0.07 * k) for k in range(5)]
    fits = {fit.source: fit for fit in history(simulate(4, profiles, 200).reports).sources}
    for name, noise, lag, miss in profiles:
        assert fits[name].noise == pytest.approx(noise, rel=0.25)
        assert fits[name].lag_seconds == pytest.approx(lag, rel=0.4)
        assert fits[name].miss_rate == pytest.approx(miss, abs=0.06)


@pytest.mark.parametrize("kind", ["number", "label"])
def test_ema_only_adds_to_the_likelihood_of_gibbs(kind):
    reports = feeds(kind).reports
    assert history(reports).log_likelihood > history(reports, method="gibbs").log_likelihood


def test_the_seed_decides_the_answer():
    one, same, other = (history(feeds("number").reports, seed=seed).updates.value for seed in (1, 1, 2))
    assert one == same != other


def test_units_do_not_matter():
    made = feeds("number")
    scaled = Reports(
        made.reports.entity, made.reports.source, made.reports.value * 1e-6, made.reports.time * 64
    )
    plain, other = history(made.reports).updates, history(scaled).updates
    back = Reports(other.entity, other.source, np.array(other.value) * 1e6, other.time / 64)
    assert current_error(back, made.truth) == pytest.approx(current_error(plain, made.truth), rel=0.2)


rows = st.tuples(st.sampled_from("ef"), st.sampled_from("abc"), st.integers(0, 5), st.integers(0, 12))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(rows, min_size=1, max_size=25),
    st.sampled_from([(0, 1, 2.5, -1e30, 1e-300, None), ("a", "b", "c", "a ", True, None)]),
    st.sampled_from(["robust", "paper"]),
)
def test_any_reports_give_a_feasible_history(told, values, distributions):
    reports = reports_of((entity, source, values[pick], time) for entity, source, pick, time in told)
    assert_feasible(reports, history(reports, distributions=distributions, rounds=1))


@pytest.mark.parametrize("values", [[20.5], [3, 4, 9.5, 2, 2000], ["open", "closed", "open"]])
def test_a_lone_source_is_taken_at_its_word(values):
    assert history(rounds([value] for value in values)).updates.value == values


def test_spikes_and_placeholders_do_not_move_an_agreed_value():
    true = (100 + np.random.default_rng(0).integers(1, 5, 60).cumsum()).tolist()
    told = [
        [v, v, v, 0 if turn % 7 == 0 else v, 100 * v if turn % 9 == 0 else v] for turn, v in enumerate(true)
    ]
    assert history(rounds(told)).updates.value == true


def test_repeats_are_no_updates():
    true = np.repeat([20, 23, 21, 25, 22], 12).tolist()
    found = history(rounds([value] * 3 for value in true))
    assert found.updates.value == [20, 23, 21, 25, 22]
    assert (found.mapping == np.arange(180) // 36).all()


def test_two_quick_sources_that_nobody_joins_do_not_decide_a_polled_label():
    true = [label for label in ["rain", "clear", "fog", "clear"] * 3 for _ in range(10)]
    told = [["haze" if turn % 10 > 4 else label] * 2 + [label] * 5 for turn, label in enumerate(true)]
    assert history(rounds(told)).updates.value == true[::10]


def test_a_steady_offset_is_learned():
    true = np.random.default_rng(0).normal(size=80).cumsum()
    told = true[:, None] + [-3, 0, 3] + np.random.default_rng(1).normal(0, 0.1, (80, 3))
    told = [[a, b, None if turn % 2 else c] for turn, (a, b, c) in enumerate(told)]
    biases = [fit.bias for fit in history(rounds(told)).sources]
    assert np.diff(biases) == pytest.approx([3, 3], abs=0.2)


@pytest.mark.parametrize("kind", ["number", "label"])
def test_a_source_that_fits_nothing_is_dropped(kind):
    reports = select(feeds(kind).reports, np.arange(len(feeds(kind).reports)))
    own = np.flatnonzero(np.array(reports.source) == "source-2")
    for row, value in zip(
        own, [reports.value[row] for row in np.random.default_rng(0).permutation(own)], strict=True
    ):
        reports.value[row] = value
    found = history(reports)
    assert [fit.source for fit in found.sources if fit.dropped] == ["source-2"]
    assert (found.mapping[own] == -1).all()


def test_a_prior_on_the_length_is_followed():
    made = simulate(4, [SourceProfile(name, 1.0, 60.0, 0.3) for name in "abc"], 60)
    short, long = (len(history(made.reports, length=length).updates) / 4 for length in (45, 75))
    assert short == pytest.approx(45, rel=0.15) and long == pytest.approx(75, rel=0.15)


def test_a_table_of_transitions_is_followed_but_can_be_overturned():
    prior = declared(transitions={"open": {"closed": 1}, "closed": {"gone": 1}})
    told = [["open"] * 3, ["closed"] * 3]
    for last in (["open", "gone", None], ["gone", "open", None]):
        assert history(rounds([*told, last]), prior).updates.value == ["open", "closed", "gone"]
    assert history(rounds([*told, ["open"] * 3]), prior).updates.value == ["open", "closed", "open"]


def test_a_table_of_steps_is_followed_but_can_be_overturned():
    prior, told = declared(steps={3: 1, 7: 1}), [[score] * 3 for score in (0, 7, 10)]
    for last in ([17, 15, None], [15, 17, None]):
        assert history(rounds([*told, last]), prior).updates.value == [0, 7, 10, 17]
    assert history(rounds([*told, [12] * 3]), prior).updates.value == [0, 7, 10, 12]


def test_a_largest_rate_is_followed_but_can_be_overturned():
    prior, told = declared(max_rate=1.5 / 60), [[20.0 + turn] * 3 for turn in range(12)]
    for last in ([31.6, 33.0, None], [33.0, 31.6, None]):
        assert history(rounds([*told, last]), prior).updates.value[-1] == pytest.approx(31.6, abs=0.2)
    assert history(rounds([*told, [40.0] * 3]), prior).updates.value[-1] == 40


def test_sparse_scores_in_either_order_beat_the_baselines():
    random = np.random.default_rng(3)
    found = measures.timelines(inputs.scores(random, inputs.generated_games(random, 60)))
    assert found["history"].f > 0.85 > found["B3"].f
    assert found["history"].final_right > max(found["B2"].final_right, found["B3"].final_right)


def test_near_spellings_back_one_label():
    told = [["Elm Road"] * 5, ["Picasso Street", "picasso street ", "Pic. St.", "Seurat Ave.", "Seurat Ave."]]
    assert history(rounds(told)).updates.value[-1] in told[1][:3]


def test_case_matters_where_the_sources_change_it_together():
    units = ["mW", "MW", "mW", "MW"]
    assert history(rounds([unit] * 3 for unit in units)).updates.value == units


def test_a_scipy_distribution_decides_the_values():
    """Noise that only ever adds: the truth lies below all reports, where no mean would put it."""
    random = np.random.default_rng(0)
    true = 3 * random.normal(size=40).cumsum()
    reports = rounds(true[:, None] + random.exponential(0.3, (40, 4)))
    truth = Reports(["e"] * 40, [None] * 40, true, 60.0 * np.arange(40))
    plain, filtered = (
        current_error(history(reports, **options).updates, truth, at_rows=True)
        for options in ({}, {"noise": stats.expon(scale=0.3), "step": stats.laplace(scale=3)})
    )
    assert filtered < plain / 2


def test_attributes_duplicates_corrections_withdrawals_and_shadows():
    reports = reports_of(
        [
            ("e", "a", "2.5", 0, "size"),
            ("e", "a", "2.5", 0, "size"),
            ("e", "a", "red", 0, "colour"),
            ("e", "a", "blue", 0, "colour"),
            ("e", "a", "n/a", 5, "size"),
            ("e", "a", "big", 6, "size"),
            ("e", "a", 2.5, 7, "size"),
            ("e", "shadow", 9.0, 8, "size"),
        ]
    )
    found = history(reports, declared(shadow_sources=("shadow",)))
    assert (found.updates.attribute, found.updates.value) == (["size", "colour"], [2.5, "blue"])
    assert found.mapping.tolist() == [0, 0, -1, 1, -1, -1, 0, -1]


def test_a_fixed_fact_has_one_update():
    reports = reports_of(
        ("e", f"s{turn}", label, 100 * turn) for turn, label in enumerate("bbaaab" + "a" * 3)
    )
    assert history(reports, declared(static=True)).updates.value == ["a"]


def test_no_reports_and_wrong_arguments():
    assert len(history(Reports([], [], [], [])).updates) == 0
    with pytest.raises(ValueError, match="needs a source"):
        history(feeds("number").truth)
    with pytest.raises(ValueError, match="method is"):
        history(feeds("number").reports, method="em")


def test_a_source_and_its_copier_count_as_one_and_the_others_in_full():
    random = np.random.default_rng(2)
    told = (5 * random.normal(size=150).cumsum())[:, None] + random.normal(0, 0.3, (150, 7))
    told[:, 5] += random.normal(0, 1, 150)
    told[:, 6] = told[:, 5]
    weights = {fit.source: fit.weight for fit in history(rounds(told.round(3).tolist())).sources}
    assert weights == {f"s{source}": 1 if source < 5 else 0.5 for source in range(7)}
