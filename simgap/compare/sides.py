"""The two sides of a comparison, and their episodes in the warehouse."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from simgap._util.figures import listed
from simgap.environment.packs import packs_in
from simgap.environment.suites import RETIRED
from simgap.episode.frames import SERIES, USER, each, is_human, is_outdated
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.store.simulated import count_stored_since
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect, quoted
from simgap.warehouse.marts.sides import OUTCOME, SET_UP, unchanged_batches, was_tried

COLUMNS = list(
    dict.fromkeys(
        (
            *USER,
            *OUTCOME,
            *SET_UP,
            "participant_id",
            "task_id",
            "task_differs",
            "is_synthetic",
            "reward_trusted",
            "suite_version",
            "earlier_version",
        )
    )
)


class NothingToCompare(InputError):
    """The two sides have no user and tasks in common."""


class Side(NamedTuple):
    agent: str
    # None for the batches that the marts use, or for B its newest.
    batch: str | None = None

    def __str__(self) -> str:
        return f"{self.agent}@{self.batch}" if self.batch else self.agent


class Question(NamedTuple):
    """`a` and `b` are `AGENT` or `AGENT@BATCH`. The next two narrow it down."""

    a: str
    b: str
    benchmark: str | None = None
    simulator: str | None = None
    # In place of the study's.
    margin: float | None = None
    # It is enough to know whether B may be released.
    is_gate: bool = False


class Stored(NamedTuple):
    """What a comparison reads of the warehouse."""

    episodes: pl.DataFrame
    batches: pl.DataFrame
    # The benchmark and id of each task that must pass.
    must_pass: pl.DataFrame
    cost: pl.DataFrame
    quality: pl.DataFrame


def read_sides(path: Path, asked: Question) -> tuple[Side, Side]:
    with connect(path) as db:
        agents = [agent for (agent,) in db.execute("SELECT DISTINCT agent FROM core.episodes").fetchall()]
    return side_of(asked.a, agents), side_of(asked.b, agents)


def read_warehouse(path: Path, *sides: Side) -> Stored:
    theirs = f"agent IN ({', '.join(quoted(side.agent) for side in sides)})"
    queries = (
        f"""SELECT {", ".join(COLUMNS)}, stored_at, unjudged, origin, trial, in_marts,
            episode_id IN (SELECT episode_id FROM core.policy_violations) AS breaks_policy
        FROM core.episodes WHERE {theirs} AND forked_from IS NULL""",
        f"FROM core.batches WHERE {theirs}",
        "SELECT benchmark, task_id FROM core.tasks WHERE must_pass",
        f"FROM marts.cost WHERE {theirs} AND episodes NOT NULL",
        "FROM marts.data_quality WHERE NOT passed",
    )
    with connect(path) as db:
        try:
            return Stored(*(pl.DataFrame(db.sql(query).pl()) for query in queries))
        except duckdb.BinderException:
            raise InputError(f"{path} is from an earlier simgap. Run `simgap build`.") from None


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


def refuse_stale(workspace: Workspace, *sides: Side) -> None:
    """A gate that read an old warehouse would judge the agent as it was."""
    with connect(workspace.warehouse) as db, open_store(workspace) as store:
        built_at = db.execute("SELECT built_at FROM core.build").fetchall()[0][0].isoformat(timespec="microseconds")
        if count := count_stored_since(store, built_at, [side.agent for side in sides]):
            raise InputError(f"{count:,} episodes of these agents are newer than the results. Run `simgap build`.")
        built = dict(db.execute("SELECT DISTINCT benchmark, suite_version FROM core.tasks").fetchall())
    if changed := [name for name, pack in packs_in(workspace).items() if built.get(name, pack.suite) != pack.suite]:
        raise InputError(f"{changed[0]} has changed since the results were built. Run `simgap run`, or add --run.")


def newest_of(side: Side, stored: Stored) -> pl.DataFrame:
    """B is judged by its newest batch, however badly that went, and not by the last one that was fit to lead."""
    if side.batch:
        return episodes_of(side, stored.episodes)
    batches = stored.batches.filter(~pl.col("scratch"), agent=side.agent)
    newest = batches.filter(pl.col("sequence") == pl.col("sequence").max().over(SERIES))
    theirs = stored.episodes.filter(agent=side.agent)
    return pl.concat([theirs.filter(is_human), theirs.join(newest, on=[*SERIES, "batch"], how="semi")])


def episodes_of(side: Side, episodes: pl.DataFrame) -> pl.DataFrame:
    theirs = episodes.filter(agent=side.agent)
    if side.batch is None:
        # With those on an earlier version of the suite, which the other side may share.
        return theirs.filter(pl.col("in_marts").any().over(*SERIES, "batch"))
    if side.batch not in (batches := theirs["batch"].unique().sort().to_list()):
        others = f"only in {listed(batches[::-1], 12)}" if batches else "or in any other"
        raise NothingToCompare(f"{side}: {side.agent} has no episodes in batch {side.batch}, {others}.")
    return theirs.filter(batch=side.batch)


def with_unchanged(baseline: pl.DataFrame, stored: Stored, new: pl.DataFrame) -> pl.DataFrame:
    """With every other stored trial of the same agent and simulator, but none of the `new` side's."""
    keys, parts = [*SERIES, "batch"], [baseline.filter(is_human)]
    others = stored.batches.join(new.select(keys).unique(), on=keys, how="anti")
    for series, own in each(baseline.filter(~is_human), *SERIES):
        anchors, batches = own["batch"].unique().to_list(), others.filter(**series)
        if len(anchors) == 1 and anchors[0] in batches["batch"] and batches.height > 1:
            theirs = stored.episodes.filter(**series)
            names = unchanged_batches(numbered(theirs.filter(was_tried)), batches, anchors[0])
            own = theirs.filter(pl.col("batch").is_in(names))
        parts.append(own)
    return pl.concat(parts)


def on_shared_versions(both: pl.DataFrame) -> pl.DataFrame:
    """One version of each task counts: the latest that both sides ran. None of a retired task does."""
    if both["earlier_version"].null_count() == both.height:
        return both
    task, version = ("benchmark", "simulator", "task_id"), pl.col("earlier_version").fill_null("")
    is_shared = (pl.col("is_b").n_unique().over(*task, "earlier_version") == 2) & ~version.str.starts_with(RETIRED)
    marked = both.with_columns(is_shared=is_shared)
    best = version.filter("is_shared").sort_by(
        ~is_outdated.filter("is_shared"), pl.col("stored_at").filter("is_shared")
    )
    chosen = best.last().over(task).fill_null("")
    differs = (version != chosen) | (pl.col("task_differs") & ~is_outdated)
    return marked.with_columns(task_differs=differs).drop("is_shared")


def numbered(episodes: pl.DataFrame) -> pl.DataFrame:
    """With the numbers of their tasks and people. A transcript with no participant id is a person of its own."""
    return episodes.with_columns(
        task=pl.col("task_id").rank("dense").cast(pl.Int64),
        person=pl.when(is_human).then(pl.coalesce("participant_id", "episode_id")).rank("dense").cast(pl.Int64),
    )
