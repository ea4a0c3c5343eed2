"""Whether one group of people fares worse than another with the same agent."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from simgap.stats.intervals import Array, Estimate, clustered_difference, codes


class Disparity(NamedTuple):
    gap: Estimate
    adjusted_gap: Estimate
    p_value: float | None


def compare_groups(success: Array, tasks: Array, people: Array, in_group: Array) -> Disparity | None:
    """Group minus reference, for people like these on exactly the tasks that both groups did.

    One entry an episode of either group. The adjusted gap compares within each task
    (Mantel–Haenszel), so a group that drew harder tasks is not marked down for it.
    None when the groups share no task.
    """
    common = np.isin(tasks, np.intersect1d(tasks[in_group], tasks[~in_group]))
    if not common.any():
        return None
    y, x = success[common].astype(float), in_group[common]
    task, person = codes(tasks[common]), codes(people[common])
    clusters = min(len(np.unique(person[x])), len(np.unique(person[~x])))
    episodes = int(min(x.sum(), (~x).sum()))

    gap, variance, _ = _within(y, x, np.zeros_like(task), person)
    adjusted, adjusted_variance, null_variance = _within(y, x, task, person)
    # Groups that are each all alike have no spread between people; chance alone still has some.
    spread = math.sqrt(max(adjusted_variance, null_variance))
    p_value = float(2 * stdtr(clusters - 1, -abs(adjusted) / spread)) if spread else 1.0
    return Disparity(
        clustered_difference(gap, variance, clusters, episodes),
        clustered_difference(adjusted, spread**2, clusters, episodes),
        p_value if clusters > 1 else None,
    )


def holm(p_values: Array) -> Array:
    """Adjust so that the chance of any false finding among them all stays at the level chosen."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0)


def _within(y: Array, x: Array, stratum: Array, person: Array) -> tuple[float, float, float]:
    """The slope of y on x within strata; its variance between people; its variance under shuffling."""
    size = np.bincount(stratum)
    dx = x - (np.bincount(stratum, x) / size)[stratum]
    dy = y - (np.bincount(stratum, y) / size)[stratum]
    weight = float(dx @ dx)
    slope = float(dx @ dy) / weight
    # Dividing by what is left without the person approximates the jackknife, which few people need.
    others = weight - np.bincount(person, dx * dx)
    # Each stratum's own mean soaks up part of its residuals, the more so the fewer they are.
    residuals = (dy - slope * dx) * np.sqrt(size / (size - 1))[stratum]
    influence = np.bincount(person, dx * residuals) / np.maximum(others, 1e-12)
    shuffled = np.sum(np.bincount(stratum, dx * dx) * np.bincount(stratum, dy * dy) / (size - 1))
    return slope, float(influence @ influence), float(shuffled) / weight**2
