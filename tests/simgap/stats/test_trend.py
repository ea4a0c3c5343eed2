import numpy as np
import pytest

from simgap.stats.trend import changepoint, spearman


def test_spearmans_rho_gives_ties_their_mean_rank():
    # Ranks 1, 2.5, 2.5, 4, 5 against 1 to 5: a covariance of 9.5, and sums of squares of 9.5 and 10.
    tied = np.array([0.1, 0.3, 0.1 + 0.2, 0.7, 50])
    assert spearman(tied, np.arange(5.0)).rho.value == pytest.approx(0.95**0.5)
    assert spearman(np.ones(5), np.arange(5.0)) is None


@pytest.mark.parametrize(("order", "as_extreme"), [([0, 1, 2, 3, 4], 2), ([4, 3, 2, 0, 1], 10)])
def test_spearmans_p_value_counts_the_orders_of_five_that_are_as_extreme(order, as_extreme):
    assert spearman(np.arange(5.0), np.array(order, float)).p_value == pytest.approx(as_extreme / 120)


def test_a_planted_changepoint_is_found(rng):
    x = np.linspace(0, 1, 15)
    found = changepoint(x, 0.3 - 0.6 * np.maximum(x - 0.6, 0) + rng.normal(0, 0.005, 15))
    assert found.at.low < 0.6 < found.at.high < found.at.low + 0.1
    assert (found.slope_below, found.slope_above, found.p_value) == pytest.approx((0, -0.6, 0), abs=0.04)
