"""Where a study stands, read from the store itself so that it is true in the middle of a run."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import duckdb
from msgspec import Struct

from simgap.episode import MAIN_BATCH, SCORED
from simgap.errors import InputError, SimgapError
from simgap.simulation.cells import Planned, Series
from simgap.warehouse import connect
from tasks.planning import load_script, planned_cells
from tasks.store.connection import open_store
from tasks.store.judged import charged
from tasks.store.people import stored_participants
from tasks.store.simulated import cell_statuses, spending, stored_plans
from tasks.workspace import Workspace


class Progress(Struct):
    batch: str
    series: Series
    planned: int
    done: int
    errored: int
    cost: float
    unpriced: bool

    @property
    def missing(self) -> int:
        return self.planned - self.done - self.errored


class Status(Struct):
    progress: list[Progress]
    why_no_plan: str
    budget: float | None
    # Known dollars, and whether any call had no price.
    judging: tuple[float, bool] | None
    human: int
    recorded: int
    participants: int
    published_at: datetime | None
    unpublished: int
    failed_check: Path | None
    is_synthetic: bool


def read_status(workspace: Workspace) -> Status:
    published_at, synthetic = None, any(pack.manifest.synthetic for pack in workspace.packs().values())
    with suppress(SimgapError, duckdb.Error), connect(workspace.warehouse) as warehouse:
        published_at = warehouse.execute("SELECT built_at FROM core.build").fetchall()[0][0]
    since = published_at.isoformat(timespec="microseconds") if published_at else ""
    with open_store(workspace) as db:
        plans, why_no_plan = {(plan.batch, plan.series): plan for plan in stored_plans(db)}, ""
        # The study as it now stands says what the next run of the batch in use would do.
        batches = {batch for batch, _ in plans}
        if not batches or MAIN_BATCH in batches:
            try:
                plans |= {
                    (MAIN_BATCH, plan.series): plan
                    for plan in planned_cells(workspace, load_script(workspace), db, MAIN_BATCH)
                }
            except InputError as error:
                why_no_plan = str(error)

        def count(query: str, *values: str) -> int:
            return int(db.execute(f"SELECT count(*) FROM {query}", values).fetchone()[0])

        failed = max(workspace.failed_checks.glob("*.json"), default=None)
        return Status(
            progress=_progress(db, list(plans.values())),
            why_no_plan=why_no_plan,
            budget=workspace.study().budget,
            judging=charged(db, "judge"),
            human=count("episodes WHERE user_kind = 'human' AND NOT retracted"),
            recorded=count("episodes WHERE user_kind = 'simulated' AND origin = 'ingested' AND NOT retracted"),
            participants=len(stored_participants(db)),
            published_at=published_at,
            unpublished=count("episodes WHERE stored_at > ?", since),
            failed_check=failed if failed and failed.stem > since.replace(":", "-") else None,
            is_synthetic=synthetic,
        )


def _progress(db: sqlite3.Connection, plans: list[Planned]) -> list[Progress]:
    by_batch: dict[str, list[Planned]] = defaultdict(list)
    for plan in plans:
        by_batch[plan.batch].append(plan)
    rows = []
    for batch in sorted(by_batch):
        statuses, spent = cell_statuses(db, batch), spending(db, batch)
        for plan in sorted(by_batch[batch]):
            found = [statuses.get(cell) for cell in plan.cells()]
            done = sum(status in SCORED for status in found)
            rows.append(
                Progress(
                    batch, plan.series, len(found), done, found.count("error"), *spent.get(plan.series, (0.0, False))
                )
            )
    return rows
