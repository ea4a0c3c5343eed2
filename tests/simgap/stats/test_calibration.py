import numpy as np
import pytest

from simgap.stats.calibration import Counts, calibrate, level_of, signed_gap

array = np.array


def test_full_agreement_on_few_episodes_does_not_prove_a_gap_of_zero():
    same = array([1.0, 0, 1, 0, 1, 0])
    assert signed_gap(same, same, np.arange(6), np.arange(6), 30).estimate() == pytest.approx((0, -0.5, 0.5))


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


def test_given_levels_are_kept_in_every_draw():
    # In one level, the two tasks' errors cancel.
    counts = Counts(array([4, 0]), array([4, 4]), array([0, 5]), array([5, 5]))
    assert (calibrate(counts).ece, calibrate(counts, array([2, 2])).ece) == (1, 0)
    assert np.isnan(np.delete(calibrate(counts, array([2, 2])).human_rates, 2, axis=0)).all()
