import numpy as np
import pytest
from scipy.stats import binomtest

from simgap.stats.intervals import clustered_rate, clustered_rates, wilson


def test_wilson_agrees_with_scipy():
    assert wilson(3 / 20, 20)[1:] == pytest.approx(binomtest(3, 20).proportion_ci(method="wilson"))


def test_a_perfect_score_keeps_an_interval_and_one_task_gives_none():
    assert clustered_rate(np.ones(50), np.arange(50) % 10).low < 0.75
    assert clustered_rate(np.ones(5), np.zeros(5)) == (1.0, None, None)


def test_repeating_the_same_outcomes_does_not_narrow_the_interval():
    outcomes, tasks = np.arange(20) % 2, np.arange(20)
    assert clustered_rate(np.tile(outcomes, 9), np.tile(tasks, 9)) == pytest.approx(clustered_rate(outcomes, tasks))


def test_rates_by_part_are_those_of_each_part_alone():
    values, tasks, people, part = np.random.default_rng(0).integers(0, [[2], [9], [30], [4]], (4, 120))
    alone = [clustered_rate(values[part == at], tasks[part == at], people[part == at]) for at in range(4)]
    assert np.allclose(list(clustered_rates(values, tasks, people, part).values()), alone)
