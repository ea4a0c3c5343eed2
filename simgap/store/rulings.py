"""The judge's rulings as JSON, each under a digest of its question."""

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
