"""People who came through `simgap collect`, their open conversations, and their episodes."""

import hashlib
import sqlite3
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import zstandard

from simgap.collect.visit import Chat, Visit
from simgap.episode import Episode, Player
from simgap.simulation.budget import Account
from simgap.store.connection import now, transaction
from simgap.store.judged import charge
from simgap.store.rows import NAMES, PLACES, from_row, to_row

COLLECTED = "collected"


class Held(NamedTuple):
    visit: Visit
    chat: Chat | None
    is_theirs: bool


class Seen(NamedTuple):
    visit: Visit
    # They neither finished nor were turned away, and have been silent for too long.
    has_left: bool


def held_visit(db: sqlite3.Connection, person: str, session: str) -> Held | None:
    if not (row := db.execute("SELECT * FROM visitors WHERE person = ?", [person]).fetchone()):
        return None
    return Held(*_decoded(row), row["session"] == _hashed(session))


def everyone(db: sqlite3.Connection, patience_minutes: float = 0) -> list[Seen]:
    rows = db.execute("SELECT visit, seen_at < ? FROM visitors ORDER BY person", [_ago(patience_minutes)])
    visits = ((msgspec.json.decode(text, type=Visit), silent) for text, silent in rows)
    return [Seen(visit, bool(silent) and visit.stage in ("questions", "tasks")) for visit, silent in visits]


def add_visit(db: sqlite3.Connection, visit: Visit, session: str) -> None:
    row = visit.participant_id, _hashed(session), msgspec.json.encode(visit).decode(), now(), now()
    db.execute("INSERT OR IGNORE INTO visitors VALUES (?, ?, ?, ?, ?, NULL)", row)


def save_visit(db: sqlite3.Connection, visit: Visit, chat: Chat | None, spent: Player | None = None) -> None:
    """With a chat that is over, its episode too, in the same transaction."""
    body = chat and zstandard.compress(msgspec.json.encode(chat), 3)
    with transaction(db):
        if spent:
            account = Account(visit.benchmark, visit.agent, None, "main", None, visit.synthetic)
            charge(db, account, "agent", spent, answered=bool(chat and chat.state != "failed"))
        values = msgspec.json.encode(visit).decode(), body, now(), visit.participant_id
        # No row means that they were forgotten while the agent was answering.
        kept = db.execute("UPDATE visitors SET visit = ?, chat = ?, seen_at = ? WHERE person = ?", values).rowcount
        if kept and chat and chat.state == "over":
            _save_episode(db, chat.episode(visit))


def record_abandoned(db: sqlite3.Connection, patience_minutes: float) -> None:
    """Open conversations that have gone silent become episodes that count in no rate. Finishing one replaces it."""
    query = """
        SELECT * FROM visitors v WHERE chat IS NOT NULL AND seen_at < ?
        AND NOT EXISTS (SELECT 1 FROM episodes WHERE origin = ? AND participant_id = v.person AND stored_at > v.seen_at)
    """
    with transaction(db):
        for visit, chat in map(_decoded, db.execute(query, [_ago(patience_minutes), COLLECTED]).fetchall()):
            if chat and chat.said:
                _save_episode(db, chat.episode(visit))


def latest_collected(db: sqlite3.Connection, benchmark: str, agent: str) -> Episode | None:
    query = "SELECT * FROM episodes WHERE origin = ? AND benchmark = ? AND agent = ? ORDER BY stored_at DESC LIMIT 1"
    row = db.execute(query, [COLLECTED, benchmark, agent]).fetchone()
    return from_row(row).episode if row else None


def _save_episode(db: sqlite3.Connection, episode: Episode) -> None:
    db.execute(f"INSERT OR REPLACE INTO episodes ({NAMES}) VALUES ({PLACES})", to_row(episode, COLLECTED))


def _decoded(row: sqlite3.Row) -> tuple[Visit, Chat | None]:
    chat = msgspec.json.decode(zstandard.decompress(row["chat"]), type=Chat) if row["chat"] else None
    return msgspec.json.decode(row["visit"], type=Visit), chat


def _hashed(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()


def _ago(minutes: float) -> str:
    return (datetime.fromisoformat(now()) - timedelta(minutes=minutes)).isoformat(timespec="microseconds")
