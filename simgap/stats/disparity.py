"""Whether one group of people fares worse than another with the same agent."""

from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array, Difference


class Disparity(NamedTuple):
    gap: Difference
    adjusted_gap: Difference


class _Slope(NamedTuple):
    value: float
    # Three estimates of its variance.
    between_episodes: float
    between_people: float
    under_shuffling: float


def in_both(strata: Array, in_group: Array) -> Array:
    """Which episodes are in a stratum that both groups have."""
    return np.isin(strata, np.intersect1d(strata[in_group], strata[~in_group]))


def compare_groups(
    values: Array, strata: Array, people: Array, in_group: Array, tasks: Array | None = None
) -> Disparity | None:
    """Group minus reference, for people like these. None when the groups share no stratum.

    One entry an episode of either group. The adjusted gap compares within each stratum, a task or a
    level (Mantel–Haenszel), so a group that drew harder ones is not marked down for it. It is for
    exactly these tasks, unless `tasks` is given: then their spread counts as noise too.
    """
    common = in_both(strata, in_group)
    if not common.any():
        return None
    y, x = values[common].astype(float), in_group[common]
    stratum, person = (np.unique(labels[common], return_inverse=True)[1] for labels in (strata, people))
    clusters = min(len(np.unique(person[x])), len(np.unique(person[~x])))
    episodes = int(min(x.sum(), (~x).sum()))

    def difference(strata: Array, shuffled: bool) -> Difference:
        slope = _within(y, x, strata, person)
        # Groups that are each all alike have no spread between people; chance alone still has some.
        variance, count = max(slope.between_people, slope.under_shuffling * shuffled), clusters
        if tasks is not None:
            task = np.unique(tasks[common], return_inverse=True)[1]
            between_tasks = _leaving_out_tasks(y, x, strata, task, slope.value)
            variance = max(variance, between_tasks + max(0.0, slope.between_people - slope.between_episodes))
            count = min(count, len(np.unique(task[x])), len(np.unique(task[~x])))
        return Difference(slope.value, variance, count, episodes)

    return Disparity(difference(np.zeros_like(stratum), False), difference(stratum, True))


def _within(y: Array, x: Array, stratum: Array, person: Array) -> _Slope:
    """The slope of y on x within strata."""
    size = np.bincount(stratum)
    dx = x - (np.bincount(stratum, x) / size)[stratum]
    dy = y - (np.bincount(stratum, y) / size)[stratum]
    weight = float(dx @ dx)
    slope = float(dx @ dy) / weight
    # Dividing by what is left without the person approximates the jackknife, which few people need.
    others = weight - np.bincount(person, dx * dx)
    # Each stratum's own mean absorbs part of its residuals, the more so the fewer they are.
    residuals = (dy - slope * dx) * np.sqrt(size / (size - 1))[stratum]
    influence = dx * residuals / np.maximum(others, 1e-12)[person]
    by_person = np.bincount(person, influence)
    shuffled = np.sum(np.bincount(stratum, dx * dx) * np.bincount(stratum, dy * dy) / (size - 1))
    return _Slope(slope, float(influence @ influence), float(by_person @ by_person), float(shuffled) / weight**2)


def _leaving_out_tasks(y: Array, x: Array, stratum: Array, task: Array, slope: float) -> float:
    """The slope's jackknife variance. With a few tasks a level, residuals would understate it badly."""
    columns = np.ones(len(y)), x, y, x * y
    of_stratum, of_task = (np.array([np.bincount(by, column) for column in columns]) for by in (stratum, task))
    stratum_of = np.zeros(of_task.shape[1], int)
    stratum_of[task] = stratum

    def moments(sums: Array) -> Array:
        size, sum_x, sum_y, sum_xy = sums
        return np.array([sum_xy - sum_x * sum_y / np.maximum(size, 1), sum_x - sum_x**2 / np.maximum(size, 1)])

    whole = moments(of_stratum)
    without_task = moments(of_stratum[:, stratum_of] - of_task)
    covariance, weight = whole.sum(axis=1)[:, None] - whole[:, stratum_of] + without_task
    # Where all rests on one task, nothing bounds the error but the range of a rate.
    errors = np.where(weight > 1e-9, covariance / np.maximum(weight, 1e-9) - slope, 1.0)
    return float(errors @ errors) * (len(stratum_of) - 1) / len(stratum_of)
