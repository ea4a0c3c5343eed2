"""What `simgap tune` keeps: who is in which split, what each search chose, and how that did on the test."""

import sqlite3
from collections.abc import Mapping
from functools import cache
from typing import Literal, NamedTuple, get_args

import msgspec
from msgspec import Struct

from simgap._util.jsontext import Record
from simgap.episode import Episode
from simgap.store.connection import now, transaction
from simgap.store.earlier_records import earlier_records
from simgap.store.next_turns import save_shown
from simgap.store.people import forgotten_hash
from simgap.store.rows import from_row, insert_row, to_row
from simgap.store.simulated import rests_on_forgotten

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
Method = Literal["mix", "personas", "prompt", "examples", "test"]
Verdict = Literal["better", "worse", "cannot tell"]


class Measured(Struct, frozen=True):
    split: Split
    measure: str
    value: float
    baseline_value: float
    ci_low: float | None
    ci_high: float | None
    people: int
    human_value: float | None = None


class Tuning(Struct, kw_only=True):
    """Stored as JSON, so add fields with defaults."""

    name: str
    benchmark: str
    agent: str
    method: Method
    inputs: list[str]
    # The best of them, on the training and validation people.
    baseline: str
    # What the search chose: `mix`, `personas`, `prompt` or `examples`. For a test, the `version` that was tested.
    chosen: Record
    on_turns: bool = False
    is_synthetic: bool = False
    # The rest is set once, when the test is scored.
    verdict: Verdict | None = None
    measured: list[Measured] = []
    failed_checks: list[str] = []
    # Which use of this benchmark's test people it was, from 1.
    test_use: int = 0


class Tunings(NamedTuple):
    done: list[Tuning]
    # The hashes of the training and validation people.
    seen: set[str]


def stored_splits(db: sqlite3.Connection) -> dict[str, Split]:
    """By person. Whoever now owns a chat that was trained or searched on under another id is no test person."""
    splits: dict[str, Split] = dict(map(tuple, db.execute("SELECT person, split FROM splits")))
    given, mark = dict(splits), cache(forgotten_hash)
    for chat, earlier in earlier_records(db) if splits else ():
        owners = [mark(chat.owner), *(mark(one.owner) for one in earlier)]
        if theirs := [found for found in (splits.get(owners[0]), *map(given.get, owners[1:])) if found]:
            splits[owners[0]] = min(theirs, key=SPLITS.index)
    return splits


def stored_tunings(db: sqlite3.Connection) -> Tunings:
    rows = db.execute("SELECT tuning FROM tunings ORDER BY rowid")
    seen = {person for person, split in stored_splits(db).items() if split != "test"}
    return Tunings([msgspec.json.decode(text, type=Tuning) for (text,) in rows], seen)


def save_tuning(db: sqlite3.Connection, tuning: Tuning) -> None:
    with transaction(db):
        row = tuning.name, msgspec.json.encode(tuning).decode(), now()
        db.execute("INSERT INTO tunings VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET tuning = excluded.tuning", row)


def save_splits(db: sqlite3.Connection, splits: Mapping[str, Split]) -> None:
    db.executemany("INSERT OR IGNORE INTO splits VALUES (?, ?)", splits.items())


def search_reply(db: sqlite3.Connection, key: str) -> str | None:
    row = db.execute("SELECT reply FROM search_replies WHERE key = ?", [key]).fetchone()
    return row[0] if row else None


def save_search_reply(db: sqlite3.Connection, key: str, reply: str) -> None:
    db.execute("INSERT INTO search_replies VALUES (?, ?)", [key, reply])


def search_episode(db: sqlite3.Connection, episode_id: str) -> Episode | None:
    row = db.execute("SELECT * FROM search_episodes WHERE episode_id = ?", [episode_id]).fetchone()
    return from_row(db, row).episode if row else None


def save_search_episode(db: sqlite3.Connection, episode: Episode) -> None:
    if not rests_on_forgotten(db, episode):
        insert_row(db, "INSERT OR IGNORE INTO search_episodes", to_row(episode, "simulated"))
        save_shown(db, episode.episode_id, episode.examples_from)
