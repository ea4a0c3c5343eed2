"""The judge's rulings, and the values of the study's own outcomes, as JSON, each under a digest of its question."""

from collections.abc import Iterator

from simgap.episode import SCORED
from simgap.store.connection import Store, now
from simgap.store.episodes import has_episode


def stored_ruling(db: Store, key: str) -> str | None:
    row = db.execute("SELECT ruling FROM rulings WHERE key = ?", [key]).fetchone()
    return row[0] if row else None


def save_ruling(
    db: Store, key: str, kind: str, conversation: str | None, is_void: bool, ruling: str, reply: str
) -> None:
    # The person may have been forgotten while the judge was reading their words.
    if conversation is None or has_episode(db, conversation=conversation):
        row = key, kind, conversation, is_void, ruling, reply, now()
        db.execute("INSERT OR REPLACE INTO rulings VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def episodes_without_ruling(db: Store, key_start: str) -> list[str]:
    """One of each conversation that ran to an end, and has no ruling under this start and its own key."""
    query = f"""SELECT min(episode_id) FROM episodes WHERE NOT retracted AND status IN {SCORED}
        AND NOT EXISTS (SELECT 1 FROM rulings WHERE key = ? || episodes.conversation) GROUP BY conversation"""
    return [row[0] for row in db.execute(query, [key_start])]


def ruled_values(db: Store, key_start: str) -> Iterator[tuple[str, float]]:
    """The id of each episode that has one, and its value. A judge's yes is 1."""
    query = f"""SELECT episode_id, coalesce(json_extract(ruling, '$.value'), json_extract(ruling, '$.verdict') = 'yes')
        FROM episodes JOIN rulings ON key = ? || episodes.conversation WHERE NOT retracted AND status IN {SCORED}"""
    return ((id_, float(value)) for id_, value in db.execute(query, [key_start]) if value is not None)
