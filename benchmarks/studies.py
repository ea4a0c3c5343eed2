"""Simulated studies whose truth is known, for checking intervals and tests. Shared with the test suite."""

from collections import defaultdict
from functools import cache

import numpy as np
from scipy.special import expit, logit

from simgap.stats.calibration import Counts, calibrate, level_of, signed_gap, spread_of_people
from simgap.stats.closeness import closeness
from simgap.stats.correction import corrected_success
from simgap.stats.disparity import compare_groups
from simgap.stats.gee import Unfit, fit_gee
from simgap.stats.holm import holm
from simgap.stats.intervals import clustered_rate
from simgap.stats.power import balanced_tasks
from simgap.stats.robustness import between_people, compare_rankings, paired_difference, spread_of
from simgap.stats.trend import changepoint, spearman

TRIALS, TASKS_EACH = 5, 4
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def task_rates(rng, tasks):
    return rng.beta(0.54, 0.35, tasks).clip(1e-6, 1 - 1e-6)


def with_people(rates, spread, shift=0.0):
    """Each task's success rate over all people, whose skill is normal on the logit scale."""
    return expit((logit(rates) + shift)[:, None] + spread * NODES) @ WEIGHTS / WEIGHTS.sum()


@cache
def true_rate(spread, shift=0.0):
    return with_people(task_rates(np.random.default_rng(0), 400_000), spread, shift).mean()


def recruit(rng, rates, tasks, people, spread, group_shift=0.0):
    """Each person does a few of `tasks`. Every other person is in the group."""
    person = np.repeat(np.arange(people), TASKS_EACH)
    task = tasks[rng.random((people, len(tasks))).argsort(axis=1)[:, :TASKS_EACH].ravel()]
    return play(rng, rates, task, person, spread, group_shift), task, person


def play(rng, rates, task, person, spread, group_shift):
    skill = rng.normal(0, spread, person[-1] + 1)[person] + group_shift * (person % 2)
    return (rng.random(len(task)) < expit(logit(rates[task]) + skill)).astype(float)


def covered(**intervals):
    found = {f"covers {name}": e.low <= truth <= e.high for name, (e, truth) in intervals.items()}
    return found | {f"width of {name}": e.high - e.low for name, (e, _) in intervals.items()}


def calibration(rng, tasks, people, spread, simulator_shift=0.0):
    rates = task_rates(rng, tasks)
    success, task, person = recruit(rng, rates, np.arange(tasks), people, spread)
    foretold = with_people(rates, spread, simulator_shift)
    simulated, rival, reference = rng.binomial(TRIALS, [foretold, *[with_people(rates, spread)] * 2])
    done, size = np.unique(task, return_counts=True)
    counts = Counts(np.bincount(task, success)[done].astype(int), size, simulated[done], np.full(len(done), TRIALS))
    between = spread_of_people(success, task, person, simulated, np.full(tasks, TRIALS))
    found = calibrate(counts, between_people=between)
    gap = signed_gap(success, simulated[task] / TRIALS, task, person, tasks * TRIALS)
    levels = level_of(simulated, TRIALS)[task]
    ece = np.abs(np.bincount(levels, (foretold - with_people(rates, spread))[task])).sum() / len(task)
    by_level = holm([test.p_value for level in np.unique(levels) if (test := found.at_level(level))])
    trials, five = (np.arange(TRIALS) < simulated[:, None]).ravel(), np.full(tasks, TRIALS)
    # The rival is perfect, and has more trials.
    more = rival + rng.binomial(2 * TRIALS, with_people(rates, spread)), 3 * five
    at_fixed_levels = calibrate(counts, level_of(reference, TRIALS)[done], between_people=between)
    simulated_truth = true_rate(spread, simulator_shift)
    return covered(
        simulated=(clustered_rate(trials, np.repeat(np.arange(tasks), TRIALS)), simulated_truth),
        human=(clustered_rate(success, task, person), true_rate(spread)),
        gap=(gap.estimate(), simulated_truth - true_rate(spread)),
        ece=(found.interval(gap), ece),
        paired=(
            paired_difference(simulated / TRIALS, rival / TRIALS, tasks * TRIALS).estimate(),
            simulated_truth - true_rate(spread),
        ),
    ) | {
        "rejects ece": found.p_value < 0.05,
        "rejects ece at fixed levels": at_fixed_levels.p_value < 0.05,
        "rejects a level": min(by_level) < 0.05,
        "rejects gap": gap.p_value() < 0.05,
        "rejects closeness": closeness(success, task, person, (simulated, five), more).p_value() < 0.05,
        "rejects spread": spread_of(np.array([simulated, rival, reference]) / TRIALS, np.full(3, tasks * 5)).p_value
        < 0.05,
    }


