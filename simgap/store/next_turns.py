"""What simulators said at points of people's chats, and whose words a simulator was shown as examples."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from simgap._util.jsontext import digest

# A condition on the id of an episode or a turn. Its one parameter is a JSON array of chats.
WAS_SHOWN = "IN (SELECT shown_to FROM shown_examples WHERE chat IN (SELECT value FROM json_each(:chats)))"
# The turns that may repeat those chats' words.
OF_CHATS = f"chat IN (SELECT value FROM json_each(:chats)) OR turn_id {WAS_SHOWN}"
# These are the simulator's own answer to that history. After any other fault it is asked again by the next run.
FINAL_FAULTS = ("user_no_reply", "user_invented_tool", "user_content_filter")
# In place of a turn that was shown the words of someone who is now forgotten.
ERASED = "erased"


class NextTurn(NamedTuple):
    simulator: str
    version: str
    chat: str
    position: int
    # A digest of the goal that it was given. Empty where the chat has none.
    goal: str
    # As in `Player`, in JSON.
    read_files: str
    said: str
    # Why it said nothing.
    fault: str | None
    is_synthetic: bool

    @property
    def is_answer(self) -> bool:
        return self.fault in (None, *FINAL_FAULTS)


def save_turn(db: sqlite3.Connection, turn: NextTurn, examples_from: Iterable[str]) -> None:
    turn_id = digest([turn.simulator, turn.version, turn.chat, turn.position])
    db.execute(f"INSERT OR REPLACE INTO next_turns VALUES (?{', ?' * len(turn)})", [turn_id, *turn])
    save_shown(db, turn_id, examples_from)


def move_turns(db: sqlite3.Connection, chat: str, successor: str) -> None:
    """Not those that were shown examples: these may now turn out to be the same customer's."""
    theirs = "FROM next_turns WHERE chat = ? AND turn_id NOT IN (SELECT shown_to FROM shown_examples)"
    turns = [NextTurn(*row) for row in db.execute(f"SELECT {', '.join(NextTurn._fields)} {theirs}", [chat])]
    drop_turns(db, turns)
    for turn in turns:
        save_turn(db, turn._replace(chat=successor), ())


def drop_turns(db: sqlite3.Connection, turns: Iterable[NextTurn]) -> None:
    keys = [(turn.simulator, turn.version, turn.chat, turn.position) for turn in turns]
    db.executemany("DELETE FROM next_turns WHERE (simulator, version, chat, position) = (?, ?, ?, ?)", keys)


def stored_turns(db: sqlite3.Connection, simulator: str, version: str) -> dict[tuple[str, int], NextTurn]:
    """By chat and position."""
    query = f"SELECT {', '.join(NextTurn._fields)} FROM next_turns WHERE simulator = ? AND version = ?"
    turns = (NextTurn(*row) for row in db.execute(query, [simulator, version]))
    return {(turn.chat, turn.position): turn for turn in turns}


def save_version(db: sqlite3.Connection, benchmark: str, simulator: str, version: str) -> None:
    db.execute("INSERT OR REPLACE INTO next_turn_versions VALUES (?, ?, ?)", [benchmark, simulator, version])


def current_versions(db: sqlite3.Connection) -> dict[tuple[str, str], str]:
    """By benchmark and simulator."""
    rows = db.execute("SELECT benchmark, simulator, version FROM next_turn_versions ORDER BY 1, 2")
    return {(benchmark, simulator): version for benchmark, simulator, version in rows}


def save_shown(db: sqlite3.Connection, shown_to: str, chats: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO shown_examples VALUES (?, ?)", [(chat, shown_to) for chat in chats])


def holding_peoples_words(db: sqlite3.Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT DISTINCT shown_to FROM shown_examples")]


def erase_turns(db: sqlite3.Connection, chats: list[str]) -> None:
    """Their cost stays among the charges. Examples go by the moment, so the points that lose a turn are marked."""
    given = {"chats": json.dumps(chats)}
    db.execute("DELETE FROM next_turns WHERE chat IN (SELECT value FROM json_each(:chats))", given)
    db.execute(f"UPDATE next_turns SET said = '', fault = '{ERASED}' WHERE turn_id {WAS_SHOWN}", given)
    db.execute("DELETE FROM shown_examples WHERE chat IN (SELECT value FROM json_each(:chats))", given)


def save_export(db: sqlite3.Connection, benchmark: str) -> None:
    db.execute("INSERT OR IGNORE INTO exported VALUES (?)", [benchmark])


def was_exported(db: sqlite3.Connection, benchmark: str) -> bool:
    return db.execute("SELECT 1 FROM exported WHERE benchmark = ?", [benchmark]).fetchone() is not None
