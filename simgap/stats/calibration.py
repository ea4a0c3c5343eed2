"""How well a simulator's success on a task predicts people's (arXiv 2601.17087), and how much is noise."""

from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from simgap.stats.intervals import ALPHA, Array, Difference, Estimate, mean_difference
from simgap.stats.trials import Trials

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


class Regress(NamedTuple):
    """By task: how a perfect simulator's true rate differs from the one that it showed."""

    mean: Array
    variance: Array
    # The part of its distance from the overall rate that is luck.
    luck: Array


class LevelTest(NamedTuple):
    """One level, beside what a perfect simulator would leave there."""

    expected_human_rate: Estimate
    # Simulated − human success, less its mean under a perfect simulator.
    excess_gap: float
    p_value: float


class Draws(NamedTuple):
    """By level and draw, the observed one first."""

    successes: Array
    episodes: Array
    # The successes that the simulator foretold beyond people's.
    surplus: Array

    def per_episode(self, counts: Array) -> Array:
        """NaN where the level is empty."""
        return np.asarray(counts / np.where(self.episodes > 0, self.episodes, np.nan))

    def ece(self, from_floor: bool = False) -> Array:
        """With `from_floor`, each level's gap is measured from its mean over the draws."""
        surplus = self.surplus - self.surplus[:, 1:].mean(axis=1, keepdims=True) if from_floor else self.surplus
        return np.asarray(np.abs(surplus).sum(axis=0) / self.episodes[:, 0].sum())


class Calibration(NamedTuple):
    ece: float
    floor: float
    p_value: float
    # The ECE that a perfect simulator stays within 95% of the time.
    ceiling: float
    # By level and draw, the observed one first. NaN where the level is empty.
    human_rates: Array
    # The rest have an entry for each way of drawing, and a test must hold under all. Gaps are laid out as above.
    gaps: list[Array]
    # By draw: ECE from the floor.
    beyond: list[Array]

    @property
    def beyond_floor(self) -> float:
        return float(self.beyond[0][0])

    def p_beyond(self, margin: float) -> float:
        """For the hypothesis that the true ECE is within the margin. Noise adds no more to that than to none."""
        return max(_share_from(draws[0] - margin, draws[1:]) for draws in self.beyond)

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
        rates = self.human_rates[level, 1:]
        filled = ~np.isnan(rates)
        if not len(rates := np.sort(rates[filled])):
            return None
        tail, gap = int(len(rates) * ALPHA / 2), self.gaps[0][level, 0]
        ways = [gaps[level, 1:][filled] for gaps in self.gaps]
        # Between two ways of drawing lie others, so it must be beyond all of them on the same side.
        p_value = min(max(_share_from(sign * gap, sign * gaps) for gaps in ways) for sign in (1, -1))
        expected = Estimate(float(rates.sum()) / len(rates), float(rates[tail]), float(rates[-1 - tail]))
        return LevelTest(expected, float(gap - ways[0].sum() / len(rates)), min(1.0, 2 * p_value))


def _share_from(value: float, draws: Array) -> float:
    return (1 + int(np.count_nonzero(draws >= value - _TIE))) / (1 + len(draws))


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
    regress: Regress | None = None,
    is_shifted: bool = False,
) -> Calibration:
    """ECE, beside what a perfect simulator would score on the same counts.

    If simulator and people are alike, a task's episodes are exchangeable, so each draw permutes the
    task's successes between the two sides. Levels are recomputed too, unless they are
    given: then they must come from other episodes than these. A permutation keeps the same people, so with
    `between_people` each draw also moves their success by as much as recruiting others would.
    With `regress`, the tests must also hold where the simulator's rates are by that much less sure than they look.
    That cannot excuse ECE as a whole where the overall gap `is_shifted` beyond noise, since ECE is never less.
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
    ways = [Draws(*np.concatenate([seen[:, :, None], sums], axis=2).swapaxes(0, 1))]
    if regress and regress.luck.any():
        ours = level_of(counts.simulated_successes, trials) if levels is None else levels
        ways.append(_fallen_back(ways[0], people, ours, regress))
    eces = [way.ece() for way in ways[: 1 if is_shifted else None]]
    return Calibration(
        ece=float(eces[0][0]),
        floor=float(eces[0][1:].mean()),
        p_value=max(_share_from(ece[0], ece[1:]) for ece in eces),
        ceiling=max(float(np.sort(ece[1:])[-max(1, int(ALPHA * (draws + 1)))]) for ece in eces),
        human_rates=ways[0].per_episode(ways[0].successes),
        gaps=[way.per_episode(way.surplus) for way in ways],
        beyond=[way.ece(from_floor=True) for way in ways],
    )


def regress_of(simulated: Trials, beyond: Array | None = None) -> Regress:
    """By empirical Bayes. A rate that is shrunk by this is fair, however its task was picked.

    With `beyond`, only what the trials lack of being worth that many.
    """
    rate, worth = simulated.rate[simulated.has], np.maximum(simulated.worth, 1)
    mean, noisy = float(rate.mean()), float((1 / worth[simulated.has]).mean())
    # The rates vary by all of the variance between tasks, and by a part of the rest. Single trials do not tell the two
    # apart, and about half is usual.
    whole = mean * (1 - mean)
    between = max(0.0, (float(rate.var()) - noisy * whole) / (1 - noisy)) if noisy < 0.9 else whole / 2

    def shrink(trials: Array) -> Array:
        return np.asarray((whole - between) / np.maximum(whole - between + between * trials, 1e-12)).clip(0, 1)

    share = shrink(worth) - (0 if beyond is None else shrink(np.maximum(beyond, worth)))
    return Regress((mean - simulated.rate) * share, between * share, share)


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


def _fallen_back(draws: Draws, people: Array, levels: Array, regress: Regress) -> Draws:
    terms = people * regress.mean, people**2 * regress.variance, people * regress.luck
    mean, variance, luck = (np.bincount(levels, term, LEVELS)[:, None] for term in terms)
    # How trials depend on each other is not known, and some ways move all of a level's tasks together.
    moved = mean + _normal(draws.surplus.shape[1]) * np.sqrt(variance + luck**2)
    moved *= draws.episodes / np.maximum(draws.episodes[:, :1], 1)
    moved[:, 0] = 0
    moved = np.clip(moved, -draws.successes, draws.episodes - draws.successes)
    return Draws(draws.successes + moved, draws.episodes, draws.surplus - moved)


@cache
def _normal(draws: int) -> Array:
    return np.random.default_rng(draws).standard_normal((LEVELS, draws))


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
    # By how many tasks fell each way, since a row for each task in each draw would take gigabytes.
    ways = (simulated - splits[0]) * draws + np.arange(draws)
    totals = np.tensordot(
        np.bincount(ways.ravel(), minlength=len(splits) * draws).reshape(-1, draws).T, table[:, at], 1
    )
    return at, np.ascontiguousarray(np.moveaxis(totals, 0, 2), np.float32)
