"""The next warehouse while it is being built, and the moment of the store that it is built from."""

import json
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any

import duckdb
import polars as pl

from schemas import core
from schemas.explanations import Attributions, Features, Rulings
from simgap.errors import SimgapError
from simgap.progress import progress
from simgap.store.connection import open_store
from simgap.store.counted import left_out
from simgap.warehouse.connection import OFFLINE, STORAGE, quoted
from simgap.warehouse.table import Table
from simgap.workers import Workers
from simgap.workspace import Workspace
from tasks.reuse import Reuse
from tasks.shards.context import Context, Work, derived, own_context

SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": STORAGE,
    # Left alone, it would keep every transcript in memory. Past this, it uses the disk.
    "memory_limit": "256MB",
    "threads": 2,
}
# In episodes. With fewer, starting the workers takes longer than they save.
SHARD, WORTH_WORKERS = 500, 8000
BYTES_AT_ONCE = 16 << 20
# A row of these depends on its own episode alone, so it can be kept from the last build.
PER_EPISODE = (
    core.Messages, core.ToolCalls, core.Players, core.Surveys, core.ErrorEvidence, core.StateDifferences,
    Attributions, Features, Rulings,
)  # fmt: skip


class Draft:
    def __init__(self, workspace: Workspace, store: sqlite3.Connection) -> None:
        self.workspace, self.store = workspace, store
        self.study, self.packs = workspace.study(), workspace.packs()
        self.path = workspace.draft / "warehouse.duckdb"
        self.left_out = left_out(store)
        self.context = Context(workspace, self.study, self.packs, store)
        self.reuse = Reuse(workspace, self.study, self.context, self.left_out.copies)
        self.workers = Workers(partial(own_context, workspace, self.study, self.packs))
        self._created: set[type[Table]] = set()

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        """In one transaction until `close`. Every commit would write the last rows of each table over again."""
        if self.reuse.kept is None:
            db = duckdb.connect(self.path, config=OFFLINE | SETTINGS)
            return db.execute("BEGIN; CREATE SCHEMA core; CREATE SCHEMA marts")
        try:
            shutil.copyfile(self.workspace.warehouse, self.path)
        except OSError as error:
            raise _unwritten(error.strerror) from None
        db = duckdb.connect(self.path, config=OFFLINE | SETTINGS).begin()
        db.register("kept", self.reuse.kept.select("episode_id"))
        self._created = set(PER_EPISODE)
        for (name,) in db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall():
            if name in (table.qualified_name() for table in PER_EPISODE):
                db.execute(f"DELETE FROM {name} WHERE episode_id NOT IN (FROM kept)")
            else:
                db.execute(f"DROP TABLE {name}")
        # Other tries at an episode are written afresh by every build.
        db.execute("DELETE FROM core.players WHERE attempt <> 0")
        db.unregister("kept")
        return db

    def derive(self, doing: str, work: Work, episode_ids: list[str], result: type[Table]) -> pl.DataFrame:
        """Write what `work` makes of these episodes, but for the table `result`, which is returned."""
        query = "SELECT * FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        # One shard even of no episodes, so that every table exists.
        chunks = [episode_ids[start : start + SHARD] for start in range(0, len(episode_ids) or 1, SHARD)]
        shards = (list(map(dict, self.store.execute(query, [json.dumps(chunk)]))) for chunk in chunks)
        if len(self.reuse.to_derive) >= WORTH_WORKERS:
            made = (frames() for frames in self.workers.each(partial(derived, work), shards))
        else:
            made = (derived(work, self.context, rows) for rows in shards)
        parts: dict[type[Table], list[pl.DataFrame]] = defaultdict(list)
        with progress(doing, len(episode_ids)) as advance:
            for chunk, frames in zip(chunks, made, strict=True):
                for table, frame in frames.items():
                    parts[table].append(frame)
                    if table is not result and sum(part.estimated_size() for part in parts[table]) > BYTES_AT_ONCE:
                        self.append(table, table.from_parts(parts.pop(table)))
                advance(len(chunk))
        found = result.from_parts(parts.pop(result))
        for table, rest in parts.items():
            self.append(table, table.from_parts(rest))
        return found

    def close(self) -> None:
        # Closing alone would also checkpoint, but would not say if that failed on a full disk.
        self.db.commit().execute("CHECKPOINT").close()

    def read(self, table: type[Table]) -> pl.DataFrame:
        return pl.DataFrame(self.db.table(table.qualified_name()).pl())

    def append(self, table: type[Table], frame: pl.DataFrame) -> None:
        """`frame` comes from the table's own constructors, which have validated it."""
        name = table.qualified_name()
        if frame.is_empty() and table in self._created:
            return
        # DuckDB finds `frame` by its name here. Registered, it would stay in memory until the transaction ends.
        if table in self._created:
            self.db.execute(f"INSERT INTO {name} BY NAME FROM frame")
        else:
            self._created.add(table)
            self.db.execute(f"CREATE TABLE {name} AS FROM frame")
            comments = [f"COMMENT ON TABLE {name} IS {quoted(table.description())}"]
            comments += [
                f'COMMENT ON COLUMN {name}."{c}" IS {quoted(text)}' for c, text in table.descriptions().items()
            ]
            self.db.execute("; ".join(comments))


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Draft]:
    with workspace.lock("build"), open_store(workspace) as store:
        # One read transaction, so that every stage sees the same episodes while a run goes on adding.
        store.execute("BEGIN")
        draft = Draft(workspace, store)
        shutil.rmtree(draft.path.parent, ignore_errors=True)
        draft.path.parent.mkdir()
        try:
            with draft.db, closing(draft.workers):
                yield draft
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            raise _unwritten(error) from None
        finally:
            shutil.rmtree(draft.path.parent, ignore_errors=True)


def _unwritten(cause: object) -> SimgapError:
    way_out = "The store and the old warehouse are as they were. Check the disk, then `simgap build`."
    return SimgapError(f"the new warehouse cannot be written. {way_out} The cause: {cause}")
