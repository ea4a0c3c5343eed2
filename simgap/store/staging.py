"""What an ingest writes to the store. Files are staged first, so a bad one changes nothing."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from operator import itemgetter

from msgspec.structs import replace

from simgap.episode import Episode
from simgap.episode.origins import Names, SourceFile
from simgap.store.connection import transaction
from simgap.store.counted import release
from simgap.store.episodes import has_episode
from simgap.store.files import has_file
from simgap.store.rows import COLUMNS, LABELS, NAMES, Row, body_of, from_row, to_row
from simgap.store.texts import delete_unused_texts, save_texts
from simgap.store.twins import IncomingRecord, ids_for, is_another_run, party_of

REDACTED = "redacted where they were stored"
NOT_TAGGED = "not given their tags and attributes, because they are stored redacted (add --redact)"
_KEPT = ("task", "recorded_reward", "survey", "recorded_settings", "conversation_id", "started_at")
_BY_NAME = ("tags", "attributes", "outcomes")
# Earlier releases did not keep these, so gaining them corrects nothing.
_FILLED_IN = ("recorded_settings", "assertions_ruled", "reward_fault", "conversation_id", "started_at")
_MOST_REMEMBERED = 100_000
# Ids are hashes, so each row goes to a random page of each index. This keeps those of a million rows in memory.
_CACHE = "PRAGMA cache_size = -200000"
_STAGE = f"INSERT OR IGNORE INTO episodes ({NAMES}, thread, party) VALUES ({'?, ' * len(COLUMNS)}?, ?)"
_columns_of = itemgetter(*COLUMNS)


class Staging:
    """Episodes that were read and are not yet stored, in a temporary database on disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.execute("PRAGMA page_size = 65536").execute(_CACHE)
        # Until `settle_ids`, an episode has its record's id, which its twins share.
        self._db.execute(f"CREATE TABLE episodes ({NAMES}, thread, party, PRIMARY KEY (episode_id, party))")
        self._db.execute("CREATE TABLE sources (episode_id, party, checksum, place)")
        self._db.execute("CREATE TABLE texts (digest PRIMARY KEY, text)")
        # Digests of the file that is being read. Asking the database about each would take a tenth of an ingest.
        self._saved: set[bytes] = set()

    def one_file(self) -> AbstractContextManager[None]:
        """What is added within is dropped again if the file turns out to be bad."""
        self._saved.clear()
        return transaction(self._db)

    def add(self, row: Row, source: SourceFile, place: str) -> bool:
        """False when this ingest has met the episode already."""
        party = party_of(row)
        self._db.execute("INSERT INTO sources VALUES (?, ?, ?, ?)", (row["episode_id"], party, source.checksum, place))
        if new := [text for text in row["shared"] if text.digest not in self._saved]:
            save_texts(self._db, new)
            if len(self._saved) < _MOST_REMEMBERED:
                self._saved.update(text.digest for text in new)
        return self._db.execute(_STAGE, (*_columns_of(row), row["thread"], party)).rowcount == 1

    def episode_of(self, row: Row | sqlite3.Row) -> Episode:
        return from_row(self._db, row).episode

    def values_of(self, column: str) -> Iterator[str]:
        return (value for (value,) in self._db.execute(f"SELECT {column} FROM episodes WHERE {column} NOT NULL"))

    def earlier_versions(self, db: sqlite3.Connection, source: SourceFile) -> set[str]:
        """The checksums that this file had before it was edited. Another run saved over it shares few conversations."""
        earlier = "SELECT checksum FROM files WHERE path = ? AND checksum <> ?"
        if not (found := db.execute(earlier, [str(source.path.resolve()), source.checksum]).fetchall()):
            return set()
        query = "SELECT conversation FROM sources JOIN episodes USING ({}) WHERE checksum = ? AND status <> 'error'"
        ours = {row[0] for row in self._db.execute(query.format("episode_id, party"), [source.checksum])}
        theirs = {old: {row[0] for row in db.execute(query.format("episode_id"), [old])} for (old,) in found}
        return {old for old, held in theirs.items() if 2 * len(held & ours) > min(len(held), len(ours))}

    def undoes_redaction(self, db: sqlite3.Connection, source: SourceFile) -> bool:
        """The file was stored redacted, now or in an earlier version, and has records that would be stored anew."""
        query = """SELECT * FROM episodes WHERE episode_id IN (
            SELECT (SELECT episode_id FROM sources s WHERE s.checksum = f.checksum AND replaced_by IS NULL)
            FROM files f WHERE checksum = ? OR path = ? ORDER BY checksum = ?1 DESC, rowid DESC LIMIT 1
        )"""
        stored = db.execute(query, [source.checksum, str(source.path.resolve())]).fetchone()
        if not (stored and from_row(db, stored).episode.redacted):
            return False
        staged = self._db.execute("SELECT episode_id FROM sources WHERE checksum = ?", [source.checksum])
        return not all(has_episode(db, episode_id=episode_id) for (episode_id,) in staged)

    def settle_ids(self, db: sqlite3.Connection, versions: Mapping[SourceFile, set[str]], flags: Names) -> None:
        """Give twins ids of their own. `versions` has each file's `earlier_versions`."""
        by_checksum = _by_checksum(versions)
        query = "SELECT episode_id, min(party), count(*) FROM episodes GROUP BY episode_id"
        labels = f"SELECT {', '.join(LABELS)} FROM episodes WHERE episode_id = ?"
        unsettled = [
            record_id
            for record_id, party, parties in self._db.execute(query)
            if parties > 1 or ((stored := db.execute(labels, [record_id]).fetchone()) and party_of(stored) != party)
        ]
        if unsettled:
            self._db.execute("CREATE INDEX sources_by_episode ON sources (episode_id, party)")
        query = "SELECT party, source_file FROM episodes WHERE episode_id = ? ORDER BY rowid"
        one = "episode_id = ? AND party = ?"
        with transaction(self._db):
            for record_id in unsettled:
                arrivals = []
                for party, name in self._db.execute(query, [record_id]).fetchall():
                    found = self._db.execute(f"SELECT checksum FROM sources WHERE {one}", [record_id, party])
                    files = [file for (checksum,) in found for file in by_checksum[checksum]]
                    checksums = {checksum for file in files for checksum in (file.checksum, *versions[file])}
                    arrivals.append(
                        IncomingRecord(party, [file.path for file in files if file.path.name == name], checksums)
                    )
                for arrival, episode_id in zip(arrivals, ids_for(db, record_id, arrivals, flags), strict=True):
                    for table in ("episodes", "sources") if episode_id != record_id else ():
                        values = episode_id, record_id, arrival.party
                        self._db.execute(f"UPDATE {table} SET episode_id = ? WHERE {one}", values)

    def merge_into(
        self, db: sqlite3.Connection, just_redacted: Collection[str] = (), unredact: bool = False
    ) -> Counter[str]:
        """An episode that is stored redacted stays so, unless `unredact`."""
        by_id, changes = (
            f"SELECT {NAMES}, thread, {{}} FROM episodes WHERE episode_id = ?",
            Counter({REDACTED: len(just_redacted)}),
        )
        db.execute(_CACHE)
        self._db.execute("CREATE TABLE merged (episode_id PRIMARY KEY)")
        for key in self._db.execute("SELECT episode_id FROM episodes"):
            if stored := db.execute(by_id.format("retracted"), key).fetchone():
                staged = self._db.execute(by_id.format("party"), key).fetchone()
                changes[_merge(db, stored, staged, self.episode_of, unredact)] += key[0] not in just_redacted
                self._db.execute("INSERT INTO merged VALUES (?)", key)
        if changes.total():
            # Or the words that were redacted from a stored episode would come back with its copy's texts.
            delete_unused_texts(self._db, ["episodes WHERE episode_id NOT IN merged"])
        save_texts(db, self._db.execute("SELECT digest, text FROM texts"))
        insert = f"INSERT INTO episodes ({NAMES}, thread) VALUES ({'?, ' * len(COLUMNS)}?) ON CONFLICT DO NOTHING"
        added = db.executemany(insert, self._db.execute(f"SELECT {NAMES}, thread FROM episodes"))
        changes = Counter(new=added.rowcount) + changes
        sources = self._db.execute("SELECT episode_id, checksum, place FROM sources ORDER BY episode_id, rowid")
        held_again = "ON CONFLICT DO UPDATE SET replaced_by = NULL WHERE replaced_by NOT NULL"
        db.executemany(f"INSERT INTO sources VALUES (?, ?, ?, NULL) {held_again}", sources)
        return changes

    def release_replaced(
        self, db: sqlite3.Connection, sources: Collection[SourceFile], misread: Container[str], flags: Names
    ) -> int:
        """A stored file's record may now be another episode: a twin, or one that an earlier release misread.

        The episode that it was then loses that source, and is retracted if it has no other. Returns how many are.
        In the files whose checksums are in `misread`, that goes for a record which is now set aside too.
        """
        files = _by_checksum(sources)
        if not (known := [checksum for checksum in files if has_file(db, checksum)]):
            return 0
        self._db.execute("CREATE INDEX sources_by_file ON sources (checksum)")
        of_file, retracted = "SELECT episode_id, place FROM sources WHERE checksum = ?", 0
        for checksum in known:
            staged = self._db.execute(of_file, [checksum]).fetchall()
            ids, places = {row["episode_id"] for row in staged}, defaultdict[str, set[str]](set)
            for episode_id, place in staged:
                places[place].add(episode_id)
            for episode_id, place in db.execute(f"{of_file} AND replaced_by IS NULL", [checksum]).fetchall():
                if episode_id in ids or (place not in places and checksum not in misread):
                    continue
                stored = db.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
                if not is_another_run(db, stored, [file.path for file in files[checksum]], flags):
                    # What was made from it, such as a task, then belongs to the episode that it has become.
                    successor = min(now) if len(now := places.get(place, set())) == 1 else ""
                    retracted += release(db, checksum, {episode_id: successor})
        return retracted

    def close(self) -> None:
        self._db.close()


