"""Simulated studies whose truth is known, put through the code that gives verdicts. Shared with the test suite."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.studies import play, task_rates, with_people
from simgap.marts.disparities import group_gap, share_enough
from simgap.marts.panel import Group, People, Runs
from simgap.marts.verdicts import CAN, CANNOT, Comparison
from simgap.stats.agent_difference import Outcomes, agent_difference, planned_looks
from simgap.stats.calibration import level_of
from simgap.stats.gee import Unfit, fit_gee
from simgap.stats.intervals import ALPHA

TASKS, MARGIN, SPREAD = 115, 0.05, 1.0


def recruited(rng, rates, tasks, people, each, spread=SPREAD):
    """Each person does `each` of `tasks`, drawn at random."""
    task = tasks[rng.random((people, len(tasks))).argsort(axis=1)[:, :each].ravel()]
    person = np.repeat(np.arange(people), each)
    return People(play(rng, rates, task, person, spread, 0.0), task, person, np.ones(len(task), bool))


def shifted(rates, gap, spread=SPREAD):
    """A simulator's task rates, whose mean is exactly `gap` from people's."""
    truth = with_people(rates, spread)
    return expit(logit(truth) + brentq(lambda by: expit(logit(truth) + by).mean() - truth.mean() - gap, -9, 9))


def decided(rng, people, simulated, trials, abandoned=None, only_errors=None):
    only_errors = np.zeros(len(simulated), bool) if only_errors is None else only_errors
    counts = np.where(only_errors, 0, trials)
    runs = Runs("", {}, counts, rng.binomial(counts, simulated)[:, None], only_errors)
    abandoned = np.zeros(people.episodes, bool) if abandoned is None else abandoned
    group = Group({}, people.where(~abandoned), {}, people.where(abandoned))
    comparison = Comparison(runs, None, len(simulated), None, MARGIN)
    tests = comparison.tests(group.people)
    return tests, comparison.verdicts([group], [tests])[0]


def benchmark(rng, people, trials, gap=0.0, covered=TASKS, each=4, spread=SPREAD, wobble=0.0):
    """With `wobble`, the simulator is off on each task by so many logits, and by `gap` over all."""
    rates = task_rates(rng, TASKS)
    truth = with_people(rates, spread)
    noisy = logit(truth) + rng.normal(0, wobble, TASKS)
    simulated = expit(noisy + brentq(lambda by: expit(noisy + by).mean() - truth.mean() - gap, -9, 9))
    tests, verdicts = decided(rng, recruited(rng, rates, np.arange(covered), people, each, spread), simulated, trials)
    _, low, high = tests.on_benchmark.gap.estimate()
    return {
        "accepted": verdicts.on_benchmark == CAN,
        "rejected": verdicts.on_benchmark == CANNOT,
        "accepted on tasks like these": verdicts.like_these == CAN,
        "ece": tests.calibration.p_value < ALPHA,
        "covers": low <= gap <= high,
    }


def settled(rng, people, trials):
    """A perfect simulator, studied again at the size that an undecided first study asks for."""
    rates, everything = task_rates(rng, TASKS), np.arange(TASKS)
    tests, verdicts = decided(rng, recruited(rng, rates, everything, people, 4), shifted(rates, 0), trials)
    if verdicts.on_benchmark in (CAN, CANNOT):
        return {}
    more, trials = tests.on_benchmark.to_settle(MARGIN)
    _, verdicts = decided(rng, recruited(rng, rates, everything, people + more, 4), shifted(rates, 0), trials)
    return {"accepted": verdicts.on_benchmark == CAN, "people": more, "trials": trials}


def missing(rng, gap, abandon=0.0, break_on=0.0):
    """People leave this share of their failures. The simulator has only errors on this share of tasks, the hardest,
    where it would have scored so as to make up `gap`; elsewhere it is like people."""
    rates = task_rates(rng, TASKS)
    people, simulated = recruited(rng, rates, np.arange(TASKS), 300, 4), shifted(rates, 0 if break_on else gap)
    abandoned = (people.success == 0) & (rng.random(people.episodes) < abandon)
    _, verdicts = decided(rng, people, simulated, 20, abandoned, rates < np.quantile(rates, break_on))
    return {"accepted": verdicts.on_benchmark == CAN, "rejected": verdicts.on_benchmark == CANNOT}


def groups_apart(rng, lopsided, group_shift=0.0, people=120):
    """Two groups, who draw this share of their tasks from the harder and from the easier half."""
    rates, person = task_rates(rng, TASKS), np.repeat(np.arange(people), 4)
    is_easy, in_group = rates > np.median(rates), person % 2 == 1
    chances = [np.where(is_easy == side, lopsided, 1 - lopsided) for side in (True, False)]
    task = np.concatenate([rng.choice(TASKS, 4, False, chances[n % 2] / chances[n % 2].sum()) for n in range(people)])
    both = People(play(rng, rates, task, person, SPREAD, group_shift), task, person, np.ones(len(task), bool))
    row, levels = group_gap(both, in_group), level_of(rng.binomial(5, with_people(rates, SPREAD)), 5)[task]
    try:
        fit = share_enough(both, in_group) and fit_gee(both.success, person, {"group": in_group}, {}, levels, task)
    except Unfit:
        fit = None
    return {
        "within task": row.get("p_value_raw", 1) < ALPHA,
        "plain gap": row.get("gap_ci_low", 0) * row.get("gap_ci_high", 0) > 0,
        "gee": bool(fit) and fit.coefficients["group"].p_value < ALPHA,
    }


def two_agents(tasks, trials, difference=0.0):
    """B is `difference` from A on tasks like these, and on each task by a further logit either way."""
    logits = logit(task_rates(np.random.default_rng(0), 20_000).clip(0.02, 0.98))
    wobbles = np.random.default_rng(1).normal(0, 0.7, (2, len(logits)))
    a = expit(logits + wobbles[0])
    by = brentq(lambda by: expit(logits + wobbles[1] + by).mean() - a.mean() - difference, -9, 9)
    rates = np.array([a, expit(logits + wobbles[1] + by)])

    def study(rng):
        outcomes = rng.random((2, tasks, trials)) < rates[:, rng.integers(len(a), size=tasks), None]

        def at(count, tried):
            task = np.repeat(np.arange(count), tried)
            return agent_difference(*(Outcomes(one[:count, :tried].ravel() * 1.0, task) for one in outcomes[::-1]))[0]

        for look in planned_looks(tasks, trials):
            found = at(round(look.share * tasks), look.trials)
            _, low, high = found.estimate(ALPHA / look.alpha)
            if low * high > 0 or max(-low, high) <= MARGIN:
                break
        return {
            "decides": low * high > 0,
            "covers": low <= difference <= high,
            "saved": 1 - look.share * look.trials / trials,
            "fixed decides": at(tasks, trials).direction() != 0,
        }

    return study
