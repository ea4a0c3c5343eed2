"""Bounds that hold however often a growing sample is looked at: a group sequential design."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from simgap.stats.intervals import ALPHA

# A look at fewer episodes would rarely decide anything.
FEWEST_EPISODES = 50
# Wang and Tsiatis's shapes. A difference is often large, so every look has the same bound (Pocock's). Showing that
# there is none takes most of the data, so the early looks ask for more and leave the last ones a lower bound.
_TO_DIFFER, _TO_MATCH = 0.5, 0.3
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


class Looks(NamedTuple):
    """The sizes at which a sample may be judged, and its size now. The default is a single look."""

    sizes: tuple[float, ...] = (1,)
    now: float = 1
    # A design that was made longer once it had ended undecided has had its 5% already, and gets a part of it again.
    designs: int = 1

    def against(self, stored: int) -> "Looks":
        """Where every look is set against the same stored episodes, whose noise makes the looks more alike."""
        if stored <= self.sizes[-1] or len(self.sizes) == 1:
            return self
        now, *sizes = (1 / (1 / size + 1 / stored) for size in (max(self.now, 1), *self.sizes))
        return Looks(tuple(sizes), now, self.designs)

    def to_differ(self) -> float:
        """The two-sided level to use now, so that all looks together have 5%."""
        return self._level(ALPHA / 2, _TO_DIFFER)

    def to_match(self) -> float:
        """The same for two one-sided 5% tests, which amount to a 90% interval."""
        return self._level(ALPHA, _TO_MATCH)

    def p_value(self, nominal: float) -> float:
        """The chance of a two-sided p this low at any of the looks."""
        if len(self.sizes) > 1 and 0 < nominal < 1:
            nominal = max(nominal, 2 * _crossing(self.sizes, -float(ndtri(nominal / 2)), _TO_DIFFER))
        return min(1.0, nominal * self.designs)

    def _level(self, one_sided: float, shape: float) -> float:
        if len(self.sizes) == 1:
            return 2 * one_sided / self.designs
        share = min(1.0, max(self.now, self.sizes[0]) / self.sizes[-1])
        return 2 * float(ndtr(-_last_bound(self.sizes, one_sided / self.designs, shape) * share ** (shape - 0.5)))


def planned_looks(tasks: int, trials: int) -> list[int]:
    """In episodes a side: after 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6… passes over the tasks, and parts of the first."""
    growing = (step * 2**doubled for doubled in range(trials.bit_length()) for step in (2, 2.5, 3, 3.5))
    early = (step * 2.0**-halved for halved in range(8) for step in (1, 1.5))
    sizes = {round(tasks * passes) for passes in (*early, *growing) if passes < trials}
    return sorted({size for size in sizes if size >= min(FEWEST_EPISODES, tasks)} | {tasks * trials})


def looks_as_trials_grow(share: float, times: float) -> Looks:
    """For the same people against ever more trials, with a look each time that those double, without end.

    The first look's trials gave this `share` of its variance, and there are now so many `times` as many.
    """

    def precision(times: float) -> int:
        # In twentieths of the most there can be. Looks that are closer than that add no chance of error to speak of.
        return max(1, round(20 * (1 - share) / (1 - share + share / times)))

    return Looks(tuple(sorted({precision(2**doubled) for doubled in range(12)} | {20})), precision(times))


@lru_cache(maxsize=1024)
def _last_bound(sizes: tuple[float, ...], level: float, shape: float) -> float:
    # Not SciPy's `brentq`, whose import would add a third of a second to `simgap compare`.
    low, high = 0.0, 8.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if _crossing(sizes, middle, shape) > level else (low, middle)
    return high


def _crossing(sizes: tuple[float, ...], last_bound: float, shape: float) -> float:
    """The chance that noise alone passes the upper bound at some look, by Armitage, McPherson and Rowe's recursion."""
    shares = np.array(sizes) / sizes[-1]
    sums, mass, chance = np.zeros(1), np.ones(1), 0.0
    for share, step in zip(shares, np.sqrt(np.diff(shares, prepend=0)), strict=True):
        bound, lowest = last_bound * share**shape, -5 * np.sqrt(share)
        chance += float(mass @ ndtr((sums - bound) / step))
        grid = lowest + (bound - lowest) * (_NODES + 1) / 2
        density = np.exp(-0.5 * ((grid[:, None] - sums) / step) ** 2) @ mass / (step * np.sqrt(2 * np.pi))
        sums, mass = grid, density * _WEIGHTS * (bound - lowest) / 2
    return chance
