import pytest
from scipy.stats import kendalltau

from simgap.stats.robustness import compare_rankings


def test_the_rank_correlation_is_scipys_even_with_tied_agents(rng):
    first, second = rng.random((2, 7, 20))
    first[1] = first[0]
    tau = kendalltau(first.mean(axis=1), second.mean(axis=1)).statistic
    assert compare_rankings(first, second).kendall_tau == pytest.approx(tau)
