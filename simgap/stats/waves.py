"""Whether people who came later fared differently on the same tasks, as when the agent was changed under its name."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from simgap.stats.disparity import compare_groups
from simgap.stats.intervals import Array

_CUTS = np.arange(1, 6) / 6
_FEWEST = 5


class Turn(NamedTuple):
    # By person.
    is_later: Array
    p_value: float


def turn_in(success: Array, task: Array, person: Array, wave: Array, groups: Iterable[Array]) -> Turn | None:
    """The clearest point of change. By person, `wave` rises with time and each of `groups` codes an attribute."""
    waves = np.sort(wave[np.unique(person)])
    starts = np.flatnonzero(np.diff(waves)) + 1
    starts = starts[(starts >= _FEWEST) & (starts <= len(waves) - _FEWEST)]
    if not len(starts):
        return None
    cuts = np.unique(starts[np.abs(starts - _CUTS[:, None] * len(waves)).argmin(axis=1)])

    def p_value(values: Array, is_later: Array) -> float:
        found = compare_groups(values, task, person, is_later[person])
        p = found and found.adjusted_gap.p_value()
        return 1.0 if p is None else min(1.0, p * len(cuts))

    best = min((Turn(later := wave >= waves[cut], p_value(success, later)) for cut in cuts), key=lambda one: one[1])
    # Groups are often recruited one after another. What an attribute explains is a disparity, and no change.
    for group in (codes[person] for codes in groups):
        if _is_recruited_in_turn(group, best.is_later[person]):
            within = success - (np.bincount(group, success) / np.maximum(np.bincount(group), 1))[group]
            best = best._replace(p_value=max(best.p_value, p_value(within, best.is_later)))
    return best


def _is_recruited_in_turn(group: Array, is_later: Array) -> bool:
    later, earlier = (np.bincount(group, side) / side.sum() for side in (is_later, ~is_later))
    return bool(np.abs(later - earlier).sum() > 0.5)
