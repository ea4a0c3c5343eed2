"""What an ingest writes to the store. Files are staged first, so a bad one changes nothing."""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping

import msgspec

from simgap.episode import Episode
from simgap.formats.participants import Attributes
from simgap.formats.recorded import SourceFile
from tasks.store.connection import now
from tasks.store.rows import COLUMNS, LABELS, NAMES, PLACES, from_row, to_row


class Staging:
    """Episodes that were read and are not yet stored, in a temporary database on disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.execute(f"CREATE TABLE episodes (episode_id PRIMARY KEY, {', '.join(COLUMNS[1:])})")
        self._db.execute("CREATE TABLE sources (episode_id, checksum, place)")

    def add(self, episode: Episode, source: SourceFile, place: str) -> bool:
        """False when this ingest has met the episode already."""
        self._db.execute("INSERT INTO sources VALUES (?, ?, ?)", (episode.episode_id, source.checksum, place))
        insert = f"INSERT OR IGNORE INTO episodes ({NAMES}) VALUES ({PLACES})"
        return self._db.execute(insert, to_row(episode, "ingested")).rowcount == 1

    def merge_into(self, db: sqlite3.Connection) -> Counter[str]:
        changes = Counter(_merge(db, row) for row in self._db.execute("SELECT * FROM episodes"))
        db.executemany("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", self._db.execute("SELECT * FROM sources"))
        return changes

    def close(self) -> None:
        self._db.close()


def save_participants(db: sqlite3.Connection, people: Mapping[str, Attributes]) -> Counter[str]:
    """A person's row is replaced whole. People whom the table leaves out stay."""
    known, changes = stored_participants(db), Counter[str]()
    for person, attributes in people.items():
        changes["new" if person not in known else "unchanged" if known[person] == attributes else "corrected"] += 1
        if known.get(person) != attributes:
            db.execute("INSERT OR REPLACE INTO participants VALUES (?, ?)", (person, json.dumps(attributes)))
    return changes


def stored_participants(db: sqlite3.Connection) -> dict[str, Attributes]:
    return {person: json.loads(text) for person, text in db.execute("SELECT * FROM participants ORDER BY 1")}


def save_file(db: sqlite3.Connection, source: SourceFile) -> None:
    db.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", (source.checksum, str(source.path.resolve()), now()))


def has_file(db: sqlite3.Connection, checksum: str) -> bool:
    return db.execute("SELECT 1 FROM files WHERE checksum = ?", [checksum]).fetchone() is not None


def _merge(db: sqlite3.Connection, staged: sqlite3.Row) -> str:
    row = dict(staged)
    held = db.execute("SELECT * FROM episodes WHERE episode_id = :episode_id", row).fetchone()
    if held is None:
        db.execute(f"INSERT INTO episodes ({NAMES}) VALUES ({PLACES})", row)
        return "new"
    rewritten = False
    if held["body"] != row["body"]:
        # Another copy of the conversation may lack the task, reward or survey that this one had.
        old, new = from_row(held).episode, from_row(staged).episode
        kept = {
            name: getattr(old, name) for name in ("task", "recorded_reward", "survey") if getattr(new, name) is None
        }
        row = to_row(msgspec.structs.replace(new, synthetic=old.synthetic or new.synthetic, **kept), "ingested")
        rewritten = held["body"] != row["body"]
    relabelled = any(held[name] != row[name] for name in LABELS)
    if relabelled or rewritten:
        assignments = ", ".join(f"{name} = :{name}" for name in (*LABELS, "status", "body"))
        db.execute(f"UPDATE episodes SET {assignments} WHERE episode_id = :episode_id", row)
    return "relabelled" if relabelled else "corrected" if rewritten else "unchanged"
