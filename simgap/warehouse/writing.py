"""Writing the next warehouse as a draft file, and putting that in the place of the published one."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import polars as pl

from simgap.errors import SimgapError
from simgap.files.atomic import UNFINISHED
from simgap.warehouse.connection import FRUGAL, OFFLINE, STORAGE, quoted
from simgap.warehouse.frames import Frames
from simgap.warehouse.messages import UNUSED_TEXTS, VIEW, StoredMessages, StoredTexts, as_stored
from simgap.warehouse.paths import DRAFT_ELSEWHERE, delete_draft, is_misread
from simgap.warehouse.table import Table

BYTES_AT_ONCE = 16 << 20


class Writer:
    """Appends to a warehouse's tables, and creates each with its comments when it first gets rows."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db.execute(";".join(f"CREATE SCHEMA IF NOT EXISTS {name}" for name in ("core", "marts", "storage")))
        tables = db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
        self._created: set[str] = {name for (name,) in tables}
        self._texts: pl.DataFrame | None = None

    def keep_only(self, tables: Collection[type[Table]], outdated: pl.Series) -> None:
        """In a copy of the last warehouse, empty the other tables, and delete the `outdated` episodes from these."""
        names = {(StoredMessages if _is_view(table) else table).qualified_name() for table in tables}
        for name in self._created - names - {StoredTexts.qualified_name()}:
            self._db.execute(f"DELETE FROM {name}")
        if len(outdated):
            self._db.register("outdated", outdated.to_frame())
            for name in names:
                self._db.execute(f"DELETE FROM {name} WHERE episode_id IN (FROM outdated)")
            self._db.unregister("outdated")
            self._db.execute(UNUSED_TEXTS)
        # Other tries at an episode are written afresh by every build.
        self._db.execute("DELETE FROM core.players WHERE attempt <> 0")

    def append(self, table: type[Table], frame: pl.DataFrame) -> None:
        """`frame` comes from the table's own constructors, which have validated it."""
        if _is_view(table):
            self._append_messages(table, frame)
        # DuckDB finds `frame` by its name here. Registered, it would stay in memory until the transaction ends.
        elif (name := table.qualified_name()) not in self._created:
            self._created.add(name)
            self._db.execute(f"CREATE TABLE {name} AS FROM frame")
            self._comment("TABLE", table)
        elif frame.height:
            self._db.execute(f"INSERT INTO {name} BY NAME FROM frame")

    def _append_messages(self, view: type[Table], messages: pl.DataFrame) -> None:
        is_first = StoredTexts.qualified_name() not in self._created
        if self._texts is None:
            self._texts = StoredTexts.from_rows([]) if is_first else self.read(StoredTexts)
        rows, texts = as_stored(messages, self._texts)
        self._texts = pl.concat([self._texts, texts])
        self.append(StoredTexts, texts)
        self.append(StoredMessages, rows)
        if is_first:
            self._db.execute(f"CREATE VIEW {view.qualified_name()} AS {VIEW}")
            self._comment("VIEW", view)

    def _comment(self, kind: str, table: type[Table]) -> None:
        name = table.qualified_name()
        comments = [f'COLUMN {name}."{c}" IS {quoted(text)}' for c, text in table.descriptions().items()]
        comments.append(f"{kind} {name} IS {quoted(table.description())}")
        self._db.execute("; ".join(f"COMMENT ON {comment}" for comment in comments))

    def append_shards(
        self, shards: Iterable[Frames], tables: Mapping[str, type[Table]], returning: type[Table]
    ) -> pl.DataFrame:
        """Write the shards' frames as they come, but for those of the table `returning`, which are returned."""
        parts: dict[type[Table], list[pl.DataFrame]] = defaultdict(list)
        for frames in shards:
            for name, frame in frames.items():
                parts[table := tables[name]].append(frame)
                if table is not returning and sum(part.estimated_size() for part in parts[table]) > BYTES_AT_ONCE:
                    self.append(table, table.from_parts(parts.pop(table)))
        returned = returning.from_parts(parts.pop(returning))
        for table, rest in parts.items():
            self.append(table, table.from_parts(rest))
        return returned

    def read(self, table: type[Table], *without: str, of: pl.DataFrame | None = None) -> pl.DataFrame:
        """With `of`, only the rows of those episodes."""
        columns = ", ".join(f'"{name}"' for name in table.types() if name not in without)
        which = "" if of is None else ' WHERE episode_id IN (SELECT episode_id FROM "of")'
        return pl.DataFrame(self._db.sql(f"SELECT {columns} FROM {table.qualified_name()}{which}").pl())


def _is_view(table: type[Table]) -> bool:
    return table.qualified_name() == "core.messages"


@contextmanager
def draft_file(folder: Path, copy_of: Path | None = None) -> Iterator[Path]:
    """The path of the next warehouse, in a folder that is deleted however the build ends."""
    delete_draft(folder)
    if is_misread(folder):
        # Through a link, so that the next build or erasure finds it if this one is killed.
        folder.symlink_to(tempfile.mkdtemp(prefix=DRAFT_ELSEWHERE), target_is_directory=True)
    else:
        folder.mkdir()
    draft = folder.resolve() / "warehouse.duckdb"
    try:
        if copy_of:
            try:
                shutil.copyfile(copy_of, draft)
            except OSError as error:
                raise _unwritten(error.strerror) from None
        yield draft
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise _unwritten(error) from None
    finally:
        with suppress(OSError):
            delete_draft(folder)


@contextmanager
def writing(draft: Path) -> Iterator[Writer]:
    """One transaction, because every commit would write the last rows of each table over again."""
    config = OFFLINE | FRUGAL | {"storage_compatibility_version": STORAGE}
    with duckdb.connect(draft, config=config) as db, ThreadPoolExecutor(1) as background:
        # A copy of a large warehouse takes seconds to reach the disk, which the commit would otherwise wait for.
        synced = background.submit(_sync, draft)
        yield Writer(db.begin())
        synced.result()
        # Closing would also checkpoint, but would not say if that failed on a full disk.
        db.commit().execute("CHECKPOINT")


def swap(draft: Path, warehouse: Path) -> None:
    if not draft.parent.name.startswith(DRAFT_ELSEWHERE):
        _replace(draft, warehouse)
        return
    # It may be on another file system, and a swap is atomic only within one.
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=warehouse.parent) as beside:
        try:
            copy = shutil.copyfile(draft, Path(beside, warehouse.name))
        except OSError as error:
            raise _unwritten(error.strerror) from None
        _replace(copy, warehouse)


def _replace(draft: Path, warehouse: Path) -> None:
    _sync(draft)
    # An analyst's writes to the old file would otherwise be replayed onto the new one.
    warehouse.with_name(f"{warehouse.name}.wal").unlink(missing_ok=True)
    try:
        draft.replace(warehouse)
    except PermissionError as error:
        raise SimgapError(f"{warehouse} cannot be replaced: {error.strerror}. Close it, then `simgap build`.") from None


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _unwritten(cause: object) -> SimgapError:
    way_out = "The store and the old warehouse are as they were. Check the disk, then `simgap build`."
    return SimgapError(f"the new warehouse cannot be written. {way_out} The cause: {cause}")
