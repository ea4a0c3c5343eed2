"""What docs/demo.md says is planted, measured on far more episodes than the demo runs."""

import random

import numpy as np
import pytest

from simgap.demo.customer import SIMULATORS, person
from simgap.demo.population import converse
from simgap.demo.shop import shop
from simgap.grading.verdict import Grader
from tests.support import episode


def task_rates(pack, manner):
    rng, grader = random.Random(0), Grader(pack)

    def succeeds(errand):
        return grader.grade(episode(errand.task.id, messages=converse(rng, pack, errand, manner(rng)))).success

    return np.array([np.mean([succeeds(errand) for _ in range(100)]) for errand in shop().errands])


@pytest.mark.parametrize(("simulator", "rate"), [("mirror", 0.55), ("careful", 0.88), ("hasty", 0.29)])
def test_simulators_have_their_documented_true_rates(pack, simulator, rate):
    assert task_rates(pack, SIMULATORS[simulator]).mean() == pytest.approx(rate, abs=0.03)


def test_dialects_differ_as_documented_and_tasks_range_from_easy_to_hard(pack):
    cirrus, nimbus = (task_rates(pack, lambda rng, n=n: person(rng, n)) for n in (False, True))
    assert (cirrus - nimbus).mean() == pytest.approx(0.20, abs=0.04)
    assert len(cirrus) >= 18
    assert (cirrus + nimbus).min() / 2 < 0.25 < 0.85 < (cirrus + nimbus).max() / 2
