"""How well two sets of labels agree."""

import numpy as np

from simgap.stats.intervals import Array, Estimate, wilson


def kappa(first: Array, second: Array) -> Estimate:
    """Cohen's κ. Its interval is Wilson's for the raw agreement, which stays open when all of a few labels agree."""
    # statsmodels' `cohens_kappa` has a normal interval, whose width is 0 in just that case.
    chance = sum(float(np.mean(first == label) * np.mean(second == label)) for label in np.unique(first))
    if not len(first) or chance > 1 - 1e-12:
        return Estimate()
    agreement = wilson(float(np.mean(first == second)), len(first))
    return Estimate(*(max(-1.0, ((value or 0.0) - chance) / (1 - chance)) for value in agreement))
