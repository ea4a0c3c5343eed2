"""The difference between two sides in an outcome, in its own units."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from simgap.stats.intervals import UNSEEN, Array, Difference, clustered_variance, t_quantile


class OutcomeDifference(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float


def scale_of(values: Array) -> float:
    """What a margin of 100 points stands for: 1 for a rate, and else two standard deviations, which one outlier moves
    far less than it does the range."""
    return 1.0 if is_rate(values) else 2 * float(values.std()) or 1.0


def is_rate(values: Array) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def paired(
    differences: Array, tasks: Array, people: Array | None, scale: float, more_variance: float = 0.0
) -> OutcomeDifference | None:
    """None with fewer than two tasks or people."""
    if not len(differences):
        return None
    mean = float(differences.mean())
    variance, clusters = clustered_variance((differences - mean) / len(differences), tasks, people)
    return _tested(mean, variance + more_variance, clusters, len(differences), scale)


def unpaired(
    ours: Array, our_people: Array, theirs: Array, their_people: Array, scale: float
) -> OutcomeDifference | None:
    sides = [
        clustered_variance((values - values.mean()) / len(values), people)
        for values, people in ((ours, our_people), (theirs, their_people))
    ]
    variance, clusters = sum(side[0] for side in sides), min(side[1] for side in sides)
    return _tested(float(ours.mean() - theirs.mean()), variance, clusters, min(len(ours), len(theirs)), scale)


def _tested(mean: float, variance: float, clusters: int, episodes: int, scale: float) -> OutcomeDifference | None:
    if clusters < 2:
        return None
    error = scale * Difference(0, variance / scale**2, clusters, episodes).allowing_for_unseen(UNSEEN).standard_error
    half = t_quantile(clusters) * error
    return OutcomeDifference(mean, mean - half, mean + half, 2 * float(stdtr(clusters - 1, -math.fabs(mean) / error)))
