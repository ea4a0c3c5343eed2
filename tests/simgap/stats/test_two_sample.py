import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from benchmarks.likeness_studies import halves
from benchmarks.studies import average
from simgap.stats.two_sample import PENALTY, Conversations, auc_of, coverage, design, splits, two_sample_test
from tests.support import shared


def two_sides(people, simulated):
    rows = np.arange(len(people) + len(simulated))
    return Conversations(np.vstack([people, simulated]), rows >= len(people), rows, rows)


def test_the_auc_is_that_of_scikit_learns_ridge_on_the_same_folds():
    rng = np.random.default_rng(0)
    found = two_sides(rng.poisson(2, (70, 3)), rng.poisson(2.6, (50, 3)))
    x, y, aucs, pairs = design(found.features), found.is_simulated, [], []
    for train, test in splits(found.person, found.task):
        scores = Ridge(PENALTY * train.sum()).fit(x[train], y[train]).predict(x[test]).round(9)
        aucs.append(roc_auc_score(y[test], scores))
        pairs.append(y[test].sum() * (~y[test]).sum())
    expected = pytest.approx(np.average(aucs, weights=pairs))
    assert (two_sample_test(found).auc.value, auc_of(x, found)) == (expected, expected)


def test_a_shift_of_one_standard_deviation_gives_the_known_auc():
    rng = np.random.default_rng(0)
    (_, low, high), p_value = two_sample_test(
        two_sides(rng.normal(size=(800, 5)), rng.normal(np.eye(5)[0], 1, (800, 5)))
    )
    assert low < norm.cdf(0.5**0.5) < high < low + 0.08 and p_value < 0.01


def test_a_simulator_that_is_always_average_is_told_apart_and_covers_few():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(200, 4))
    narrow, alike = (two_sides(people, rng.normal(0, spread, (200, 4))) for spread in (0.15, 1))
    assert two_sample_test(narrow).auc.value > 0.9 and coverage(narrow) < 0.5 < 0.9 < coverage(alike)


@pytest.mark.parametrize("tasks", [6, 5000])
def test_no_person_or_task_is_on_both_sides_of_a_split_and_each_conversation_is_tested_once(tasks):
    person, task = np.repeat(np.arange(40), 3), np.random.default_rng(0).integers(tasks, size=120)
    folds = list(splits(person, task))
    assert (sum(test for _, test in folds) == 1).all() and all(train.any() for train, _ in folds)
    assert not any(set(one[train]) & set(one[test]) for train, test in folds for one in (person, task))


def test_half_of_the_real_people_are_not_told_from_the_other_half():
    """A shorter, seeded run of benchmarks/likeness.py, which also tries unequal sides and repeated chats."""
    shared("people", "oasst1.jsonl.gz")
    found = average(halves, 150)
    assert found["auc"] == pytest.approx(0.5, abs=0.02) and found["coverage"] > 0.9
    assert found["false alarm"] <= 0.065 and found["names a habit"] <= 0.065
