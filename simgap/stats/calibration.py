"""How well a simulator's success on a task foretells people's (arXiv 2601.17087), and how much is noise."""

from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array, Estimate, clustered_difference, clustered_variance

LEVELS = 6
DRAWS = 1999


class Counts(NamedTuple):
    """One entry a task, for tasks that both sides have."""

    human_successes: Array
    human_episodes: Array
    simulated_successes: Array
    simulated_episodes: Array


class Calibration(NamedTuple):
    ece: float
    floor: float
    p_value: float
    # Human success by level, in each draw of a perfect simulator; NaN where the level was empty.
    null_rates: Array


def level_of(successes: Array, episodes: Array) -> Array:
    """0 to 5: the success rate to the nearest 20%, halves up. In integers, so that a half is exact."""
    level: Array = (10 * successes + episodes) // (2 * episodes)
    return level


def calibrate(counts: Counts, *, draws: int = DRAWS, seed: int = 0) -> Calibration:
    """ECE, beside what a perfect simulator would score on the same counts.

    If simulator and people are alike, a task's episodes are exchangeable, so each draw deals the
    task's successes out again between the two sides and recomputes the levels too.
    """
    successes = counts.human_successes + counts.simulated_successes
    failures = counts.human_episodes + counts.simulated_episodes - successes
    shape = (draws, len(successes))
    dealt = np.random.default_rng(seed).hypergeometric(successes, failures, counts.human_episodes, shape)
    human = np.vstack([counts.human_successes, dealt])
    simulated = successes - human

    slots = (level_of(simulated, counts.simulated_episodes) + LEVELS * np.arange(draws + 1)[:, None]).ravel()

    def by_level(values: Array) -> Array:
        weights = np.broadcast_to(values, human.shape).ravel()
        return np.bincount(slots, weights, minlength=LEVELS * (draws + 1)).reshape(-1, LEVELS)

    observed = by_level(human)
    foretold = by_level(counts.human_episodes * simulated / counts.simulated_episodes)
    ece = np.abs(observed - foretold).sum(axis=1) / counts.human_episodes.sum()
    # Many draws tie with the observed value, give or take rounding.
    as_large = int(np.sum(ece[1:] >= ece[0] - 1e-12))
    with np.errstate(invalid="ignore"):
        null_rates = (observed / by_level(counts.human_episodes))[1:]
    return Calibration(float(ece[0]), float(ece[1:].mean()), (1 + as_large) / (1 + draws), null_rates)


def signed_gap(success: Array, foretold: Array, tasks: Array, people: Array, simulated: int) -> Estimate:
    """Simulated minus human success. One entry a human episode; `foretold` is its task's simulated rate."""
    differences = foretold - success
    gap = float(differences.mean())
    variance, clusters = clustered_variance((differences - gap) / len(success), tasks, people)
    return clustered_difference(gap, variance, clusters, min(len(success), simulated))
