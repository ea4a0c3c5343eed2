"""How well a simulator's success on a task predicts people's (arXiv 2601.17087), and how much is noise."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import ALPHA, Array, Difference, Estimate, mean_difference

LEVELS = 6
DRAWS = 999
# Many draws tie with the observed value, give or take rounding.
_TIE = 1e-6


class Counts(NamedTuple):
    """One entry a task, for tasks that both sides have."""

    human_successes: Array
    human_episodes: Array
    simulated_successes: Array
    simulated_episodes: Array


class BetweenPeople(NamedTuple):
    """Two estimates of the variance of people's total successes. They differ as far as people do."""

    by_person: float
    by_episode: float
    people: int


class LevelTest(NamedTuple):
    """One level, beside what a perfect simulator would leave there."""

    expected_human_rate: Estimate
    # Simulated − human success, less its mean under a perfect simulator.
    excess_gap: float
    p_value: float


class Calibration(NamedTuple):
    ece: float
    floor: float
    p_value: float
    # The ECE that a perfect simulator stays within 95% of the time.
    ceiling: float
    # By level and draw, the observed one first. NaN where the level is empty.
    human_rates: Array
    gaps: Array

    def interval(self, gap: Difference) -> Estimate:
        """For the ECE that unlimited episodes would give at these levels.

        By the triangle inequality, noise adds at most what a perfect simulator scores. It can take away
        about as much as it moves the signed gap.
        """
        _, low, high = gap.estimate()
        if low is None or high is None:
            return Estimate(self.ece)
        half = max(high - gap.value, gap.value - low)
        return Estimate(self.ece, max(0.0, self.ece - self.ceiling), min(1.0, self.ece + half))

    def at_level(self, level: int) -> LevelTest | None:
        rates, gaps = self.human_rates[level, 1:], self.gaps[level, 1:]
        filled = ~np.isnan(rates)
        rates, gaps = np.sort(rates[filled]), gaps[filled]
        if not len(rates):
            return None
        tail, gap = int(len(rates) * ALPHA / 2), self.gaps[level, 0]
        as_far = min(np.count_nonzero(gaps >= gap - _TIE), np.count_nonzero(gaps <= gap + _TIE))
        expected = Estimate(float(rates.sum()) / len(rates), float(rates[tail]), float(rates[-1 - tail]))
        return LevelTest(
            expected, float(gap - gaps.sum() / len(gaps)), min(1.0, 2 * (1 + int(as_far)) / (1 + len(gaps)))
        )


def level_of(successes: Array, episodes: Array) -> Array:
    """0 to 5: the success rate to the nearest 20%, halves up. In integers, so that a half is exact."""
    level: Array = (10 * successes + episodes) // (2 * episodes)
    return level


def ece_of(counts: Counts, levels: Array | None = None) -> float:
    levels = level_of(counts.simulated_successes, counts.simulated_episodes) if levels is None else levels
    surplus = counts.human_episodes * counts.simulated_successes / counts.simulated_episodes - counts.human_successes
    return float(np.abs(np.bincount(levels, surplus)).sum() / counts.human_episodes.sum())


def calibrate(
    counts: Counts,
    levels: Array | None = None,
    *,
    draws: int = DRAWS,
    seed: int = 0,
    between_people: BetweenPeople | None = None,
) -> Calibration:
    """ECE, beside what a perfect simulator would score on the same counts.

    If simulator and people are alike, a task's episodes are exchangeable, so each draw permutes the
    task's successes between the two sides. Levels are recomputed too, unless they are
    given: then they must come from other episodes than these. A permutation keeps the same people, so with
    `between_people` each draw also moves their success by as much as recruiting others would.
    """
    successes = counts.human_successes + counts.simulated_successes
    people, trials = counts.human_episodes, counts.simulated_episodes
    sums = np.zeros((LEVELS, 3, draws), np.float32)
    fixed = np.full(len(trials), -1) if levels is None else levels
    # Tasks with the same counts are permuted together.
    for kind, tasks in Counter(zip(*(a.tolist() for a in (successes, people, trials, fixed)), strict=True)).items():
        at, permuted = _permuted(*kind, tasks, draws, seed)
        sums[at] += permuted
    if between_people:
        _recruit_again(sums, between_people, seed)
    seen = _by_level(counts.simulated_successes, successes, people, trials, fixed).sum(axis=0)
    observed, sizes, surplus = np.concatenate([seen[:, :, None], sums], axis=2).swapaxes(0, 1)
    ece = np.abs(surplus).sum(axis=0) / people.sum()
    null = np.sort(ece[1:])
    p_value = (1 + int(np.count_nonzero(null >= ece[0] - _TIE))) / (1 + draws)
    ceiling = float(null[-max(1, int(ALPHA * (draws + 1)))])
    with np.errstate(invalid="ignore"):
        return Calibration(float(ece[0]), float(null.mean()), p_value, ceiling, observed / sizes, surplus / sizes)


