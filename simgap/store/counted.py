"""Which stored episodes the warehouse holds: not the retracted, and a conversation only once."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from simgap.episode.participants import person_key
from simgap.store.connection import transaction
from simgap.store.forms import grown
from simgap.store.next_turns import move_turns

_IS_HELD = "EXISTS (SELECT 1 FROM holdings WHERE holdings.episode_id = episodes.episode_id)"


class LeftOut(NamedTuple):
    retracted: set[str]
    # Copies of a conversation under another id, as when a second file numbers its trials differently; and
    # chats that a later export has with more turns.
    copies: set[str]
    # Conversations that are in more than one file, under one id or several.
    repeated: int
    # Conversations that two files give to different agents or users. Both count: we cannot tell which is right.
    conflicting: int


class _Copy(NamedTuple):
    episode_id: str
    # Empty for an episode that was simulated here, which counts as the original.
    checksum: str
    labels: str
    batch: str
    participant_id: str | None


def left_out(db: sqlite3.Connection) -> LeftOut:
    retracted = {row[0] for row in db.execute("SELECT episode_id FROM episodes WHERE retracted")}
    # People's episodes count in every batch, so their copies are compared across batches.
    query = """
        WITH repeated AS (
            SELECT conversation FROM episodes GROUP BY conversation HAVING count(*) > 1
            UNION SELECT conversation FROM episodes
            WHERE episode_id IN (SELECT episode_id FROM sources GROUP BY episode_id HAVING count(*) > 1)
        )
        SELECT json_group_array(json_array(
            e.episode_id, coalesce(checksum, ''), json_quote(agent) || json_quote(simulator),
            iif(user_kind = 'human', '', batch), participant_id
        ))
        FROM episodes e LEFT JOIN sources s ON s.episode_id = e.episode_id
            AND replaced_by IS NULL AND EXISTS (SELECT 1 FROM files f WHERE f.checksum = s.checksum AND NOT f.retracted)
        WHERE conversation IN repeated AND NOT retracted AND EXISTS (SELECT 1 FROM sources)
        GROUP BY conversation, benchmark HAVING count(DISTINCT coalesce(checksum, '')) > 1
    """
    copies, repeated, conflicting = set(), 0, 0
    for (found,) in db.execute(query):
        all_copies = [_Copy(*copy) for copy in json.loads(found)]
        ingested = [copy for copy in all_copies if copy.checksum]
        conflicting += min(len({copy.labels for copy in ingested}), len({copy.checksum for copy in ingested})) > 1
        for by_file in _by_identity(all_copies):
            if len(by_file) > 1:
                # Equal conversations in one file are separate trials, so keep the file that has the most.
                kept = min(
                    by_file,
                    key=lambda file: (bool(file[0].checksum), not file[0].participant_id, -len(file), file[0].checksum),
                )
                copies |= {copy.episode_id for file in by_file for copy in file} - {copy.episode_id for copy in kept}
                repeated += len(kept)
    shorter = {short for short, _ in grown(db)} - copies
    return LeftOut(retracted, copies | shorter, repeated + len(shorter), conflicting)


def _by_identity(copies: list[_Copy]) -> Iterator[list[list[_Copy]]]:
    """Groups of copies that may be one episode, each split by file. A copy without a participant matches any."""
    groups: dict[tuple[str, ...], dict[str, list[_Copy]]] = defaultdict(lambda: defaultdict(list))
    named = [(person_key(copy.participant_id), copy) for copy in copies if copy.participant_id]
    for copy in copies:
        elsewhere = (key for key, other in named if other.checksum != copy.checksum and other.labels == copy.labels)
        person = person_key(copy.participant_id) if copy.participant_id else min(elsewhere, default="")
        groups[copy.labels, copy.batch, person][copy.checksum].append(copy)
    return (list(by_file.values()) for by_file in groups.values())


def retract_files(db: sqlite3.Connection, checksums: Iterable[str], retracted: bool) -> Counter[str]:
    """An episode is retracted only when every file that holds it is."""
    changed = Counter[str]()
    with transaction(db):
        for checksum in checksums:
            db.execute("UPDATE files SET retracted = ? WHERE checksum = ?", [retracted, checksum])
            changed["episodes"] += db.execute(
                f"""UPDATE episodes SET retracted = ?1 WHERE retracted <> ?1 AND {_IS_HELD} <> ?1
                AND episode_id IN (SELECT episode_id FROM sources WHERE checksum = ?2)""",
                [retracted, checksum],
            ).rowcount
            changed["participants"] += db.execute(
                "SELECT count(*) FROM participants WHERE checksum = ?", [checksum]
            ).fetchone()[0]
    return changed


def retract_batch(db: sqlite3.Connection, batch: str, retracted: bool) -> Counter[str]:
    with transaction(db):
        # What no file holds any more does not come back with its batch.
        query = f"""UPDATE episodes SET retracted = ?1 WHERE batch = ?2 AND retracted <> ?1
            AND (?1 OR origin <> 'ingested' OR {_IS_HELD})"""
        return Counter(episodes=db.execute(query, [retracted, batch]).rowcount)


def release(db: sqlite3.Connection, checksum: str, successors: Mapping[str, str]) -> int:
    """The file no longer stands for these episodes. Retracts and counts those that no other file holds."""
    given = [(new, old, checksum) for old, new in successors.items()]
    db.executemany("UPDATE sources SET replaced_by = ? WHERE episode_id = ? AND checksum = ?", given)
    query = f"UPDATE episodes SET retracted = 1 WHERE episode_id = ? AND NOT retracted AND NOT {_IS_HELD}"
    retracted = db.executemany(query, [[old] for old in successors]).rowcount
    same_words = """SELECT 1 FROM episodes old, episodes new
        WHERE old.episode_id = ? AND new.episode_id = ? AND old.retracted AND old.conversation = new.conversation"""
    for old, new in successors.items():
        # Turns were paid for, and labels took a person's time.
        if new and db.execute(same_words, [old, new]).fetchone():
            move_turns(db, old, new)
            db.execute("UPDATE OR IGNORE labels SET episode_id = ? WHERE episode_id = ?", [new, old])
    return retracted
