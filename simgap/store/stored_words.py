"""Redacting what the store holds already of the files that are being ingested, and all that was made from it."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from simgap._util.files.atomic import write_json
from simgap._util.files.text import read_json
from simgap._util.jsontext import Json, Record
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.episode import Episode
from simgap.store.aliases import Aliases
from simgap.store.counted import release
from simgap.store.forms import every_form
from simgap.store.intents import record_intent
from simgap.store.next_turns import OF_CHATS
from simgap.store.people import simulated_from
from simgap.store.rows import from_row, to_row
from simgap.store.texts import EPISODE_TABLES, save_texts
from simgap.study.workspace import Workspace

_AMONG = "IN (SELECT value FROM json_each(?))"


class Redactor(Protocol):
    """As `simgap.ingest.redaction.Redactor`."""

    @property
    def version(self) -> str: ...
    def episode(self, episode: Episode, pack: Pack | None) -> object: ...
    def anyway(self, episode: Episode) -> Episode: ...
    def task(self, task: Record) -> Record: ...
    def text(self, text: str) -> str: ...
    def value(self, value: Json) -> Json: ...


class StoredWords:
    """Use within the ingest's transaction, and `finish_erasing` after it."""

    def __init__(self, workspace: Workspace, db: sqlite3.Connection, redactor: Redactor, aliases: Aliases) -> None:
        self._workspace, self._db, self._redactor, self._aliases = workspace, db, redactor, aliases
        self._packs = packs_in(workspace)

    def redact(self, paths: Collection[Path], episode_ids: Iterable[str], threads: Iterable[str]) -> set[str]:
        """Of every version of these files, and of other files' copies of their chats. Returns the episodes changed."""
        db, episode_ids = self._db, list(episode_ids)
        query = f"SELECT DISTINCT path FROM sources JOIN files USING (checksum) WHERE episode_id {_AMONG}"
        # One that had some of these chats, and is gone, may be one of these under its old name.
        renamed = [path for (path,) in db.execute(query, [json.dumps(episode_ids)]) if not Path(path).exists()]
        names = json.dumps([*(str(path.resolve()) for path in paths), *renamed])
        # A file that was redacted in just this way is not read again.
        stale = f"redaction IS NOT '{self._redactor.version}'"
        if not db.execute(f"SELECT 1 FROM files WHERE {stale}").fetchone():
            return set()
        query = f"""
            SELECT episode_id FROM sources JOIN files USING (checksum) JOIN episodes USING (episode_id)
            WHERE {stale} AND (path {_AMONG} OR episode_id {_AMONG} OR thread {_AMONG})
            UNION SELECT episode_id FROM episodes WHERE origin = 'ingested' AND retracted AND source_file {_AMONG}
            AND episode_id NOT IN (SELECT episode_id FROM sources)
        """
        given = names, *(json.dumps(list(one)) for one in (episode_ids, threads, (path.name for path in paths)))
        found = every_form(db, (row[0] for row in db.execute(query, given)))
        query = f"""SELECT episode_id FROM episodes WHERE origin = 'ingested'
            AND conversation IN (SELECT conversation FROM episodes WHERE episode_id {_AMONG})"""
        chats = [row[0] for row in db.execute(query, [json.dumps(list(found))])]
        changed = {episode_id for episode_id in chats if self._redact_recorded(episode_id)}
        made = self._redact_goals(set(chats)), self._redact_simulated(chats), self._redact_people(names)
        if changed or any(made):
            record_intent(self._workspace, "published")
        db.execute(f"UPDATE files SET redaction = ? WHERE {stale} AND path {_AMONG}", [self._redactor.version, names])
        return changed

    def _redact_recorded(self, episode_id: str) -> bool:
        row = self._db.execute("SELECT rowid, * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
        old = from_row(self._db, row).episode
        if old.participant_id:
            self._aliases.masked(old.participant_id)
        pack = self._packs.get(old.benchmark)
        if not isinstance(self._redactor.episode(old, pack), Episode):
            # Its words must go all the same, and without them its verdict would be wrong.
            for (checksum,) in self._db.execute(
                "SELECT checksum FROM sources WHERE episode_id = ?", [episode_id]
            ).fetchall():
                release(self._db, checksum, {episode_id: ""})
        return self._rewrite("episodes", row, old, self._redactor.anyway(old))

    def _redact_simulated(self, chats: list[str]) -> bool:
        changed, (theirs, given) = False, simulated_from(chats)
        for turn_id, said in self._db.execute(
            f"SELECT turn_id, said FROM next_turns WHERE {OF_CHATS}", given
        ).fetchall():
            if (redacted := self._redactor.text(said)) != said:
                self._db.execute("UPDATE next_turns SET said = ? WHERE turn_id = ?", [redacted, turn_id])
                changed = True
        for table in EPISODE_TABLES:
            query = f"SELECT rowid AS rowid, * FROM {table} WHERE {theirs}"
            for row in self._db.execute(query, given).fetchall():
                old = from_row(self._db, row).episode
                changed |= self._rewrite(table, row, old, self._redactor.anyway(old))
        return changed

    def _rewrite(self, table: str, row: sqlite3.Row, old: Episode, new: Episode) -> bool:
        db, values = self._db, to_row(new, row["origin"])
        if is_changed := replace(old, redacted=True) != new:
            # A ruling, or a labeller's note, quotes the conversation that it is about.
            db.execute("DELETE FROM rulings WHERE conversation = ?", [row["conversation"]])
            notes = db.execute("SELECT note, rowid FROM labels WHERE episode_id = ?", [old.episode_id]).fetchall()
            db.executemany(
                "UPDATE labels SET note = ? WHERE rowid = ?", [(self._redactor.text(n), at) for n, at in notes]
            )
        if old != new:
            save_texts(db, values["shared"])
            columns = ", ".join(
                f"{name} = :{name}" for name in ("task_id", "conversation", "body_crc", "body", "texts")
            )
            db.execute(f"UPDATE {table} SET {columns} WHERE rowid = :rowid", values | {"rowid": row["rowid"]})
        return is_changed

    def _redact_goals(self, chats: set[str]) -> bool:
        """In place, so that the team's edits stay."""
        changed = False
        for pack in self._packs.values():
            if pack.manifest.chats_of:
                tasks = read_json(path := pack.path("tasks.json"))
                redacted = [self._redactor.task(task) if task.get("chat") in chats else task for task in tasks]
                if redacted != tasks:
                    write_json(path, redacted)
                    changed = True
        return changed

    def _redact_people(self, paths: str) -> bool:
        query = f"""SELECT participants.rowid, person, attributes FROM participants JOIN files USING (checksum)
            WHERE path {_AMONG}"""
        changed = False
        for rowid, person, text in self._db.execute(query, [paths]).fetchall():
            self._aliases.masked(person)
            if (redacted := self._redactor.value(old := json.loads(text))) != old:
                self._db.execute(
                    "UPDATE participants SET attributes = ? WHERE rowid = ?", [json.dumps(redacted), rowid]
                )
                changed = True
        return changed
