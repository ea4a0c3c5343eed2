"""A comparison's inputs straight from the store. A build for each look would take far longer than its episodes do."""

from collections.abc import Mapping
from contextlib import suppress

import polars as pl

from simgap.compare.sides import COLUMNS, Side, Stored, read_warehouse
from simgap.environment.packs import packs_in
from simgap.episode.frames import SERIES, Types, frame_of, is_human
from simgap.errors import SimgapError
from simgap.store.batches import batch_records, batch_rows
from simgap.store.connection import snapshot
from simgap.store.counted import left_out
from simgap.store.episodes import live_columns
from simgap.study.workspace import Workspace
from simgap.warehouse.core.references import load_references
from simgap.warehouse.core.shards import scored_shards
from simgap.warehouse.core.tables import with_erred, without_unjudged_tasks
from simgap.warehouse.marts.cost import Cost
from simgap.warehouse.marts.data_quality import DataQuality

_GRADED = [*(name for name in COLUMNS if name != "erred"), "stored_at", "unjudged", "origin", "trial"]


class Unpublished:
    """It only says when to stop. The answer that is given comes from the warehouse, once that is built and checked."""

    def __init__(self, workspace: Workspace, sides: tuple[Side, Side], types: Mapping[str, Types]) -> None:
        self._workspace, self._sides, self._types = workspace, sides, types
        self._graded = pl.DataFrame(schema=types["scored"]).select(_GRADED)
        with suppress(SimgapError):
            self._graded = read_warehouse(workspace.warehouse, *sides).episodes.select(_GRADED)

    def read(self) -> Stored:
        workspace, study, packs = self._workspace, self._workspace.study, packs_in(self._workspace)
        with snapshot(workspace) as store:
            columns, agents = ("episode_id", "stored_at"), dict.fromkeys(side.agent for side in self._sides)
            rows = [row for agent in agents for row in live_columns(store, columns, agent=agent)]
            ours = pl.DataFrame(rows, dict.fromkeys(columns, str), orient="row")
            ours = ours.with_columns(pl.col("stored_at").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f"))
            ours = ours.filter(~pl.col("episode_id").is_in(list(left_out(store).copies)))
            # A judge may have ruled since on what was unjudged.
            kept = self._graded.filter(~pl.col("unjudged")).join(ours, on=ours.columns, how="semi")
            new = ours.join(kept, on="episode_id", how="anti")["episode_id"]
            shards = scored_shards(workspace, load_references(workspace, store), new, self._types)
            made = [frames["scored"].select(_GRADED) for frames in shards]
            self._graded = pl.concat([kept, *made])
            episodes = with_erred(without_unjudged_tasks(self._graded, ()), store)
            batches = frame_of(batch_rows(episodes, batch_records(store), study.batches), self._types["batches"])
        keys = [*SERIES, "batch"]
        episodes = episodes.join(batches.select(*keys, "in_marts"), on=keys, how="left")
        episodes = episodes.with_columns(in_marts=is_human | pl.col("in_marts"), breaks_policy=False)
        must_pass = [(pack.name, task.id) for pack in packs.values() for task in pack.tasks.values() if task.must_pass]
        tasks = pl.DataFrame(must_pass, {"benchmark": str, "task_id": str}, orient="row")
        return Stored(episodes, batches, tasks, *(pl.DataFrame(schema=mart.types()) for mart in (Cost, DataQuality)))
