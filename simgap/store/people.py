"""Participants in the store: who they are, which logs are theirs, and who must be forgotten."""

import hashlib
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from simgap.episode import task_id_for
from simgap.episode.participants import REVOKED, SYNTHETIC, YES, ParticipantTable, Person, file_key, person_key
from simgap.errors import SimgapError
from simgap.store.charges import Bill, BilledTo
from simgap.store.collected import all_visits
from simgap.store.forms import every_form
from simgap.store.intents import record_intent
from simgap.store.next_turns import WAS_SHOWN, erase_turns
from simgap.store.rows import Row, from_row
from simgap.study.workspace import Workspace

# The batch under which `marts.cost` keeps what erased episodes had cost.
ERASED_BATCH = "erased"
_QUOTATION = re.compile(r"""(?:(?<!\w)['"]|(?<=keys: )).*""", re.DOTALL)


def stored_participants(db: sqlite3.Connection) -> dict[str, Person]:
    """Each person's table row, overridden by their answers in `simgap collect`. A declined answer stays unknown."""
    people = _listed(db)
    for visit, _ in all_visits(db):
        if visit.tasks:
            listed = people[visit.participant_id].attributes if visit.participant_id in people else {}
            attributes = {name: value for name, value in listed.items() if name not in visit.answers}
            attributes |= visit.attributes() | ({SYNTHETIC: "true"} if visit.synthetic else {})
            people[visit.participant_id] = Person(visit.participant_id, attributes)
    return people


def _listed(db: sqlite3.Connection) -> dict[str, Person]:
    """Each person's row in the latest table that is not retracted."""
    query = """
        SELECT person, participant_id, attributes FROM participants JOIN files USING (checksum)
        WHERE NOT retracted ORDER BY person, participants.rowid
    """
    return {key: Person(participant_id, json.loads(text)) for key, participant_id, text in db.execute(query)}


class ParticipantIndex:
    """Looks up a log's participant and whether they were forgotten, in the store and in a table being ingested."""

    def __init__(self, db: sqlite3.Connection, table: ParticipantTable | None = None) -> None:
        self._forgotten = forgotten_marks(db)
        self._people = stored_participants(db) | (table.people if table else {})
        # A forgotten person's files are kept under None.
        self._owners: dict[str, str | None] = dict(map(tuple, db.execute("SELECT file, person FROM file_owners")))
        self._owners |= table.files if table else {}

    def has_forgotten(self, id_: str | None) -> bool:
        return bool(self._forgotten and id_ and not self._forgotten.isdisjoint(_marks_of(id_)))

    def forgotten_since(self, db: sqlite3.Connection) -> set[str]:
        """The hashes that `forget` has added since this was made, whose people it has not been keeping out."""
        return forgotten_marks(db) - self._forgotten

    def owner_of(self, path: Path, folder_is_person: bool) -> str | None:
        """The participant whose row in the table names the file, or else the one whose id names its folder."""
        if (key := self._listed_owner(path)) in self._people:
            return self._people[key].participant_id
        folder = path.resolve().parent.name
        return folder if folder_is_person or person_key(folder) in self._people or self.has_forgotten(folder) else None

    def excludes_owner(self, owner: str | None, path: Path) -> bool:
        return self.has_forgotten(owner) or self._listed_owner(path) is None

    def excludes(self, person: str | None, row: Row, path: Path) -> bool:
        if self.excludes_owner(person, path) or self.has_forgotten(row["episode_id"]):
            return True
        if person and self._forgotten and self.has_forgotten(persons_thread(person, row.get("thread"))):
            return True
        return not person and any(self.has_forgotten(row.get(name)) for name in ("conversation", "thread"))

    def _listed_owner(self, path: Path) -> str | None:
        """Empty when no table names the file, and None when its participant was forgotten."""
        if not self._owners:
            return ""
        name, within = file_key(path.name), file_key(f"{path.resolve().parent.name}/{path.name}")
        keys = (within, forgotten_hash(within), name, forgotten_hash(name))
        return next((self._owners[key] for key in keys if key in self._owners), "")


def persons_thread(person: str | None, thread: str | None) -> str | None:
    """Stands for one chat of theirs, however it goes on."""
    return thread and f"{person_key(person or '')}/{thread}"


def save_participants(db: sqlite3.Connection, table: ParticipantTable, checksum: str) -> Counter[str]:
    """A person's row is replaced whole. People whom the table leaves out stay."""
    known, index, changes = _listed(db), ParticipantIndex(db), Counter[str]()
    for key, person in table.people.items():
        if index.has_forgotten(key):
            changes["forgotten and kept out"] += 1
            continue
        changes["new" if key not in known else "unchanged" if known[key] == person else "corrected"] += 1
        row = key, person.participant_id, json.dumps(person.attributes), checksum
        db.execute(
            f"INSERT OR {'IGNORE' if known.get(key) == person else 'REPLACE'} INTO participants VALUES (?, ?, ?, ?)",
            row,
        )
    db.executemany(
        "INSERT INTO file_owners VALUES (?1, ?2) ON CONFLICT DO UPDATE SET person = ?2 WHERE person IS NOT ?2",
        [(file, key) for file, key in table.files.items() if not index.has_forgotten(key)],
    )
    for file, key in table.files.items():
        if index.has_forgotten(key):
            _keep_out(db, file)
    return changes


