"""People's labels of who caused a failure. A labeller has one for each episode."""

import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from simgap.store.connection import Store, now, transaction

# A large ingest keeps the store locked for minutes.
WAIT_MILLISECONDS = 5000


class Label(NamedTuple):
    episode_id: str
    labeller: str
    # Empty for a note alone, which is no vote.
    source: str
    note: str
    turns: list[int]


def stored_labels(db: Store, episode_ids: Iterable[str] | None = None, notes_too: bool = False) -> Iterator[Label]:
    """Of these episodes, or of all."""
    among = f"WHERE ({notes_too} OR source <> '')"
    among += "" if episode_ids is None else " AND episode_id IN (SELECT value FROM json_each(:ids))"
    query = f"SELECT {', '.join(Label._fields)} FROM labels {among} ORDER BY 1, 2"
    for episode_id, labeller, source, note, turns in db.execute(query, {"ids": json.dumps(list(episode_ids or ()))}):
        yield Label(episode_id, labeller, source, note, json.loads(turns))


def save_label(db: Store, label: Label) -> None:
    db.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", [*label[:4], json.dumps(label.turns), now()])


def delete_label(db: Store, episode_id: str, labeller: str) -> None:
    db.execute("DELETE FROM labels WHERE episode_id = ? AND labeller = ?", [episode_id, labeller])


def impatient_transaction(db: Store) -> AbstractContextManager[None]:
    """For a change that someone is waiting for."""
    db.execute(f"PRAGMA busy_timeout = {WAIT_MILLISECONDS}")
    return transaction(db)
