"""Grade: a verdict for every episode that the last build did not already have."""

import sqlite3
from collections.abc import Mapping

import polars as pl

from schemas import core
from simgap.core.grading import graded, uncounted_players
from simgap.core.shards import Shards
from simgap.environment.pack import Pack
from simgap.warehouse.writing import Writer
from tasks.stage import stage


@stage
def grade(
    episode_ids: pl.Series, store: sqlite3.Connection, packs: Mapping[str, Pack], shards: Shards, writer: Writer
) -> pl.DataFrame:
    """Writes their transcripts, calls and features, and returns their verdicts."""
    made = shards.each("Grading", graded, episode_ids, core.TYPES)
    verdicts = writer.append_shards(made, core.CONTRACTS, returning=core.Graded)
    writer.append(core.Players, core.Players.from_rows(uncounted_players(store, packs)))
    return verdicts
