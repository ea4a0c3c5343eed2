"""A participant's current conversation, and loading and saving it with their visit."""

import sqlite3
from typing import Literal, NamedTuple

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from simgap._util.jsontext import Record, digest
from simgap.environment.environment import ConversationState
from simgap.episode import Call, EndState, Episode, Player, Status, Task
from simgap.store.collected import COLLECTED, Visit, minutes_ago, session_hash
from simgap.store.connection import now, transaction
from simgap.store.rows import from_row, insert_row, to_row


class Chat(Struct):
    """The conversation of the task that they are on. It is stored as JSON, so add fields with defaults."""

    task: Task
    memory: ConversationState
    player: Player
    # `waiting` is for the agent's reply, `failed` for the person's retry, and `over` for the survey or the next task.
    state: Literal["open", "waiting", "failed", "over"] = "open"
    status: Status = "abandoned"
    reason: str = "user_left"
    detail: str | None = None
    survey: Record | None = None
    suite: str | None = None
    # With a live pack.
    had_backend: bool = False
    end_state: EndState | None = None
    partial: bool = False

    @property
    def said(self) -> list[str]:
        return [
            message.content for message in self.memory.transcript if message.is_users_words and not message.suggested
        ]

    @property
    def calls(self) -> list[Call]:
        """Those that the person has made with their own tools."""
        return [call for message in self.memory.transcript if message.role == "user" for call in message.calls]

    def episode(self, visit: Visit) -> Episode:
        return Episode(
            episode_id=_episode_id(visit, self.task.id),
            benchmark=visit.benchmark,
            agent=visit.agent,
            user_kind="human",
            participant_id=visit.participant_id,
            task_id=self.task.id,
            status=self.status,
            reason=self.reason,
            detail=self.detail,
            messages=tuple(self.memory.transcript),
            task=self.task,
            suite=self.suite,
            end_state=self.end_state,
            partial=self.partial,
            players={"agent": self.player},
            survey=self.survey,
            synthetic=visit.synthetic,
        )


class Visitor(NamedTuple):
    """Who sent a request: their pseudonym, and their session cookie."""

    person: str
    session: str


class SavedVisit(NamedTuple):
    visit: Visit
    chat: Chat | None
    # The session that asked is the one that began the visit.
    is_theirs: bool


def load_visit(db: sqlite3.Connection, person: str, session: str) -> SavedVisit | None:
    if not (row := db.execute("SELECT * FROM visitors WHERE person = ?", [person]).fetchone()):
        return None
    return SavedVisit(*_decoded(row), row["session"] == session_hash(session))


def save_visit(db: sqlite3.Connection, visit: Visit, chat: Chat | None) -> None:
    """In one transaction: the visit, the chat, and the episode if the chat is over."""
    body = chat and zstandard.compress(msgspec.json.encode(chat), 3)
    with transaction(db):
        values = msgspec.json.encode(visit).decode(), body, now(), visit.participant_id
        # No row means that they were forgotten while the agent was answering.
        kept = db.execute("UPDATE visitors SET visit = ?, chat = ?, seen_at = ? WHERE person = ?", values).rowcount
        if kept and chat and chat.state == "over":
            _save_episode(db, chat.episode(visit))


def add_survey(db: sqlite3.Connection, visit: Visit, place: int, answers: Record) -> bool:
    """Add answers to a task that they have left. Earlier ones stand. Returns whether all of these are now stored."""
    with transaction(db):
        query = "SELECT * FROM episodes WHERE episode_id = ?"
        if not (row := db.execute(query, [_episode_id(visit, visit.tasks[place])]).fetchone()):
            return False
        episode = from_row(db, row).episode
        if (survey := answers | (episode.survey or {})) != episode.survey:
            _save_episode(db, replace(episode, survey=survey))
            db.execute("UPDATE episodes SET retracted = ? WHERE episode_id = ?", [row["retracted"], row["episode_id"]])
    return answers.items() <= survey.items()


def record_abandoned(db: sqlite3.Connection, abandon_after_minutes: float) -> None:
    """Open conversations that have gone silent become episodes that count in no rate. Finishing one replaces it."""
    query = """
        SELECT * FROM visitors v WHERE chat IS NOT NULL AND seen_at < ?
        AND NOT EXISTS (SELECT 1 FROM episodes WHERE origin = ? AND participant_id = v.person AND stored_at > v.seen_at)
    """
    with transaction(db):
        for visit, chat in map(_decoded, db.execute(query, [minutes_ago(abandon_after_minutes), COLLECTED]).fetchall()):
            if chat and chat.said:
                _save_episode(db, chat.episode(visit))


def _episode_id(visit: Visit, task_id: str) -> str:
    return digest(["collected", visit.participant_id, visit.benchmark, visit.agent, task_id])


def _save_episode(db: sqlite3.Connection, episode: Episode) -> None:
    insert_row(db, "INSERT OR REPLACE INTO episodes", to_row(episode, COLLECTED))


def _decoded(row: sqlite3.Row) -> tuple[Visit, Chat | None]:
    chat = msgspec.json.decode(zstandard.decompress(row["chat"]), type=Chat) if row["chat"] else None
    return msgspec.json.decode(row["visit"], type=Visit), chat
