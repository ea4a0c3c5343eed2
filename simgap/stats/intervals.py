"""95% intervals for claims about tasks like these, and people like these.

Episodes of one task are alike, and so are episodes of one person. The variance here is the closed
form of resampling both (Cameron, Gelbach and Miller's two-way clustering). Unlike a percentile
bootstrap, it keeps its coverage on 18 tasks and does not shrink to a point at 0% or 100%.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

Array = NDArray[Any]

ALPHA = 0.05
# With fewer, tasks say too little about other tasks for a verdict or a fitted weight.
MIN_TASKS = 5
Z = float(ndtri(1 - ALPHA / 2))
# Two users differ little on most tasks and much on a few, and a sample that lacks those few looks too sure.
# So a mean difference allows for one task more, this far off. Without it, 18 tasks give 93% coverage.
UNSEEN = 0.35
# Counting into an array of this length is quicker than sorting.
_SMALL = 4096


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


def widest(readings: Sequence[Estimate]) -> Estimate:
    """The first's value, in an interval that holds whichever of them is right."""
    if readings[0].low is None:
        return readings[0]
    ends = [end for one in readings for end in (one.low, one.high) if end is not None]
    return Estimate(readings[0].value, min(ends), max(ends))


def wilson(rate: float, n: float) -> Estimate:
    # Not statsmodels' `proportion_confint`, at 130 µs a call against 3: a large study makes over 30,000 calls.
    centre = (rate + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(rate, min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half)))


def clustered_rate(values: Array, tasks: Array, people: Array | None = None) -> Estimate:
    """The mean of values in 0–1: Wilson's interval at the effective sample size (Korn and Graubard)."""
    if len(values) == 0:
        return Estimate()
    rate = float(values.sum()) / len(values)
    return Difference(rate, *clustered_variance((values - rate) / len(values), tasks, people), len(values)).as_rate()


def clustered_rates(values: Array, tasks: Array, people: Array, part: Array) -> dict[int, Estimate]:
    """`clustered_rate` of each part, in one pass. Parts are small whole numbers."""
    return {at: mean.as_rate() for at, mean in clustered_means(values, tasks, people, part).items()}


def clustered_means(values: Array, tasks: Array, people: Array | None, part: Array) -> dict[int, "Difference"]:
    """The mean of each part, with its variance."""
    if not len(values):
        return {}
    sizes = np.bincount(part)
    means = np.bincount(part, values) / np.maximum(sizes, 1)
    variances, clusters = _variances((values - means[part]) / sizes[part], tasks, people, part)
    found = zip(means.tolist(), variances.tolist(), clusters.tolist(), sizes.tolist(), strict=True)
    return {at: Difference(*figures) for at, figures in enumerate(found) if figures[-1]}


class Difference(NamedTuple):
    """A mean with its variance. As a rule it is a difference of two rates, the scarcer of which rests on `episodes`."""

    value: float
    variance: float
    clusters: int
    episodes: int

    @property
    def standard_error(self) -> float:
        # The rule of three: n episodes that all agree still leave room for a difference of 3/n.
        return max(math.sqrt(self.variance), 3 / self.episodes / t_quantile(self.clusters))

    def as_rate(self) -> Estimate:
        rate, variance, clusters, episodes = self
        if clusters < 2:
            return Estimate(rate)
        effective = min(episodes, rate * (1 - rate) / variance) if variance > 1e-15 else clusters
        return wilson(rate, effective * (Z / t_quantile(clusters)) ** 2)

    def as_amount(self, lowest: float = -math.inf) -> Estimate:
        """For counts, such as words or calls, which are not bounded as rates are."""
        if self.clusters < 2:
            return Estimate(self.value)
        half = t_quantile(self.clusters) * math.sqrt(self.variance)
        return Estimate(self.value, max(lowest, self.value - half), self.value + half)

    def allowing_for_unseen(self, unseen: float = UNSEEN) -> "Difference":
        return Difference(self.value, self.variance + (unseen / self.clusters) ** 2, self.clusters, self.episodes)

    def estimate(self, comparisons: float = 1) -> Estimate:
        """With several comparisons, the intervals hold all at once (Bonferroni)."""
        value = max(-1.0, min(1.0, self.value))
        if self.clusters < 2:
            return Estimate(value)
        half = t_quantile(self.clusters, ALPHA / comparisons) * self.standard_error
        return Estimate(value, max(-1.0, value - half), min(1.0, value + half))

    def p_value(self, beyond: float = 0.0) -> float | None:
        """For the hypothesis that the true difference is within ±`beyond`."""
        if self.clusters < 2:
            return None
        return min(1.0, 2 * float(stdtr(self.clusters - 1, (beyond - abs(self.value)) / self.standard_error)))

    def direction(self, alpha: float = ALPHA) -> int:
        """1 or -1 where it differs from 0 by more than noise, and else 0."""
        p_value = self.p_value()
        return int(math.copysign(1, self.value)) if p_value is not None and p_value < alpha else 0


def mean_difference(
    differences: Array, tasks: Array, people: Array | None = None, episodes: int | None = None, unseen: float = UNSEEN
) -> Difference:
    """The mean of paired differences, for tasks and people like these."""
    mean = float(differences.mean())
    variance, clusters = clustered_variance((differences - mean) / len(differences), tasks, people)
    return Difference(mean, variance, clusters, episodes or len(differences)).allowing_for_unseen(unseen)


def clustered_variance(influence: Array, tasks: Array, people: Array | None = None) -> tuple[float, int]:
    """The variance of an estimate, from each episode's influence on it; and the smaller count of clusters."""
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
    # Not statsmodels' `cov_cluster_2groups`: it needs a fitted model for each part, at 730 µs against 150.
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
    pairs = person_codes * (task_codes.max() + 1) + task_codes
    ordered = np.sort(pairs * parts + part)
    if (ordered[1:] != ordered[:-1]).all():
        # As a rule nobody did a task twice, and each episode is a cluster of its own.
        count = np.bincount(part, minlength=parts)
        by_both = np.bincount(part, influence**2, parts) * count / np.maximum(count - 1, 1)
    else:
        by_both, _ = one_way(np.unique(pairs, return_inverse=True)[1])
    variances = np.maximum(by_task + by_person - by_both, np.maximum(by_task, by_person))
    return variances, np.minimum(task_count, person_count)
