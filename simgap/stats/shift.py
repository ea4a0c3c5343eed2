"""Whether a batch's success rate has moved from that of earlier batches on the same tasks."""

import math
from typing import NamedTuple

from scipy.special import ndtr

from simgap.stats.intervals import Array


class Shift(NamedTuple):
    baseline_rate: float
    shift: float
    p_value: float


def shift_from(successes: Array, episodes: Array, earlier_successes: Array, earlier: Array) -> Shift | None:
    """One entry a task. None when no task has episodes on both sides.

    Every night runs the same tasks, so only trials vary, and each task is compared with itself: the
    Cochran–Mantel–Haenszel test, with its continuity correction.
    """
    both = (episodes > 0) & (earlier > 0)
    if not both.any():
        return None
    s, n, s0, n0 = (side[both].astype(float) for side in (successes, episodes, earlier_successes, earlier))
    baseline = float((n * s0 / n0).sum() / n.sum())
    pooled = (s + s0) / (n + n0)
    surplus = abs(float((s - n * pooled).sum()))
    variance = float((n * n0 * pooled * (1 - pooled) / (n + n0 - 1)).sum())
    # statsmodels' `StratifiedTable` lets the correction pass 0, and gives p = 0.67 for two identical batches.
    p_value = 2 * float(ndtr(-max(0.0, surplus - 0.5) / math.sqrt(variance))) if variance else 1.0
    return Shift(baseline, float(s.sum() / n.sum()) - baseline, p_value)
