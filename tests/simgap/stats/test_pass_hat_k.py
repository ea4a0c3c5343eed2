from itertools import combinations

import numpy as np
import pytest

from simgap.stats.pass_hat_k import pass_hat_k

array = np.array


def test_pass_hat_k_is_the_share_of_subsets_that_all_succeed():
    tasks = [[1, 1, 1, 0], [1, 0, 1], [1]]
    by_hand = np.mean([np.mean([all(pair) for pair in combinations(task, 2)]) for task in tasks[:2]])
    assert pass_hat_k(array([3, 2, 1]), array([4, 3, 1]), 2).value == pytest.approx(by_hand)
