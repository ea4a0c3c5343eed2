"""Whether a measure moves with capability, one point an agent."""

import math
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from simgap.stats.intervals import ALPHA, Array, Estimate, Z
from simgap.stats.ranks import rankdata

# With 4 agents, even a perfect order has p = 0.083.
MIN_AGENTS = 5
# Three on each side of a changepoint, and two to spare.
MIN_AGENTS_FOR_CHANGEPOINT = 8
_SIDE = 3
_DRAWS = 1999


class Trend(NamedTuple):
    rho: Estimate
    p_value: float


class Changepoint(NamedTuple):
    at: Estimate
    # For the hypothesis that one straight line fits.
    p_value: float
    slope_below: float
    slope_above: float


def spearman(x: Array, y: Array) -> Trend | None:
    """With a permutation test, and Bonett and Wright's interval. None when either never varies."""
    a, b = rankdata(np.round([x, y], 12), axis=1) - (len(x) + 1) / 2
    if not (scale := math.sqrt((a @ a) * (b @ b))):
        return None
    rho = float(np.clip(a @ b / scale, -1, 1))
    # SciPy's `permutation_test` takes 6 ms against 0.1, and its other draws would move published p-values by 0.02.
    p_value = float(np.mean(np.abs(b[_orders(len(x))] @ a / scale) >= abs(rho) - 1e-9))
    # A perfect order of a few agents is no proof of a perfect correlation: take it as half a swap from one.
    bound = 1 - 6 / (len(x) ** 3 - len(x))
    centre, half = math.atanh(max(-bound, min(bound, rho))), Z * math.sqrt((1 + rho**2 / 2) / (len(x) - 3))
    return Trend(Estimate(rho, min(rho, math.tanh(centre - half)), max(rho, math.tanh(centre + half))), p_value)


def changepoint(x: Array, y: Array) -> Changepoint | None:
    """Where two joined lines fit best. None with too few distinct capabilities."""
    distinct = np.unique(x)
    if len(distinct) < MIN_AGENTS_FOR_CHANGEPOINT:
        return None
    knots = np.linspace(distinct[_SIDE - 1], distinct[-_SIDE], 101)
    line = np.column_stack([np.ones(len(x)), x])
    off_line = np.eye(len(x)) - line @ np.linalg.pinv(line)
    bends = np.maximum(x - knots[:, None], 0) @ off_line
    bends /= np.linalg.norm(bends, axis=1, keepdims=True)
    # Shuffling the line's residuals shows how much the best of all these bends gains by luck.
    residuals = (off_line @ y)[_orders(len(x))] @ off_line
    total = (residuals**2).sum(axis=1, keepdims=True) + 1e-18
    explained = (residuals @ bends.T) ** 2 / total
    best, left = int(explained[0].argmax()), 1 - explained[0]
    plausible = knots[left <= left[best] * (1 + fdtri(1, len(x) - 4, 1 - ALPHA) / (len(x) - 4)) + 1e-12]
    # Beyond the ends of the search nothing is ruled out.
    step = knots[1] - knots[0]
    low = distinct[0] if plausible[0] == knots[0] else plausible[0] - step
    high = distinct[-1] if plausible[-1] == knots[-1] else plausible[-1] + step
    _, slope, bend = np.linalg.lstsq(np.column_stack([line, np.maximum(x - knots[best], 0)]), y)[0]
    p_value = float(np.mean(explained.max(axis=1) >= explained[0, best] - 1e-9))
    return Changepoint(Estimate(float(knots[best]), float(low), float(high)), p_value, slope, slope + bend)


@cache
def _orders(count: int) -> Array:
    """Every order where they are few, else a seeded sample. The first is the one given."""
    if math.factorial(count) <= 5040:
        return np.array(list(permutations(range(count))))
    return np.vstack([np.arange(count), np.random.default_rng(0).random((_DRAWS, count)).argsort(axis=1)])
