import numpy as np
import pytest

from simgap.stats.closeness import closeness


@pytest.mark.parametrize("trials", [1, 2])
def test_more_trials_do_not_make_a_simulator_closer(rng, trials):
    rates, each = rng.random(20_000), np.arange(20_000)
    few, many = ((rng.binomial(n, rates), np.full(len(rates), n)) for n in (trials, 50))
    assert abs(closeness((rng.random(len(rates)) < rates) * 1.0, each, each, few, many).value) < 0.01
