"""One side's episodes as counts by task, and how much evidence those are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array

# If more of the repeated conversations than this end both ways, the transcripts are stubs that do not tell them apart.
_STUBS = 0.1


class Trials(NamedTuple):
    """One entry a task."""

    successes: Array
    episodes: Array
    # How many independent episodes they are worth. Five copies of one conversation are worth 1.
    worth: Array

    def where(self, keep: Array) -> "Trials":
        return Trials(*(column[keep] for column in self))

    @property
    def has(self) -> Array:
        return self.episodes > 0

    @property
    def rate(self) -> Array:
        return np.asarray(self.successes / np.maximum(self.episodes, 1))

    @property
    def shows_spread(self) -> Array:
        return self.worth >= 2

    @property
    def spread(self) -> Array:
        """The variance of one trial, where `shows_spread`."""
        rate = self.rate
        return np.asarray(rate * (1 - rate) * self.worth / np.maximum(self.worth - 1, 1))

    @property
    def noise(self) -> Array:
        """The variance of `rate`, where `shows_spread`."""
        return np.asarray(self.spread / np.maximum(self.worth, 1))

    def correlated(self, correlation: float) -> "Trials":
        return self._replace(worth=self.worth / (1 + np.maximum(self.worth - 1, 0) * correlation))


def independent(successes: Array, episodes: Array) -> Trials:
    return Trials(successes, episodes, episodes.astype(float))


class Outcomes(NamedTuple):
    """One entry an episode."""

    # NaN for an error.
    success: Array
    task: Array
    # It ended in an error, or did so on an earlier try.
    erred: Array
    # Equal for identical conversations of one task.
    conversation: Array
    # From 0, in the order of time.
    batch: Array
    # -1 for a simulator's.
    person: Array

    def where(self, keep: Array) -> "Outcomes":
        return Outcomes(*(column[keep] for column in self))

    @property
    def are_people(self) -> bool:
        return bool((self.person[:1] >= 0).any())

    def scored(self) -> "Outcomes":
        return self.where(~np.isnan(self.success))

    def with_errors_failed(self) -> "Outcomes":
        success = np.where(self.erred, 0.0, self.success)
        return self._replace(success=success, conversation=2 * self.conversation + self.erred)

    def rates(self, slots: int) -> Array:
        """By task and without errors, or NaN."""
        is_scored = ~np.isnan(self.success)
        episodes = np.bincount(self.task, is_scored, slots)
        return np.bincount(self.task, self.success > 0, slots) / np.where(episodes > 0, episodes, np.nan)

    def by_task(self, slots: int) -> Trials:
        """Without errors. Copies still count in a rate, since a likely conversation comes more often."""
        success, task, _, conversation, *_ = self.scored()
        successes, episodes = np.bincount(task, success, slots).astype(int), np.bincount(task, minlength=slots)
        _, which, copies = np.unique(conversation * slots + task, return_inverse=True, return_counts=True)
        passed = np.bincount(which, success, len(copies))
        if np.count_nonzero((passed > 0) & (passed < copies)) > _STUBS * np.count_nonzero(copies > 1):
            return independent(successes, episodes)
        # Kish's effective sample size.
        return Trials(successes, episodes, episodes**2 / np.maximum(np.bincount(task, copies[which], slots), 1))

    def by_batch(self, slots: int, batches: int) -> list[Trials]:
        order = np.argsort(self.batch, kind="stable")
        starts = np.searchsorted(self.batch[order], np.arange(1, batches))
        return [self.where(part).by_task(slots) for part in np.split(order, starts)]


def total(batches: Sequence[Trials]) -> Trials:
    return Trials(*(np.sum(column, axis=0) for column in zip(*batches, strict=True)))


class Correlation(NamedTuple):
    value: float = 0.0
    error: float = 0.0

    @property
    def shown(self) -> float:
        """Or 0 where it may well be noise. With many trials, a small one that is not there would cost much power."""
        return self.value if self.value > self.error else 0.0


def correlation_of(simulated: Trials, people: Trials) -> Correlation:
    """Between a simulator's trials of one task, from how much more often they agree than people's do.

    Trials may share a cache, a seed or a provider's mood without being identical, and nothing in them alone shows it.
    """
    both = simulated.shows_spread & people.has
    ours, theirs = simulated.where(both), people.where(both)
    if both.sum() < 2 or not (ours.rate.any() and (ours.rate < 1).any()):
        return Correlation()
    # One person shows no spread, but how often the simulator disagrees with them does.
    disagreement = (theirs.rate * (1 - ours.rate) + ours.rate * (1 - theirs.rate)) / 2
    among_people = np.where(theirs.shows_spread, theirs.spread, disagreement)
    if not (among_people.any() and 0 < theirs.rate.mean() < 1):
        return Correlation()
    # Each as a share of its side's whole variance: trials that nearly all pass agree for that reason alone.
    first, second = (
        spread / (side.rate.mean() * (1 - side.rate.mean()))
        for spread, side in ((ours.spread, ours), (among_people, theirs))
    )
    ratio = float(first.mean() / second.mean())
    error = float((first - ratio * second).std(ddof=1) / np.sqrt(len(first)) / second.mean())
    return Correlation(max(0.0, 1 - ratio), error)
