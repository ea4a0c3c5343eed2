"""Finding a chat by the id that its log gave it."""

import sqlite3
from typing import NamedTuple

import msgspec

from simgap.episode.participants import hashed_conversation_id, person_key
from simgap.store.people import id_key
from simgap.store.texts import zstd


class Chat(NamedTuple):
    episode_id: str
    benchmark: str
    participant_id: str | None
    thread: str | None


class _Named(msgspec.Struct):
    conversation_id: str | None = None


def chats_with_id(db: sqlite3.Connection, conversation_id: str) -> list[Chat]:
    """People's, retracted ones too. It reads every chat, which is quick enough for an erasure."""
    wanted = person_key(conversation_id), hashed_conversation_id(id_key(db), conversation_id)
    decode = msgspec.json.Decoder(tuple[msgspec.Raw, _Named]).decode
    query = f"SELECT body, {', '.join(Chat._fields)} FROM episodes WHERE origin = 'ingested' AND user_kind = 'human'"
    return [
        Chat(*rest)
        for body, *rest in db.execute(query)
        if (found := decode(zstd.decompress(body))[1].conversation_id) and person_key(found) in wanted
    ]
