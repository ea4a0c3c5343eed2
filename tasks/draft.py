"""The next warehouse while it is being built, and the moment of the store that it is built from."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import duckdb
import polars as pl

from schemas.table import Table
from simgap.episode import Episode
from simgap.errors import SimgapError
from simgap.style.words import load_word_lists
from simgap.warehouse import OFFLINE, STORAGE, quoted
from tasks.rulings import Bench
from tasks.store.connection import open_store
from tasks.store.counted import left_out
from tasks.workspace import Workspace

SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": STORAGE,
    # Left alone, it would keep every transcript in memory. Past this, it uses the disk.
    "memory_limit": "256MB",
    "threads": 2,
}


class Draft:
    def __init__(self, workspace: Workspace, store: sqlite3.Connection) -> None:
        self.workspace, self.store = workspace, store
        self.study, self.packs = workspace.study(), workspace.packs()
        self.path = workspace.draft / "warehouse.duckdb"
        self.left_out = left_out(store)
        self.bench = Bench(workspace, self.study, self.packs, store)
        named = self.study.analysis.word_lists
        self.words = load_word_lists(workspace.root / named if named else None)
        self._created: set[type[Table]] = set()

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        db = duckdb.connect(self.path, config=OFFLINE | SETTINGS)
        return db.execute("CREATE SCHEMA core; CREATE SCHEMA marts")

    def is_synthetic(self, episode: Episode) -> bool:
        return episode.synthetic or (
            episode.benchmark in self.packs and self.packs[episode.benchmark].manifest.synthetic
        )

    def read(self, table: type[Table]) -> pl.DataFrame:
        return pl.DataFrame(self.db.table(table.qualified_name()).pl())

    def append(self, table: type[Table], frame: pl.DataFrame) -> None:
        """`frame` comes from the table's own constructors, which have validated it."""
        name = table.qualified_name()
        self.db.register("incoming", frame)
        if table in self._created:
            self.db.execute(f"INSERT INTO {name} BY NAME FROM incoming")
        else:
            self._created.add(table)
            self.db.execute(f"CREATE TABLE {name} AS FROM incoming")
            comments = [f"COMMENT ON TABLE {name} IS {quoted(table.description())}"]
            comments += [
                f'COMMENT ON COLUMN {name}."{c}" IS {quoted(text)}' for c, text in table.descriptions().items()
            ]
            self.db.execute("; ".join(comments))
        self.db.unregister("incoming")


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Draft]:
    with workspace.alone("build"), open_store(workspace) as store:
        # One read transaction, so that every stage sees the same episodes while a run goes on adding.
        store.execute("BEGIN")
        draft = Draft(workspace, store)
        shutil.rmtree(draft.path.parent, ignore_errors=True)
        draft.path.parent.mkdir()
        try:
            with draft.db:
                yield draft
        except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
            way_out = "The store and the old warehouse are as they were. Check the disk, then `simgap build`."
            raise SimgapError(f"the new warehouse cannot be written. {way_out} DuckDB said: {error}") from None
        finally:
            shutil.rmtree(draft.path.parent, ignore_errors=True)
