import numpy as np
import pytest
from scipy.stats import ttest_1samp

from simgap.stats.resampling import around, counts


def test_the_interval_of_a_mean_is_close_to_students(rng):
    values = rng.normal(0, 1, 100)
    # One set of 200 draws is off by about 5% of the width, so take the mean of many.
    found = np.mean([around(counts(100, seed) @ values / 100, 100, -9, 9) for seed in range(100)], axis=0)
    assert found == pytest.approx((values.mean(), *ttest_1samp(values, 0).confidence_interval()), abs=0.004)
