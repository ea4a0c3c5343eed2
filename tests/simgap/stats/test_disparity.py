import numpy as np
import pytest

from simgap.stats.disparity import compare_groups

array = np.array


def test_a_group_that_drew_harder_tasks_is_not_marked_down_for_it():
    task = array([0] * 16 + [1] * 4 + [0] * 4 + [1] * 16)
    found = compare_groups(task == 1, task, np.arange(40), np.arange(40) < 20)
    assert found.gap.value == pytest.approx(-0.6)
    assert (found.adjusted_gap.value, found.adjusted_gap.p_value()) == (0, 1)
