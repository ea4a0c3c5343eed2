"""The ways in which real runs are not independent trials, and made-up runs that have them. Shared with the tests."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.frames import outcomes
from simgap.stats.trials import Outcomes


class Mess(NamedTuple):
    """The defaults are the tidy world."""

    tasks: int = 115
    # The Beta distribution of tasks' success rates.
    shape: tuple[float, float] = (0.54, 0.35)
    # The chance that a trial is a copy of its batch's first; and whether the transcripts show that.
    copies: float = 0.0
    copies_show: bool = True
    # Between a task's trials in one batch, none of them a copy.
    correlation: float = 0.0
    # In logits: a shift that all of a batch's tasks share.
    night_sd: float = 0.0
    # The shares of the new side's failures, and of its passes, that end in an error instead.
    errors: tuple[float, float] = (0.0, 0.0)
    # The share of the baseline's episodes that an outage took.
    outage: float = 0.0
    # The batches that a baseline has stored, and that a simulator has.
    stored: int = 4
    nights: int = 1

    def rates(self, rng):
        return rng.beta(*self.shape, self.tasks).clip(1e-6, 1 - 1e-6)

    def play(self, rng, rates, trials, batches=1, errors=None):
        """In the order of batch, trial and task."""
        size = (batches, trials, len(rates))
        chance = expit(logit(rates) + rng.normal(0, self.night_sd, (batches, 1, 1))).clip(1e-9, 1 - 1e-9)
        if self.correlation:
            chance = rng.beta(*(np.array([chance, 1 - chance]) * (1 / self.correlation - 1)))
        success, conversation = rng.random(size) < chance, np.arange(np.prod(size)).reshape(size)
        is_copy = rng.random(size) < self.copies
        success = np.where(is_copy, success[:, :1], success)
        conversation = np.where(is_copy & self.copies_show, conversation[:, :1], conversation)
        erred = rng.random(size) < np.take(self.errors if errors is None else errors, success.astype(int))
        batch, _, task = np.indices(size)
        columns = np.where(erred, np.nan, success), task, erred, conversation, batch, np.full(size, -1)
        return Outcomes(*(column.ravel() for column in columns))


MESSES = {
    "Tidy": Mess(),
    "24 tasks": Mess(tasks=24),
    "The agent passes 95%": Mess(shape=(9.5, 0.5)),
    "A task's trials are one conversation": Mess(copies=1),
    "The same, in other words": Mess(copies=1, copies_show=False),
    "In other words, with one stored batch": Mess(copies=1, copies_show=False, stored=1),
    "Half of the trials are copies": Mess(copies=0.5),
    "Trials correlate at 0.07": Mess(correlation=0.07),
    "Trials correlate at 0.25": Mess(correlation=0.25),
    "The same, with one stored batch": Mess(correlation=0.25, stored=1),
    "The same, on 24 tasks": Mess(tasks=24, correlation=0.25, stored=1),
    "The provider drifts by 2 points a night": Mess(night_sd=0.18, stored=20, nights=20),
    "Outages take 3% of all episodes": Mess(errors=(0.03, 0.03), outage=0.03),
    "Half of the failures time out": Mess(errors=(0.5, 0)),
    "The same, and an outage took a fifth of the baseline": Mess(errors=(0.5, 0), outage=0.2),
}


def moved(rng, rates, by, wobble=0.0):
    """Rates whose mean is exactly `by` higher, after each task has moved by so many logits either way."""
    noisy, target = logit(rates) + rng.normal(0, wobble, len(rates)), min(rates.mean() + by, 1 - 1e-6)
    return expit(noisy + brentq(lambda shift: expit(noisy + shift).mean() - target, -30, 30)).clip(1e-9, 1 - 1e-9)


def night(number):
    return str(date(2026, 1, 1) + timedelta(int(number)))


def as_frame(played, simulator="s", nightly=False, **columns):
    """For `benchmarks.frames.sources_of`."""
    names = [night(number) if nightly else "main" for number in range(played.batch.max() + 1)]
    frame = outcomes(
        played.success > 0,
        played.task,
        simulator=simulator,
        trial=np.arange(len(played.task)) // (played.task.max() + 1),
        batch=pl.Series(names).gather(played.batch),
        erred=played.erred,
        conversation_hash=played.conversation,
        **columns,
    )
    return frame.with_columns(success=pl.when(~pl.col("erred")).then("success"))


def arriving(person, days=None):
    """When each episode was stored: a second after the last person's, and on these days."""
    seconds = person + 86_400 * (0 if days is None else days)
    return pl.Series(np.datetime64(datetime(2026, 1, 1), "us") + seconds.astype("timedelta64[s]"))
