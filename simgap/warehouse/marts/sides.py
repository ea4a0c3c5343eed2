"""An agent's episodes with one user as arrays, and the batches that may be pooled because nothing changed."""

import numpy as np
import polars as pl

from simgap.episode.frames import SERIES, each, is_human, is_scored
from simgap.stats.drift import FOR_A_BASELINE, FOR_A_VERDICT, Drift, drift_of, unchanged_around
from simgap.stats.looks import Looks
from simgap.stats.trials import Outcomes
from simgap.study.cells import night_named
from simgap.warehouse.marts.step import shared

# What `outcomes_of` and `unchanged_batches` need of an episode, besides `task` and `person`.
OUTCOME = ("episode_id", "user_kind", "batch", "status", "success", "erred", "conversation_hash")
SET_UP = ("agent_version", "user_version", "agent_settings", "user_settings", "files_version")

# Enough batches to show how far they drift.
RECENT = 30

is_lost = pl.col("status").is_in(["error", "abandoned"])
# It has a verdict or lost its chance of one, on the pack's version of its task.
was_tried = (is_scored | is_lost) & ~pl.col("task_differs") & (pl.col("task_id") != "")


def outcomes_of(episodes: pl.DataFrame, batches: list[str] | None = None) -> Outcomes:
    """`batches` are in the order of time. Without them, all count as one."""
    # Two people may well say the same.
    words = pl.when(is_human).then("episode_id").otherwise(pl.coalesce("conversation_hash", "episode_id"))
    columns = episodes.select(
        pl.col("success").cast(pl.Float64).fill_null(np.nan),
        "task",
        pl.col("erred") | is_lost,
        # 36 bits, which leaves room to multiply by the number of tasks.
        (words.hash() // 2**28).cast(pl.Int64).alias("conversation"),
        pl.col("batch").replace_strict(batches, range(len(batches))) if batches else pl.col("task").alias("batch") * 0,
        pl.when(is_human).then("person").otherwise(-1),
    )
    return Outcomes(*(column.to_numpy() for column in columns))


def unchanged_batches(episodes: pl.DataFrame, batches: pl.DataFrame, anchor: str, on_trust: bool = False) -> list[str]:
    """Those of one series that ran as `anchor` did and score as it does, itself included, in the order of time.

    By default they are a gate's baseline, and nothing is pooled where a change could not be seen. With `on_trust`,
    such a night is pooled with other nights, and batches are parted only on strong evidence.
    """
    set_ups = episodes.filter(is_scored).select("batch", *SET_UP)
    set_ups = set_ups.with_columns(pl.col("files_version").max().over("batch")).unique()
    of_batch = {batch: set(rows) for batch, rows in set_ups.rows_by_key("batch").items()}
    ours = of_batch.get(anchor, set())
    is_known = bool(ours) and all(agent and user for agent, user, *_ in ours)
    if not (is_known or (on_trust and night_named(anchor))):
        return [anchor]
    # A batch that a gate tested was a proposal, and may hold a change that its settings do not show.
    ordinary = ~pl.col("scratch") & (pl.col("designs") == 0)
    names = [
        name
        for name in batches.filter(ordinary | (pl.col("batch") == anchor)).sort("sequence")["batch"]
        if name == anchor or (of_batch.get(name) == ours and (is_known or night_named(name)))
    ]
    if len(names) == 1:
        return names
    outcomes = outcomes_of(episodes.filter(pl.col("batch").is_in(names)), names)
    trials = outcomes.by_batch(int(outcomes.task.max()) + 1, len(names))
    return names[unchanged_around(trials, names.index(anchor), FOR_A_VERDICT if on_trust else FOR_A_BASELINE)]


def drift_around(episodes: pl.DataFrame, batches: pl.DataFrame, anchor: str) -> Drift:
    """How much the unchanged batches of one series differ, among those nearest to `anchor`."""
    away = (pl.col("sequence") - pl.col("sequence").filter(batch=anchor).first()).abs()
    batches = batches.filter(away < RECENT)
    episodes = episodes.filter(pl.col("batch").is_in(batches["batch"].implode()))
    if len(names := unchanged_batches(episodes, batches, anchor, on_trust=True)) == 1:
        return Drift()
    outcomes = outcomes_of(episodes.filter(pl.col("batch").is_in(names)), names)
    return drift_of(outcomes.by_batch(int(outcomes.task.max()) + 1, len(names)))


@shared
def drifts(episodes: pl.DataFrame, batches: pl.DataFrame) -> dict[tuple[str, ...], Drift]:
    """By benchmark, agent and simulator, for the batch that the marts use."""
    batches = batches.filter(pl.len().over(SERIES) > 2, pl.col("in_marts").sum().over(SERIES) == 1)
    away = pl.col("sequence") - pl.col("sequence").filter("in_marts").first().over(SERIES)
    near, found = batches.filter(away.abs() < RECENT), {}
    if near.is_empty():
        return {}
    tried = episodes.lazy().filter(was_tried).select(*SERIES, "task_id", *OUTCOME, *SET_UP)
    tried = tried.join(near.lazy(), on=[*SERIES, "batch"], how="semi")
    for series, theirs in each(tried.collect(), *SERIES):
        own, numbers = near.filter(**series), pl.col("task_id").rank("dense").cast(pl.Int64)
        anchor = own.filter("in_marts")["batch"].item()
        found[*series.values(),] = drift_around(theirs.with_columns(task=numbers, person=-1), own, anchor)
    return found


def looks_of(*sides: pl.DataFrame) -> Looks:
    """From each side's rows of `core.batches`: when a comparison may have stopped."""
    rows = [row for side in sides for row in side.to_dicts() if row["looks"]]
    if stopped := max(rows, key=lambda row: row["designs"], default=None):
        return Looks(tuple(stopped["looks"]), stopped["tried"], max(1, stopped["designs"]))
    return Looks()


def unreached(*sides: pl.DataFrame) -> set[str]:
    """From the same: the tasks that a run has yet to come to. It takes them in random order."""
    return {task_id for side in sides for tasks in side["unreached_tasks"].to_list() for task_id in tasks or ()}


def user_versions(episodes: pl.DataFrame) -> set[str]:
    return set(episodes.select(pl.col("user_version").filter(is_scored).unique().drop_nulls()).to_series())


def are_other_simulators(first: set[str], second: set[str]) -> bool:
    """From two sides' `user_versions`: they are known to have met different ones."""
    return bool(first and second) and first.isdisjoint(second)
