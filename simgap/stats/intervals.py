"""95% intervals for claims about tasks like these, and people like these.

Episodes of one task are alike, and so are episodes of one person. The variance here is the closed
form of resampling both (Cameron, Gelbach and Miller's two-way clustering). Unlike a percentile
bootstrap, it keeps its coverage on 18 tasks and does not shrink to a point at 0% or 100%.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Array = NDArray[Any]

ALPHA = 0.05
Z = 1.959963984540054
# Two users differ little on most tasks and much on a few, and a sample that lacks those few looks too sure.
# So a mean difference allows for one task more, this far off. Without it, 18 tasks give 93% coverage.
UNSEEN = 0.35
# Counting into an array of this length is quicker than sorting.
_SMALL = 4096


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
    rate = float(values.sum()) / len(values)
    return _effective(rate, len(values), *clustered_variance((values - rate) / len(values), tasks, people))


def clustered_rates(values: Array, tasks: Array, people: Array, part: Array) -> dict[int, Estimate]:
    """`clustered_rate` of each part, in one pass. Parts are small whole numbers."""
    sizes = np.bincount(part)
    rates = np.bincount(part, values) / np.maximum(sizes, 1)
    variances, clusters = _variances((values - rates[part]) / sizes[part], tasks, people, part)
    found = zip(rates.tolist(), sizes.tolist(), variances.tolist(), clusters.tolist(), strict=True)
    return {at: _effective(*figures) for at, figures in enumerate(found) if sizes[at]}


def _effective(rate: float, episodes: int, variance: float, clusters: int) -> Estimate:
    if clusters < 2:
        return Estimate(rate)
    effective = min(episodes, rate * (1 - rate) / variance) if variance > 1e-15 else clusters
    return wilson(rate, effective * (Z / t_quantile(clusters)) ** 2)


class Difference(NamedTuple):
    """A difference of two rates, the scarcer of which rests on `episodes`."""

    value: float
    variance: float
    clusters: int
    episodes: int

    @property
    def standard_error(self) -> float:
        # The rule of three: n episodes that all agree still leave room for a difference of 3/n.
        return max(math.sqrt(self.variance), 3 / self.episodes / t_quantile(self.clusters))

    def estimate(self, comparisons: int = 1) -> Estimate:
        """With several comparisons, the intervals hold all at once (Bonferroni)."""
        if self.clusters < 2:
            return Estimate(self.value)
        half = t_quantile(self.clusters, ALPHA / comparisons) * self.standard_error
        return Estimate(self.value, max(-1.0, self.value - half), min(1.0, self.value + half))

    def p_value(self, beyond: float = 0.0) -> float | None:
        """For the hypothesis that the true difference is within ±`beyond`."""
        if self.clusters < 2:
            return None
        return min(1.0, 2 * float(stdtr(self.clusters - 1, (beyond - abs(self.value)) / self.standard_error)))


def mean_difference(
    differences: Array, tasks: Array, people: Array | None = None, episodes: int | None = None, unseen: float = UNSEEN
) -> Difference:
    """The mean of paired differences, for tasks and people like these."""
    mean = float(differences.mean())
    variance, clusters = clustered_variance((differences - mean) / len(differences), tasks, people)
    return Difference(mean, variance + (unseen / clusters) ** 2, clusters, episodes or len(differences))


def clustered_variance(influence: Array, tasks: Array, people: Array | None = None) -> tuple[float, int]:
    """The variance of an estimate, from each episode's share of its error; and the fewer of the clusters."""
    variances, clusters = _variances(influence, tasks, people, np.zeros(len(influence), int))
    return float(variances[0]), int(clusters[0])


@cache
def t_quantile(clusters: int, alpha: float = ALPHA) -> float:
    return float(stdtrit(clusters - 1, 1 - alpha / 2))


def codes(labels: Array) -> Array:
    """Small whole numbers that stand for the labels. Some may go unused."""
    if labels.dtype.kind == "i" and len(labels) and labels.min() >= 0 and labels.max() < _SMALL:
        return labels
    return np.unique(labels, return_inverse=True)[1]


def _variances(influence: Array, tasks: Array, people: Array | None, part: Array) -> tuple[Array, Array]:
    parts = int(part.max()) + 1

    def one_way(cluster: Array) -> tuple[Array, Array]:
        size = int(cluster.max()) + 1
        slots = part * size + cluster
        totals = np.bincount(slots, influence, parts * size).reshape(parts, size)
        count = np.bincount(slots, minlength=parts * size).astype(bool).reshape(parts, size).sum(axis=1)
        return np.vecdot(totals, totals) * count / np.maximum(count - 1, 1), count

    by_task, task_count = one_way(task_codes := codes(tasks))
    if people is None:
        return by_task, task_count
    by_person, person_count = one_way(person_codes := codes(people))
    by_both, _ = one_way(np.unique(person_codes * (task_codes.max() + 1) + task_codes, return_inverse=True)[1])
    return np.maximum(by_task + by_person - by_both, np.maximum(by_task, by_person)), np.minimum(
        task_count, person_count
    )
