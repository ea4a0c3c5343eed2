"""Where a study stands, read from the store itself so that it is true in the middle of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
from msgspec import Struct

from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.episode import MAIN_BATCH, SCORED
from simgap.errors import InputError, SimgapError
from simgap.ingest.rereading import read_by_older
from simgap.simulation.batch import cell_statuses, load_config, planned_cells
from simgap.store.charges import charged
from simgap.store.collected import VisitStatus, places
from simgap.store.connection import Store, snapshot
from simgap.store.counted import left_out
from simgap.store.episodes import count_episodes, distinct, live_columns
from simgap.store.people import stored_participants
from simgap.store.simulated import is_retracted, last_planned_batch, spending, stored_plans
from simgap.study.cells import Planned, Series
from simgap.study.settings import CollectSettings
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect

_LABELS = "benchmark, agent, simulator, batch"


class Progress(Struct):
    batch: str
    series: Series
    planned: int
    done: int
    errored: int
    cost: float
    unpriced: bool
    # Stored cells that the plan does not have, as after `tasks` or `trials` was cut.
    unplanned: int
    retracted: bool

    @property
    def missing(self) -> int:
        return self.planned - self.done - self.errored


class Recruited(Struct):
    group: str
    finished: int
    under_way: int
    left: int
    quota: int | None


class Status(Struct):
    progress: list[Progress]
    # The batch that a run last began.
    latest_batch: str | None
    why_no_plan: str
    budget: float | None
    # Known dollars, and whether any call had no price.
    judging: tuple[float, bool] | None
    checking: tuple[float, bool] | None
    tuning: tuple[float, bool] | None
    collecting: tuple[float, bool] | None
    recruited: list[Recruited]
    turned_away: int
    human: int
    recorded: int
    participants: int
    published_at: datetime | None
    # Episodes that the next build would add or replace, and those that it would take out.
    unpublished: int
    withdrawn: int
    failed_check: Path | None
    is_synthetic: bool
    # An older reader may have misread them.
    to_ingest_again: list[Path]


def read_status(workspace: Workspace) -> Status:
    published: dict[str, tuple[Any, ...]] = {}
    published_at, made_up = None, {name for name, pack in packs_in(workspace).items() if pack.manifest.synthetic}
    with suppress(SimgapError, duckdb.Error), connect(workspace.warehouse, any_schema=True) as warehouse:
        query = f"SELECT episode_id, strftime(stored_at, '%Y-%m-%dT%H:%M:%S.%f'), {_LABELS} FROM core.episodes"
        published = {row[0]: row for row in warehouse.execute(query).fetchall()}
        published_at = warehouse.execute("SELECT built_at FROM core.build").fetchall()[0][0]
    since = published_at.isoformat(timespec="microseconds") if published_at else ""
    # One snapshot, so that the figures agree with each other while a run adds more.
    with snapshot(workspace) as db:
        plans, why_no_plan = {(plan.batch, plan.series): plan for plan in stored_plans(db)}, ""
        # The study as it now stands says what the next run of the batch in use would do.
        batches = {batch for batch, _ in plans}
        if not batches or MAIN_BATCH in batches:
            try:
                plans |= {
                    (MAIN_BATCH, plan.series): plan
                    for plan in planned_cells(workspace, load_config(workspace), db, MAIN_BATCH)
                }
            except InputError as error:
                why_no_plan = str(error)

        collect = workspace.study.collect
        visits = places(db, collect.abandon_after_minutes if collect else 0)
        failed = max(workspace.failed_checks.glob("*.json"), default=None)
        in_use = {series.benchmark for _, series in plans} | {visit.benchmark for visit, _ in visits}
        in_use |= set(distinct(db, "benchmark"))
        unpublished, withdrawn = _behind(db, published)
        return Status(
            progress=_progress(db, list(plans.values()), packs_in(workspace)),
            latest_batch=last_planned_batch(db),
            why_no_plan=why_no_plan,
            budget=workspace.study.budget,
            judging=charged(db, "judge"),
            checking=charged(db, "check"),
            tuning=charged(db, "user"),
            collecting=charged(db, "agent"),
            recruited=list(_recruited(visits, collect)),
            turned_away=sum(visit.stage == "turned_away" for visit, _ in visits),
            human=count_episodes(db, user_kind="human"),
            recorded=count_episodes(db, user_kind="simulated", origin="ingested"),
            participants=len(stored_participants(db)),
            published_at=published_at,
            unpublished=unpublished,
            withdrawn=withdrawn,
            failed_check=failed if failed and failed.stem > since.replace(":", "-") else None,
            is_synthetic=bool(made_up & in_use),
            to_ingest_again=list(dict.fromkeys(read_by_older(db).values())),
        )


def _progress(db: Store, plans: list[Planned], packs: Mapping[str, Pack]) -> list[Progress]:
    # A past batch is not incomplete for a task having changed since.
    rows, in_use = [], (MAIN_BATCH, last_planned_batch(db))
    for batch, of_batch in groupby(sorted(plans), lambda plan: plan.batch):
        statuses, spent = cell_statuses(db, batch, packs if batch in in_use else {}), spending(db, batch)
        stored, retracted = Counter(cell.series for cell in statuses), is_retracted(db, batch)
        for plan in of_batch:
            found = [statuses.get(cell) for cell in plan.cells()]
            done = sum(status in SCORED for status in found)
            cost, unpriced = spent.get(plan.series, (0.0, False))
            errored, unplanned = found.count("error"), stored[plan.series] - sum(map(bool, found))
            rows.append(Progress(batch, plan.series, len(found), done, errored, cost, unpriced, unplanned, retracted))
    return rows


def _behind(db: Store, published: dict[str, tuple[Any, ...]]) -> tuple[int, int]:
    """By the episodes themselves, and not by the clock: one that is stored during a build is not in that build."""
    stored = live_columns(db, ["episode_id", "stored_at", _LABELS])
    is_current = {row[0]: row == published.get(row[0]) for row in stored}
    copies = set() if all(is_current.values()) else left_out(db).copies
    counted = is_current.keys() - copies
    return sum(not is_current[episode_id] for episode_id in counted), len(published.keys() - counted)


def _recruited(visits: list[VisitStatus], settings: CollectSettings | None) -> Iterator[Recruited]:
    limits = settings.quotas if settings else {}
    quotas = {(name, answer): most for name, given in limits.items() for answer, most in given.items()}

    def tally(group: str, theirs: list[VisitStatus], quota: int | None) -> Recruited:
        finished = sum(visit.stage == "done" and not gone for visit, gone in theirs)
        left = sum(gone for _, gone in theirs)
        return Recruited(group, finished, len(theirs) - finished - left, left, quota)

    if visits:
        placed = [seen for seen in visits if seen.visit.tasks]
        yield tally("everyone", placed, settings.max_participants if settings else None)
        for name, answer in sorted({*quotas, *(pair for visit, _ in placed for pair in visit.answers.items())}):
            theirs = [seen for seen in placed if seen.visit.answers.get(name) == answer]
            yield tally(f"{name}: {answer}", theirs, quotas.get((name, answer)))
