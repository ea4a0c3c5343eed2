"""Which batches there are, how complete each is, and which of them the marts use."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

import polars as pl

from simgap.episode import SCORED
from simgap.study.cells import Planned
from simgap.warehouse.frames import SERIES, Row, each, is_human


def batch_rows(episodes: pl.DataFrame, plans: Iterable[Planned], named: Sequence[str]) -> Iterator[Row]:
    planned = {(*plan.series, plan.batch): plan for plan in plans}
    for series, of_series in each(episodes.filter(~is_human), *SERIES):
        rows = [
            series | batch | _extent(part, planned.get((*series.values(), batch["batch"])))
            for batch, part in each(of_series, "batch")
        ]
        rows.sort(key=lambda row: (_day(row), row["started_at"], row["batch"]))
        newest = max(reversed(rows), key=lambda row: (row["complete"], row["scored"] > 0))
        for number, row in enumerate(rows, 1):
            yield row | {"sequence": number, "in_marts": row["batch"] in named if named else row is newest}


def _extent(episodes: pl.DataFrame, plan: Planned | None) -> Row:
    scored = episodes.filter(pl.col("status").is_in(SCORED))
    row = {
        "scored": scored.height,
        "started_at": episodes["stored_at"].min(),
        "is_synthetic": episodes["is_synthetic"].any(),
    }
    if plan is None:
        # A recorded run has no plan to fall short of.
        return row | {"planned": None, "coverage": None, "complete": scored.height > 0}
    in_plan = pl.col("task_id").is_in(plan.task_ids) & (pl.col("trial") < plan.trials)
    done, planned = scored.filter(in_plan, origin="simulated").height, len(plan.task_ids) * plan.trials
    return row | {"planned": planned, "coverage": done / planned, "complete": done == planned}


def _day(row: Row) -> date:
    """A night's batch keeps its place however late it is filled."""
    try:
        return date.fromisoformat(row["batch"])
    except ValueError:
        started: date = row["started_at"].date()
        return started
