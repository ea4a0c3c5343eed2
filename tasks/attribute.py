"""Attribute: explain the newly graded failures. Returns every episode, those of the last build included."""

import polars as pl

from schemas import core
from schemas.explanations import Labels
from simgap.attribution.flags import ERROR_TYPES
from simgap.episode import SCORED
from simgap.warehouse.frames import USER
from tasks.draft import Draft
from tasks.shards.attribution import attributed
from tasks.stage import stage


@stage
def attribute(draft: Draft, graded: pl.DataFrame) -> pl.DataFrame:
    failed = graded.filter(~pl.col("reward_trusted"), ~pl.coalesce("success", "state_match"))["episode_id"]
    findings = draft.derive("Attributing failures", attributed, failed.to_list(), core.Attributed)
    draft.workers.close()
    flagged = graded.join(findings, on="episode_id", how="left").with_columns(
        pl.when("success", ~pl.col("reward_trusted")).then(False).otherwise(name).alias(name) for name in ERROR_TYPES
    )
    episodes = _without_unjudged_tasks(draft.reuse.joined_with(flagged))
    labels = draft.store.execute("SELECT episode_id, labeller, source, note FROM labels ORDER BY 1, 2")
    draft.append(Labels, Labels.from_tuples(list(map(tuple, labels))).join(episodes, on="episode_id", how="semi"))
    return episodes


def _without_unjudged_tasks(episodes: pl.DataFrame) -> pl.DataFrame:
    """A task leaves the official rate whole. Keeping only the episodes that have a verdict would bias it."""
    unjudged = pl.col("unjudged").any().over(*USER, "batch", "task_id") & pl.col("status").is_in(SCORED)
    hidden = ("success", "lenient_success", "reward_agrees", *core.Attributed.types().keys() - {"episode_id"})
    return episodes.with_columns(*(pl.when(~unjudged).then(name).alias(name) for name in hidden), unjudged=unjudged)
