"""Can a classifier tell a simulator's conversations from people's? A classifier two-sample test, and coverage.

The classifier is ridge regression on the labels, which is a shrunken linear discriminant. Unlike scikit-learn's
`permutation_test_score`, which refits for each permutation, one solve gives it for hundreds of them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array, Estimate, clustered_variance, t_quantile
from simgap.stats.ranks import rankdata

FOLDS, CROSSED_FOLDS, PERMUTATIONS = 5, 3, 399
# The ridge's penalty for each episode, on standardised features.
PENALTY = 0.3
NEIGHBOURS = 5
# Conversations a side, and people or tasks among them.
FEWEST, FEWEST_CLUSTERS = 10, 5
# More would narrow the interval by little, and are sampled down.
MOST = 1500
# A person has at most so many times the mean number of conversations.
MOST_TIMES_USUAL = 3


class Conversations(NamedTuple):
    """One row a conversation. Each simulated one is a person of its own, and so is each without a task or an id."""

    features: Array
    is_simulated: Array
    person: Array
    task: Array

    def where(self, keep: Array) -> "Conversations":
        return Conversations(*(column[keep] for column in self))

    @property
    def cluster(self) -> Array:
        """A person's conversations are alike, and so are a simulator's trials of a task."""
        return _numbered(np.where(self.is_simulated, -1 - self.task, self.person))

    @property
    def fewest_clusters(self) -> int:
        """On either side."""
        return min(len(np.unique(self.task[self.is_simulated])), len(np.unique(self.person[~self.is_simulated])))

    @property
    def is_enough(self) -> bool:
        return (
            min(self.is_simulated.sum(), (~self.is_simulated).sum()) >= FEWEST
            and self.fewest_clusters >= FEWEST_CLUSTERS
        )


class TwoSample(NamedTuple):
    auc: Estimate
    p_value: float


def linked(person: Array, task: Array) -> Array:
    """For each conversation, the set that it is in when those that share a person or a task are joined."""
    person, task = _numbered(person), _numbered(task)
    size = person.max() + task.max() + 2
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(task)), (person, person.max() + 1 + task)), (size, size))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][person])


def splits(person: Array, task: Array, seed: int = 0) -> Iterator[tuple[Array, Array]]:
    """Masks to train on and to test on. Each conversation is tested once, and no person or task is in both."""
    rng = np.random.default_rng(seed)

    def folds(labels: Array, count: int) -> Array:
        labels = _numbered(labels)
        return np.asarray(rng.permutation(labels.max() + 1)[labels] % count)

    if np.bincount(sets := linked(person, task)).max() <= len(task) / FOLDS:
        fold = folds(sets, FOLDS)
        yield from ((fold != at, fold == at) for at in range(FOLDS))
        return
    # People who each did several of the same tasks link everything, so hold out people and tasks at once.
    of_person, of_task = folds(person, CROSSED_FOLDS), folds(task, CROSSED_FOLDS)
    for one, other in np.ndindex(CROSSED_FOLDS, CROSSED_FOLDS):
        yield (of_person != one) & (of_task != other), (of_person == one) & (of_task == other)


def most_for_one(sizes: Array) -> int:
    """From each person's number of conversations: how many of them to keep. One customer with a great many would
    otherwise pass their own habits off as everyone's."""
    most = int(sizes.max(initial=0))
    while most and most > (limit := int(MOST_TIMES_USUAL * np.minimum(sizes, most).mean())):
        most = limit
    return most


def standardised(features: Array) -> Array:
    """Ranks, so that one pasted essay does not set the scale."""
    ranks = rankdata(features, axis=0)
    return np.asarray((ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-9))


def design(features: Array) -> Array:
    """With squares, by which a simulator that is always average differs from people who are not."""
    ranks = standardised(features)
    return np.hstack([ranks, (ranks**2 - (ranks**2).mean(axis=0)) / 2])


def fitted(x: Array, labels: Array) -> Array:
    """The weights for each column of `labels`. With `x` centred, their means drop out."""
    x = x - x.mean(axis=0)
    return np.linalg.solve(x.T @ x + PENALTY * len(x) * np.eye(x.shape[1]), x.T @ labels)


