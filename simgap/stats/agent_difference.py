"""One side's success minus another's with the same user, paired by task, on a benchmark's own tasks."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from simgap.stats.drift import Drift, drift_of
from simgap.stats.intervals import ALPHA, UNSEEN, Array, Difference, Estimate, t_quantile, widest
from simgap.stats.looks import Looks
from simgap.stats.robustness import between_people, paired_difference
from simgap.stats.trials import Outcomes, Trials

Verdict = Literal["better", "worse", "same", "undecided"]
# Noise moves tasks both ways, so it is twice the squares of the moves against the mean. A few tasks may show less.
_BOTH_WAYS = 10
# A task counts as fixed or broken when its success rate moves by this much.
MOVED = 0.5


class Paired(NamedTuple):
    """Ours minus theirs, by one way of counting errors."""

    on_these: Difference
    like_these: Difference
    # The tasks that both have, and each side on those.
    tasks: Array
    ours: Trials
    theirs: Trials

    def mirrored(self) -> "Paired":
        on_these, like_these = (one._replace(value=0.0 - one.value) for one in self[:2])
        return Paired(on_these, like_these, self.tasks, self.theirs, self.ours)

    def shortfall(self, level: float) -> float:
        """The most by which ours may be below theirs: a score bound, with the variance that such a drop would bring.

        An agent that seldom failed in the sample shows little variance, and an ordinary bound would be too near.
        """
        value, variance, clusters, scarcer = self.on_these
        rate, episodes = float(self.ours.rate.mean()), int(self.ours.episodes.sum())
        # The part of an outcome's variance that is within its task.
        within = min(1.0, variance * episodes / (rate * (1 - rate))) if 0 < rate < 1 else 1.0
        drop = 0.05
        for _ in range(40):
            lower = min(1.0, max(0.0, rate - value - drop))
            added = within * max(0.0, lower * (1 - lower) - rate * (1 - rate)) / episodes
            least = min(0.5, max(0.0, drop)) * max(0.5, 1 - drop) / scarcer
            drop = min(1.0, t_quantile(clusters, level) * math.sqrt(max(variance + added, least)) - value)
        return drop


def paired(ours: Trials, theirs: Trials, drift: Drift, unreached: int = 0, their_batches: int = 1) -> Paired | None:
    """None without two tasks in common."""
    tasks = np.flatnonzero(ours.has & theirs.has)
    if (count := len(tasks)) < 2:
        return None
    ours, theirs = ours.where(tasks), theirs.where(tasks)
    like_these = paired_difference(ours.rate, theirs.rate, int(np.minimum(ours.episodes, theirs.episodes).sum()))
    variance = _trial_noise(ours, theirs, drift.is_correlated) / count**2
    variance += unreached / (count + unreached) * max(0.0, like_these.variance - variance)
    shared, freedom = drift.variance * (1 + 1 / their_batches), count - 1
    if shared:
        # Satterthwaite's degrees of freedom.
        freedom = max(1, round((variance + shared) ** 2 / (variance**2 / freedom + shared**2 / drift.freedom)))
    on_these = like_these._replace(variance=variance + shared, clusters=min(count, freedom + 1))
    return Paired(
        on_these, on_these._replace(variance=max(like_these.variance, variance) + shared), tasks, ours, theirs
    )


def _trial_noise(ours: Trials, theirs: Trials, is_correlated: bool | None) -> float:
    """The variance of the sum of the tasks' differences, if both sides were run again."""
    moves, known = ours.rate - theirs.rate, ours.shows_spread & theirs.shows_spread
    squares = (moves - moves.mean()) ** 2 * len(moves) / (len(moves) - 1)
    # Where a side has one conversation, the whole of a task's move may be noise.
    unknown = float(squares @ ~known + UNSEEN**2 * (~known).mean())
    least = float((ours.noise + theirs.noise) @ known)
    if is_correlated is not None:
        return unknown + max(least, float(squares @ known) * is_correlated)
    # One batch cannot show whether its trials are correlated. If they are, tasks move further, and as often each way.
    against = moves * moves.mean() <= 0
    seen = min(float(squares @ known), _BOTH_WAYS * float(moves**2 @ (against & known)))
    return unknown + (seen + UNSEEN**2 if seen > least else least)


