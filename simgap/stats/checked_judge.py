"""A judge's answers, corrected by labels on some of the episodes: PPI++ (arXiv 2311.01453)."""

from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array, clustered_variance, t_quantile

FEWEST_LABELS = 20


class Checked(NamedTuple):
    # One for each episode. Their mean over any group estimates that of its labels, if those are a random sample.
    values: Array
    agreement: float
    # The agreement of a judge who gave the same answers in a random order.
    by_chance: float
    # The judge rates the labelled episodes otherwise than the rest, so they are no random sample.
    is_selected: bool


def corrected(judged: Array, labels: Array, people: Array) -> Checked | None:
    """`labels` is NaN where there is none. None with too few of them."""
    has_label = ~np.isnan(labels)
    ours, theirs, share = judged[has_label], labels[has_label], has_label.mean()
    if len(theirs) < FEWEST_LABELS or len(np.unique(people[has_label])) < 2:
        return None
    weight = float(np.clip(np.cov(ours, theirs, bias=True)[0, 1] / ours.var(), 0, 1)) if ours.var() > 1e-12 else 0.0
    misfit = theirs - weight * ours
    values = weight * judged + misfit.mean()
    values[has_label] += (misfit - misfit.mean()) / share
    influence = (has_label - share) * (judged - judged.mean())
    variance, clusters = clustered_variance(influence - influence.mean(), people)
    is_selected = abs(influence.sum()) > t_quantile(clusters, 0.01) * np.sqrt(variance) + 1e-9
    kinds, counts = np.unique(ours, return_counts=True)
    chance = sum(count * np.mean(theirs == kind) for kind, count in zip(kinds[:20], counts, strict=False)) / len(ours)
    return Checked(values, float(np.mean(ours == theirs)), float(chance), bool(is_selected))
