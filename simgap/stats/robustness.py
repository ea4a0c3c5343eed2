"""How much a result depends on who played the user. Rates are by task, on tasks that every side has."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from simgap.stats.intervals import ALPHA, UNSEEN, Array, Difference, Estimate, clustered_variance, mean_difference


class Spread(NamedTuple):
    range: Estimate
    p_value: float | None


class Agreement(NamedTuple):
    """Between two users' rankings of the same agents."""

    kendall_tau: float | None
    # Pairs of agents, as indexes; the first user has the first of each pair ahead.
    reversed: list[tuple[int, int]]
    reversed_beyond_noise: list[tuple[int, int]]
    agreed_beyond_noise: int


def paired_difference(first: Array, second: Array, episodes: int, drift: float = 0.0) -> Difference:
    """`drift` is the variance that the two sides have from batch to batch."""
    found = mean_difference(first - second, np.arange(len(first)), episodes=episodes)
    return found._replace(variance=found.variance + drift)


def spread_of(rates: Array, episodes: Array, drifts: Array | None = None) -> Spread:
    """Highest minus lowest mean, one row a simulator.

    Noise alone makes a range positive, so its interval is built from intervals that hold for all pairs at once.
    """
    pairs = [
        paired_difference(
            rates[a], rates[b], int(min(episodes[a], episodes[b])), 0 if drifts is None else drifts[[a, b]].sum()
        )
        for a, b in combinations(range(len(rates)), 2)
    ]
    value = max(abs(pair.value) for pair in pairs)
    if rates.shape[1] < 2:
        return Spread(Estimate(value), None)
    ends = [(e.low or 0.0, e.high or 0.0) for e in (pair.estimate(len(pairs)) for pair in pairs)]
    low, high = max(max(a, -b, 0.0) for a, b in ends), max(max(-a, b) for a, b in ends)
    return Spread(Estimate(value, low, high), min(1.0, len(pairs) * min(pair.p_value() or 0.0 for pair in pairs)))


def between_people(success: Array, tasks: Array, people: Array) -> tuple[float, int]:
    """The variance added to a mean over tasks because each person did several; and the number of people."""
    size = np.bincount(tasks)
    influence = (success - success.mean()) / size[tasks] / np.count_nonzero(size)
    variance, count = clustered_variance(influence, people)
    return max(0.0, variance - float(influence @ influence)), count


def compare_rankings(
    first: Array, second: Array, people: Sequence[tuple[float, int]] = (), drifts: Array | None = None
) -> Agreement:
    """One row an agent, one column a task. If the second user is people, give each agent's `between_people`.
    `drifts` has a row for each user, of each agent's variance from batch to batch.

    A pair is reversed beyond noise when each user's order is, with Bonferroni's correction over the pairs. The
    ranking holds only if every pair agrees, and a claim about all pairs at once needs no correction.
    """
    a, b = np.triu_indices(len(first), 1)
    tasks, signs, p_values = first.shape[1], [], []
    for user, (rates, samples) in enumerate(((first, ()), (second, people))):
        extra, count = np.transpose(samples or [(0.0, tasks)] * len(rates))
        extra = extra if drifts is None else extra + drifts[user]
        differences = rates[a] - rates[b]
        mean = differences.mean(axis=1).round(12)
        # As in `mean_difference`, for every pair at once.
        error = np.sqrt(differences.var(axis=1, ddof=1) / tasks + (UNSEEN / tasks) ** 2 + extra[a] + extra[b])
        signs.append(np.sign(mean))
        p_values.append(2 * stdtr(np.minimum(tasks, np.minimum(count[a], count[b])) - 1, -np.abs(mean) / error))
    accord, p_value = signs[0] * signs[1], np.maximum(*p_values)
    # Kendall's τ-b, from the signs at hand. SciPy's `kendalltau` would add 450 µs for each pair of users.
    untied = np.sqrt(np.count_nonzero(signs[0]) * np.count_nonzero(signs[1]))

    def pairs(chosen: Array) -> list[tuple[int, int]]:
        return [
            (int(a[at]), int(b[at])) if signs[0][at] > 0 else (int(b[at]), int(a[at])) for at in chosen.nonzero()[0]
        ]

    return Agreement(
        float(accord.sum() / untied) if untied else None,
        pairs(accord < 0),
        pairs((accord < 0) & (p_value < ALPHA / len(a))),
        int(np.count_nonzero((accord > 0) & (p_value < ALPHA))),
    )
