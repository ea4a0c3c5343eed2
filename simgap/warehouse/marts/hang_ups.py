"""Simulators that hang up at once. They pass the tasks that doing nothing passes, so their rate may fit by accident."""

import polars as pl

from simgap.episode.frames import AGENT, SERIES, is_human, is_scored
from simgap.warehouse.marts.step import shared

# How much more often than people, as a share of episodes; and how often, where there are no people.
BEYOND_PEOPLE, WITHOUT_PEOPLE = 0.25, 0.5
HANGS_UP = "end with the user's first or second message, before anything is done"

# By benchmark, agent and simulator: the episodes in which it did.
HangUps = dict[tuple[str, ...], pl.DataFrame]


@shared
def hang_ups(current: pl.DataFrame) -> HangUps:
    hung_up = pl.col("hung_up").fill_null(False)
    most = (hung_up.filter(is_human).mean().over(AGENT) + BEYOND_PEOPLE).fill_null(WITHOUT_PEOPLE)
    found = current.filter(is_scored).filter(~is_human, hung_up, hung_up.mean().over(SERIES) > most)
    return found.select(*SERIES, "episode_id", "is_synthetic").partition_by(SERIES, as_dict=True)
