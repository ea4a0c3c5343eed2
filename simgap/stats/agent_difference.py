"""One agent's success minus another's with the same user, paired by task; and a plan for stopping early."""

import math
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import ALPHA, Array, Difference
from simgap.stats.robustness import between_people, paired_difference

# The part of the 5% that the looks before the last share. The last look has the rest.
EARLY_ALPHA = 0.02
MOST_LOOKS = 6
# A look at fewer tasks would rarely decide anything.
FEWEST_TASKS = 25


class Outcomes(NamedTuple):
    """One entry an episode. `person` is None for a simulator."""

    success: Array
    task: Array
    person: Array | None = None

    def by_task(self, slots: int) -> tuple[Array, Array]:
        """The success rate and the number of episodes."""
        size = np.bincount(self.task, minlength=slots)
        return np.bincount(self.task, self.success, slots) / np.maximum(size, 1), size


class AgentDifference(NamedTuple):
    difference: Difference
    # The tasks that both have, and each agent's success on each.
    tasks: Array
    rates: Array
    other_rates: Array


def agent_difference(ours: Outcomes, theirs: Outcomes) -> AgentDifference | None:
    """For tasks, and people, like these. None without two tasks in common, or with a single person."""
    slots = int(max(ours.task.max(initial=0), theirs.task.max(initial=0))) + 1
    (rate, size), (other_rate, other_size) = ours.by_task(slots), theirs.by_task(slots)
    common = (size > 0) & (other_size > 0)
    if common.sum() < 2:
        return None
    found = paired_difference(rate[common], other_rate[common], int(np.minimum(size, other_size).sum()))
    for success, task, person in (ours, theirs):
        if person is not None:
            variance, people = between_people(*(column[common[task]] for column in (success, task, person)))
            found = found._replace(variance=found.variance + variance, clusters=min(found.clusters, people))
    if found.clusters < 2:
        return None
    return AgentDifference(found, np.flatnonzero(common), rate[common], other_rate[common])


class Look(NamedTuple):
    """A point at which a run checks whether it knows the answer: so many trials, on this share of the tasks."""

    trials: int
    share: float
    alpha: float


def planned_looks(tasks: int, trials: int) -> list[Look]:
    """Fixed before the run, with levels that add up to 5%. So the interval holds wherever the run stops."""
    steps = np.unique(np.rint(np.geomspace(1, trials, MOST_LOOKS - 1)).astype(int)).tolist()
    early = [(1, 0.5)] * (tasks >= 2 * FEWEST_TASKS) + [(step, 1.0) for step in steps[:-1]]
    # One share is kept for a stop between two looks, as when the budget is spent.
    alpha = EARLY_ALPHA / (len(early) + 1)
    return [*(Look(step, share, alpha) for step, share in early), Look(trials, 1.0, ALPHA - EARLY_ALPHA)]


def unplanned_alpha(looks: list[Look]) -> float:
    return EARLY_ALPHA / len(looks)


def times_the_data(difference: Difference, margin: float) -> int:
    """About how many times the episodes would settle it: that it is as large as it seems, or within the margin."""
    size = abs(difference.value)
    return max(2, math.ceil((2.8 * difference.standard_error / max(size, margin - size)) ** 2))
