"""Ranks, without loading `scipy.stats` until they are wanted: that takes longer than a small build's statistics."""

from simgap.stats.intervals import Array


def rankdata(values: Array, axis: int | None = None) -> Array:
    """From 1. Equal values share the mean of their ranks."""
    from scipy import stats

    return stats.rankdata(values, axis=axis)
