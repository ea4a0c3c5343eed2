"""What people would score over all tasks, from people on some and a simulator on all: PPI++ (arXiv 2311.01453)."""

from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import MIN_TASKS, Array, Estimate, Z, t_quantile, wilson


class Corrected(NamedTuple):
    corrected: Estimate
    people_only: Estimate
    # λ: the weight that the simulator gets.
    weight: float
    # The people-only variance ÷ the corrected one.
    efficiency: float


def corrected_success(
    success: Array, tasks: Array, people: Array, predicted: Array, strata: Array | None = None
) -> Corrected | None:
    """For people like these on exactly the tasks of `predicted`, each counting once. None with too few tasks.

    `predicted` is every task's simulated rate, and `tasks` indexes it, one entry a human episode. People's
    tasks are taken to be a random draw, within `strata` if given; each stratum must have one.
    """
    done, task, size = np.unique(tasks, return_inverse=True, return_counts=True)
    person = np.unique(people, return_inverse=True)[1]
    clusters = min(len(done), int(person.max()) + 1)
    if len(done) < MIN_TASKS or clusters < 2:
        return None
    strata = np.zeros(len(predicted), int) if strata is None else np.unique(strata, return_inverse=True)[1]
    stratum, stratum_size = strata[done], np.bincount(strata)
    drawn = np.bincount(stratum, minlength=len(stratum_size))
    if not drawn.all():
        raise ValueError("a stratum has no task that people did")
    y, f = np.bincount(task, success) / size, predicted[done]
    weights = (stratum_size / drawn / len(predicted))[stratum]
    # Unequal weights leave fewer tasks' worth of evidence about the spread (Kish).
    clusters = max(2, min(clusters, round(1 / (weights @ weights))))
    # As this nears 1, the choice of tasks stops being a source of error, and only their episodes are.
    sampled = (drawn / stratum_size)[stratum]

    means = (_with_each_left_out(values, weights, stratum, drawn) for values in (y, f, y * f, f * f))
    mean_y, mean_f, mean_product, mean_square = means
    # The least-squares slope. ppi-python divides by the variance over all tasks: the same in the limit, but noisier.
    covariance, spread = mean_product - mean_y * mean_f, mean_square - mean_f**2
    slope = np.where(spread > 1e-9, covariance / np.maximum(spread, 1e-9), 0).clip(0, 1)

    def estimate(fit: bool) -> tuple[float, float, float]:
        weight = slope * fit
        values = mean_y + weight * (predicted.mean() - mean_f)
        # The jackknife fits λ again each time, which a normal interval would leave out.
        peers = np.where(drawn > 1, drawn, len(done))[stratum]
        between_tasks = (values[1:] - values[0]) ** 2 * (peers - 1) / peers
        if len(done) > len(drawn) > 1:
            # Three tasks can look alike by luck, and they may stand for half of all tasks. So a stratum is
            # taken to vary at least as much as strata do on the whole.
            misfit = y - (np.bincount(stratum, y) / drawn)[stratum]
            pooled = weights**2 * (misfit @ misfit) / (len(done) - len(drawn))
            shortfall = np.maximum(np.bincount(stratum, pooled - between_tasks), 0)
            between_tasks += (shortfall / drawn)[stratum]
        fitted = mean_y[0] + weight[0] * (f - mean_f[0])
        # A task with one episode shows no spread of its own, so all of its misfit counts as noise.
        residual = np.where(size > 1, np.sqrt(size / np.maximum(size - 1, 1)), 1)[task] * (
            success - np.where(size > 1, y, fitted)[task]
        )
        influence = (weights / size)[task] * residual
        within_tasks, by_person = np.bincount(task, influence**2), np.bincount(person, influence)
        shared_people = max(0.0, by_person @ by_person * len(by_person) / (len(by_person) - 1) - within_tasks.sum())
        variance = max((1 - sampled) @ between_tasks + sampled @ within_tasks, within_tasks.sum()) + shared_people
        return float(np.clip(values[0], 0, 1)), float(variance), float(weight[0])

    (value, variance, weight), (alone, variance_alone, _) = estimate(True), estimate(False)
    return Corrected(
        _interval(value, variance, clusters, len(success)),
        _interval(alone, variance_alone, clusters, len(success)),
        weight,
        variance_alone / variance if min(variance, variance_alone) > 1e-15 else 1.0,
    )


def _with_each_left_out(values: Array, weights: Array, stratum: Array, drawn: Array) -> Array:
    """The weighted mean, then that without each task. Its stratum takes up its weight, or all where it was alone."""

    def of_the_others(terms: Array) -> Array:
        return np.where(drawn > 1, np.bincount(stratum, terms), terms.sum())[stratum] - terms

    terms = weights * values
    changes: Array = np.concatenate([[0], weights * of_the_others(terms) / of_the_others(weights) - terms])
    return float(terms.sum()) + changes


def _interval(value: float, variance: float, clusters: int, episodes: int) -> Estimate:
    spread = value * (1 - value)
    effective = spread / variance if min(variance, spread) > 1e-15 else clusters
    _, low, high = wilson(value, effective * (Z / t_quantile(clusters)) ** 2)
    assert low is not None and high is not None
    # The rule of three, as for any difference: people may all have agreed with the simulator by luck.
    return Estimate(value, max(0.0, min(low, value - 3 / episodes)), min(1.0, max(high, value + 3 / episodes)))
