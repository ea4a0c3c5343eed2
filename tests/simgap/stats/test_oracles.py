"""Estimators against other people's implementations, and against answers known by construction."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import kendalltau, spearmanr

from benchmarks import studies
from simgap.stats.calibration import level_of
from simgap.stats.closeness import closeness
from simgap.stats.correction import corrected_success
from simgap.stats.disparity import compare_groups
from simgap.stats.gee import Unfit, fit_gee
from simgap.stats.power import Design, balanced_tasks
from simgap.stats.robustness import compare_rankings
from simgap.stats.trend import changepoint, spearman


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_plain_corrected_estimate_is_ppi_pythons(rng):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    foretold, labelled = rng.random(20_000), np.arange(400)
    success = (rng.random(400) < 0.1 + 0.7 * foretold[:400]).astype(float)
    ours, theirs = corrected_success(success, labelled, labelled, foretold), (success, foretold[:400], foretold[400:])
    # Their λ weights the unlabelled tasks alone, and ours all tasks.
    same_weight = ppi_mean_pointestimate(*theirs, lam=ours.weight * 19_600 / 20_000)
    assert ours.corrected.value == pytest.approx(same_weight.item(), abs=1e-9)
    # With each fitting its own λ: within a tenth of the standard error, which is 0.023.
    assert ours.corrected.value == pytest.approx(ppi_mean_pointestimate(*theirs).item(), abs=0.0023)
    assert ours.corrected[1:] == pytest.approx(np.ravel(ppi_mean_ci(*theirs, alpha=0.05)), abs=0.002)


def test_the_gee_is_a_direct_statsmodels_fit(rng):
    success, task, person = studies.recruit(rng, rng.uniform(0.2, 0.8, 18), np.arange(18), 90, 1.0, -1.0)
    frame = pd.DataFrame({"y": success, "group": person % 2, "age": person // 2 % 3, "level": task % 6})
    direct = sm.GEE.from_formula("y ~ group + C(age) + C(level)", person, frame, family=sm.families.Binomial())
    direct = direct.fit(cov_type="bias_reduced")
    ours = fit_gee(success, person, {"group": person % 2}, {"age": person // 2 % 3}, task % 6).coefficients["group"]
    assert (ours.log_odds.value, ours.standard_error) == pytest.approx((direct.params["group"], direct.bse["group"]))
    assert ours.p_value == pytest.approx(direct.pvalues["group"], abs=0.01)


def test_a_gee_that_cannot_be_fitted_says_why(rng):
    person, level = np.repeat(np.arange(40), 4), np.arange(160) % 2
    group, mixed = person % 2, rng.integers(0, 2, 160)
    for outcomes, covariates, reason in (
        (mixed * group, {}, "always or never"),
        (mixed, {"twin": group}, "told apart"),
        (level, {}, "foretell every outcome"),
        (np.arange(160) // 2 % 2, {}, "vary too little"),
    ):
        with pytest.raises(Unfit, match=reason):
            fit_gee(outcomes, person, {"group": group}, covariates, level)
    with pytest.raises(Unfit, match="8 people are too few"):
        fit_gee(mixed[:32], person[:32], {"group": group[:32]}, {}, level[:32])


def test_rank_correlations_are_scipys(rng):
    x, y = np.array([1, 2, 2, 4, 5, 6.0]), np.array([3, 1, 4, 4, 9, 5.0])
    assert spearman(x, y).rho.value == pytest.approx(spearmanr(x, y).statistic)
    assert spearman(x[1:] + np.arange(5), np.arange(5.0)).p_value == pytest.approx(2 / 120)
    first, second = rng.random((2, 7, 20))
    tau = kendalltau(first.mean(axis=1), second.mean(axis=1)).statistic
    assert compare_rankings(first, second).kendall_tau == pytest.approx(tau)


def test_a_planted_changepoint_is_found(rng):
    x = np.linspace(0, 1, 15)
    found = changepoint(x, 0.3 - 0.6 * np.maximum(x - 0.6, 0) + rng.normal(0, 0.005, 15))
    assert found.at.low < 0.6 < found.at.high < found.at.low + 0.1
    assert (found.slope_below, found.slope_above, found.p_value) == pytest.approx((0, -0.6, 0), abs=0.04)


@pytest.mark.parametrize("trials", [1, 2])
def test_more_trials_do_not_make_a_simulator_closer(rng, trials):
    rates, each = rng.random(20_000), np.arange(20_000)
    few, many = ((rng.binomial(n, rates), np.full(len(rates), n)) for n in (trials, 50))
    assert abs(closeness((rng.random(len(rates)) < rates) * 1.0, each, each, few, many).value) < 0.01


def test_a_study_of_the_planned_size_has_about_the_planned_power(rng):
    """Checked on studies that the planner had no part in generating."""
    rates, trials = rng.uniform(0.1, 0.9, 60), np.full(60, 40)
    successes = rng.binomial(trials, rates)
    chosen = balanced_tasks(level_of(successes, trials), 4, 0)
    gap = (studies.with_people(rates, 1.0) - studies.with_people(rates, 1.0, -0.8))[chosen].mean()
    size = Design(successes, trials, chosen).for_disparity(gap, 0.8).participants

    def detects():
        success, task, person = studies.recruit(rng, rates, chosen, 2 * size, 1.0, -0.8)
        return compare_groups(success, task, person, person % 2 == 1).adjusted_gap.p_value() < 0.05

    assert 0.75 <= np.mean([detects() for _ in range(300)]) <= 0.93
