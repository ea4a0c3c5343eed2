"""Weights over simulators that have already run, such that the blend is closest to people."""

from collections.abc import Mapping
from functools import cache
from itertools import permutations

import numpy as np

from simgap.stats.likeness import Sample, distance, measures

# In hundredths: the weight that is moved from one member to another, first in large steps.
STEPS = (25, 10, 5, 2)
_GOLDEN = (5**0.5 - 1) / 2


def blended(members: Mapping[str, Sample], weights: Mapping[str, float]) -> Sample:
    """Episodes of the blend, from its members' stored ones: each task keeps its trials, and each is one member's."""
    shares = np.array([weights.get(name, 0) for name in members]) / sum(weights.values())
    slots = max(one.task.max() for one in members.values()) + 1
    sizes = np.array([np.bincount(one.task, minlength=slots) for one in members.values()])
    trials = sizes.min(axis=0)
    task = np.repeat(np.arange(slots), trials)
    trial = np.arange(len(task)) - (trials.cumsum() - trials)[task]
    # Spread evenly, and not at random, so that a small change of weights changes few episodes.
    drawn = np.searchsorted(shares.cumsum()[:-1], (np.arange(len(task)) * _GOLDEN + 0.5) % 1, side="right")
    parts, rates = [], np.zeros(slots)
    for at, (one, size) in enumerate(zip(members.values(), sizes, strict=True)):
        rows = np.argsort(one.task, kind="stable")[(size.cumsum() - size)[task] + trial]
        parts.append(one.where(rows[drawn == at]))
        if shares[at]:
            rates += shares[at] * np.bincount(one.task, one.success, slots) / np.maximum(size, 1)
    blend = Sample(*map(np.concatenate, zip(*parts, strict=True)))
    success = np.where(np.isnan(rates[blend.task]), np.nan, blend.success)
    return blend._replace(person=np.arange(len(task)), success=success, expected=rates[blend.task])


def best_mix(members: Mapping[str, Sample], train: Sample, validation: Sample) -> dict[str, float]:
    """Fitted on the training people. A member that alone does better on the validation people gets all the weight."""

    @cache
    def fit(weights: tuple[int, ...], validating: bool = False) -> float:
        return distance(
            measures(validation if validating else train, blended(members, dict(zip(members, weights, strict=True))))
        )

    alone = [tuple(row) for row in (100 * np.eye(len(members), dtype=int)).tolist()]
    best = min(alone, key=fit)
    for step in STEPS:
        while fit(moved := min(_neighbours(best, step), key=fit, default=best)) < fit(best):
            best = moved
    best = min([best, *alone], key=lambda weights: fit(weights, True))
    return {name: weight / 100 for name, weight in zip(members, best, strict=True) if weight}


def _neighbours(weights: tuple[int, ...], step: int) -> list[tuple[int, ...]]:
    return [
        tuple(weight + min(step, weights[giver]) * ((at == taker) - (at == giver)) for at, weight in enumerate(weights))
        for giver, taker in permutations(range(len(weights)), 2)
        if weights[giver]
    ]
