import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmarks import studies
from simgap.stats.gee import Unfit, fit_gee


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
