"""What docs/demo.md says is planted, measured on far more episodes than the demo runs."""

import random

import numpy as np
import pytest

from simgap.demo.customer import DIALECTS, Manner, simulated
from simgap.demo.population import converse
from simgap.demo.shop import shop
from simgap.environment.verdict import Grader
from simgap.stats.generative import DIFFICULTIES, Abilities
from tests.support import episode


def task_rates(pack, manner, theta=0.5, errands=slice(None), trials=60):
    rng, grader = random.Random(0), Grader(pack)

    def succeeds(errand):
        return grader.grade(episode(errand.task.id, messages=converse(rng, pack, errand, manner(rng), theta))).success

    return np.array([np.mean([succeeds(errand) for _ in range(trials)]) for errand in shop().errands[errands]])


@pytest.mark.parametrize(("simulator", "rate"), [("mirror", 0.50), ("careful", 0.82), ("hasty", 0.27)])
def test_simulators_have_their_documented_true_rates(pack, simulator, rate):
    assert task_rates(pack, lambda rng: simulated(rng, simulator)).mean() == pytest.approx(rate, abs=0.03)


def test_dialects_differ_as_documented_and_tasks_range_from_easy_to_hard(pack):
    cirrus, nimbus = (task_rates(pack, lambda rng, name=name: simulated(rng, "mirror", name)) for name in DIALECTS)
    assert (cirrus - nimbus).mean() == pytest.approx(0.20, abs=0.04)
    assert (cirrus + nimbus).min() / 2 < 0.25 < 0.85 < (cirrus + nimbus).max() / 2


@pytest.mark.parametrize("theta", [0.2, 0.8])
def test_the_scripts_play_out_the_generative_model(pack, theta):
    user = DIALECTS["Nimbus"]
    (rate,) = task_rates(pack, lambda _: Manner("plain", "Nimbus", user), theta, slice(10, 11), 1500)
    assert rate == pytest.approx(Abilities(theta).success_chance(DIFFICULTIES[-1], user), abs=0.03)
