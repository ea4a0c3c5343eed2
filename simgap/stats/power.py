"""Planning a study with people: which tasks, and how many participants.

Power comes from simulating the planned study and running the marts' own tests on it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, logit

from simgap.stats.benchmark_gap import benchmark_gap
from simgap.stats.calibration import LEVELS, level_of, signed_gap
from simgap.stats.disparity import compare_groups
from simgap.stats.intervals import ALPHA, Array
from simgap.stats.trials import correlation_of, independent

STUDIES = 400
SIZES = (5, 8, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100, 125, 150, 200, 250, 300, 400, 500, 750, 1000)
# The share of perfect simulators that the tests of ECE and of drift among people leave undecided, at most.
_TURNED_DOWN = 0.05
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class Needed(NamedTuple):
    # None when no size up to the largest reaches the power asked for.
    participants: int | None
    power: float


def balanced_tasks(levels: Array, per_level: int, seed: int) -> Array:
    """Indexes of a random few from each level. Random, so that the corrected estimate can weight them."""
    order = np.random.default_rng(seed).permutation(len(levels))
    return np.concatenate([order[levels[order] == level][:per_level] for level in range(LEVELS)])


@dataclass(frozen=True)
class Design:
    """The simulator's counts on every task, and the tasks that people will do."""

    successes: Array
    trials: Array
    chosen: Array
    tasks_each: int = 4
    # On the logit scale: how much people differ from each other, and a task's gap from the mean gap.
    person_sd: float = 1.0
    task_sd: float = 0.5
    # People go to the least done of all tasks, and not half to hard ones and half to easy.
    spread: bool = False

    def to_accept(self, margin: float, power: float, all_tasks: int, trials_each: int) -> Needed:
        """Participants to show that a perfect simulator can stand in for people on this benchmark."""
        trials = np.full(len(self.chosen), trials_each)

        def accepts(rng: np.random.Generator, rates: Array, people: int) -> bool:
            task, person = self._assign(rng, people)
            logits = logit(rates)
            success = self._outcomes(rng, logits[task], person)
            simulated = independent(rng.binomial(trials, self._over_people(logits)), trials)
            theirs = independent(np.bincount(task, success, len(rates)), np.bincount(task, minlength=len(rates)))
            simulated = simulated.correlated(correlation_of(simulated, theirs).shown)
            is_close = benchmark_gap(success, task, person, simulated, all_tasks).bound_at() <= margin
            return is_close and bool(rng.random() >= _TURNED_DOWN)

        return self._smallest(accepts, power)

    def for_gap(self, gap: float, power: float) -> Needed:
        """Participants to tell a simulated − human gap of this size from 0."""

        def detects(rng: np.random.Generator, rates: Array, people: int) -> bool:
            task, person = self._assign(rng, people)
            logits = self._shifted_logits(rates, -gap, task, rng.normal(0, self.task_sd, len(rates)))
            foretold = (self.successes / self.trials)[self.chosen][task]
            success = self._outcomes(rng, logits[task], person)
            found = signed_gap(success, foretold, task, person, int(self.trials[self.chosen].sum()))
            return (found.p_value() or 0.0) < ALPHA and found.value * gap > 0

        return self._smallest(detects, power)

    def for_disparity(self, gap: float, power: float, comparisons: int = 1) -> Needed:
        """Participants in each of two groups, to find this gap between them among so many comparisons."""

        def detects(rng: np.random.Generator, rates: Array, people: int) -> bool:
            task, person = self._assign(rng, 2 * people)
            in_group = person >= people
            better, worse = (self._shifted_logits(rates, half, task) for half in (gap / 2, -gap / 2))
            success = self._outcomes(rng, np.where(in_group, worse[task], better[task]), person)
            found = compare_groups(success, task, person, in_group)
            p_value = found.adjusted_gap.p_value() if found else None
            return p_value is not None and p_value < ALPHA / comparisons

        return self._smallest(detects, power)

    def _smallest(self, detects: Callable[[np.random.Generator, Array, int], bool], power: float) -> Needed:
        a, b = _prior(self.successes, self.trials)
        successes, failures = self.successes[self.chosen], (self.trials - self.successes)[self.chosen]

        @cache
        def power_with(people: int) -> float:
            rng = np.random.default_rng(0)
            # A task that looked extreme in a few trials is likely less so.
            rates = rng.beta(a + successes, b + failures, (STUDIES, len(self.chosen))).clip(1e-4, 1 - 1e-4)
            return float(np.mean([detects(rng, study, people) for study in rates]))

        if (reached := power_with(SIZES[-1])) < power:
            return Needed(None, reached)
        size = SIZES[bisect_left(SIZES, power, hi=len(SIZES) - 1, key=power_with)]
        return Needed(size, power_with(size))

    def _assign(self, rng: np.random.Generator, people: int) -> tuple[Array, Array]:
        """Half from the harder tasks and half from the easier, as far as there are such."""
        if self.spread:
            each = min(self.tasks_each, len(self.chosen))
            in_turn = np.resize(rng.permutation(len(self.chosen)), people * each)
            return in_turn, np.repeat(rng.permutation(people), each)
        hard = level_of(self.successes, self.trials)[self.chosen] < LEVELS // 2
        each = min(self.tasks_each, len(hard))
        # Each person ranks each side's tasks at random, and takes from the two sides in turn.
        turn = np.empty((people, len(hard)))
        for side in (hard, ~hard):
            turn[:, side] = rng.random((people, int(side.sum()))).argsort(axis=1) + rng.random((people, 1))
        return turn.argsort(axis=1)[:, :each].ravel(), np.repeat(np.arange(people), each)

    def _outcomes(self, rng: np.random.Generator, logits: Array, person: Array) -> Array:
        skill = rng.normal(0, self.person_sd, person.max() + 1)[person]
        return np.asarray(rng.random(len(logits)) < expit(logits + skill), float)

    def _over_people(self, logits: Array) -> Array:
        return np.asarray(expit(logits[:, None] + self.person_sd * _NODES) @ _WEIGHTS / _WEIGHTS.sum())

    def _shifted_logits(self, rates: Array, by: float, task: Array, noise: Array | float = 0.0) -> Array:
        """A typical person's logits, such that success over all people on these episodes is `by` above `rates`."""
        # Averaging over people flattens rates. This is the usual factor that undoes it (Zeger et al. 1988).
        logits = logit(rates) * math.sqrt(1 + 0.346 * self.person_sd**2) + noise
        shifts, share = np.linspace(-12, 12, 49), np.bincount(task, minlength=len(rates)) / len(task)
        wanted = float(rates @ share) + by

        @cache
        def success(shift: float) -> float:
            return float(self._over_people(logits + shift) @ share)

        above = bisect_left(shifts, wanted, 1, len(shifts) - 1, key=success)
        around = shifts[above - 1 : above + 1]
        return np.asarray(logits + np.interp(wanted, list(map(success, around)), around))


def _prior(successes: Array, trials: Array) -> tuple[float, float]:
    """The Beta distribution of task rates that fits these counts best."""
    grid = np.geomspace(0.2, 20, 41)
    a, b = (values.ravel()[:, None] for values in np.meshgrid(grid, grid))
    fit = (betaln(a + successes, b + trials - successes) - betaln(a, b)).sum(axis=1)
    # Single trials say nothing of how much tasks differ, so lean towards a flat distribution.
    best = int((fit - 0.5 * np.log((a + b).ravel() / 2) ** 2).argmax())
    return float(a[best, 0]), float(b[best, 0])
