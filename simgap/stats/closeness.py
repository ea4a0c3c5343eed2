"""Whether one simulator is really closer to people than another."""

import numpy as np

from simgap.stats.intervals import UNSEEN, Array, Difference, mean_difference

Runs = tuple[Array, Array]


def closeness(success: Array, tasks: Array, people: Array, first: Runs, second: Runs) -> Difference:
    """The first's Brier score minus the second's: negative when the first is closer to people.

    One entry a human episode; `tasks` indexes each simulator's successes and trials. Unlike a difference of
    ECEs, this is a plain mean, so its interval holds. The noise that few trials add is taken out on both
    sides, or left equal where one side has a single trial, so neither gains from having more.
    """
    single = (np.minimum(first[1], second[1]) < 2)[tasks]
    losses = [_brier(success, successes[tasks], trials[tasks], single) for successes, trials in (first, second)]
    return mean_difference(losses[0] - losses[1], tasks, people, unseen=UNSEEN**2)


def _brier(success: Array, successes: Array, trials: Array, single: Array) -> Array:
    rate = successes / trials
    # Of a single trial, the expected square is the rate itself. Otherwise this is unbiased for the true rate's.
    square = np.where(single, rate, rate * (successes - 1) / np.maximum(trials - 1, 1))
    loss: Array = square - 2 * rate * success + success
    return loss
