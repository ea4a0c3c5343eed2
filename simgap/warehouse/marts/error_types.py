"""How often each kind of error is made, with each user and against people."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import GROUP, USER, Row, is_scored
from simgap.scoring.attribution.flags import ERROR_TYPES
from simgap.warehouse.marts.common import WHO
from simgap.warehouse.marts.contrast import AgainstPeople, contrasts
from simgap.warehouse.marts.step import mart
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, low, rate


class ErrorTypes(AgainstPeople, name="marts.error_types", grain=[*USER, *GROUP, "error_type"]):
    """One row per benchmark, agent, user, group and error type, over that user's own tasks. A simulator has a row for
    each group of people that it is compared with."""

    error_type: str = column("The flag in `core.episodes`. Flags may co-occur.", isin=ERROR_TYPES)
    episodes: int = count("Scored episodes; for `output_error`, those whose task requires outputs.", null=True)
    flagged: int = count("Episodes with the flag.", null=True)
    human_rate: float = rate("In a simulator's row: the group's rate on the tasks that both have.")
    rate: float = rate("Flagged ÷ episodes. Estimates it on tasks, and with people, like these.")
    ci_low: float = low("rate")
    ci_high: float = high("rate")


@mart(ErrorTypes)
def rows(current: pl.DataFrame, memberships: pl.DataFrame, tuned_on: TunedOn) -> Iterator[Row]:
    flags = current.filter(is_scored, ~pl.col("reward_trusted")).select(
        "episode_id", *WHO, *ERROR_TYPES[:-1], pl.when("requires_outputs").then("output_error")
    )
    for found in contrasts(flags, ERROR_TYPES, memberships, tuned_on):
        yield found.as_rates("flagged", "rate") | {"error_type": found.measure, "episodes": found.episodes}
