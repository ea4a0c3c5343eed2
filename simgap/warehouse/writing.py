"""Writing the next warehouse as a draft file, and putting that in the place of the published one."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import polars as pl

from simgap.errors import SimgapError
from simgap.files.atomic import UNFINISHED
from simgap.warehouse.connection import FRUGAL, OFFLINE, STORAGE, quoted
from simgap.warehouse.frames import Frames
from simgap.warehouse.paths import DRAFT_ELSEWHERE, delete_draft, is_misread
from simgap.warehouse.table import Table

BYTES_AT_ONCE = 16 << 20


class Writer:
    """Appends to a warehouse's tables, and creates each with its comments when it first gets rows."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db.execute("CREATE SCHEMA IF NOT EXISTS core; CREATE SCHEMA IF NOT EXISTS marts")
        tables = db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
        self._created: set[str] = {name for (name,) in tables}

    def keep_only(self, tables: Collection[type[Table]], episodes: pl.DataFrame) -> None:
        """In a copy of the last warehouse, delete all but these tables' rows of these episodes."""
        self._db.register("kept", episodes.select("episode_id"))
        names = {table.qualified_name() for table in tables}
        for name in self._created - names:
            self._db.execute(f"DROP TABLE {name}")
        for name in names:
            self._db.execute(f"DELETE FROM {name} WHERE episode_id NOT IN (FROM kept)")
        # Other tries at an episode are written afresh by every build.
        self._db.execute("DELETE FROM core.players WHERE attempt <> 0")
        self._db.unregister("kept")
        self._created = names

    def append(self, table: type[Table], frame: pl.DataFrame) -> None:
        """`frame` comes from the table's own constructors, which have validated it."""
        # DuckDB finds `frame` by its name here. Registered, it would stay in memory until the transaction ends.
        if (name := table.qualified_name()) not in self._created:
            self._created.add(name)
            self._db.execute(f"CREATE TABLE {name} AS FROM frame")
            comments = [f'COLUMN {name}."{c}" IS {quoted(text)}' for c, text in table.descriptions().items()]
            comments.append(f"TABLE {name} IS {quoted(table.description())}")
            self._db.execute("; ".join(f"COMMENT ON {comment}" for comment in comments))
        elif frame.height:
            self._db.execute(f"INSERT INTO {name} BY NAME FROM frame")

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

    def read(self, table: type[Table], *without: str) -> pl.DataFrame:
        return pl.DataFrame(self._db.table(table.qualified_name()).pl()).drop(without)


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
    with duckdb.connect(draft, config=OFFLINE | FRUGAL | {"storage_compatibility_version": STORAGE}) as db:
        yield Writer(db.begin())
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
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    # An analyst's writes to the old file would otherwise be replayed onto the new one.
    warehouse.with_name(f"{warehouse.name}.wal").unlink(missing_ok=True)
    try:
        draft.replace(warehouse)
    except PermissionError as error:
        raise SimgapError(f"{warehouse} cannot be replaced: {error.strerror}. Close it, then `simgap build`.") from None


def _unwritten(cause: object) -> SimgapError:
    way_out = "The store and the old warehouse are as they were. Check the disk, then `simgap build`."
    return SimgapError(f"the new warehouse cannot be written. {way_out} The cause: {cause}")
