import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from simgap.stats.looks import Looks, planned_looks


@pytest.mark.parametrize(("count", "level"), [(2, 0.0294), (5, 0.0158), (10, 0.0106)])
def test_equal_looks_have_pococks_published_levels(count, level):
    looks = Looks(tuple(range(1, count + 1)), 1)
    assert looks.to_differ() == pytest.approx(level, abs=1e-4)
    assert looks.p_value(level) == pytest.approx(0.05, abs=5e-4)


def test_the_bounds_for_a_match_are_passed_by_chance_one_time_in_twenty():
    sizes = np.array(planned_looks(115, 5))
    bounds = [norm.isf(Looks(tuple(sizes), size).to_match() / 2) for size in sizes]
    correlation = np.sqrt(np.minimum.outer(sizes, sizes) / np.maximum.outer(sizes, sizes))
    assert 1 - multivariate_normal(cov=correlation, seed=0).cdf(bounds) == pytest.approx(0.05, abs=5e-4)


def test_a_single_look_changes_nothing():
    assert (Looks().to_differ(), Looks().to_match(), Looks().p_value(0.013)) == (0.05, 0.1, 0.013)


@pytest.mark.parametrize(("tasks", "trials"), [(1, 1), (3, 2), (24, 8), (115, 1), (2285, 4)])
def test_looks_end_with_every_episode_and_more_trials_keep_the_earlier_ones(tasks, trials):
    looks = planned_looks(tasks, trials)
    assert looks[-1] == tasks * trials and set(looks) < set(planned_looks(tasks, 2 * trials))
