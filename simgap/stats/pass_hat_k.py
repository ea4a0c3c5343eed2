"""pass^k (Yao et al. 2024): the chance that k tries at a task all succeed."""

from math import comb

import numpy as np

from simgap.stats.intervals import Array, Estimate, clustered_rate


def pass_hat_k(successes: Array, trials: Array, k: int) -> Estimate:
    """From each task's counts. Tasks with fewer than k trials say nothing and are left out."""
    chances = [comb(int(s), k) / comb(int(n), k) for s, n in zip(successes, trials, strict=True) if n >= k]
    return clustered_rate(np.array(chances), np.arange(len(chances)))