class Erased(NamedTuple):
    episodes: int
    had_row: bool
    # The files that these came from.
    files: list[str]


def erase_people(workspace: Workspace, db: sqlite3.Connection, marks: Collection[str]) -> Erased:
    """Delete the rows of the people whose ids have these hashes. Call in a transaction, then `finish_erasing`.

    Where a transcript names nobody, its own id stands for its person.
    """
    if not marks:
        return Erased(0, False, [])

    @lru_cache(maxsize=4096)
    def is_marked(id_: str | None) -> bool:
        return bool(id_ and forgotten_hash(id_) in marks)

    db.create_function("is_marked", 1, is_marked)
    db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", [[mark] for mark in marks])
    query = """
        SELECT episode_id FROM episodes WHERE is_marked(participant_id) OR origin = 'ingested'
        AND (is_marked(episode_id) OR participant_id IS NULL AND is_marked(conversation))
    """
    episodes, files = _erase(db, [row[0] for row in db.execute(query)])
    query = "SELECT path FROM participants JOIN files USING (checksum) WHERE is_marked(person)"
    tables = {row[0] for row in db.execute(query)}
    db.execute("DELETE FROM participants WHERE is_marked(person)")
    db.execute("DELETE FROM splits WHERE person IN (SELECT mark FROM forgotten)")
    visited = db.execute("DELETE FROM visitors WHERE is_marked(person)").rowcount
    for (file,) in db.execute("SELECT file FROM file_owners WHERE is_marked(person)").fetchall():
        _keep_out(db, file)
    aside = [
        [rowid]
        for rowid, path, reason in db.execute("SELECT rowid, path, reason FROM set_aside")
        if any(map(is_marked, _possible_ids(Path(path), reason)))
    ]
    db.executemany("DELETE FROM set_aside WHERE rowid = ?", aside)
    # Nothing says whose a record is that could not be read, so none may go on being quoted.
    db.create_function("unquoted", 1, without_quotations)
    quoted = db.execute("UPDATE set_aside SET reason = unquoted(reason) WHERE reason <> unquoted(reason)").rowcount
    if episodes or tables or visited or aside or quoted:
        record_intent(workspace, "published")
    return Erased(episodes, bool(tables or visited), sorted(files | tables))


def without_quotations(reason: str) -> str:
    return _QUOTATION.sub("…", reason)


def _possible_ids(path: Path, reason: str) -> Iterator[str]:
    """A file or folder may bear a person's id, and a reason may quote one, which may itself hold a quotation mark."""
    yield from (*path.parts, path.name.partition(".")[0])
    for mark in "'\"":
        parts = reason.split(mark)[1:-1]
        yield from (mark.join(parts[at : at + length]) for at in range(len(parts)) for length in (1, 2, 3))


def _keep_out(db: sqlite3.Connection, file: str) -> None:
    """Mark a file as a forgotten person's, by a hash: its name may be theirs."""
    db.execute("DELETE FROM file_owners WHERE file = ?", [file])
    db.execute("INSERT OR IGNORE INTO file_owners VALUES (?, NULL)", [forgotten_hash(file)])


def forgotten_marks(db: sqlite3.Connection) -> set[str]:
    return {row[0] for row in db.execute("SELECT mark FROM forgotten")}


def id_key(db: sqlite3.Connection) -> bytes:
    return bytes(db.execute("SELECT key FROM id_key").fetchone()[0])


def is_forgotten(db: sqlite3.Connection, participant_id: str) -> bool:
    return db.execute("SELECT 1 FROM forgotten WHERE mark = ?", [forgotten_hash(participant_id)]).fetchone() is not None


def erasure_check(db: sqlite3.Connection) -> Callable[[], None]:
    """For a run that holds people's words in memory, and would go on sending them. Raises once anybody is erased."""

    def count() -> int:
        return int(db.execute("SELECT count(*) FROM forgotten").fetchone()[0])

    before = count()

    def check() -> None:
        if count() > before:
            raise SimgapError("a person was erased meanwhile, so the run stopped. Run it again to go on without them.")

    return check


def link_logs(workspace: Workspace, db: sqlite3.Connection) -> int:
    """Link stored logs to the participants that a new table names. Erases and counts those of forgotten people."""
    index, excluded = ParticipantIndex(db), []
    query = """
        SELECT episode_id, participant_id, path FROM files JOIN sources USING (checksum)
        JOIN episodes USING (episode_id) WHERE owned_by_file AND user_kind = 'human'
    """
    for episode_id, stored, path in db.execute(query).fetchall():
        owner = index.owner_of(Path(path), folder_is_person=False) or stored
        if index.excludes_owner(owner, Path(path)):
            excluded.append(episode_id)
        elif owner != stored:
            db.execute("UPDATE episodes SET participant_id = ? WHERE episode_id = ?", [owner, episode_id])
    if excluded:
        record_intent(workspace, "published")
    return _erase(db, excluded)[0]


