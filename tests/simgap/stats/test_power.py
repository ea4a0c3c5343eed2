import numpy as np

from benchmarks import studies
from simgap.stats.calibration import level_of
from simgap.stats.disparity import compare_groups
from simgap.stats.power import Design, balanced_tasks


def test_a_study_of_the_planned_size_has_about_the_planned_power(rng):
    """Checked on studies that the planner had no part in generating."""
    rates, trials = rng.uniform(0.1, 0.9, 60), np.full(60, 40)
    successes = rng.binomial(trials, rates)
    chosen = balanced_tasks(level_of(successes, trials), 4, 0)
    gap = (studies.with_people(rates, 1.0) - studies.with_people(rates, 1.0, -0.8))[chosen].mean()
    size = Design(successes, trials, chosen).for_disparity(gap, 0.8).participants

    def detects():
        success, task, person = studies.recruit(rng, rates, chosen, 2 * size, 1.0, -0.8)
        return compare_groups(success, task, person, person % 2 == 1).adjusted_gap.p_value() < 0.05

    assert 0.75 <= np.mean([detects() for _ in range(300)]) <= 0.93
