"""Which stored episodes the warehouse holds: not the retracted, and a conversation only once."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tasks.store.connection import transaction

_SAME = "conversation, benchmark, agent, user_kind, simulator, participant_id, batch"


class LeftOut(NamedTuple):
    retracted: set[str]
    # Copies of a conversation under another id, as when a second file numbers its trials differently.
    copies: set[str]
    # Conversations that are in more than one file, under one id or several.
    repeated: int


def left_out(db: sqlite3.Connection) -> LeftOut:
    retracted = {row[0] for row in db.execute("SELECT episode_id FROM episodes WHERE retracted")}
    live_sources = "SELECT episode_id, checksum FROM sources JOIN files USING (checksum) WHERE NOT retracted"
    # An episode that was simulated here has no file, and counts as the original.
    query = f"""
        SELECT json_group_array(json_array(episode_id, coalesce(checksum, '')))
        FROM episodes LEFT JOIN ({live_sources}) USING (episode_id) WHERE NOT retracted
        GROUP BY {_SAME} HAVING count(DISTINCT coalesce(checksum, '')) > 1
    """
    copies, repeated = set(), 0
    for (pairs,) in db.execute(query):
        by_file: dict[str, set[str]] = defaultdict(set)
        for episode_id, checksum in json.loads(pairs):
            by_file[checksum].add(episode_id)
        # Twins within one file are separate trials that happened to agree, so the fullest file stands.
        kept = by_file[min(by_file, key=lambda checksum: (checksum != "", -len(by_file[checksum]), checksum))]
        copies |= set().union(*by_file.values()) - kept
        repeated += len(kept)
    return LeftOut(retracted, copies, repeated)


def retract_files(db: sqlite3.Connection, checksums: Iterable[str], retracted: bool) -> Counter[str]:
    """An episode goes when no file that holds it is left."""
    changed = Counter[str]()
    elsewhere = """EXISTS (
        SELECT 1 FROM sources JOIN files USING (checksum)
        WHERE sources.episode_id = episodes.episode_id AND NOT files.retracted
    )"""
    with transaction(db):
        for checksum in checksums:
            db.execute("UPDATE files SET retracted = ? WHERE checksum = ?", [retracted, checksum])
            changed["episodes"] += db.execute(
                f"""UPDATE episodes SET retracted = ?1 WHERE retracted <> ?1 AND {elsewhere} <> ?1
                AND episode_id IN (SELECT episode_id FROM sources WHERE checksum = ?2)""",
                [retracted, checksum],
            ).rowcount
            changed["participants"] += db.execute(
                "SELECT count(*) FROM participants WHERE checksum = ?", [checksum]
            ).fetchone()[0]
    return changed


def retract_batch(db: sqlite3.Connection, batch: str, retracted: bool) -> Counter[str]:
    with transaction(db):
        query = "UPDATE episodes SET retracted = ?1 WHERE batch = ?2 AND retracted <> ?1"
        return Counter(episodes=db.execute(query, [retracted, batch]).rowcount)
