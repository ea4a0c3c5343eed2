"""Which batches there are, how complete each is, and which of them the marts use."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import polars as pl

from simgap.episode import MAIN_BATCH, SCORED
from simgap.episode.frames import SERIES, Row, each, is_human, one_for_each_cell
from simgap.stats.looks import planned_looks
from simgap.store.connection import now, transaction
from simgap.store.simulated import scratch_batches, stored_plans
from simgap.study.cells import Planned, night_named


class BatchRecords(NamedTuple):
    """What the store knows of batches besides their episodes."""

    plans: Sequence[Planned] = ()
    scratch: Collection[str] = ()
    # By series and batch: the sizes at which each design of `compare --run` looks.
    looks: Mapping[tuple[str, ...], list[list[int]]] = {}


def batch_records(db: sqlite3.Connection) -> BatchRecords:
    looks: dict[tuple[str, ...], list[list[int]]] = {}
    for *key, sizes in db.execute(f"SELECT {', '.join(SERIES)}, batch, sizes FROM looks"):
        looks.setdefault(tuple(key), []).append(json.loads(sizes))
    return BatchRecords(stored_plans(db), scratch_batches(db), looks)


def batch_rows(episodes: pl.DataFrame, records: BatchRecords, named: Sequence[str]) -> Iterator[Row]:
    planned = {(*plan.series, plan.batch): plan for plan in records.plans}
    scored, ours = pl.col("status").is_in(SCORED), pl.col("origin") == "simulated"
    batches = (
        one_for_each_cell(episodes)
        .lazy()
        .filter(~is_human)
        .group_by(*SERIES, "batch")
        .agg(
            pl.col("task_id", "trial").filter(ours),
            pl.col("is_synthetic").any(),
            is_scored=scored.filter(ours),
            scored=scored.sum(),
            started_at=pl.col("stored_at").min(),
        )
    )
    for series, of_series in each(batches.collect(), *SERIES):
        rows = []
        for row in of_series.to_dicts():
            key = (*series.values(), row["batch"])
            row |= {"scratch": row["batch"] in records.scratch}
            rows.append(_with_extent(row, planned.get(key), records.looks.get(key, [])))
        rows.sort(key=lambda row: (_day(row), row["started_at"], row["batch"]))
        leading = max((row for row in reversed(rows) if not row["scratch"]), key=_claim_to_lead, default=None)
        for number, row in enumerate(rows, 1):
            is_used = row["batch"] in named and not row["scratch"] if named else row is leading
            yield row | {"sequence": number, "in_marts": is_used}


def _claim_to_lead(row: Row) -> tuple[bool, ...]:
    """Errors hold a batch back only if they took half of it, or a bad night would hide behind the last good one."""
    is_played = row["planned"] is None or (row["tried"] == row["planned"] and row["coverage"] > 0.5)
    is_proposal = row["designs"] > 0 and row["batch"] != MAIN_BATCH
    return row["scored"] > 0, night_named(row["batch"]) is not None, not is_proposal, is_played


def _with_extent(row: Row, plan: Planned | None, designs: list[list[int]]) -> Row:
    cells = zip(played := row.pop("task_id"), row.pop("trial"), row.pop("is_scored"), strict=True)
    row |= {"designs": len(designs)}
    if plan is None:
        # A recorded run has no plan to fall short of.
        return row | {"planned": None, "tried": None, "coverage": None, "complete": row["scored"] > 0}
    task_ids, planned = set(plan.task_ids), len(plan.task_ids) * plan.trials
    tried = [is_scored for task_id, trial, is_scored in cells if task_id in task_ids and trial < plan.trials]
    # Whoever cut a batch short may have done so for its result.
    if designs or len(tried) < planned:
        row["looks"] = sorted(set(planned_looks(len(task_ids), plan.trials)).union(*designs))
    row |= {"planned": planned, "unreached_tasks": sorted(task_ids - {*played}), "tried": len(tried)}
    return row | {"coverage": sum(tried) / planned, "complete": sum(tried) == planned}


def _day(row: Row) -> date:
    """A night's batch keeps its place however late it is filled."""
    return night_named(row["batch"]) or row["started_at"].date()


def sent_alerts(db: sqlite3.Connection) -> set[str]:
    return {row[0] for row in db.execute("SELECT alert FROM sent_alerts")}


def save_sent_alerts(db: sqlite3.Connection, keys: Collection[str]) -> None:
    with transaction(db):
        db.executemany("INSERT OR IGNORE INTO sent_alerts VALUES (?, ?)", [(key, now()) for key in keys])
