import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from simgap.stats.agreement import kappa


def test_kappa_is_scikit_learns(rng):
    first = rng.integers(0, 3, 60)
    second = np.where(rng.random(60) < 0.6, first, rng.integers(0, 4, 60))
    assert kappa(first, second).value == pytest.approx(cohen_kappa_score(first, second))


def test_a_few_labels_that_all_agree_leave_room_for_doubt():
    labels = np.array([0, 0, 0, 1, 1, 1])
    # Wilson's lower end for 6 of 6 is 0.61, and chance agreement is 0.5.
    assert kappa(labels, labels) == pytest.approx((1, 0.22, 1), abs=0.005)
