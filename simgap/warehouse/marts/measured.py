"""Each user's values of each outcome, ready for the marts that rest on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.episode.frames import USER, Row, each
from simgap.stats.checked_judge import FEWEST_LABELS, Checked, corrected
from simgap.stats.outcome_difference import is_rate
from simgap.study.settings import OutcomeSettings, Study
from simgap.warehouse.marts.step import shared

_COLUMNS = (*USER, "episode_id", "participant_id", "person", "task", "task_id", "started_at", "is_synthetic")


class Measured(NamedTuple):
    # The user, and `outcome`.
    key: Row
    settings: OutcomeSettings
    # With `value`, which is null for those that lack it.
    episodes: pl.DataFrame
    # Of those that have it, in their order.
    checked: Checked | None
    labels: int | None
    # Why a check that the study asks for was not made.
    unchecked_because: str | None

    @property
    def source(self) -> str:
        return self.settings.source or "log"


@shared
def measured(current: pl.DataFrame, outcome_values: pl.DataFrame, study: Study) -> Iterator[Measured]:
    """A study's own outcome has a row even before it is worked out. A log's has one where anybody has it."""
    values = {key["name"]: part.select("episode_id", "value") for key, part in each(outcome_values, "name")}
    none = outcome_values.clear().select("episode_id", "value")
    names = sorted({*values, *(name for name, one in study.outcomes.items() if one.source)})
    for user, theirs in each(current.select(_COLUMNS), *USER) if names else ():
        for name in names:
            settings = study.outcome(name)
            episodes = theirs.join(values.get(name, none), on="episode_id", how="left", maintain_order="left")
            if settings.source or episodes["value"].count():
                is_checked = settings.checked_against and user["user_kind"] == "human"
                labels = values.get(settings.checked_against or "", none) if is_checked else None
                yield Measured(user | {"outcome": name}, settings, episodes, *_check(episodes, labels, settings))


def _check(
    episodes: pl.DataFrame, labels: pl.DataFrame | None, settings: OutcomeSettings
) -> tuple[Checked | None, int | None, str | None]:
    if labels is None:
        return None, None, None
    both = episodes.drop_nulls("value").join(labels, on="episode_id", how="left", maintain_order="left")
    given = both["value_right"].to_numpy()
    count, name = int(np.count_nonzero(~np.isnan(given))), settings.checked_against
    if count and is_rate(both["value"].to_numpy()) != is_rate(given[~np.isnan(given)]):
        return None, count, f"only one of it and {name} is yes or no"
    found = corrected(both["value"].to_numpy(), given, both["person"].to_numpy()) if count else None
    return (
        found,
        count,
        None if found else f"it needs {FEWEST_LABELS} chats that have {name} too, and there are {count}",
    )
