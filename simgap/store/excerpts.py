"""What the store holds about some episodes, for a worker: SQLite cannot share a snapshot with another process."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from simgap.store.rows import Row
from simgap.store.versions import migrate

# Rows, by the name of their table.
Excerpt = dict[str, list[tuple[Any, ...]]]

# The tables that grading and attribution read, and the column that each shares with `episodes`.
_ABOUT_EPISODES = {"rulings": "conversation", "labels": "episode_id"}


def excerpt_for(db: sqlite3.Connection, episodes: list[Row]) -> Excerpt:
    def rows(table: str, key: str) -> list[tuple[Any, ...]]:
        query = f"SELECT * FROM {table} WHERE {key} IN (SELECT value FROM json_each(?))"
        return list(map(tuple, db.execute(query, [json.dumps([episode[key] for episode in episodes])])))

    return {table: rows(table, key) for table, key in _ABOUT_EPISODES.items()}


def empty_store() -> sqlite3.Connection:
    """In memory, and with only those tables, so that reading another one fails and does not just find nothing."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.row_factory = sqlite3.Row
    migrate(db, Path(":memory:"))
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        if table not in _ABOUT_EPISODES:
            db.execute(f"DROP TABLE {table}")
    return db


def load_excerpt(db: sqlite3.Connection, excerpt: Excerpt) -> None:
    """In place of the last one."""
    for table, rows in excerpt.items():
        db.execute(f"DELETE FROM {table}")
        if rows:
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
