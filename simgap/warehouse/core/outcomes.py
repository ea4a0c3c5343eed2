"""What `core` holds of outcomes and goals, beyond each episode's own rows."""

import polars as pl

from simgap.episode import SCORED
from simgap.episode.frames import is_human
from simgap.errors import InputError
from simgap.warehouse.writing import Writer

# Enough for a simulator's pursuit of its goals to be known to within a few points.
MOST_GOALS = 1000


def refuse_shared_names(logged: pl.DataFrame, worked_out: pl.DataFrame) -> None:
    if both := sorted(set(logged["name"].unique()) & set(worked_out["name"].unique())):
        way_out = f'Give yours another name, with checked_against = "{both[0]}".'
        raise InputError(f"study.toml: outcomes.{both[0]}: the logs have an outcome of that name too. {way_out}")


def goal_words(writer: Writer, episodes: pl.DataFrame, tasks: pl.DataFrame) -> pl.DataFrame:
    """For a sample of the tasks that were made from chats: what each simulator said, and what the customer did."""
    used = episodes.filter("in_marts", pl.col("status").is_in(SCORED))
    simulated = used.filter(~is_human).select("episode_id", "benchmark", "task_id")
    goals = tasks.drop_nulls("chat_episode_id").join(simulated, on=["benchmark", "task_id"], how="semi")
    # Their ids are hashes, so the first are a random sample.
    goals = goals.sort("task_id").group_by("benchmark", maintain_order=True).head(MOST_GOALS)
    ours = simulated.join(goals, on=["benchmark", "task_id"], how="semi")["episode_id"]
    return writer.customers_words(pl.concat([ours, goals["chat_episode_id"].alias("episode_id")]).to_frame())
