"""Participants in the store: who they are, which logs are theirs, and who must be forgotten."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from simgap.episode import Episode
from simgap.formats.participants import ParticipantTable, Person, file_key, person_key
from tasks.store.connection import transaction


def stored_participants(db: sqlite3.Connection) -> dict[str, Person]:
    query = """
        SELECT person, participant_id, attributes FROM participants JOIN files USING (checksum)
        WHERE NOT retracted ORDER BY person
    """
    return {key: Person(participant_id, json.loads(text)) for key, participant_id, text in db.execute(query)}


class Roster:
    """Whose an episode is, and whether they have been forgotten, given the store and a table on its way in."""

    def __init__(self, db: sqlite3.Connection, table: ParticipantTable | None = None) -> None:
        self._forgotten = {row[0] for row in db.execute("SELECT mark FROM forgotten")}
        self._people = stored_participants(db) | (table.people if table else {})
        # A forgotten person's files are kept under None.
        self._owners: dict[str, str | None] = dict(map(tuple, db.execute("SELECT file, person FROM file_owners")))
        self._owners |= table.files if table else {}

    def has_forgotten(self, id_: str) -> bool:
        return bool(self._forgotten) and _mark(id_) in self._forgotten

    def owner_of(self, path: Path, folder_is_person: bool) -> str | None:
        """The participant table's word, or else the folder's name."""
        if (key := self._owners.get(file_key(path.name))) in self._people:
            return self._people[key].participant_id
        folder = path.resolve().parent.name
        return folder if folder_is_person or person_key(folder) in self._people or self.has_forgotten(folder) else None

    def bars(self, episode: Episode) -> bool:
        ids = filter(None, (episode.episode_id, episode.participant_id))
        return any(map(self.has_forgotten, ids)) or self._owners.get(file_key(episode.source_file or ""), "") is None


def save_participants(db: sqlite3.Connection, table: ParticipantTable, checksum: str) -> Counter[str]:
    """A person's row is replaced whole. People whom the table leaves out stay."""
    known, roster, changes = stored_participants(db), Roster(db), Counter[str]()
    for key, person in table.people.items():
        if roster.has_forgotten(key):
            changes["forgotten and kept out"] += 1
            continue
        changes["new" if key not in known else "unchanged" if known[key] == person else "corrected"] += 1
        if known.get(key) != person:
            row = key, person.participant_id, json.dumps(person.attributes), checksum
            db.execute("INSERT OR REPLACE INTO participants VALUES (?, ?, ?, ?)", row)
    db.executemany(
        "INSERT INTO file_owners VALUES (?1, ?2) ON CONFLICT DO UPDATE SET person = ?2 WHERE person IS NOT ?2",
        [(file, None if roster.has_forgotten(key) else key) for file, key in table.files.items()],
    )
    _link_logs(db)
    return changes


def forget_person(db: sqlite3.Connection, participant_id: str) -> tuple[int, bool, list[str]]:
    """Erase a person. Returns their episodes, whether they had a row, and the files that these came from."""
    key = person_key(participant_id)
    db.create_function("person_key", 1, lambda text: text and person_key(text), deterministic=True)
    with transaction(db):
        ids = [
            row[0] for row in db.execute("SELECT episode_id FROM episodes WHERE person_key(participant_id) = ?", [key])
        ]
        tables = db.execute(
            "SELECT path FROM participants JOIN files USING (checksum) WHERE person = ?", [key]
        ).fetchall()
        db.execute("DELETE FROM participants WHERE person = ?", [key])
        db.execute("UPDATE file_owners SET person = NULL WHERE person = ?", [key])
        db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [_mark(key)])
        files = _erase(db, ids) | {row[0] for row in tables}
        # A reason may quote a record, and a path may be a person's folder.
        for rowid, path, reason in db.execute("SELECT rowid, path, reason FROM set_aside").fetchall():
            if key in map(person_key, Path(path).parts) or f"'{key}'" in reason.casefold():
                db.execute("DELETE FROM set_aside WHERE rowid = ?", [rowid])
    # Deleted text lingers in free pages and in the log until both are rewritten.
    db.execute("VACUUM")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(ids), bool(tables), sorted(files)


def _erase(db: sqlite3.Connection, episode_ids: Iterable[str]) -> set[str]:
    files: dict[str, str] = {}
    for episode_id in episode_ids:
        query = "SELECT checksum, path FROM sources JOIN files USING (checksum) WHERE episode_id = ?"
        files |= dict(map(tuple, db.execute(query, [episode_id])))
        # The id too, so that a copy which does not name its person is kept out as well.
        db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [_mark(episode_id)])
        for table in ("episodes", "sources"):
            db.execute(f"DELETE FROM {table} WHERE episode_id = ?", [episode_id])
    for checksum in files:
        db.execute(
            "DELETE FROM files WHERE checksum = ?1 AND NOT EXISTS (SELECT 1 FROM sources WHERE checksum = ?1)",
            [checksum],
        )
    return set(files.values())


def _link_logs(db: sqlite3.Connection) -> None:
    """A table may come after the logs that it names."""
    roster = Roster(db)
    query = """
        SELECT episode_id, participant_id, path FROM files JOIN sources USING (checksum)
        JOIN episodes USING (episode_id) WHERE owned_by_file AND user_kind = 'human'
    """
    for episode_id, held, path in db.execute(query).fetchall():
        owner = roster.owner_of(Path(path), folder_is_person=False) or held
        if roster.bars(
            Episode(task_id="", status="error", reason="", participant_id=owner, source_file=Path(path).name)
        ):
            _erase(db, [episode_id])
        elif owner != held:
            db.execute("UPDATE episodes SET participant_id = ? WHERE episode_id = ?", [owner, episode_id])


def _mark(id_: str) -> str:
    return hashlib.sha256(f"forgotten {person_key(id_)}".encode()).hexdigest()
