"""Texts that many episodes share, such as a policy or a tool's result. The store holds each once, under its digest."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import zstandard

from simgap.errors import SimgapError

DIGEST_BYTES = 16
# Of the text that is kept in memory. A full cache starts again.
CACHED_BYTES = 16 << 20
# Every table whose rows have a `texts` column: the digests of the texts that a row uses, one after another.
EPISODE_TABLES = ("episodes", "attempts", "search_episodes")


class Packed(NamedTuple):
    """A row of the table `texts`."""

    digest: bytes
    text: bytes


class _OfThisThread(threading.local):
    """Setting zstd up takes as long as an episode does, and threads cannot share it."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress
        self.packed: dict[str, Packed] = {}
        self.unpacked: dict[bytes, str] = {}
        self.cached_bytes = 0

    def make_room(self, text: str) -> None:
        self.cached_bytes += len(text)
        if self.cached_bytes > CACHED_BYTES:
            self.packed, self.unpacked, self.cached_bytes = {}, {}, len(text)


zstd = _OfThisThread()


def packed(text: str) -> Packed:
    if (found := zstd.packed.get(text)) is None:
        zstd.make_room(text)
        encoded = text.encode()
        found = zstd.packed[text] = Packed(hashlib.sha256(encoded).digest()[:DIGEST_BYTES], zstd.compress(encoded))
    return found


def digests_in(texts: bytes | None) -> Iterator[bytes]:
    return (texts[at : at + DIGEST_BYTES] for at in range(0, len(texts), DIGEST_BYTES)) if texts else iter(())


def load_text(db: sqlite3.Connection, digest: bytes) -> str:
    if (text := zstd.unpacked.get(digest)) is None:
        text = zstd.decompress(load_packed(db, digest).text).decode()
        zstd.make_room(text)
        zstd.unpacked[digest] = text
    return text


def load_packed(db: sqlite3.Connection, digest: bytes) -> Packed:
    if found := db.execute("SELECT text FROM texts WHERE digest = ?", [digest]).fetchone():
        return Packed(digest, found[0])
    raise SimgapError("the store lacks a text that one of its episodes uses. Restore the store from a backup.")


def save_texts(db: sqlite3.Connection, texts: Iterable[Packed]) -> None:
    """Call in the transaction that stores the rows which use them."""
    db.executemany("INSERT OR IGNORE INTO texts (digest, text) VALUES (?, ?)", texts)


def delete_unused_texts(db: sqlite3.Connection, users: Iterable[str] = EPISODE_TABLES) -> None:
    """Each of `users` is a table, with a WHERE if only some of its rows count."""
    db.execute(f"""
        WITH RECURSIVE used (digest, rest) AS (
            {" UNION ALL ".join(f"SELECT NULL, texts FROM {rows}" for rows in users)}
            UNION ALL
            SELECT substr(rest, 1, {DIGEST_BYTES}), substr(rest, {DIGEST_BYTES + 1}) FROM used WHERE length(rest)
        )
        DELETE FROM texts WHERE digest NOT IN (SELECT digest FROM used WHERE digest NOT NULL)
    """)
