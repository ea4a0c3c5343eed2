"""Simulated studies whose truth is known, for checking intervals and tests. Shared with the test suite."""

from functools import cache

import numpy as np
from scipy.special import expit, logit

from simgap.stats.calibration import Counts, calibrate, signed_gap
from simgap.stats.disparity import compare_groups
from simgap.stats.intervals import clustered_rate
from simgap.stats.shift import shift_from

TRIALS, TASKS_EACH = 5, 4


def task_rates(rng, tasks):
    return rng.beta(0.54, 0.35, tasks).clip(1e-6, 1 - 1e-6)


def with_people(rates, spread, shift=0.0):
    """Each task's success rate over all people, whose skill is normal on the logit scale."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    return expit(logit(rates)[:, None] + shift + spread * nodes) @ weights / weights.sum()


@cache
def true_rate(spread, shift=0.0):
    return with_people(task_rates(np.random.default_rng(0), 400_000), spread, shift).mean()


def study(rng, tasks, people, spread, simulator_shift=0.0, group_shift=0.0):
    """One study. Whether each interval covered its estimand, its width, and whether each test rejected."""
    rates = task_rates(rng, tasks)
    person = np.repeat(np.arange(people), TASKS_EACH)
    task = np.concatenate([rng.choice(tasks, TASKS_EACH, replace=False) for _ in range(people)])
    in_group = person % 2 == 1
    skill = rng.normal(0, spread, people)[person] + group_shift * in_group
    success = rng.random(len(task)) < expit(logit(rates[task]) + skill)
    simulated = rng.binomial(TRIALS, with_people(rates, spread, simulator_shift))

    human_truth = (true_rate(spread) + true_rate(spread, group_shift)) / 2
    simulated_truth = true_rate(spread, simulator_shift)
    trials = (np.arange(TRIALS) < simulated[:, None]).ravel()
    done = np.unique(task)
    counts = Counts(
        np.bincount(task, success)[done].astype(int),
        np.bincount(task)[done],
        simulated[done],
        np.full(len(done), TRIALS),
    )
    groups = compare_groups(success, task, person, in_group)
    group_truth = (with_people(rates, spread, group_shift) - with_people(rates, spread))[task].mean()
    intervals = {
        "simulated success": (clustered_rate(trials, np.repeat(np.arange(tasks), TRIALS)), simulated_truth),
        "human success": (clustered_rate(success, task, person), human_truth),
        "signed gap": (
            signed_gap(success, simulated[task] / TRIALS, task, person, tasks * TRIALS),
            simulated_truth - human_truth,
        ),
        "group gap": (groups.gap, group_truth),
        "adjusted group gap": (groups.adjusted_gap, group_truth),
    }
    result = {f"covers {name}": e.low <= truth <= e.high for name, (e, truth) in intervals.items()}
    result |= {f"width of {name}": e.high - e.low for name, (e, _) in intervals.items()}
    return result | {
        "rejects ECE": calibrate(counts, draws=499).p_value < 0.05,
        "rejects groups": groups.p_value < 0.05,
    }


def average(repeats, *args, seed=0, **kwargs):
    rng = np.random.default_rng(seed)
    results = [study(rng, *args, **kwargs) for _ in range(repeats)]
    return {name: float(np.mean([result[name] for result in results])) for name in results[0]}


def false_alarms_a_year(years, series, tasks, seed=0):
    """Nights on which nothing has changed, flagged as `marts.history` would with its default settings."""
    rng, alarms, trials = np.random.default_rng(seed), 0, np.full(tasks, TRIALS)
    for _ in range(years * series):
        nights = rng.binomial(TRIALS, task_rates(rng, tasks), (365 + 7, tasks))
        for night in range(7, len(nights)):
            moved = shift_from(nights[night], trials, nights[night - 7 : night].sum(axis=0), 7 * trials)
            alarms += abs(moved.shift) >= 0.05 and moved.p_value < 1 / (365 * series)
    return alarms / years