def disparity(rng, tasks, people, spread, group_shift=0.0):
    rates = task_rates(rng, tasks)
    success, task, person = recruit(rng, rates, np.arange(tasks), people, spread, group_shift)
    in_group, by_group = person % 2 == 1, [with_people(rates, spread, shift) for shift in (0, group_shift)]
    found, truth = compare_groups(success, task, person, in_group), (by_group[1] - by_group[0])[task].mean()
    # Personas that show no disparity.
    personas = rng.binomial(TRIALS, [by_group[0], by_group[0]]) / TRIALS
    matched = compare_groups(personas[person % 2, task] - success, task, person, in_group, task).adjusted_gap
    return covered(
        group_gap=(found.gap.estimate(), truth),
        adjusted_gap=(found.adjusted_gap.estimate(), truth),
        persona=(matched.estimate(), true_rate(spread) - true_rate(spread, group_shift)),
    ) | {"rejects groups": found.adjusted_gap.p_value() < 0.05, "rejects persona": matched.p_value() < 0.05}


def gee(rng, tasks, people, spread, group_shift=0.0):
    """A group shift falls on everyone for the overall test, and on one age band for the interaction."""
    rates, result = task_rates(rng, tasks), {}
    success, task, person = recruit(rng, rates, np.arange(tasks), people, spread, group_shift)
    levels = level_of(rng.binomial(TRIALS, with_people(rates, spread)), TRIALS)[task]
    in_group, age, usage = person % 2 == 1, person // 2 % 3, rng.integers(0, 3, people)[person]
    in_one_band = play(rng, rates, task, person, spread, 2 * group_shift * (age == 2))
    for name, outcomes, terms, covariates in (
        ("gee", success, {"group": in_group}, {"age": age, "usage": usage}),
        ("interaction", in_one_band, {str(b): in_group & (age == b) for b in (1, 2)}, {"group": in_group, "age": age}),
    ):
        try:
            fit = fit_gee(outcomes, person, terms, covariates, levels, task)
        except Unfit:
            continue
        result[f"rejects {name}"] = (fit.coefficients["group"].p_value if name == "gee" else fit.joint_p_value) < 0.05
    return result


def correction(rng, human_tasks, people, spread, by_level=False, tasks=115):
    """A simulator 15 points too high, whose task rates follow people's only loosely."""
    rates = task_rates(rng, tasks)
    truth, wobble = with_people(rates, spread), rng.normal(0, 2.0, tasks)
    shifts = np.linspace(0, 8, 33)
    means = expit(logit(truth) + wobble + shifts[:, None]).mean(axis=1)
    foretold = expit(logit(truth) + wobble + np.interp(truth.mean() + 0.15, means, shifts))
    simulated = rng.binomial(TRIALS, foretold)
    levels = level_of(simulated, TRIALS)
    picked = balanced_tasks(levels, human_tasks // 6, rng.integers(2**32)) if by_level else rng.permutation(tasks)
    success, task, person = recruit(rng, rates, picked[:human_tasks], people, spread)
    found = corrected_success(success, task, person, simulated / TRIALS, levels if by_level else None)
    estimates = {"corrected": found.corrected.value, "people": found.people_only.value}
    estimates["simulator"] = simulated.mean() / TRIALS
    return (
        covered(corrected=(found.corrected, truth.mean()), people_only=(found.people_only, truth.mean()))
        | {f"squared error of {name}": (value - truth.mean()) ** 2 for name, value in estimates.items()}
        | {"correlation": np.corrcoef(foretold, truth)[0, 1], "bias": foretold.mean() - truth.mean()}
    )


def agents(rng, count, effect=0.0, tasks=50):
    """The trend has a slope, the bend a knot, and the second user a reversed order, each of this size."""
    x, noise = np.linspace(0.1, 0.9, count), rng.normal(0, 0.03, count)
    rates = logit(task_rates(rng, tasks))
    # Under the null, one user cannot tell the agents apart, which is the closest that they come to a reversal.
    skills = np.array([2 * x, -10 * effect * x])
    observed = rng.binomial(TRIALS, expit(rates + skills[:, :, None])) / TRIALS
    # Two agents that are equal for people, each with 10 people of its own who do every task.
    task, person = np.tile(np.arange(tasks), 10), np.repeat(np.arange(10), tasks)
    outcomes = [play(rng, expit(rates + shift), task, person, 1.0, 0.0) for shift in (0, 10 * effect)]
    human = np.array([np.bincount(task, one) / 10 for one in outcomes])
    ranked = compare_rankings(observed[0, [0, -1]], human, [between_people(one, task, person) for one in outcomes])
    return {
        "rejects ranking by people": bool(ranked.agreed_beyond_noise or ranked.reversed_beyond_noise),
        "rejects trend": spearman(x, noise - effect * x).p_value < 0.05,
        "rejects bend": changepoint(x, noise + 0.1 * x - 3 * effect * np.maximum(x - 0.5, 0)).p_value < 0.05,
        "rejects ranking": bool(compare_rankings(*observed).reversed_beyond_noise),
    }


def average(study, repeats, *args, seed=0, **kwargs):
    """Each result's mean over the studies that gave it."""
    rng, results = np.random.default_rng(seed), defaultdict(list)
    for _ in range(repeats):
        for name, value in study(rng, *args, **kwargs).items():
            results[name].append(value)
    return {name: float(np.mean(values)) for name, values in results.items()}
