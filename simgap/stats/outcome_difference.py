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
    """What a margin of 100 points stands for: 1 for a rate, and else two standard deviations.

    The outer twentieths are pulled in first, or one outlier would widen the margin until anything passed.
    """
    if is_rate(values):
        return 1.0
    pulled_in = values.clip(*np.quantile(values, (0.05, 0.95), method="nearest"))
    if pulled_in.min() < pulled_in.max():
        return 2 * float(pulled_in.std())
    # Nearly all are alike, as refunds of 0 are. The rest count as far off as they usually are.
    off = np.abs(values - pulled_in[0])
    return 2 * float(off.clip(max=np.median(off[off > 0])).std()) if off.any() else 1.0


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
