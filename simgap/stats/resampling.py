"""A bootstrap over tasks and people, for the few figures that have no closed form."""

import numpy as np

from simgap.stats.intervals import Array, Estimate, t_quantile

DRAWS = 200


def counts(size: int, seed: int) -> Array:
    """How often each of `size` things is drawn, one row a draw. The first row is the sample itself.

    Equal arguments give equal draws, so figures made with them are paired. SciPy's `bootstrap` gives a statistic
    resampled values, and not these weights, by which one matrix product makes every draw.
    """
    drawn = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), DRAWS)
    return np.vstack([np.ones(size), drawn])


def around(draws: Array, clusters: int, lowest: float, highest: float) -> Estimate:
    """The first draw ± its bootstrap error. Percentiles would miss it: absolute values bias every other draw."""
    value, others = float(np.clip(draws[0], lowest, highest)), draws[1:][~np.isnan(draws[1:])]
    if np.isnan(value):
        return Estimate()
    if clusters < 2 or len(others) < DRAWS // 2:
        return Estimate(value)
    half = t_quantile(clusters) * float(np.sqrt(np.mean((others - value) ** 2)))
    return Estimate(value, max(lowest, value - half), min(highest, value + half))
