"""What becomes of a path's earlier records when it is ingested with other content.

The same path may hold an edited file, whose old records must stop counting, or the next day's export, whose
forerunner's chats must stay. So a record goes only where the new content shows that it is replaced or removed.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

from simgap.episode import Episode
from simgap.episode.origins import SourceFile
from simgap.episode.participants import person_key
from simgap.store.counted import release
from simgap.store.forms import OF_THE_ID, earlier_conversations
from simgap.store.rows import load_episode
from simgap.store.twins import party_of

REPLACED = "old ones replaced by their corrected record"
REMOVED = "retracted as the file no longer holds them"
_HELD = """
    SELECT episode_id, place, benchmark, agent, simulator, batch, participant_id, task_id, trial, status, conversation,
        thread
    FROM sources JOIN episodes USING (episode_id) WHERE checksum = ? AND replaced_by IS NULL AND NOT retracted
"""
Rows = dict[str, sqlite3.Row]


def follow_edit(db: sqlite3.Connection, source: SourceFile, edited: Collection[str]) -> tuple[Counter[str], int]:
    """Call once the file's own records are stored. `edited` are the earlier versions that it mostly repeats.

    Returns what was retracted, and how many episodes count on though the path no longer holds them.
    """
    query = "SELECT checksum FROM files WHERE path = ? AND checksum <> ?"
    versions = db.execute(query, [str(source.path.resolve()), source.checksum]).fetchall()
    earlier = {checksum: rows for (checksum,) in versions if (rows := _held(db, checksum))}
    changes, kept = Counter[str](), set[str]()
    if not earlier:
        return changes, 0
    known = {row["conversation"] for rows in earlier.values() for row in rows.values()}
    now = _Content(db, _held(db, source.checksum), known)
    for checksum, old in earlier.items():
        shared, is_edit = old.keys() & now.rows.keys(), checksum in edited
        gone = {id_: row for id_, row in old.items() if id_ not in shared}
        has_run_on = is_edit or any(row["conversation"] in now.by_conversation for row in old.values())
        replaced = {id_: new for id_, row in gone.items() if (new := now.successor(row, is_edit, has_run_on))}
        removed = dict.fromkeys(now.removed(old, replaced) if is_edit else (), "")
        kept |= (staying := gone.keys() - replaced.keys() - removed.keys())
        if replaced or removed or (is_edit and not staying):
            # So that retracting the file takes them out, and no earlier version goes on holding them.
            release(db, checksum, dict.fromkeys(shared, ""))
        changes += Counter({REPLACED: release(db, checksum, replaced), REMOVED: release(db, checksum, removed)})
    return changes, len(kept)


def _held(db: sqlite3.Connection, checksum: str) -> Rows:
    return {row["episode_id"]: row for row in db.execute(_HELD, [checksum])}


def _place(row: sqlite3.Row) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", row["place"])]


def _slot(row: sqlite3.Row) -> tuple[object, ...]:
    """What a record and its replacement have in common, whatever was said."""
    return party_of(row), person_key(row["participant_id"] or ""), row["task_id"], row["trial"]


class _Content:
    """The file's records as they are now."""

    def __init__(self, db: sqlite3.Connection, rows: Rows, known: set[str]) -> None:
        self._db, self.rows = db, rows
        self.parties = set(map(party_of, rows.values()))
        self.by_conversation = {row["conversation"]: row for row in rows.values()}
        self.arrivals = {id_: row for id_, row in rows.items() if row["conversation"] not in known}
        new = self.arrivals.values()
        self._by_id = {(*_slot(row), row["thread"][:OF_THE_ID]): row for row in new if row["thread"]}
        self._by_place = {(*_slot(row), row["place"]): row for row in new}
        self._by_slot = {_slot(row): row for row in new}

    def successor(self, old: sqlite3.Row, is_edit: bool, has_run_on: bool) -> str | None:
        """`has_run_on` where the two versions share a conversation, and so are not two runs."""
        return next((new["episode_id"] for new in self._successors(old, is_edit, has_run_on) if new), None)

    def removed(self, old: Rows, replaced: dict[str, str]) -> Iterator[str]:
        """Of a version that this one mostly repeats: the records that were taken out, and did not just age out."""
        shared = [(row, self.rows[id_]) for id_, row in old.items() if id_ in self.rows]
        # A window that has moved on gains conversations, and those that stay change places.
        has_moved_on = self.arrivals.keys() - replaced.values() and any(a["place"] != b["place"] for a, b in shared)
        # A quiet day's one "hello" may be another day's too.
        is_sure = len(shared) > 1 or any(row["thread"] or row["participant_id"] or row["task_id"] for row, _ in shared)
        is_sure = is_sure and not has_moved_on and 2 * (len(shared) + len(replaced)) > len(old)
        # Even on a day with no new chat, a window loses its oldest, at one end of the file or the other.
        places = sorted(_place(row) for id_, row in old.items() if id_ in self.rows or id_ in replaced)
        for id_, row in old.items():
            is_of_this_run = row["simulator"] and party_of(row) in self.parties
            is_taken_out = is_sure and (row["task_id"] or places[0] < _place(row) < places[-1])
            if id_ not in self.rows and id_ not in replaced and (is_of_this_run or is_taken_out):
                yield id_

    def _successors(self, old: sqlite3.Row, is_edit: bool, has_run_on: bool) -> Iterator[sqlite3.Row | None]:
        slot, same = _slot(old), self.by_conversation.get(old["conversation"])
        # The same words under another id, as after its trial or its label was corrected.
        yield same if same and same["batch"] == old["batch"] and (is_edit or _slot(same) == slot) else None
        if old["thread"] and (new := self._by_id.get((*slot, old["thread"][:OF_THE_ID]))):
            yield new if old["participant_id"] or self._are_akin(old, new, is_edit) else None
        if old["task_id"] and (new := self._by_slot.get(slot)):
            is_rerun = old["simulator"] and (has_run_on or old["status"] == "error")
            is_another = old["thread"] and new["thread"] and not is_edit
            yield new if is_rerun and not is_another else None
        if not old["thread"]:
            yield self._by_earlier_conversation.get((*slot, old["conversation"]))
            if is_edit and (new := self._by_place.get((*slot, old["place"]))):
                yield new if old["task_id"] or self._are_akin(old, new, is_edit) else None

    @cached_property
    def _by_earlier_conversation(self) -> dict[tuple[object, ...], sqlite3.Row]:
        arrivals = self.arrivals.values()
        return {(*_slot(row), key): row for row in arrivals for key in earlier_conversations(self._episode(row))}

    def _are_akin(self, old: sqlite3.Row, new: sqlite3.Row, is_edit: bool) -> bool:
        """An id or a place alone may only be a row's number."""
        before, after = (
            [(m.role, m.content) for m in self._episode(row).messages if m.role != "system"] for row in (old, new)
        )
        return 2 * sum(message in after for message in before) + is_edit > len(before)

    def _episode(self, row: sqlite3.Row) -> Episode:
        stored = load_episode(self._db, row["episode_id"])
        assert stored is not None
        return stored.episode
