"""What the store holds about some episodes, for a worker: SQLite cannot share a snapshot with another process."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from simgap.episode import CHAT_TASK
from simgap.store.rows import Row
from simgap.store.texts import digests_in, load_packed
from simgap.store.versions import migrate

# Rows, by the name of their table.
Excerpt = dict[str, list[tuple[Any, ...]]]

# The tables that scoring reads, and the column that each shares with `episodes`.
_ABOUT_EPISODES = {"rulings": "conversation", "labels": "episode_id"}


def excerpt_for(db: sqlite3.Connection, episodes: list[Row]) -> Excerpt:
    def rows(table: str, key: str, values: set[str]) -> list[tuple[Any, ...]]:
        query = f"SELECT * FROM {table} WHERE {key} IN (SELECT value FROM json_each(?))"
        return list(map(tuple, db.execute(query, [json.dumps(sorted(values))])))

    digests = {digest for episode in episodes for digest in digests_in(episode["texts"])}
    found = {table: rows(table, key, {one[key] for one in episodes}) for table, key in _ABOUT_EPISODES.items()}
    return found | {"texts": [tuple(load_packed(db, digest)) for digest in digests]}


def empty_store() -> sqlite3.Connection:
    """In memory, and with only those tables, so that reading another one fails and does not just find nothing."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.row_factory = sqlite3.Row
    migrate(db, Path(":memory:"))
    for kind in ("trigger", "table"):
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = ?", [kind]).fetchall():
            if name not in ("texts", *_ABOUT_EPISODES):
                db.execute(f"DROP {kind} {name}")
    return db


def load_excerpt(db: sqlite3.Connection, excerpt: Excerpt) -> None:
    """In place of the last one."""
    for table, rows in excerpt.items():
        db.execute(f"DELETE FROM {table}")
        if rows:
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def rows_of(db: sqlite3.Connection, episode_ids: list[str]) -> list[Row]:
    # Through their rowids, so that SQLite sorts those and not the transcripts.
    query = """SELECT * FROM episodes WHERE rowid IN (
        SELECT rowid FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?))
    ) ORDER BY rowid"""
    return list(map(dict, db.execute(query, [json.dumps(episode_ids)])))


def episodes_of_people(db: sqlite3.Connection) -> list[str]:
    """The ids of people's own, of those simulated from their words, and of those with a labeller's notes."""
    query = f"""SELECT episode_id FROM episodes WHERE user_kind = 'human' OR task_id GLOB '{CHAT_TASK}*'
        OR episode_id IN (SELECT shown_to FROM shown_examples) UNION SELECT episode_id FROM labels"""
    return [row[0] for row in db.execute(query)]
