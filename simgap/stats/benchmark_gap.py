"""Simulated − human success on one benchmark, whose tasks are the whole population and not a sample."""

import math
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import ALPHA, UNSEEN, Array, Difference, clustered_variance, t_quantile
from simgap.stats.trials import Trials

# Standard errors between a true gap and the margin at which four studies in five decide.
_TO_ACCEPT, _TO_REJECT = 1.645 + 1.282, 1.96 + 0.842


class Needed(NamedTuple):
    more_people: int
    # In all, for each task.
    trials: int


class BenchmarkGap(NamedTuple):
    gap: Difference
    # What each adds to its variance. The last are the tasks that nobody did.
    from_people: float
    from_trials: float
    from_tasks: float
    people: int
    tasks: int
    all_tasks: int
    trials: float

    def bound_at(self, level: float = 2 * ALPHA) -> float:
        """The far end of its interval. By default, the widest gap that two one-sided 5% tests leave open."""
        return min(1.0, abs(self.gap.value) + t_quantile(self.gap.clusters, level) * self.gap.standard_error)

    def alone(self) -> "BenchmarkGap":
        """For exactly the tasks that people did."""
        return self._replace(gap=self.gap._replace(variance=self.gap.variance - self.from_tasks), from_tasks=0.0)

    def with_the_rest(self, tasks: int, gap: float) -> "BenchmarkGap":
        """If so many of the tasks that it does not cover have this gap."""
        value = self.gap.value + (gap - self.gap.value) * tasks / self.all_tasks
        return self._replace(gap=self.gap._replace(value=value))

    def to_settle(self, margin: float) -> Needed:
        """If a gap of twice the margin or more is real, or else if there is none. New people go to new tasks."""
        beyond = abs(self.gap.value) - margin
        allowed = (beyond / _TO_REJECT if beyond >= margin else margin / _TO_ACCEPT) ** 2
        # Trials cost little beside people, so they get a quarter of the variance at most.
        of_one_trial = self.from_trials * self.trials * self.tasks / self.all_tasks
        trials = max(round(self.trials), math.ceil(of_one_trial / (allowed / 4)))
        people = self.people * self.from_people / (allowed - of_one_trial / trials)
        to_cover = (self.all_tasks - self.tasks) * self.people / self.gap.episodes
        more = math.ceil(max(people - self.people, to_cover, 0))
        # The data may be enough for four studies in five, and this be the fifth.
        return Needed(more or (0 if trials > round(self.trials) else math.ceil(self.people / 2)), trials)


def benchmark_gap(
    success: Array,
    tasks: Array,
    people: Array,
    simulated: Trials,
    all_tasks: int,
    weights: Array | None = None,
    between_batches: float = 0.0,
) -> BenchmarkGap:
    """One entry a human episode, then the simulator's counts by task. Each task counts once, or by its weight.

    Where people did only some of `all_tasks`, those must be a random draw.
    """
    size = np.bincount(tasks, minlength=len(simulated.episodes))
    done, rate = size > 0, simulated.rate
    count, of_task = int(done.sum()), done * (1.0 if weights is None else weights)
    of_task = of_task / of_task.sum()
    weight, differences = (of_task / np.maximum(size, 1))[tasks], rate[tasks] - success
    value = float(weight @ differences)
    influence = weight * (differences - value)
    like_these, _ = clustered_variance(influence, tasks, people)
    by_person, recruited = clustered_variance(influence, people)
    # One trial shows no spread of its own, so it gets the most that there can be.
    noise = of_task**2 * np.where(simulated.shows_spread, simulated.noise, 0.25 / np.maximum(simulated.worth, 1))
    # The variance by person already holds each episode's own share of its task's trial noise.
    counted, from_trials = float((noise / np.maximum(size, 1)).sum()), float(noise.sum()) + between_batches
    on_these = by_person + from_trials - counted
    left = 1 - count / all_tasks
    from_tasks = left * (max(0.0, like_these - on_these) + (UNSEEN / count) ** 2)
    gap = Difference(value, on_these + from_tasks, min(recruited, count) if left else recruited, len(success))
    from_people = max(by_person - counted, by_person / 2)
    trials = float(simulated.episodes[done].mean())
    return BenchmarkGap(gap, from_people, from_trials, from_tasks, recruited, count, all_tasks, trials)
