"""What stands beside a comparison's difference: each side's usage, the tasks to read, and reasons for doubt."""

from collections.abc import Iterator

import polars as pl

from simgap._util.figures import listed
from simgap.compare.answer import MovedTask, MustPass, Usage
from simgap.episode.frames import SERIES, Row, is_human, is_outdated, is_scored
from simgap.report.findings.sentences import UNRELIABLE
from simgap.stats.intervals import Array
from simgap.warehouse.marts.sides import is_lost

is_b, erred, success, episode = pl.col("is_b"), pl.col("erred") | is_lost, pl.col("success"), pl.col("episode_id")


def usage(episodes: pl.DataFrame, cost: pl.DataFrame) -> Usage:
    calls = _spent_on(episodes, cost).filter(role="agent")
    errors, violations = episodes.select(
        erred.sum(), pl.col("breaks_policy").filter(is_scored, ~pl.col("reward_trusted")).mean()
    ).row(0)
    seconds, answered = (calls["mean_latency"] * calls["calls"]).sum(), calls["calls"].sum()
    return Usage(
        batches=episodes["batch"].unique().sort().to_list(),
        episodes=episodes.height,
        errors=errors,
        cost=_an_episode(calls),
        latency=float(seconds) / float(answered) if answered else None,
        violations=violations,
    )


def cost_of(episodes: pl.DataFrame, cost: pl.DataFrame) -> float | None:
    """Dollars for one more such episode, the simulator's included."""
    return _an_episode(_spent_on(episodes, cost))


def _spent_on(episodes: pl.DataFrame, cost: pl.DataFrame) -> pl.DataFrame:
    keys = [*SERIES, "batch"]
    return cost.join(episodes.select(keys).unique(), on=keys, how="semi")


def _an_episode(spent: pl.DataFrame) -> float | None:
    episodes = spent.filter(role="agent")["episodes"].sum()
    return float(spent["cost"].sum()) / float(episodes) if episodes and not spent["cost"].null_count() else None


def moved(episodes: pl.DataFrame, tasks: Array, rose: bool) -> list[MovedTask]:
    """The widest change first."""
    passed = success.fill_null(False) & ~erred

    def example(side: pl.Expr, passes: bool) -> pl.Expr:
        return episode.filter(side).sort_by((passed != passes).filter(side), episode.filter(side)).first()

    found = (
        episodes.filter(pl.col("task").is_in(tasks.tolist()))
        .group_by("task_id")
        .agg(
            a_success_rate=success.filter(~is_b).mean().fill_null(0),
            b_success_rate=passed.filter(is_b).mean(),
            a_episode_id=example(~is_b, not rose),
            b_episode_id=example(is_b, rose),
            b_errors=erred.filter(is_b).sum(),
        )
    )
    size = (pl.col("b_success_rate") - pl.col("a_success_rate")).abs().round(9)
    return [MovedTask(**row) for row in found.sort(-size, pl.col("task_id").str.len_chars(), "task_id").to_dicts()]


def must_pass(new: pl.DataFrame, tasks: pl.DataFrame) -> list[MustPass]:
    """Those of B's benchmarks that it has not passed every time."""
    # A person may fail a task by their own doing, and no run can play it again.
    new = new.filter(~is_human | is_human.all(), ~is_outdated)
    due = tasks.join(new.select("benchmark").unique(), on="benchmark")
    found = due.join(new, on=["benchmark", "task_id"], how="left").group_by("benchmark", "task_id")
    rows = found.agg(failed=episode.filter(~success).min(), erred=episode.filter("erred").min(), passed=success.any())
    return [
        MustPass(benchmark, task_id, "failed" if failed else "erred" if error else "missing", failed or error)
        for benchmark, task_id, failed, error, passed in rows.sort("benchmark", "task_id").rows()
        if failed or error or not passed
    ]


def caveats_of(key: Row, episodes: pl.DataFrame, has_figure: bool, quality: pl.DataFrame) -> Iterator[str]:
    user = f"With {key['simulator'] or 'people'} on {key['benchmark']}"
    if episodes["is_b"].n_unique() < 2:
        yield f"{user}, only {'B' if episodes['is_b'][0] else 'A'} has episodes."
        return
    tasks = episodes["task"].n_unique()
    sides = episodes.filter(is_scored, ~pl.col("task_differs")).group_by("task").agg(is_b.n_unique())
    if left := tasks - sides.filter(is_b=2).height:
        kinds = {
            "ended in an error": pl.col("status") == "error",
            "lack a judge's verdict": pl.col("unjudged"),
            "were abandoned": pl.col("status") == "abandoned",
            "have another version of their task": pl.col("task_differs"),
        }
        alone = episodes.group_by("task").agg(is_b.n_unique()).filter(is_b=1).height
        why = f" Only one side ran {alone:,} of them." if alone else ""
        for side, theirs in (("A", episodes.filter(~is_b)), ("B", episodes.filter(is_b))):
            counts = [f"{count:,} {what}" for what, kind in kinds.items() if (count := theirs.filter(kind).height)]
            why += f" Of {side}'s episodes, {', '.join(counts)}." if counts else ""
        if episodes["suite_version"].drop_nulls().n_unique() > 1 or episodes["earlier_version"].count():
            out = episodes.join(sides.filter(is_b=2), on="task", how="anti")["task_id"].unique().sort().to_list()
            why += (
                f" The suite has changed, and only versions of a task that both ran count. Left out: {listed(out, 12)}."
            )
        yield f"{user}, a side has no score on {left:,} of {tasks:,} tasks, which are not in the rates.{why}"
    if not has_figure and left < tasks:
        yield f"{user}, there is no figure: that takes 2 tasks that both sides did, and among people, 2 people."
    if episodes["reward_trusted"].any():
        yield f"{user}, the figures rest on recorded rewards, which no replay has checked."
    doubts = quality.join(episodes.filter("in_marts"), on=SERIES, how="semi", nulls_equal=True)
    for doubt in doubts.filter(pl.col("check_name").is_in(list(UNRELIABLE))).to_dicts():
        yield f"{user}, do not rely on the figures of {doubt['agent']}: {doubt['detail']}."