@dataclass(frozen=True)
class AgentDifference:
    """Each claim holds whether each side's errors are left out or count as failures, so errors never help a side."""

    # With errors left out first, and with both sides' as failures last.
    readings: list[Paired]
    looks: Looks

    @property
    def scored(self) -> Paired:
        return self.readings[0]

    @property
    def with_errors_failed(self) -> Paired:
        return self.readings[-1]

    def mirrored(self) -> "AgentDifference":
        return AgentDifference([one.mirrored() for one in self.readings], self.looks)

    def alone(self, reading: Paired) -> "AgentDifference":
        return AgentDifference([reading], self.looks)

    def on_tasks_like_these(self) -> "AgentDifference":
        return AgentDifference([one._replace(on_these=one.like_these) for one in self.readings], self.looks)

    def estimate(self) -> Estimate:
        return widest([one.on_these.estimate(ALPHA / self.looks.to_differ()) for one in self.readings])

    @cached_property
    def p_value(self) -> float:
        if len({np.sign(round(one.on_these.value, 12)) for one in self.readings}) > 1:
            return 1.0
        return self.looks.p_value(max(one.on_these.p_value() or 0.0 for one in self.readings))

    @cached_property
    def shortfall(self) -> float:
        """With 95% confidence, ours is no further below theirs than this."""
        return max(one.shortfall(self.looks.to_match()) for one in self.readings)

    def verdict(self, margin: float, p_value: float | None = None) -> Verdict:
        """`p_value` is its own after a correction for other tests."""
        if (self.p_value if p_value is None else p_value) < ALPHA:
            return "better" if self.scored.on_these.value > 0 else "worse"
        return "same" if self.shortfall <= margin and self.mirrored().shortfall <= margin else "undecided"

    def times_the_data(self, margin: float) -> int:
        """About how many times the episodes would settle it: that it is as large as it seems, or within the margin."""
        size, error = abs(self.scored.on_these.value), self.scored.on_these.standard_error
        return max(2, math.ceil((2.8 * error / max(size, margin - size)) ** 2))


def agent_difference(
    ours: Outcomes, theirs: Outcomes, looks: Looks, unreached: int = 0, drift: Drift | None = None
) -> AgentDifference | None:
    """None without two tasks that both have a score on, or with a single person.

    `theirs` may be of many batches, which by default show the `drift`. `unreached` tasks were left out at random.
    """
    slots = int(max(ours.task.max(initial=0), theirs.task.max(initial=0))) + 1
    batches = int(theirs.batch.max(initial=0)) + 1
    drift = drift or (drift_of(theirs.by_batch(slots, batches)) if batches > 1 else Drift())
    sides = (
        [
            (way, way.by_task(slots))
            for way in (side.scored(), *([side.with_errors_failed()] if side.erred.any() else []))
        ]
        for side in (ours, theirs)
    )
    readings = []
    for (first, our_trials), (second, their_trials) in product(*sides):
        found = paired(our_trials, their_trials, drift, unreached, batches)
        if found and ours.are_people:
            found = _for_other_people(found, first, second)
        if found is None or found.on_these.clusters < 2:
            return None
        readings.append(found)
    return AgentDifference(readings, looks.against(max(len(ours.task), len(theirs.task))))


def moved_tasks(ours: Outcomes, theirs: Outcomes) -> tuple[Array, Array]:
    """The tasks that ours fixed, however errors count; and those that it broke or can no longer finish."""
    slots = int(max(ours.task.max(), theirs.task.max())) + 1
    (scored, failed), (other_scored, other_failed) = (
        (side.rates(slots), side.with_errors_failed().rates(slots)) for side in (ours, theirs)
    )
    is_unfinished = np.isnan(scored) & ~np.isnan(failed) & ~np.isnan(other_scored)
    is_broken = is_unfinished | (np.fmax(other_scored - scored, other_failed - failed).round(9) >= MOVED)
    return np.flatnonzero((failed - other_scored).round(9) >= MOVED), np.flatnonzero(is_broken)


def _for_other_people(found: Paired, *sides: Outcomes) -> Paired:
    """Who did which task is luck too, so no task's move is taken for the agent's own."""
    difference = found.like_these
    for side in (side.where(np.isin(side.task, found.tasks)) for side in sides):
        variance, people = between_people(side.success, side.task, side.person)
        clusters = min(difference.clusters, people)
        difference = difference._replace(variance=difference.variance + variance, clusters=clusters)
    return found._replace(on_these=difference, like_these=difference)
