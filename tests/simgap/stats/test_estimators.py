from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binomtest, chi2_contingency

from simgap.stats.calibration import Counts, calibrate, level_of, signed_gap
from simgap.stats.disparity import compare_groups
from simgap.stats.holm import holm
from simgap.stats.intervals import clustered_rate, clustered_rates, wilson
from simgap.stats.pass_hat_k import pass_hat_k
from simgap.stats.shift import shift_from

array = np.array


def test_wilson_agrees_with_scipy():
    assert wilson(3 / 20, 20)[1:] == pytest.approx(binomtest(3, 20).proportion_ci(method="wilson"))


def test_a_perfect_score_keeps_an_interval_and_one_task_gives_none():
    assert clustered_rate(np.ones(50), np.arange(50) % 10).low < 0.75
    assert clustered_rate(np.ones(5), np.zeros(5)) == (1.0, None, None)


def test_repeating_the_same_outcomes_does_not_narrow_the_interval():
    outcomes, tasks = np.arange(20) % 2, np.arange(20)
    assert clustered_rate(np.tile(outcomes, 9), np.tile(tasks, 9)) == pytest.approx(clustered_rate(outcomes, tasks))


def test_full_agreement_on_few_episodes_does_not_prove_a_gap_of_zero():
    same = array([1.0, 0, 1, 0, 1, 0])
    assert signed_gap(same, same, np.arange(6), np.arange(6), 30).estimate() == pytest.approx((0, -0.5, 0.5))


def test_pass_hat_k_is_the_share_of_subsets_that_all_succeed():
    tasks = [[1, 1, 1, 0], [1, 0, 1], [1]]
    by_hand = np.mean([np.mean([all(pair) for pair in combinations(task, 2)]) for task in tasks[:2]])
    assert pass_hat_k(array([3, 2, 1]), array([4, 3, 1]), 2).value == pytest.approx(by_hand)


def test_levels_round_halves_up():
    assert level_of(array([0, 1, 3, 1, 7, 9, 2]), array([5, 10, 10, 2, 10, 10, 3])).tolist() == [0, 1, 2, 3, 4, 5, 3]


def test_ece_weights_levels_by_their_human_episodes():
    # Level 100%: people 4 of 8. Level 20%: people 1 of 2.
    counts = Counts(array([3, 1, 1]), array([4, 4, 2]), array([5, 5, 1]), array([5, 5, 5]))
    assert calibrate(counts).ece == pytest.approx(0.8 * 0.5 + 0.2 * 0.3)


def test_the_floor_is_the_mean_over_every_way_of_dealing_out_the_successes():
    # Two of four succeed. People get both or neither with chance 1/3, for an ECE of 1; else it is 0.
    found = calibrate(Counts(*(array([n]) for n in (2, 2, 0, 2))), draws=20_000)
    assert (found.floor, found.p_value) == pytest.approx((1 / 3, 1 / 3), abs=0.01)


def test_a_group_that_drew_harder_tasks_is_not_marked_down_for_it():
    task = array([0] * 16 + [1] * 4 + [0] * 4 + [1] * 16)
    found = compare_groups(task == 1, task, np.arange(40), np.arange(40) < 20)
    assert found.gap.value == pytest.approx(-0.6)
    assert (found.adjusted_gap.value, found.adjusted_gap.p_value()) == (0, 1)


def test_holm_steps_down():
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])


def test_a_shift_on_one_task_is_the_corrected_chi_squared_test():
    expected = chi2_contingency([[450, 550], [2000, 2000]]).pvalue
    found = shift_from(*(array([n]) for n in (450, 1000, 2000, 4000)))
    assert found == pytest.approx((0.5, -0.05, expected), rel=0.01)


def test_rates_by_part_are_those_of_each_part_alone():
    values, tasks, people, part = np.random.default_rng(0).integers(0, [[2], [9], [30], [4]], (4, 120))
    alone = [clustered_rate(values[part == at], tasks[part == at], people[part == at]) for at in range(4)]
    assert np.allclose(list(clustered_rates(values, tasks, people, part).values()), alone)


def test_given_levels_are_kept_in_every_draw():
    # In one level, the two tasks' errors cancel.
    counts = Counts(array([4, 0]), array([4, 4]), array([0, 5]), array([5, 5]))
    assert (calibrate(counts).ece, calibrate(counts, array([2, 2])).ece) == (1, 0)
    assert np.isnan(np.delete(calibrate(counts, array([2, 2])).human_rates, 2, axis=0)).all()
