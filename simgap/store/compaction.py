"""Rewriting the rows of store versions 1 and 2, which hold whole transcripts, so that they share their texts.

Either form is read, so this can stop at any point, and go on another day.
"""

import sqlite3

from simgap.errors import SimgapError
from simgap.progress import progress, warn_once
from simgap.store.connection import open_store, transaction
from simgap.store.rows import body_of, from_row
from simgap.store.texts import EPISODE_TABLES, save_texts
from simgap.workspace import Workspace

# Rows in a transaction. A run that is storing episodes waits for no more than these.
AT_ONCE = 500


def compact(workspace: Workspace) -> None:
    """Does nothing to a store that has no such rows. One that cannot be written stays as large as it was."""
    due = workspace.scratch / "vacuum-due"
    try:
        with open_store(workspace) as db:
            if whole := db.execute("SELECT count(*) FROM episodes WHERE texts IS NULL").fetchone()[0]:
                due.touch()
            if due.exists():
                _rewrite(db, whole)
                # Only this gives the space back.
                db.execute("VACUUM")
                due.unlink()
    except (SimgapError, OSError) as error:
        warn_once(f"the store is whole, but could not be made smaller. The next build tries again. {error}")


def _rewrite(db: sqlite3.Connection, episodes: int) -> None:
    with progress("Making the store smaller", episodes) as advance:
        for table in EPISODE_TABLES:
            last = 0
            while last := _rewrite_after(db, table, last):
                advance(AT_ONCE * (table == "episodes"))


def _rewrite_after(db: sqlite3.Connection, table: str, rowid: int) -> int:
    """Returns the last row that it rewrote, or 0."""
    query = f"SELECT rowid AS place, * FROM {table} WHERE rowid > ? AND texts IS NULL ORDER BY rowid LIMIT {AT_ONCE}"
    with transaction(db):
        rows = db.execute(query, [rowid]).fetchall()
        for row in rows:
            new = body_of(from_row(db, row).episode)
            save_texts(db, new["shared"])
            # Without `body_crc`, whose change would have the episode graded again.
            db.execute(f"UPDATE {table} SET body = ?, texts = ? WHERE rowid = ?", [new["body"], new["texts"], row[0]])
    return rows[-1][0] if rows else 0