def spread_of_people(
    success: Array, tasks: Array, people: Array, successes: Array, trials: Array
) -> BetweenPeople | None:
    """One entry a human episode, then the simulator's counts by task. None unless someone did several tasks."""
    count = int(np.count_nonzero(np.bincount(people)))
    if not 1 < count < len(success):
        return None
    size = np.bincount(tasks)[tasks] + trials[tasks]
    pooled = (np.bincount(tasks, success)[tasks] + successes[tasks]) / size
    # Against the task's other episodes. A gap that all people share is the simulator's, and is no noise.
    residuals = (success - pooled) * size / (size - 1)
    residuals -= residuals.mean()
    totals = np.bincount(people, residuals)
    return BetweenPeople(float(totals @ totals) * count / (count - 1), float(residuals @ residuals), count)


def signed_gap(success: Array, predicted: Array, tasks: Array, people: Array, simulated: int) -> Difference:
    """Simulated minus human success. One entry a human episode; `predicted` is its task's simulated rate."""
    return mean_difference(predicted - success, tasks, people, min(len(success), simulated))


def _recruit_again(sums: Array, spread: BetweenPeople, seed: int) -> None:
    """Add to each draw the luck of who was recruited, most at the levels where outcomes can go either way."""
    normal, scale = _luck(spread.people, sums.shape[2], seed)
    luck = normal * np.sqrt(np.maximum(spread.by_person * scale - spread.by_episode, 0))
    successes, episodes = sums[:, 0], sums[:, 1]
    room = (successes + 0.5) * (episodes - successes + 0.5) * episodes / (episodes + 1) ** 2
    moved = np.clip(luck * room / room.sum(axis=0), -successes, episodes - successes)
    sums[:, 0] += moved
    sums[:, 2] -= moved


@lru_cache(maxsize=512)
def _luck(people: int, draws: int, seed: int) -> tuple[Array, Array]:
    """Normal draws, and how far a variance from so few people may be too small. Together they make Student's t."""
    rng = np.random.default_rng([seed, people])
    return rng.standard_normal(draws), (people - 1) / rng.chisquare(people - 1, draws)


def _by_level(simulated: Array, successes: Array, people: Array, trials: Array, fixed: Array) -> Array:
    """What each task adds to its level: human successes, human episodes, and the successes predicted beyond them."""
    table, human = np.zeros((len(simulated), LEVELS, 3)), successes - simulated
    level = np.where(fixed < 0, level_of(simulated, trials), fixed)
    table[np.arange(len(level)), level] = np.transpose([human, people, people * simulated / trials - human])
    return table


# A large study asks for the same few counts many thousands of times.
@lru_cache(maxsize=2048)
def _permuted(
    successes: int, people: int, trials: int, fixed: int, tasks: int, draws: int, seed: int
) -> tuple[slice, Array]:
    """The levels that so many tasks of these counts can fall in, and what they add to them in each draw."""
    splits = np.arange(max(0, successes - people), min(successes, trials) + 1)
    table = _by_level(splits, *(np.full(len(splits), value) for value in (successes, people, trials, fixed)))
    reached = np.flatnonzero(table[:, :, 1].any(axis=0))
    at = slice(reached[0], reached[-1] + 1)
    rng = np.random.default_rng([seed, successes, people, trials, fixed + 1, tasks])
    simulated = rng.hypergeometric(successes, people + trials - successes, trials, (tasks, draws))
    totals = table[:, at][simulated - splits[0]].sum(axis=0)
    return at, np.ascontiguousarray(np.moveaxis(totals, 0, 2), np.float32)