def _erase(db: sqlite3.Connection, episode_ids: list[str]) -> tuple[int, set[str]]:
    """Delete these episodes, their other forms and their unnamed copies, and keep them out of later ingests."""
    query = """
        WITH theirs AS (
            SELECT episode_id, conversation, thread FROM episodes WHERE episode_id IN (SELECT value FROM json_each(?))
        )
        SELECT * FROM theirs UNION SELECT episode_id, conversation, thread FROM episodes
        WHERE origin = 'ingested' AND participant_id IS NULL AND conversation IN (SELECT conversation FROM theirs)
    """
    # Overwrites what is deleted, so that little is left even before the store is rewritten.
    db.execute("PRAGMA secure_delete = ON")
    to_erase = db.execute(query, [json.dumps(list(every_form(db, episode_ids)))]).fetchall()
    files: dict[str, str] = {}
    for episode_id, conversation, thread in to_erase:
        query = "SELECT checksum, path FROM sources JOIN files USING (checksum) WHERE episode_id = ?"
        files |= dict(map(tuple, db.execute(query, [episode_id])))
        db.executemany(
            "INSERT OR IGNORE INTO forgotten VALUES (?)",
            [[forgotten_hash(id_)] for id_ in (episode_id, conversation, thread) if id_],
        )
        db.execute("DELETE FROM rulings WHERE conversation = ?", [conversation])
        for table in ("episodes", "sources", "labels"):
            db.execute(f"DELETE FROM {table} WHERE episode_id = ?", [episode_id])
    chats = [episode_id for episode_id, *_ in to_erase]
    _erase_simulated_on(db, chats)
    erase_turns(db, chats)
    emptied = "DELETE FROM files WHERE checksum = ?1 AND NOT EXISTS (SELECT 1 FROM sources WHERE checksum = ?1)"
    for checksum, path in files.items():
        if db.execute(emptied, [checksum]).rowcount:
            # The file was theirs alone, and why one of its records was set aside may quote it.
            db.execute("DELETE FROM set_aside WHERE path = ?", [path])
    return len(to_erase), set(files.values())


def simulated_from(chats: list[str]) -> tuple[str, dict[str, str]]:
    """A condition, with its parameters, for the episodes that may repeat what the customers of these chats said, wanted
    and knew: those on their goals, and those whose simulator was shown their turns."""
    condition = (
        f"(task_id IN (SELECT value FROM json_each(:tasks)) OR episode_id {WAS_SHOWN}) AND user_kind = 'simulated'"
    )
    return condition, {"tasks": json.dumps(list(map(task_id_for, chats))), "chats": json.dumps(chats)}


def _erase_simulated_on(db: sqlite3.Connection, chats: list[str]) -> None:
    """Their cost stays on record."""
    theirs, given = simulated_from(chats)
    db.execute(f"DELETE FROM rulings WHERE conversation IN (SELECT conversation FROM episodes WHERE {theirs})", given)
    db.execute(f"DELETE FROM labels WHERE episode_id IN (SELECT episode_id FROM episodes WHERE {theirs})", given)
    # A search's episodes were charged as they ended.
    db.execute(f"DELETE FROM search_episodes WHERE {theirs}", given)
    for table in ("episodes", "attempts"):
        for row in db.execute(f"SELECT * FROM {table} WHERE {theirs}", given).fetchall():
            episode = from_row(db, row).episode
            account = BilledTo(episode.benchmark, episode.agent, episode.simulator, ERASED_BATCH, episode.synthetic)
            for role, player in episode.players.items():
                Bill(db, account, role, player.played_by).settle(player.usage, answered=True)
        db.execute(f"DELETE FROM {table} WHERE {theirs}", given)


def forgotten_hash(id_: str) -> str:
    return _mark(person_key(id_))


def _marks_of(id_: str) -> list[str]:
    """A store of format 4 or earlier may have forgotten 7 as `7.0`."""
    key = person_key(id_)
    return [_mark(key), _mark(f"{key}.0")] if key.isdigit() else [_mark(key)]


def _mark(key: str) -> str:
    return hashlib.sha256(f"forgotten {key}".encode()).hexdigest()


def stored_ids(db: sqlite3.Connection) -> set[str]:
    """The `person_key` of everyone who has an episode or a row of a table."""
    query = "SELECT participant_id FROM episodes WHERE participant_id NOT NULL UNION SELECT person FROM participants"
    return {person_key(id_) for (id_,) in db.execute(query) if id_}


def revoked_consent(db: sqlite3.Connection) -> set[str]:
    people = stored_participants(db).items()
    return {key for key, person in people if person.attributes.get(REVOKED, "").lower() in YES}
