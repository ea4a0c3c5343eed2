"""How the forks of one episode went."""

from pathlib import Path

from simgap._util.figures import Row, percent
from simgap.report.findings.finding import Finding, Table
from simgap.stats.intervals import wilson
from simgap.study.cells import Fork, Planned
from simgap.warehouse.connection import connect, records

LISTED = 20


def how_forks_went(warehouse: Path, planned: Planned, fork: Fork) -> Finding:
    (_, agent, simulator), name = planned.series, fork.episode_id[:10]
    with connect(warehouse) as db:
        query = "FROM core.episodes WHERE (batch, agent, simulator) = (?, ?, ?) AND trial < ? ORDER BY trial"
        forks = records(db, query, [planned.batch, agent, simulator, planned.trials])
        parents = records(db, "FROM core.episodes WHERE episode_id = ?", [fork.episode_id])
    graded = [row["success"] for row in forks if row["success"] is not None]
    claim, caveats = f"From position {fork.position} of {name}, with {agent} and {simulator}: ", []
    if graded:
        _, low, high = wilson(sum(graded) / len(graded), len(graded))
        claim += f"{sum(graded)} of {len(graded)} forks pass (95% interval {percent(low)} to {percent(high)})."
    else:
        claim += "no fork has a verdict."
    claim += "".join(f" The episode itself: {_verdict(row)}." for row in parents)
    if graded and len(graded) < len(forks):
        caveats.append(f"{len(forks) - len(graded)} more have no verdict, and may have gone otherwise.")
    if len(forks) > 1 and len({row["conversation_hash"] for row in forks}) == 1:
        caveats.append("They are all one conversation, so they show no more than one would. Raise a temperature.")
    if any(row["user_kind"] == "human" for row in parents):
        caveats.append("A simulator took the person's place from there, and may not do as they would have.")
    rows = [[row["episode_id"][:10], _verdict(row), row["reason"], row["error_source"] or ""] for row in forks[:LISTED]]
    return Finding(
        "success",
        claim,
        caveats,
        next_step=f"`simgap show {forks[0]['episode_id'][:10]}` prints one." if forks else None,
        table=Table(["fork", "verdict", "ended by", "source"], rows) if rows else None,
        is_synthetic=any(row["is_synthetic"] for row in forks),
    )


def _verdict(row: Row) -> str:
    return {True: "success", False: "failure", None: "no verdict"}[row["success"]]
