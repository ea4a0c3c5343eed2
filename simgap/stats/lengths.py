"""Comparing two sides' habits on the same turns, so that the length of their conversations does not pass for a habit.

A mean over a short conversation is noisier than one over a long one, and more of it is the opener and the farewell.
So both sides are cut to the same lengths. Keeping only conversations of equal length would leave nothing where one
side's are all shorter.

`turns` has a matrix for each conversation, with a row for each turn. Its first column is the number of words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import Array

# Of the conversations that are cut, those that keep their last turn. The first wins a tie.
_SHARES = np.linspace(1, 0, 21)
# A share between none and all must fit this much better, or it would follow noise.
_COST_OF_A_MIX = 4
_FREEDOM = 4


class Cut(NamedTuple):
    """The turns of each conversation that are compared: its first `kept`."""

    kept: Array
    # Where its own last turn stands in for the last of those. It never stands in for the first.
    with_last: Array | bool = False

    def habits(self, turns: Array) -> Array:
        """A row a conversation: the words of its first turn, how much its words vary, and each column's mean."""
        values, starts = self._values(turns)
        means = np.add.reduceat(values, starts) / self.kept[:, None]
        squares = np.add.reduceat((values[:, 0] - np.repeat(means[:, 0], self.kept)) ** 2, starts)
        variation = np.sqrt(squares / self.kept) / np.maximum(means[:, 0], 1)
        # Rounded, so that equal conversations tie.
        return np.column_stack([values[starts, 0], variation, means]).round(9)

    def means(self, turns: Array) -> Array:
        values, starts = self._values(turns)
        return np.asarray(np.add.reduceat(values, starts) / self.kept[:, None])

    def endings(self, turns: Array) -> Array:
        """How each one's last kept turn departs from its mean. A habit that shows in every turn cancels out."""
        values, starts = self._values(turns)
        return np.asarray(values[starts + self.kept - 1] - np.add.reduceat(values, starts) / self.kept[:, None])

    def _values(self, turns: Array) -> tuple[Array, Array]:
        """The kept turns, end to end, and where each conversation's begin."""
        lengths, starts = lengths_of(turns), self.kept.cumsum() - self.kept
        ends = lengths.cumsum()
        rows = np.repeat(ends - lengths - starts, self.kept) + np.arange(self.kept.sum())
        swapped = (self.kept > 1) & self.with_last
        rows[(starts + self.kept - 1)[swapped]] = ends[swapped] - 1
        return np.concatenate(list(turns))[rows], starts


def by_conversation(values: Array, lengths: Array) -> Array:
    """`turns`, from every conversation's rows end to end."""
    bounds = zip((lengths.cumsum() - lengths).tolist(), lengths.cumsum().tolist(), strict=True)
    return np.fromiter((values[start:end] for start, end in bounds), object, len(lengths))


def lengths_of(turns: Array) -> Array:
    return np.fromiter(map(len, turns), int, len(turns))


def matched(turns: Array, is_simulated: Array, rivals: Sequence[Array] = ()) -> tuple[Cut, Array]:
    """The cut that gives both sides the same lengths, none longer than those of `rivals`; and its habits.

    A conversation may be short because it was left early, and then it is like the other side's first turns. Or it got
    to the end sooner, and then it is like their first turns and their last. Neither is a habit. So of those that are
    cut, the share that keep their last turn is the one that makes the sides end most alike.
    """
    lengths = lengths_of(turns)
    kept = lengths.copy()
    for side in (is_simulated, ~is_simulated):
        for others in (lengths[~side], *rivals):
            kept[side] = np.minimum(kept[side], _counterparts(lengths[side], others))
    left, ended = (Cut(kept, with_last).endings(turns) for with_last in (False, True))
    weights = np.where(is_simulated, 1 / is_simulated.sum(), -1 / (~is_simulated).sum())
    error = np.maximum(np.vstack([left, ended]).std(axis=0), 1e-9) * np.linalg.norm(weights)
    gaps = (weights @ left + np.outer(_SHARES, weights @ (ended - left))) / error
    # The deviance of Student's t. Squares would be ruled by a habit that really differs, and make others seem to.
    misfit = (_FREEDOM + 1) * np.log1p(gaps**2 / _FREEDOM).sum(axis=1)
    share = _SHARES[np.argmin(misfit + _COST_OF_A_MIX * (_SHARES % 1 > 0))]
    cut = Cut(kept, np.random.default_rng(1).random(len(kept)) < share)
    return cut, cut.habits(turns)


def length_gap(first: Array, second: Array) -> float:
    """The share of turns that one side has and the other lacks, with their conversations paired in order of length."""
    longest = max(first.max(), second.max()) + 1
    # The share of conversations that go on after so many turns.
    going = [1 - np.bincount(lengths, minlength=longest).cumsum() / len(lengths) for lengths in (first, second)]
    return float(1 - np.minimum(*going).sum() / np.maximum(*going).sum())


def _counterparts(lengths: Array, others: Array) -> Array:
    """For each length, the one at the same quantile of `others`."""
    # Ties are broken at random, because rows may be in the order of their tasks.
    rank = np.lexsort((np.random.default_rng(0).random(len(lengths)), lengths)).argsort()
    return np.asarray(np.sort(others)[(2 * rank + 1) * len(others) // (2 * len(lengths))])
