"""An episode as a row. Labels are columns, so that correcting one never rewrites a transcript.

Its task, and its longer system and tool messages, are in the table `texts`, because other episodes repeat them.
"""

import sqlite3
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from simgap.episode import Episode, Message, Task
from simgap.episode.chat import conversation_key
from simgap.store.connection import now
from simgap.store.texts import digests_in, load_text, packed, save_texts, zstd

LABELS = ("benchmark", "agent", "user_kind", "simulator", "participant_id", "batch", "trust_reward")
COLUMNS = (
    "episode_id",
    "origin",
    *LABELS,
    "source_file",
    "suite",
    "task_id",
    "trial",
    "status",
    "conversation",
    "cost",
    "unpriced_calls",
    "stored_at",
    "body_crc",
    "body",
    "texts",
)
NAMES = ", ".join(COLUMNS)
PLACES = ", ".join(f":{name}" for name in COLUMNS)

Row = dict[str, Any]

_OUTSIDE_BODY = ("episode_id", *LABELS, "source_file", "suite")
_BLANK = {f.name: f.default for f in msgspec.structs.fields(Episode) if f.name in _OUTSIDE_BODY}
# In characters. A shorter text takes less room in its episode than its digest would.
SHORTEST_SHARED = 100
_TASK = -1
# Where each of the row's `texts` belongs, as a message's position or `_TASK`; and the episode without them.
_body = msgspec.json.Decoder(tuple[list[int], Episode])
_task = lru_cache(maxsize=4096)(msgspec.json.Decoder(Task).decode)


class Stored(NamedTuple):
    episode: Episode
    origin: str
    stored_at: str
    conversation: str


def to_row(episode: Episode, origin: str) -> Row:
    return {name: getattr(episode, name) for name in (*_OUTSIDE_BODY, "task_id", "trial", "status")} | {
        "origin": origin,
        "conversation": conversation_key(episode),
        "cost": episode.known_cost,
        "unpriced_calls": episode.unpriced_calls,
        "stored_at": now(),
        **body_of(episode),
    }


def body_of(episode: Episode) -> Row:
    """The columns that hold the transcript; and under `shared`, the rows of `texts` that they use."""
    messages, shared = list(episode.messages), {}
    for at, message in enumerate(messages):
        if message.role in ("system", "tool") and len(message.content) >= SHORTEST_SHARED:
            shared[at], messages[at] = packed(message.content), replace(message, content="")
    if episode.task:
        shared[_TASK] = packed(msgspec.json.encode(episode.task).decode())
    body = msgspec.json.encode([list(shared), replace(episode, messages=tuple(messages), task=None, **_BLANK)])
    texts = b"".join([text.digest for text in shared.values()])
    crc = zlib.crc32(texts, zlib.crc32(body))
    return {"body_crc": crc, "body": zstd.compress(body), "texts": texts, "shared": list(shared.values())}


def insert_row(db: sqlite3.Connection, insert: str, row: Row) -> None:
    """`insert` is the statement up to its table's name. Call in a transaction."""
    save_texts(db, row["shared"])
    db.execute(f"{insert} ({NAMES}) VALUES ({PLACES})", row)


def from_row(db: sqlite3.Connection, row: sqlite3.Row | Mapping[str, Any]) -> Stored:
    """`db` has the texts that the row uses."""
    given = {name: row[name] for name in _OUTSIDE_BODY} | {"trust_reward": bool(row["trust_reward"])}
    places, episode = _body.decode(zstd.decompress(row["body"]))
    messages: list[Message] = list(episode.messages)
    for at, digest in zip(places, digests_in(row["texts"]), strict=True):
        if at == _TASK:
            given["task"] = _task(load_text(db, digest))
        else:
            messages[at] = replace(messages[at], content=load_text(db, digest))
    given["messages"] = tuple(messages)
    return Stored(replace(episode, **given), row["origin"], row["stored_at"], row["conversation"])


def load_episode(db: sqlite3.Connection, episode_id: str) -> Stored | None:
    row = db.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
    return from_row(db, row) if row else None
