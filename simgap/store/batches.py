"""Which batches there are, how complete each is, and which of them the marts use."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

import polars as pl

from simgap.episode import SCORED
from simgap.study.cells import Planned, night_named
from simgap.warehouse.frames import SERIES, Row, each, is_human


def batch_rows(episodes: pl.DataFrame, plans: Iterable[Planned], named: Sequence[str]) -> Iterator[Row]:
    planned = {(*plan.series, plan.batch): plan for plan in plans}
    scored = pl.col("status").is_in(SCORED)
    ours = scored & (pl.col("origin") == "simulated")
    batches = (
        episodes.lazy()
        .filter(~is_human)
        .group_by(*SERIES, "batch")
        .agg(
            pl.col("task_id", "trial").filter(ours),
            pl.col("is_synthetic").any(),
            scored=scored.sum(),
            started_at=pl.col("stored_at").min(),
        )
    )
    for series, of_series in each(batches.collect(), *SERIES):
        rows = [_with_extent(row, planned.get((*series.values(), row["batch"]))) for row in of_series.to_dicts()]
        rows.sort(key=lambda row: (_day(row), row["started_at"], row["batch"]))
        newest = max(reversed(rows), key=lambda row: (row["complete"], row["scored"] > 0))
        for number, row in enumerate(rows, 1):
            yield row | {"sequence": number, "in_marts": row["batch"] in named if named else row is newest}


def _with_extent(row: Row, plan: Planned | None) -> Row:
    cells = zip(row.pop("task_id"), row.pop("trial"), strict=True)
    if plan is None:
        # A recorded run has no plan to fall short of.
        return row | {"planned": None, "coverage": None, "complete": row["scored"] > 0}
    task_ids, planned = set(plan.task_ids), len(plan.task_ids) * plan.trials
    done = sum(task_id in task_ids and trial < plan.trials for task_id, trial in cells)
    return row | {"planned": planned, "coverage": done / planned, "complete": done == planned}


def _day(row: Row) -> date:
    """A night's batch keeps its place however late it is filled."""
    return night_named(row["batch"]) or row["started_at"].date()
