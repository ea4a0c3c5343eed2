"""Every conversation whose behaviour can be measured, whether or not it has a verdict."""

import polars as pl

from simgap.episode import SCORED
from simgap.episode.frames import AGENT, USER
from simgap.episode.survey import QUESTIONS
from simgap.scoring.behaviour.writing import STYLE
from simgap.warehouse.marts.common import WHO
from simgap.warehouse.marts.sides import OUTCOME
from simgap.warehouse.marts.step import shared

# Chats without a task are dealt into so many sets at most, each of which then stands for a task that both sides did.
SETS = 30
_COLUMNS = tuple(dict.fromkeys((*WHO, *OUTCOME, "task_id", "trial", "cohort", "tool_calls")))


@shared
def conversations(current: pl.DataFrame, tasks: pl.DataFrame) -> pl.DataFrame:
    """Those that ran to an end. A chat that a task was made from has that task's id, and keeps its own as `own_task`.

    Where those tasks are a pack of another name, their benchmark's chats stand under that name too.
    """
    ended = current.filter(pl.col("status").is_in(SCORED)).select(*_COLUMNS, own_task="task_id")
    made = tasks.drop_nulls("chat_episode_id").select(pack="benchmark", made="task_id", episode_id="chat_episode_id")
    if made.is_empty():
        return ended
    sources = made.join(ended, on="episode_id").select("pack", "benchmark").unique()
    elsewhere = ended.filter(user_kind="human").join(
        sources.filter(pl.col("pack") != pl.col("benchmark")), on="benchmark"
    )
    ended = pl.concat([ended, elsewhere.with_columns(benchmark="pack").drop("pack")])
    ended = ended.join(made.rename({"pack": "benchmark"}), on=["benchmark", "episode_id"], how="left")
    ended = (
        ended.with_columns(task_id=pl.coalesce("made", "task_id"))
        .drop("made")
        .sort("task_id", "episode_id", "benchmark")
    )
    return ended.with_columns(task=pl.col("task_id").rank("dense").cast(pl.Int64))


@shared
def described(conversations: pl.DataFrame, writing: pl.DataFrame, surveys: pl.DataFrame) -> pl.DataFrame:
    """With their statistics of style, and each survey answer as its option."""
    options = [
        {given: question.option(given) for given in surveys.filter(question_id=name)["answer"].drop_nulls().unique()}
        for name, question in QUESTIONS.items()
    ]
    answer = pl.col("answer")
    answers = surveys.group_by("episode_id").agg(
        answer.filter(question_id=name).first().replace_strict(known, default=None, return_dtype=pl.String).alias(name)
        for name, known in zip(QUESTIONS, options, strict=True)
    )
    has_none = pl.col("task_id") == ""
    count = has_none.sum().over(USER)
    sets = count.filter(count > 0).min().over(AGENT).fill_null(1).clip(upper_bound=SETS)
    dealt = pl.col("task").max() + 1 + has_none.cum_sum().over(USER).cast(pl.Int64) % sets.cast(pl.Int64)
    episodes = conversations.with_columns(task=pl.when(has_none).then(dealt).otherwise("task"))
    style = writing.with_columns(pl.col("turns") + pl.col("suggested_turns"))
    for more in (style.select("episode_id", *sorted(set(STYLE.values()) - {"tool_calls"})), answers):
        episodes = episodes.join(more, on="episode_id", how="left", maintain_order="left")
    return episodes
