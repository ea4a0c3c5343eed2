import numpy as np
import pytest
from scipy.stats import chi2_contingency

from simgap.stats.shift import shift_from

array = np.array


def test_a_shift_on_one_task_is_the_corrected_chi_squared_test():
    expected = chi2_contingency([[450, 550], [2000, 2000]]).pvalue
    found = shift_from(*(array([n]) for n in (450, 1000, 2000, 4000)))
    assert found == pytest.approx((0.5, -0.05, expected), rel=0.01)


def test_identical_batches_show_no_sign_of_a_shift():
    assert shift_from(array([2, 3]), array([5, 5]), array([2, 3]), array([5, 5])) == (0.5, 0, 1)