def cross_validated(x: Array, labels: Array, person: Array, task: Array) -> tuple[Array, Array]:
    """The AUC for each column of `labels`; and each conversation's influence on the first.

    Only conversations of one fold are ranked against each other: scores of different fits are not on one scale.
    """
    wins, pairs = np.zeros((2, labels.shape[1]))
    placements, rivals = np.zeros((2, len(x)))
    for test, scores in _held_out_scores(x, labels, person, task):
        truth = labels[test]
        ranks, positives = rankdata(scores, axis=0), truth.sum(axis=0)
        wins += (ranks * truth).sum(axis=0) - positives * (positives + 1) / 2
        pairs += positives * (len(truth) - positives)
        is_positive, own = truth[:, 0] > 0, np.zeros(len(truth))
        for side in (is_positive, ~is_positive):
            own[side] = rankdata(scores[side, 0])
        others = np.where(is_positive, len(truth) - positives[0], positives[0])
        placements[test], rivals[test] = np.where(is_positive, ranks[:, 0] - own, others - ranks[:, 0] + own), others
    auc = np.where(pairs > 0, wins / np.maximum(pairs, 1), 0.5)
    return auc, (placements - auc[0] * rivals) / max(pairs[0], 1)


def auc_of(x: Array, found: Conversations) -> float:
    """The AUC of `cross_validated` alone, in a third of the time. A bootstrap takes hundreds."""
    wins = pairs = 0
    for test, scores in _held_out_scores(x, found.is_simulated.astype(float), found.person, found.task):
        ours, theirs = scores[found.is_simulated[test]], np.sort(scores[~found.is_simulated[test]])
        wins += int(theirs.searchsorted(ours, "left").sum() + theirs.searchsorted(ours, "right").sum())
        pairs += len(ours) * len(theirs)
    return wins / 2 / pairs if pairs else 0.5


def _held_out_scores(x: Array, labels: Array, person: Array, task: Array) -> Iterator[tuple[Array, Array]]:
    for train, test in splits(person, task):
        if train.any() and test.any():
            # Rounded, so that equal conversations tie.
            yield test, (x[test] @ fitted(x[train], labels[train])).round(9)


def two_sample_test(found: Conversations, seed: int = 0, slack: float = 0.0) -> TwoSample:
    """The p-value is from giving whole people, and whole tasks of the simulator, to the sides at random.

    It is for an AUC that is more than `slack` above chance.
    """
    cluster = found.cluster
    of_cluster = np.bincount(cluster, found.is_simulated) > 0
    shuffled = np.random.default_rng(seed).permuted(np.tile(of_cluster, (PERMUTATIONS, 1)), axis=1)
    labels = np.vstack([of_cluster, shuffled]).T[cluster].astype(float)
    return tested(design(found.features), labels, found.person, found.task, found.fewest_clusters, slack)


def tested(x: Array, labels: Array, person: Array, task: Array, clusters: int, slack: float = 0.0) -> TwoSample:
    """The first column of `labels` is the true one, and the others are as chance would have them."""
    aucs, influence = cross_validated(x, labels, person, task)
    auc, null = float(aucs[0]), aucs[1:]
    # Scores alone miss how much the fits vary. Near 0.5 the permutations show that, and near 1 it vanishes.
    variance = max(clustered_variance(influence, task, person)[0], null.var() * 4 * auc * (1 - auc))
    half = max(t_quantile(clusters) * float(np.sqrt(variance)), 1.5 / clusters)
    p_value = (1 + int(np.count_nonzero(null >= auc - slack - 1e-9))) / (1 + PERMUTATIONS)
    return TwoSample(Estimate(auc, max(0.0, auc - half), min(1.0, auc + half)), p_value)


def coverage(found: Conversations) -> float:
    return float(covered(found).mean())


def covered(found: Conversations, seed: int = 0) -> Array:
    """For each of people's conversations: whether a simulated one is as near as the fifth nearest of other people's.

    After Naeem et al. (2020). Both sides are sampled down to one size, at which people cover people 97% of the time.
    """
    x, rng = standardised(found.features), np.random.default_rng(seed)
    # A conversation that is repeated, as at temperature 0, reaches no further than it does once.
    is_first = np.zeros(len(x), bool)
    is_first[np.unique(found.cluster + 1j * (x @ rng.random(x.shape[1])).round(9), return_index=True)[1]] = True
    sides = (is_first & side for side in (~found.is_simulated, found.is_simulated))
    human, simulated = (rng.permutation(np.flatnonzero(side)) for side in sides)
    size, everyone = min(len(human), len(simulated)), np.flatnonzero(~found.is_simulated)
    from scipy.spatial.distance import cdist

    among_people = cdist(x[everyone], x[human[:size]])
    among_people[found.person[everyone, None] == found.person[human[:size]]] = np.inf
    reach = np.sort(among_people, axis=1)[:, min(NEIGHBOURS, size) - 1]
    return np.asarray(cdist(x[everyone], x[simulated[:size]]).min(axis=1) <= reach + 1e-9)


def _numbered(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]
