"""Carrying out the erasures that are on record. Every step can be repeated, so any command can finish one."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from simgap._util.duckdb_paths import delete_draft
from simgap._util.files.atomic import UNFINISHED, write_json
from simgap._util.files.text import read_json
from simgap._util.progress import console, warn_once
from simgap.environment.packs import packs_in
from simgap.errors import SimgapError
from simgap.store.connection import open_store, transaction
from simgap.store.intents import intents, record_intent, sync_folders
from simgap.store.people import erase_people, is_forgotten
from simgap.store.texts import delete_unused_texts
from simgap.study.workspace import Workspace

# How long an erasure waits for programs that are reading the store.
READER_SECONDS = 30.0


class CopiesRemain(SimgapError):
    """No query finds the person any more, but their bytes are still in the store's files."""


def finish_erasing(workspace: Workspace, *, has_build_lock: bool = False, patient: bool = True) -> None:
    # Under the build's lock, or a build that is under way could publish them again.
    with nullcontext() if has_build_lock else workspace.lock("build"), open_store(workspace, create=True) as db:
        # An ingest records its intent before it commits. Listed under the store's lock, each is of a change that ended.
        with transaction(db):
            people = intents(workspace, "person")
            erase_people(workspace, db, {path.stem for path in people})
            if published := intents(workspace, "published"):
                db.execute("PRAGMA secure_delete = ON")
                delete_unused_texts(db)
        if published:
            # Deleted before any rebuild, so that a failed build cannot leave them published.
            _delete_published(workspace)
            _delete_goals(workspace, db)
            record_intent(workspace, "pages")
            for path in published:
                path.unlink()
        if done := people + intents(workspace, "pages"):
            _clear_pages(workspace, db, READER_SECONDS if patient else 0)
            for path in done:
                path.unlink()


def resume_erasing(workspace: Workspace, *, has_build_lock: bool = False) -> None:
    """For every reader to call first. Finishes an erasure that was interrupted, or waits for one under way."""
    if not workspace.is_erasing:
        return
    try:
        finish_erasing(workspace, has_build_lock=has_build_lock, patient=False)
    except CopiesRemain as error:
        warn_once(str(error))
    except (SimgapError, OSError) as error:
        raise SimgapError(f"an erasure is unfinished, and nothing is shown until it is done. {error}") from None
    else:
        console.print("Finished erasing a person, which an earlier command had begun.")


def _delete_published(workspace: Workspace) -> None:
    if workspace.warehouse.exists():
        workspace.rebuild_due.touch()
    for path in list(_published(workspace)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif not path.is_dir():
            path.unlink(missing_ok=True)
    delete_draft(workspace.draft)
    sync_folders(workspace.root, workspace.scratch)


def _delete_goals(workspace: Workspace, db: sqlite3.Connection) -> None:
    """The tasks that were made from erased chats. A pack that is left with none goes too."""
    for pack in packs_in(workspace).values():
        if pack.manifest.chats_of:
            tasks = read_json(path := pack.path("tasks.json"))
            kept = [task for task in tasks if not (task.get("chat") and is_forgotten(db, task["chat"]))]
            if not kept:
                shutil.rmtree(pack.folder)
            elif kept != tasks:
                write_json(path, kept)


def _published(workspace: Workspace) -> Iterator[Path]:
    """All that simgap makes from the store, whole or left half written by a command that was killed."""
    yield from (Path(f"{workspace.warehouse}{suffix}") for suffix in ("", ".wal", ".tmp"))
    # A folder that is a link to somewhere else loses only these files.
    yield from (
        workspace.report / f"{name}.{suffix}" for name in ("index", "with-people") for suffix in ("html", "part")
    )
    yield from workspace.failed_checks.glob("????-??-??T*.json")
    yield workspace.report
    yield from (path for pattern in ("derived-*", ".simgap-*") for path in workspace.scratch.glob(pattern))
    # Where DuckDB puts the rows of a query that outgrows memory.
    yield from workspace.root.glob(".tmp/duckdb_temp_*")
    for folder, within, _ in os.walk(workspace.root):
        yield from (Path(folder, name) for name in within if name.startswith(UNFINISHED))
        within[:] = [name for name in within if not name.startswith(".")]


def _clear_pages(workspace: Workspace, db: sqlite3.Connection, seconds: float) -> None:
    try:
        # First too: while a reader keeps the log, each VACUUM would add a copy of the whole store to it.
        if _emptied_log(db, seconds):
            db.execute("VACUUM")
            if _emptied_log(db, seconds):
                return
        cause = "another program is reading it. Close that program"
    except sqlite3.OperationalError as error:
        cause = f"it cannot be rewritten ({error}). Check that the disk has room for two more copies of it"
    raise CopiesRemain(
        f"an erased person is out of every result, but their data can still be recovered from {workspace.store_file}: "
        f"{cause}, then run any simgap command."
    )


def _emptied_log(db: sqlite3.Connection, seconds: float) -> bool:
    """SQLite raises no error when a reader keeps the log in use: it only says so in the result."""
    deadline = time.monotonic() + seconds
    (usual,) = db.execute("PRAGMA busy_timeout").fetchone()
    # In short tries, because a run cannot store its episodes during one.
    db.execute("PRAGMA busy_timeout = 500")
    try:
        while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
        return True
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")
