"""The two sides of a comparison, and their episodes in the warehouse."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from simgap.errors import InputError
from simgap.figures import listed
from simgap.warehouse.connection import connect

_EPISODES = """
    SELECT episode_id, benchmark, agent, user_kind, simulator, participant_id, task_id, batch, status, success,
        task_differs, in_marts, is_synthetic, reward_trusted
    FROM core.episodes ORDER BY task_id, episode_id"""


class NothingToCompare(InputError):
    """The two sides have no user and tasks in common."""


class Side(NamedTuple):
    agent: str
    # None for the batches that the marts use.
    batch: str | None = None

    def __str__(self) -> str:
        return f"{self.agent}@{self.batch}" if self.batch else self.agent


class Question(NamedTuple):
    """`a` and `b` are `AGENT` or `AGENT@BATCH`. The others narrow it down."""

    a: str
    b: str
    benchmark: str | None = None
    simulator: str | None = None


class Stored(NamedTuple):
    """What a comparison reads of the warehouse."""

    episodes: pl.DataFrame
    batches: pl.DataFrame
    cost: pl.DataFrame
    quality: pl.DataFrame


def read_warehouse(path: Path) -> Stored:
    with connect(path) as db:
        queries = _EPISODES, "FROM core.batches", "FROM marts.cost", "FROM marts.data_quality WHERE NOT passed"
        return Stored(*(pl.DataFrame(db.sql(query).pl()) for query in queries))


def side_of(text: str, agents: Collection[str]) -> Side:
    """An agent's own name may hold an @, so the longest name that is known comes first."""
    text = text.strip()
    for agent in sorted(agents, key=len, reverse=True):
        if text == agent:
            return Side(agent)
        if text.startswith(f"{agent}@") and text != f"{agent}@":
            return Side(agent, text.removeprefix(f"{agent}@"))
    known = f"There are: {listed(sorted(agents), 12)}." if agents else "There are none yet."
    raise InputError(f"{text}: no agent of that name has episodes. {known} To simulate one of study.toml, add --run.")


def episodes_of(side: Side, episodes: pl.DataFrame) -> pl.DataFrame:
    theirs = episodes.filter(agent=side.agent)
    if side.batch is None:
        return theirs.filter("in_marts")
    if side.batch not in (batches := theirs["batch"].unique().sort().to_list()):
        others = f"only in {listed(batches[::-1], 12)}" if batches else "or in any other"
        raise NothingToCompare(
            f"{side}: {side.agent} has no episodes in batch {side.batch}, {others}. --run simulates them."
        )
    return theirs.filter(batch=side.batch)
