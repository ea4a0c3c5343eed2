"""Opening the store, and changing it all at once or not at all."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from simgap._util.files.atomic import replacing
from simgap.errors import SimgapError
from simgap.store.versions import MIGRATIONS, migrate
from simgap.study.workspace import Workspace

# Other packages hold one and pass it back. All of its SQL is in this one.
Store = sqlite3.Connection
StoreError = sqlite3.Error
# A large ingest writes in one transaction, and a run beside it must outwait that.
BUSY_SECONDS = 600


@contextmanager
def open_store(workspace: Workspace, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Without `create`, a workspace that has no store reads as an empty one and is left alone."""
    path = workspace.store_file
    with explained(path):
        if create and not path.exists():
            _create(workspace)
        is_writable = not path.exists() or all(os.access(one, os.W_OK) for one in (path, path.parent))
        where = path.absolute().as_uri() if path.exists() else ":memory:"
        with closing(_connect(where) if is_writable else _read_only(path)) as db:
            db.row_factory = sqlite3.Row
            # A committed episode must survive a power cut, not only a crash.
            db.execute("PRAGMA synchronous = FULL")
            migrate(db, path)
            if is_writable and path.exists():
                _follow_move(db, workspace.root.resolve())
            yield db


@contextmanager
def snapshot(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """For reading the store as it is now, whatever is written to it meanwhile."""
    with open_store(workspace) as db:
        # In KB. Ids are hashes, so reading episodes by id goes all over their index.
        db.execute("PRAGMA cache_size = -20000")
        db.execute("BEGIN")
        # BEGIN alone takes no snapshot: the first read does.
        db.execute("SELECT 1 FROM episodes LIMIT 1").fetchall()
        yield db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors about the disk or the file into messages that say what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            way_out = "What was stored is safe. Check the disk's free space and permissions, then run again."
        elif code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            way_out = "Restore it from a backup."
        elif code.startswith("SQLITE_BUSY"):
            way_out = "Close the program that is writing to it, then run again."
        else:
            raise
        raise SimgapError(f"{path}: {error}. {way_out}") from None


def now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="microseconds")


def _follow_move(db: sqlite3.Connection, root: Path) -> None:
    """Files are known by their paths, so those that were moved or copied with the workspace get their new ones."""
    before = db.execute("SELECT root FROM workspace").fetchone()
    if before and before[0] == root.as_uri():
        return
    old = Path(unquote(urlsplit(before[0]).path)) if before else root

    def moved(name: str) -> str:
        there = Path(os.path.normpath(root / os.path.relpath(name, old)))
        return str(there) if Path(name).is_relative_to(old) or (there.exists() and not Path(name).exists()) else name

    db.create_function("moved", 1, moved)
    with transaction(db):
        for table in ("files", "set_aside") if old != root else ():
            db.execute(f"UPDATE {table} SET path = moved(path)")
        db.execute("INSERT OR REPLACE INTO workspace (rowid, root) VALUES (1, ?)", [root.as_uri()])


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _read_only(path: Path) -> sqlite3.Connection:
    """SQLite would make a log and its index just to read. Where there is no log, the file alone is the whole store."""
    has_log = Path(f"{path}-wal").exists()
    db = _connect(f"{path.absolute().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}")
    if db.execute("PRAGMA user_version").fetchone()[0] >= len(MIGRATIONS):
        return db
    # One of an earlier format is brought up to date in a temporary copy.
    with closing(db):
        db.backup(copy := _connect(""))
    migrate(copy, path)
    return copy.execute("PRAGMA query_only = ON").connection


def _create(workspace: Workspace) -> None:
    """Made aside and moved in, so that no other process meets a store that is half set up."""
    path = workspace.store_file
    path.parent.mkdir(exist_ok=True)
    workspace.scratch.mkdir(exist_ok=True)
    with FileLock(workspace.scratch / "store.lock"):
        if not path.exists():
            with replacing(path) as new, closing(sqlite3.connect(new.absolute(), isolation_level=None)) as db:
                # An episode takes about 3 KB, and would leave a quarter of a smaller page empty.
                db.execute("PRAGMA page_size = 16384")
                # With a write-ahead log, a build reads while a run writes.
                db.execute("PRAGMA journal_mode = WAL")
                migrate(db, path)
