"""Episodes that share a name or a task id, and were not run alike. `marts.data_quality` warns of them."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from simgap._util.figures import listed
from simgap._util.jsontext import parse
from simgap.episode.frames import AGENT, SERIES, Row, each, is_human, is_scored

_UNSET = "unset"


class Mixture(NamedTuple):
    check_name: str
    # Whose episodes they are.
    key: Row
    episodes: pl.DataFrame
    detail: str


def mixed_settings(current: pl.DataFrame) -> Iterator[Mixture]:
    known = current.select(*SERIES, "agent_settings", "user_settings", "episode_id", "is_synthetic")
    for who, column in (("agent", "agent_settings"), ("simulator", "user_settings")):
        for key, theirs in each(known.drop_nulls([who, column]), "benchmark", who):
            counts = theirs[column].value_counts().sort(column).rows()
            if len(counts) < 2:
                continue
            runs = [(parse(text), count) for text, count in counts]
            names = sorted({name for settings, _ in runs for name in settings})
            differing = [name for name in names if any(one.get(name) != runs[0][0].get(name) for one, _ in runs)]
            kinds = [
                f"{count:,} with {', '.join(f'{name} {settings.get(name, _UNSET)}' for name in differing)}"
                for settings, count in runs
            ]
            detail = (
                f"episodes of the {who} {key[who]} that were run with different settings are pooled: {listed(kinds)}. "
                f"To keep them apart, ingest each file again with its own --{who}"
            )
            yield Mixture("mixed_settings", key, theirs, detail)


def mixed_task_versions(current: pl.DataFrame) -> Iterator[Mixture]:
    """Among the episodes that comparisons use. Those with another ground truth than the pack's are not."""
    columns = (*AGENT, "user_kind", "simulator", "task_id", "task_version", "episode_id", "is_synthetic")
    compared = (
        current.lazy().filter(is_scored, ~pl.col("task_differs")).select(columns).drop_nulls("task_version").collect()
    )
    compared = compared.filter(pl.col("task_version").n_unique().over("benchmark", "task_id") > 1)
    for agent, theirs in each(compared, *AGENT):
        people = theirs.filter(is_human).select("task_id", peoples="task_version").unique()
        for user, simulated in each(theirs.filter(~is_human), "user_kind", "simulator"):
            paired = simulated.join(people, on="task_id").filter(pl.col("task_version") != pl.col("peoples"))
            if paired.height:
                detail = (
                    f"people and this simulator were given different versions of {_tasks(paired)}, and are compared "
                    "on them all the same, so part of the gap may be the task's. Compare `instruction` in "
                    "core.episodes, or simulate on a pack with people's version"
                )
                yield Mixture("task_versions_differ", agent | user, paired.unique("episode_id"), detail)
    for key, theirs in each(compared, "benchmark"):
        detail = f"{key['benchmark']} has episodes on more than one version of {_tasks(theirs)}; see `task_version`"
        yield Mixture("several_task_versions", key | {"severity": "info"}, theirs, f"{detail} in core.episodes")


def _tasks(episodes: pl.DataFrame) -> str:
    ids = sorted(episodes["task_id"].unique(), key=lambda id_: (len(id_), id_))
    return f"task {ids[0]}" if len(ids) == 1 else f"{len(ids):,} tasks ({listed(ids)})"
