"""An episode as a row. Labels are columns, so that correcting one never rewrites a transcript."""

import sqlite3
import threading
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import zstandard

from simgap.chat import conversation_key
from simgap.episode import Episode
from simgap.store.connection import now

LABELS = ("benchmark", "agent", "user_kind", "simulator", "participant_id", "batch", "trust_reward")
COLUMNS = (
    "episode_id",
    "origin",
    *LABELS,
    "source_file",
    "task_id",
    "trial",
    "status",
    "conversation",
    "cost",
    "unpriced_calls",
    "stored_at",
    "body_crc",
    "body",
)
NAMES = ", ".join(COLUMNS)
PLACES = ", ".join(f":{name}" for name in COLUMNS)

Row = dict[str, Any]

_OUTSIDE_BODY = ("episode_id", *LABELS, "source_file")
_BLANK = {f.name: f.default for f in msgspec.structs.fields(Episode) if f.name in _OUTSIDE_BODY}
_decoder = msgspec.json.Decoder(Episode)


class _Zstd(threading.local):
    """Setting one up takes as long as an episode does, and threads cannot share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class Stored(NamedTuple):
    episode: Episode
    origin: str
    stored_at: str
    conversation: str


def to_row(episode: Episode, origin: str) -> Row:
    body = msgspec.json.encode(msgspec.structs.replace(episode, **_BLANK))
    return {name: getattr(episode, name) for name in (*_OUTSIDE_BODY, "task_id", "trial", "status")} | {
        "origin": origin,
        "conversation": conversation_key(episode),
        "cost": episode.known_cost,
        "unpriced_calls": episode.unpriced_calls,
        "stored_at": now(),
        "body_crc": zlib.crc32(body),
        "body": _zstd.compress(body),
    }


def from_row(row: sqlite3.Row | Mapping[str, Any]) -> Stored:
    body = _decoder.decode(_zstd.decompress(row["body"]))
    episode = msgspec.structs.replace(
        body, **{name: row[name] for name in _OUTSIDE_BODY} | {"trust_reward": bool(row["trust_reward"])}
    )
    return Stored(episode, row["origin"], row["stored_at"], row["conversation"])


def load_episode(db: sqlite3.Connection, episode_id: str) -> Stored | None:
    row = db.execute("SELECT * FROM episodes WHERE episode_id = ?", [episode_id]).fetchone()
    return from_row(row) if row else None
