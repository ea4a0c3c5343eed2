"""What an ingest writes to the store. Files are staged first, so a bad one changes nothing."""

import sqlite3
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from simgap.formats.recorded import SourceFile
from simgap.store.connection import now, transaction
from simgap.store.rows import COLUMNS, LABELS, NAMES, PLACES, Row, from_row, to_row


class Staging:
    """Episodes that were read and are not yet stored, in a temporary database on disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.execute("PRAGMA page_size = 65536")
        self._db.execute(f"CREATE TABLE episodes (episode_id PRIMARY KEY, {', '.join(COLUMNS[1:])})")
        self._db.execute("CREATE TABLE sources (episode_id, checksum, place)")

    def one_file(self) -> AbstractContextManager[None]:
        """What is added within is dropped again if the file turns out to be bad."""
        return transaction(self._db)

    def add(self, row: Row, source: SourceFile, place: str) -> bool:
        """False when this ingest has met the episode already."""
        self._db.execute("INSERT INTO sources VALUES (?, ?, ?)", (row["episode_id"], source.checksum, place))
        insert = f"INSERT OR IGNORE INTO episodes ({NAMES}) VALUES ({PLACES})"
        return self._db.execute(insert, row).rowcount == 1

    def merge_into(self, db: sqlite3.Connection) -> Counter[str]:
        by_id, changes = "SELECT * FROM episodes WHERE episode_id = ?", Counter[str]()
        for key in self._db.execute("SELECT episode_id FROM episodes"):
            if stored := db.execute(by_id, key).fetchone():
                changes[_merge(db, stored, self._db.execute(by_id, key).fetchone())] += 1
        insert = f"INSERT INTO episodes ({NAMES}) VALUES ({', '.join('?' * len(COLUMNS))})"
        added = db.executemany(f"{insert} ON CONFLICT DO NOTHING", self._db.execute("SELECT * FROM episodes"))
        changes = Counter(new=added.rowcount) + changes
        db.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", self._db.execute("SELECT * FROM sources"))
        return changes

    def close(self) -> None:
        self._db.close()


def save_file(db: sqlite3.Connection, source: SourceFile, owned_by_file: bool = False) -> None:
    """Ingesting a retracted file again brings it back."""
    db.execute(
        "INSERT INTO files VALUES (?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET retracted = 0 WHERE retracted",
        (source.checksum, str(source.path.resolve()), now(), owned_by_file),
    )


def retract_superseded(db: sqlite3.Connection, source: SourceFile) -> int:
    """After a file is edited, retract its earlier records whose conversations it now holds under other ids."""
    earlier = "SELECT checksum FROM files WHERE path = :path AND checksum <> :checksum"
    now_there = "SELECT episode_id FROM sources WHERE checksum = :checksum"
    names = {"path": str(source.path.resolve()), "checksum": source.checksum}
    if db.execute(earlier, names).fetchone() is None:
        return 0
    query = f"""
        UPDATE episodes SET retracted = 1 WHERE NOT retracted AND episode_id NOT IN ({now_there})
        AND episode_id IN (SELECT episode_id FROM sources WHERE checksum IN ({earlier}))
        AND (conversation, batch) IN (SELECT conversation, batch FROM episodes WHERE episode_id IN ({now_there}))
    """
    return db.execute(query, names).rowcount


def has_file(db: sqlite3.Connection, checksum: str) -> bool:
    return db.execute("SELECT 1 FROM files WHERE checksum = ?", [checksum]).fetchone() is not None


def save_set_aside(db: sqlite3.Connection, path: Path, records: list[tuple[str, str]]) -> None:
    """The latest reading of a path replaces the one before, so mending a file clears its entries."""
    key = str(path.resolve())
    stored = db.execute("SELECT place, reason FROM set_aside WHERE path = ? ORDER BY rowid", [key])
    if list(map(tuple, stored)) != records:
        db.execute("DELETE FROM set_aside WHERE path = ?", [key])
        db.executemany("INSERT INTO set_aside VALUES (?, ?, ?)", [(key, *record) for record in records])


def _merge(db: sqlite3.Connection, stored: sqlite3.Row, staged: sqlite3.Row) -> str:
    row = dict(staged)
    # Another copy of the conversation may lack the participant, task, reward or survey that this one had.
    if stored["body"] != row["body"]:
        old, new = from_row(stored).episode, from_row(staged).episode
        kept = {
            name: getattr(old, name) for name in ("task", "recorded_reward", "survey") if getattr(new, name) is None
        }
        row = to_row(msgspec.structs.replace(new, synthetic=old.synthetic or new.synthetic, **kept), "ingested")
    if row["user_kind"] == "human":
        row["participant_id"] = row["participant_id"] or stored["participant_id"]
    changes = {
        "restored": stored["retracted"],
        "relabelled": any(stored[name] != row[name] for name in LABELS),
        "corrected": stored["body"] != row["body"],
    }
    if change := next((name for name, happened in changes.items() if happened), None):
        assignments = ", ".join(f"{name} = :{name}" for name in (*LABELS, "status", "conversation", "body_crc", "body"))
        db.execute(f"UPDATE episodes SET {assignments}, retracted = 0 WHERE episode_id = :episode_id", row)
    return change or "unchanged"