def _by_checksum(sources: Iterable[SourceFile]) -> dict[str, list[SourceFile]]:
    files = defaultdict(list)
    for source in sources:
        files[source.checksum].append(source)
    return files


def _merge(
    db: sqlite3.Connection,
    stored: sqlite3.Row,
    staged: sqlite3.Row,
    episode_of: Callable[[sqlite3.Row], Episode],
    unredact: bool,
) -> str:
    row, is_corrected, lacks_tags = dict(staged), False, False
    # Another copy of the conversation may lack the participant, task, reward, survey or settings that this one had.
    if _content(stored) != _content(row):
        old, new = from_row(db, stored).episode, episode_of(staged)
        if old.redacted and not (new.redacted or unredact):
            lacks_tags = bool(new.tags.keys() - old.tags.keys() or new.attributes.keys() - old.attributes.keys())
            wordless = (*LABELS, "source_file", "started_at", "outcomes")
            new = replace(old, **{name: getattr(new, name) for name in wordless})
        elif old.redacted and not unredact and len(old.messages) == len(new.messages):
            # It may have been redacted with more patterns than these.
            new = replace(new, messages=old.messages, goal=old.goal or new.goal)
        # An earlier export of a trace has less of its conversation.
        has_more = any(message.content.strip() or message.calls for message in old.messages[len(new.messages) :])
        if old.reason == new.reason == "log_end" and has_more and old.messages[: len(new.messages)] == new.messages:
            new = replace(new, messages=old.messages)
        kept = {name: getattr(old, name) for name in _KEPT if getattr(new, name) in (None, {})}
        kept |= {"success_at": old.success_at} if new.recorded_reward is None and new.success_at is None else {}
        kept |= {name: getattr(old, name) | getattr(new, name) for name in _BY_NAME}
        new = replace(new, synthetic=old.synthetic or new.synthetic, **kept)
        row = to_row(new, "ingested")
        filled_in = {name: getattr(new, name) for name in _FILLED_IN if getattr(old, name) in (None, {})}
        is_corrected = _content(body_of(replace(old, redacted=new.redacted, **filled_in))) != _content(row)
    if row["user_kind"] == "human":
        row["participant_id"] = row["participant_id"] or stored["participant_id"]
    changes = {
        NOT_TAGGED: lacks_tags,
        "restored": stored["retracted"],
        "relabelled": any(stored[name] != row[name] for name in LABELS),
        "corrected": is_corrected,
    }
    change = next((name for name, happened in changes.items() if happened), None)
    if change or _content(stored) != _content(row):
        save_texts(db, row.get("shared", ()))
        # The file that it is said to be from is the one that gave its labels.
        columns: tuple[str, ...] = (*LABELS, "task_id", "status", "conversation", "body_crc", "body", "texts")
        columns += ("source_file",) if changes["relabelled"] else ()
        assignments = ", ".join(f"{name} = :{name}" for name in columns)
        db.execute(f"UPDATE episodes SET {assignments}, retracted = 0 WHERE episode_id = :episode_id", row)
    if staged["thread"] and not stored["thread"]:
        db.execute("UPDATE episodes SET thread = ? WHERE episode_id = ?", [staged["thread"], stored["episode_id"]])
    return change or "unchanged"


def _content(row: Row | sqlite3.Row) -> tuple[bytes, bytes | None]:
    return row["body"], row["texts"]
