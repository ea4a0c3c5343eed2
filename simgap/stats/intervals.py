"""95% intervals for claims about tasks like these, and people like these.

Episodes of one task are alike, and so are episodes of one person. The variance here is the closed
form of resampling both (Cameron, Gelbach and Miller's two-way clustering). Unlike a percentile
bootstrap, it keeps its coverage on 18 tasks and does not shrink to a point at 0% or 100%.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Array = NDArray[Any]

Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


def wilson(rate: float, n: float) -> Estimate:
    centre = (rate + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(rate, min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half)))


def clustered_rate(values: Array, tasks: Array, people: Array | None = None) -> Estimate:
    """The mean of values in 0–1: Wilson's interval at the effective sample size (Korn and Graubard)."""
    if len(values) == 0:
        return Estimate()
    rate = float(np.mean(values))
    variance, clusters = clustered_variance((values - rate) / len(values), tasks, people)
    if clusters < 2:
        return Estimate(rate)
    effective = min(len(values), rate * (1 - rate) / variance) if variance > 1e-15 else clusters
    return wilson(rate, effective * (Z / t_quantile(clusters)) ** 2)


def clustered_difference(difference: float, variance: float, clusters: int, episodes: int) -> Estimate:
    """A difference of two rates, the scarcer of which rests on `episodes`."""
    if clusters < 2:
        return Estimate(difference)
    # The rule of three: n episodes that all agree still leave room for a difference of 3/n.
    half = max(t_quantile(clusters) * math.sqrt(variance), 3 / episodes)
    return Estimate(difference, max(-1.0, difference - half), min(1.0, difference + half))


def clustered_variance(influence: Array, tasks: Array, people: Array | None = None) -> tuple[float, int]:
    """The variance of an estimate, from each episode's share of its error; and the fewer of the clusters."""
    task_codes = codes(tasks)
    by_task, task_count = _one_way(influence, task_codes)
    if people is None:
        return by_task, task_count
    person_codes = codes(people)
    by_person, person_count = _one_way(influence, person_codes)
    by_both, _ = _one_way(influence, codes(person_codes * task_count + task_codes))
    return max(by_task + by_person - by_both, by_task, by_person), min(task_count, person_count)


def t_quantile(clusters: int) -> float:
    return float(stdtrit(clusters - 1, 0.975))


def codes(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def _one_way(influence: Array, cluster: Array) -> tuple[float, int]:
    totals = np.bincount(cluster, weights=influence)
    count = len(totals)
    return (float(totals @ totals) * count / (count - 1) if count > 1 else 0.0), count
