"""How much a series' batches differ beyond their trials' noise, and which of them are alike enough to pool."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from simgap.stats.intervals import UNSEEN, Array
from simgap.stats.trials import Trials

# The level at which batches are parted. A pool that is cut by chance moves a nightly verdict by chance, but costs a
# gate only some episodes; and a baseline that holds its earlier, worse self lets a bad agent pass.
FOR_A_VERDICT, FOR_A_BASELINE = 0.001, 0.06
# A step whose square is this many times the median's is a change, and no part of the usual noise.
_OUTLIER = 30
_FEWEST_STEPS = 2


class Drift(NamedTuple):
    """The default stands for too few batches to show any."""

    # A task's trials agree more within a batch than between batches.
    is_correlated: bool | None = None
    # The variance of a shift that all of a batch's tasks share, and its degrees of freedom.
    variance: float = 0.0
    freedom: float = 0.0


class Step(NamedTuple):
    """From one batch to the next, over the tasks that both have."""

    mean: float
    variance: float
    # The squares of the tasks' moves beyond what their trials explain, and the variance of that if it is chance.
    excess: float
    excess_variance: float


def step_between(first: Trials, second: Trials) -> Step | None:
    both = first.has & second.has
    if (tasks := int(both.sum())) < 2:
        return None
    first, second = first.where(both), second.where(both)
    moves, known = second.rate - first.rate, first.shows_spread & second.shows_spread
    squares = (moves - moves.mean()) ** 2 * tasks / (tasks - 1)
    noise, variance = (first.noise + second.noise) * known, float(squares.sum() + UNSEEN**2) / tasks**2
    return Step(float(moves.mean()), variance, float(squares @ known - noise.sum()), float(2 * noise @ noise))


def drift_of(batches: list[Trials]) -> Drift:
    return drift_in([step_between(*pair) for pair in pairwise(batches)], _level_for(batches))


def _level_for(batches: list[Trials]) -> float:
    """A shared shift that a few batches show by chance is large, so the fewer they are, the clearer it must be."""
    return min(0.5, (len(batches) / 25) ** 3)


def drift_in(steps: Sequence[Step | None], level: float | None = None) -> Drift:
    """From steps and not from a mean, so that a lasting change is one outlier and does not pass for noise.

    Without a `level` at which a shared shift must show, it errs on the high side, for a test far out in the tail.
    """
    if not (known := [step for step in steps if step]):
        return Drift()
    mean, variance, excess, excess_variance = np.transpose(known)
    squares = mean**2 / variance
    usual = squares <= _OUTLIER * max(float(np.median(squares)), 0.5)
    if usual.sum() < _FEWEST_STEPS:
        return Drift()
    # Neighbouring steps share a batch, so three are worth two.
    freedom = 2 * int(usual.sum()) / 3
    is_correlated = bool(excess[usual].sum() > 1.645 * np.sqrt(1.5 * excess_variance[usual].sum()))
    if level is not None and chdtrc(freedom, freedom * squares[usual].mean()) > level:
        return Drift(is_correlated)
    seen = float((mean**2)[usual].mean()) * (1 if level else 1 + (2 / freedom) ** 0.5)
    return Drift(is_correlated, max(0.0, seen - float(variance[usual].mean())) / 2, freedom)


def unchanged_around(batches: list[Trials], anchor: int, level: float = FOR_A_VERDICT) -> slice:
    """The run of batches around this one in which success does not change beyond noise. They are in time's order."""
    rates, has = np.array([one.rate for one in batches]), np.array([one.has for one in batches])
    steps = sorted(filter(None, (step_between(*pair) for pair in pairwise(batches))), key=lambda one: abs(one.mean))
    # Without the largest step, or among a few batches a change would excuse itself as drift.
    start, end, drift = 0, len(batches), drift_in(steps[:-1], _level_for(batches))
    while end - start > 1 and (cut := _change(rates[start:end], has[start:end], drift, anchor - start, level)):
        start, end = (start + cut, end) if anchor >= start + cut else (start, start + cut)
    return slice(start, end)


def _change(rates: Array, has: Array, drift: Drift, anchor: int, level: float) -> int | None:
    """The first batch after the clearest change."""
    sums, counts = rates.cumsum(axis=0), has.cumsum(axis=0)
    before, after = counts[:-1], counts[-1] - counts[:-1]
    both = (before > 0) & (after > 0)
    moves = ((sums[-1] - sums[:-1]) / np.maximum(after, 1) - sums[:-1] / np.maximum(before, 1)) * both
    tasks = np.maximum(both.sum(axis=1), 2)
    mean, earlier = moves.sum(axis=1) / tasks, np.arange(1, len(rates))
    squares = (((moves - mean[:, None]) * both) ** 2).sum(axis=1) * tasks / (tasks - 1)
    shares = 1 / earlier + 1 / earlier[::-1]
    # The allowance for an unseen task falls as batches add up, like the rest of the noise.
    variance = (squares + UNSEEN**2 * shares / 2) / tasks**2 + drift.variance * shares
    p_values = 2 * stdtr(tasks - 1, -np.abs(mean) / np.sqrt(variance))
    # A change near the anchor leaves the most of the pool wrong and has the least data, so it gets most of the level.
    nearness = 1 / (np.abs(earlier - anchor - 0.5) + 0.5)
    # Parting better batches from a baseline by chance would lower it, and help a bad agent.
    levels = np.where((mean > 0) == (earlier <= anchor), level, FOR_A_VERDICT) * nearness / nearness.sum()
    return int((p_values / levels).argmin()) + 1 if (p_values < levels).any() else None
