"""The people who came through `simgap collect`."""

import hashlib
import sqlite3
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from simgap.episode import Episode
from simgap.episode.participants import NO_ANSWER, age_band
from simgap.store.connection import now
from simgap.store.rows import from_row

COLLECTED = "collected"
Stage = Literal["questions", "tasks", "done", "turned_away"]


class Visit(Struct):
    """One participant's progress through the study. It is stored as JSON, so add fields with defaults."""

    participant_id: str
    benchmark: str
    agent: str
    # A digest of the text that they agreed to.
    consent: str
    stage: Stage = "questions"
    answers: dict[str, str] = field(default_factory=dict)
    tasks: list[str] = field(default_factory=list)
    # How many tasks they have finished, and so the index of the current one.
    place: int = 0
    synthetic: bool = False
    # Every quota that was full when they were turned away, whether or not it was theirs: an attribute and an answer.
    full_quotas: list[tuple[str, str]] = field(default_factory=list)
    # The study closed during their tasks, and they were shown the completion code.
    cut_short: bool = False

    def attributes(self) -> dict[str, str]:
        given = {name: answer for name, answer in self.answers.items() if answer != NO_ANSWER}
        return given | ({"age": age_band(given["age"])} if "age" in given else {})


class VisitStatus(NamedTuple):
    visit: Visit
    # They neither finished nor were turned away, and have been silent for too long.
    has_left: bool


def all_visits(db: sqlite3.Connection, abandon_after_minutes: float = 0) -> list[VisitStatus]:
    rows = db.execute("SELECT visit, seen_at < ? FROM visitors ORDER BY person", [minutes_ago(abandon_after_minutes)])
    visits = ((msgspec.json.decode(text, type=Visit), silent) for text, silent in rows)
    return [VisitStatus(visit, bool(silent) and visit.stage in ("questions", "tasks")) for visit, silent in visits]


def places(db: sqlite3.Connection, abandon_after_minutes: float) -> list[VisitStatus]:
    """As `all_visits`, but someone whose every task ended in an error counts as having left, and holds no place."""
    erred = erred_tasks(db)
    return [
        VisitStatus(
            visit, left or (visit.stage == "done" and all((visit.participant_id, t) in erred for t in visit.tasks))
        )
        for visit, left in all_visits(db, abandon_after_minutes)
    ]


def erred_tasks(db: sqlite3.Connection) -> set[tuple[str, str]]:
    """Each with its participant."""
    query = "SELECT participant_id, task_id FROM episodes WHERE origin = ? AND status = 'error'"
    return set(map(tuple, db.execute(query, [COLLECTED])))


def add_visit(db: sqlite3.Connection, visit: Visit, session: str) -> None:
    row = visit.participant_id, session_hash(session), msgspec.json.encode(visit).decode(), now(), now()
    db.execute("INSERT OR IGNORE INTO visitors VALUES (?, ?, ?, ?, ?, NULL)", row)


def latest_collected(db: sqlite3.Connection, benchmark: str, agent: str) -> Episode | None:
    query = "SELECT * FROM episodes WHERE origin = ? AND benchmark = ? AND agent = ? ORDER BY stored_at DESC LIMIT 1"
    row = db.execute(query, [COLLECTED, benchmark, agent]).fetchone()
    return from_row(db, row).episode if row else None


def session_hash(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()


def minutes_ago(minutes: float) -> str:
    return (datetime.fromisoformat(now()) - timedelta(minutes=minutes)).isoformat(timespec="microseconds")


def consent_times(db: sqlite3.Connection) -> dict[str, str]:
    """By person, the earliest first."""
    return dict(map(tuple, db.execute("SELECT person, consented_at FROM visitors ORDER BY consented_at")))
