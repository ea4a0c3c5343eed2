"""A short, seeded run of every world in benchmarks/worlds.py. `python benchmarks/untidy.py` gives the exact rates."""

from itertools import groupby

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import decision_studies, gate_studies
from benchmarks.studies import average
from benchmarks.worlds import WORLDS, WRONG
from tests.support import shared

TOPICS = {topic: list(of) for topic, of in groupby(sorted(WORLDS, key=lambda one: one.topic), lambda one: one.topic)}


def studies_of(world):
    """About a third of a second's worth."""
    return 1 if world.studies < 1000 else 30 if getattr(world.study, "func", None) is gate_studies.release else 6


@pytest.mark.parametrize("topic", TOPICS)
def test_no_world_is_often_answered_wrongly(topic):
    """A few studies catch a world that is mostly wrong, and all of a topic's together one that is a little so."""
    wrong, asked = [], []
    for seed, world in enumerate(TOPICS[topic]):
        if world.needs_real_people:
            shared("people")
        found = average(world.study, studies := studies_of(world), seed=seed)
        for name in world.wrong:
            most = binom.ppf(0.999, studies, WRONG) / studies if studies > 1 else WRONG
            assert found[name] <= most, f"{world.title}: {name}"
            wrong.append(found[name] * studies)
            asked.append(studies)
    assert asked and np.sum(wrong) <= binom.ppf(0.95, np.sum(asked), WRONG)


def test_the_gate_finds_a_drop_and_passes_an_unchanged_agent_within_its_cost():
    worse, unchanged = average(gate_studies.release, 500, by=-0.1), average(gate_studies.release, 1000)
    assert worse["fails"] >= 0.99 and worse["episodes"] <= 130
    # So few studies leave a standard error of 1 point and of 5 episodes. The benchmark holds the targets exactly.
    assert unchanged["passes"] >= 0.88 - 0.02 and unchanged["episodes"] <= 310 + 10


def test_a_perfect_simulator_is_accepted_and_one_that_is_off_is_rejected():
    perfect = average(decision_studies.benchmark, 100)
    assert perfect["says use"] >= 0.75 and perfect["covers"] >= 0.92
    assert average(decision_studies.benchmark, 100, gap=-0.05)["accepted"] <= WRONG
    assert average(decision_studies.benchmark, 100, people=10, trials=5, each=50)["ece"] <= WRONG
    assert average(decision_studies.benchmark, 20, gap=0.15)["rejected"] >= 0.9
    assert average(decision_studies.scrambled, 10)["rejected"] >= 0.9
    assert average(decision_studies.earlier_agent, 20, 0.2, "order", gap=0.25)["rejected"] >= 0.8


def test_a_bad_night_is_flagged_and_a_quiet_year_stays_within_its_budget():
    assert average(gate_studies.bad_night, 50)["flagged"] >= 0.95
    assert average(gate_studies.year, 8)["flags a year"] <= 1
