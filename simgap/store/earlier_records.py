"""The records that a person's chat was stored as before it was corrected, or ingested with other fields."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from simgap.store.counted import left_out

_SUCCESSORS = """WITH RECURSIVE became(old, new) AS (
        SELECT episode_id, replaced_by FROM sources WHERE replaced_by <> ''
        UNION SELECT old, replaced_by FROM became JOIN sources ON episode_id = new WHERE replaced_by <> ''
    ) SELECT old, new FROM became"""


class Held(NamedTuple):
    episode_id: str
    # Its participant's id, or without one its own.
    owner: str
    conversation: str
    stored_at: str


def earlier_records(db: sqlite3.Connection) -> Iterator[tuple[Held, list[Held]]]:
    """Each chat that counts, with those that no longer do and have its words, or were replaced by it."""
    query = """SELECT episode_id, coalesce(participant_id, episode_id), conversation, stored_at
        FROM episodes WHERE user_kind = 'human'"""
    out, held = left_out(db), {row[0]: Held(*row) for row in db.execute(query)}
    gone = {id_: held.pop(id_) for id_ in held.keys() & (out.retracted | out.copies)}
    by_words, by_successor = defaultdict[str, list[Held]](list), defaultdict[str, list[Held]](list)
    for old in gone.values():
        by_words[old.conversation].append(old)
    for old_id, new_id in db.execute(_SUCCESSORS):
        by_successor[new_id] += [gone[old_id]] if old_id in gone else []
    for chat in held.values():
        if earlier := by_words[chat.conversation] + by_successor[chat.episode_id]:
            yield chat, earlier
