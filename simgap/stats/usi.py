"""The User-Sim Index (Zhou et al., arXiv 2603.11245). Every function works on the last axis, so draws can lead."""

import numpy as np

from simgap.stats.intervals import Array

CUTS = (0.2, 0.4, 0.6, 0.8)


def overlap(simulated: Array, human: Array) -> Array:
    """Sørensen–Dice, for each feature: 1 when both are 0, and NaN where either is unknown."""
    total = simulated + human
    return np.where(total == 0, 1.0, 2 * np.minimum(simulated, human) / np.where(total == 0, 1, total))


def known_mean(values: Array, axis: int = -1) -> Array:
    """The mean of what is not NaN, or NaN."""
    count = (~np.isnan(values)).sum(axis)
    return np.asarray(np.nansum(values, axis) / np.where(count > 0, count, np.nan))


def bin_of(difficulty: Array) -> Array:
    """A cut belongs to the bin above."""
    return np.digitize(difficulty.round(9), CUTS)


def binned_ece(weights: Array, surplus: Array, bins: Array) -> Array:
    """`surplus` is simulated − human success, and `weights` makes each task count once."""
    by_bin = weights @ (surplus[:, None] * (bins[:, None] == np.arange(len(CUTS) + 1)))
    return np.asarray(np.abs(by_bin).sum(axis=-1) / np.where((total := weights.sum(axis=-1)) > 0, total, np.nan))


def index(dimensions: Array, evaluation: Array, ece: Array) -> Array:
    """D1 to D4 and Eval from 0 to 100, and ECE from 0 to 1. Without Eval, it is the mean of five terms."""
    rest = np.stack([evaluation, 100 * (1 - ece)], axis=-1)
    whole = ~np.isnan(dimensions).any(axis=-1) & ~np.isnan(ece)
    return np.where(whole, known_mean(np.concatenate([dimensions, rest], axis=-1)), np.nan)
