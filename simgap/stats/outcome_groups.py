"""An outcome's mean in each group, and whether a group differs from the rest. docs/methods.md has the method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr

from simgap.episode.participants import MIN_GROUP
from simgap.stats.intervals import Array, Difference, Estimate, Z, t_quantile, wilson

# So many moments are tried for a change over time, and a side needs so many days.
MOST_SPLITS, FEWEST_DAYS = 12, 2
# Many values on so few levels are a rating, whose intervals end where its scale does.
MOST_LEVELS = 11


class Sample(NamedTuple):
    """Episodes that have the outcome. Every code is a small whole number."""

    values: Array
    # Whose each is: a person's, or for a simulator a task's.
    clusters: Array
    # What a gap allows for.
    topics: Array
    # People's tasks, where they have any.
    tasks: Array | None = None
    # It is between 0 and 1.
    is_rate: bool = False
    # The values stand in for labels that most episodes lack, so a small group's own spread is too narrow.
    is_corrected: bool = False

    def where(self, kept: Array) -> "Sample":
        tasks = None if self.tasks is None else self.tasks[kept]
        return self._replace(
            values=self.values[kept], clusters=self.clusters[kept], topics=self.topics[kept], tasks=tasks
        )


class Gap(NamedTuple):
    value: float | None = None
    p_value: float | None = None


class Change(NamedTuple):
    # The first day after it.
    day: int
    value: float
    p_value: float


def means(sample: Sample, group: Array) -> list[tuple[Estimate, int]]:
    """For each group from 0 on, its mean and its count of clusters."""
    values, sizes = sample.values, np.bincount(group)
    mean = np.bincount(group, values) / sizes
    influence = (values - mean[group]) / sizes[group]

    def one_way(clusters: Array) -> tuple[Array, Array]:
        totals, count = _by_cluster(influence, clusters, group, len(sizes)), _members(clusters, group, len(sizes))
        return totals.power(2).sum(axis=0) * count / np.maximum(count - 1, 1), count

    variance, people = one_way(sample.clusters)
    fewest = people
    if sample.tasks is not None:
        by_task, tasks = one_way(sample.tasks)
        variance = np.maximum(variance + by_task - np.bincount(group, influence**2), np.maximum(variance, by_task))
        # A single task is all that there is to speak of, and no sample of tasks.
        fewest = np.where(tasks > 1, np.minimum(people, tasks), people)
    # A rating that a few people all gave is not known exactly. Wilson's interval sees to that for a rate.
    alike = np.where(variance < 1e-15, values.var() / people, 0) * (not sample.is_rate)
    variance = np.maximum(variance, values.var() / sizes if sample.is_corrected else alike)
    found = (Difference(*one) for one in zip(mean.tolist(), variance.tolist(), fewest.tolist(), sizes, strict=True))
    is_rating = not sample.is_rate and len(values) > 5 * MOST_LEVELS and 2 < len(np.unique(values)) <= MOST_LEVELS
    ends = (values.min(), values.max()) if is_rating else (0 if values.min() >= 0 else -math.inf, math.inf)
    return [(_interval(one, sample, *ends), count) for one, count in zip(found, people.tolist(), strict=True)]


def gaps(sample: Sample, group: Array) -> list[Gap]:
    """Each group minus the rest, within topics. It is a score test, with the variance taken over clusters."""
    groups, topic = int(group.max()) + 1, np.unique(sample.topics, return_inverse=True)[1]
    sizes = np.bincount(topic)
    residual = sample.values - (np.bincount(topic, sample.values) / sizes)[topic]
    share = _by_cluster(np.ones(len(group)), topic, group, groups).toarray() / sizes[:, None]
    weight = sizes[:, None] * share * (1 - share)
    # A cluster's part in a group's score is `own - by_topic @ share`, which is too large to write out.
    own, by_topic = (_by_cluster(residual, sample.clusters, *one) for one in ((group, groups), (topic, len(sizes))))
    shared = (by_topic.T @ by_topic) @ share - 2 * (by_topic.T @ own).toarray()
    clustered = own.power(2).sum(axis=0) + (share * shared).sum(axis=0)
    # A small group can look steady by luck, so it is taken to vary at least as much as its topics do.
    pooled = (np.bincount(topic, residual**2) / np.maximum(sizes - 1, 1)) @ weight
    score, variance, weights = np.bincount(group, residual), np.maximum(clustered, pooled), weight.sum(axis=0)
    is_in = _by_cluster(np.ones(len(group)), sample.clusters, group, groups).astype(bool).astype(int)
    in_how_many = is_in.sum(axis=1)
    outside = np.count_nonzero(in_how_many) - is_in.T @ (in_how_many == 1).astype(int)
    fewer = np.minimum(is_in.sum(axis=0), outside)
    # Where a group has topics of its own, the few chats that it shares with the rest would make the whole gap.
    overlaps = weights >= MIN_GROUP / 2 - 1e-9
    return [
        Gap(float(score[at] / weights[at]), _p_value(score[at], variance[at], fewer[at] - 1))
        if overlaps[at] and fewer[at] >= MIN_GROUP
        else Gap()
        for at in range(groups)
    ]


def change(sample: Sample, day: Array) -> Change | None:
    """The clearest step between the days before and after. `day` numbers them in order, from 0.

    It must hold among people, and also among days, since an odd day moves all of its chats together.
    """
    sizes, topics = np.bincount(day), sample.topics
    residual = sample.values - (np.bincount(topics, sample.values) / np.maximum(np.bincount(topics), 1))[topics]
    daily, possible = np.bincount(day, residual) / sizes, np.arange(FEWEST_DAYS, len(sizes) - FEWEST_DAYS + 1)
    splits = possible[np.unique(np.linspace(0, len(possible) - 1, min(len(possible), MOST_SPLITS)).round().astype(int))]
    found = []
    for split in splits:
        gap = gaps(sample, (day >= split).astype(int))[1]
        if gap.value is not None and gap.p_value is not None:
            among_days = _among_days((daily[:split], daily[split:]), (sizes[:split], sizes[split:]))
            found.append((max(gap.p_value, among_days), gap.value, int(split)))
    if not found:
        return None
    p_value, value, split = min(found)
    return Change(split, value, min(1.0, p_value * len(found)))


def _among_days(sides: Sequence[Array], sizes: Sequence[Array]) -> float:
    """Student's test of the days' means. A day counts by its chats, up to as many as a usual day has."""
    weights = [np.minimum(one, np.median(np.concatenate(sizes))) for one in sizes]
    centres = [np.average(side, weights=weight) for side, weight in zip(sides, weights, strict=True)]
    freedom = sum(map(len, sides)) - 2
    misfit = sum(weight @ (side - centre) ** 2 for side, weight, centre in zip(sides, weights, centres, strict=True))
    return _p_value(centres[1] - centres[0], misfit / freedom * sum(1 / weight.sum() for weight in weights), freedom)


def _p_value(score: float, variance: float, freedom: int) -> float:
    if abs(score) < 1e-9:
        return 1.0
    return 2 * float(stdtr(freedom, -abs(score) / math.sqrt(max(variance, 1e-30))))


def _interval(mean: Difference, sample: Sample, lowest: float, highest: float) -> Estimate:
    if sample.is_rate:
        rate, error = min(1.0, max(0.0, mean.value)), min(0.5, math.sqrt(mean.variance))
        if sample.is_corrected and mean.clusters > 1 and min(rate, 1 - rate) < error:
            # A corrected rate can land on an end, where its own spread would say that it rests on nothing.
            return wilson(rate, (1 - error) / error * (Z / t_quantile(mean.clusters)) ** 2)
        return mean._replace(value=rate).as_rate()
    found = mean.as_amount(lowest)
    return found if found.high is None else found._replace(high=min(found.high, highest))


def _by_cluster(values: Array, clusters: Array, group: Array, groups: int) -> sparse.csr_array:
    """Totals, with a row for each cluster and a column for each group."""
    return sparse.csr_array((values, (clusters, group)), shape=(int(clusters.max()) + 1, groups))


def _members(clusters: Array, group: Array, groups: int) -> Array:
    return np.bincount(_by_cluster(np.ones(len(group)), clusters, group, groups).indices, minlength=groups)
