"""Which habits, each taken alone, differ between a simulator and people."""

from typing import NamedTuple

import numpy as np

from simgap.stats.holm import holm
from simgap.stats.intervals import Array, Difference, clustered_means, clustered_variance
from simgap.stats.ranks import rankdata
from simgap.stats.two_sample import Conversations


class HabitTest(NamedTuple):
    value: float
    human_value: float
    auc: float
    p_value_raw: float
    p_value: float


def habit_tests(found: Conversations) -> list[HabitTest]:
    """For each feature. Both its ranks and its means must differ, and the same way.

    Mann and Whitney's test of ranks finds the habit, with Holm's correction: one pasted essay does not blunt it. But a
    sentence quotes the means, which can be equal where the ranks are not.
    """
    side, ranks = found.is_simulated, rankdata(found.features, axis=0) / len(found.features)
    sizes = [_effective_size(ranks[one], found.cluster[one]) for one in (side, ~side)]
    by_ranks, by_means = (_differences(found, values, sizes) for values in (ranks, found.features))
    raw = [one.p_value() or 0.0 for one in by_ranks]
    tests = []
    for values, rank, mean, p_value, adjusted in zip(found.features.T, by_ranks, by_means, raw, holm(raw), strict=True):
        # The ranks allow for a habit that few conversations show. A mean has no scale on which to do that again.
        of_means = (mean._replace(episodes=10**9).p_value() or 0.0) if mean.value * rank.value > 0 else 1.0
        means, auc = (values[side].mean(), values[~side].mean()), min(1.0, max(0.0, 0.5 + rank.value))
        tests.append(HabitTest(*means, auc, max(p_value, of_means), max(adjusted or 0.0, of_means)))
    return tests


def _differences(found: Conversations, features: Array, sizes: list[float]) -> list[Difference]:
    side, clusters, listed = found.is_simulated, found.fewest_clusters, []
    weights = np.where(side, 1 / side.sum(), -1 / (~side).sum())
    for values in features.T:
        means = values[side].mean(), values[~side].mean()
        variance, _ = clustered_variance((values - np.where(side, *means)) * weights, found.task, found.person)
        listed.append(Difference(means[0] - means[1], variance, clusters, round(min(sizes))))
    return listed


def _effective_size(features: Array, cluster: Array) -> float:
    """How many independent conversations these are worth, over all their habits: repeats of one are worth one."""
    count, habits = features.shape
    means = clustered_means(features.T.ravel(), np.tile(cluster, habits), None, np.repeat(np.arange(habits), count))
    variance = sum(mean.variance for mean in means.values())
    size = features.var(axis=0, ddof=1).sum() / variance if variance > 1e-15 else 0
    return float(np.clip(size, len(np.unique(cluster)), count))
