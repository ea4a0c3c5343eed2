"""The files that were ingested, and their records that were set aside."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from simgap.episode.origins import SourceFile
from simgap.store.connection import now
from simgap.store.people import forgotten_marks, without_quotations


class Reading(NamedTuple):
    checksum: str
    path: Path
    format: str | None
    # The version of the readers that read it.
    reader: int


def save_file(db: sqlite3.Connection, source: SourceFile, redaction: str | None, owned_by_file: bool = False) -> None:
    """Ingesting a retracted file again brings it back. One that has moved is known by its new path from then on."""
    path = str(source.path.resolve())
    known = db.execute("SELECT path, retracted, redaction FROM files WHERE checksum = ?", [source.checksum]).fetchone()
    if known is None:
        db.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, 0, ?, NULL, 1)",
            (source.checksum, path, now(), owned_by_file, redaction),
        )
        return
    # The folder of a file that names no participant says whose it is.
    state = known["path"] if owned_by_file or Path(known["path"]).exists() else path, 0, redaction
    if tuple(known) != state:
        db.execute(
            "UPDATE files SET path = ?, retracted = ?, redaction = ? WHERE checksum = ?", [*state, source.checksum]
        )


def save_reader(db: sqlite3.Connection, checksum: str, file_format: str, reader: int) -> None:
    query = "UPDATE files SET format = ?2, reader = ?3 WHERE checksum = ?1 AND (format, reader) IS NOT (?2, ?3)"
    db.execute(query, [checksum, file_format, reader])


def readings(db: sqlite3.Connection) -> list[Reading]:
    """Of the files that hold an episode which counts."""
    query = """
        SELECT checksum, path, format, reader FROM files WHERE NOT retracted AND EXISTS (
            SELECT 1 FROM sources WHERE sources.checksum = files.checksum AND replaced_by IS NULL
        ) ORDER BY path
    """
    return [Reading(checksum, Path(path), *rest) for checksum, path, *rest in db.execute(query)]


def places_read(db: sqlite3.Connection, checksum: str) -> set[str]:
    """Those of its records that are stored, or were set aside."""
    query = """
        SELECT place FROM sources WHERE checksum = ?1
        UNION SELECT place FROM set_aside JOIN files USING (path) WHERE checksum = ?1
    """
    return {place for (place,) in db.execute(query, [checksum])}


def is_up_to_date(db: sqlite3.Connection, checksum: str) -> bool:
    """It is stored, and no other version has replaced any of it since."""
    replaced = db.execute("SELECT 1 FROM sources WHERE checksum = ? AND replaced_by NOT NULL", [checksum]).fetchone()
    return has_file(db, checksum) and not replaced


def has_file(db: sqlite3.Connection, checksum: str) -> bool:
    return db.execute("SELECT 1 FROM files WHERE checksum = ?", [checksum]).fetchone() is not None


def save_set_aside(db: sqlite3.Connection, path: Path, records: list[tuple[str, str]]) -> None:
    """The latest reading of a path replaces the one before, so mending a file clears its entries."""
    key = str(path.resolve())
    if records and forgotten_marks(db):
        records = [(place, without_quotations(reason)) for place, reason in records]
    stored = db.execute("SELECT place, reason FROM set_aside WHERE path = ? ORDER BY rowid", [key])
    if list(map(tuple, stored)) != records:
        db.execute("DELETE FROM set_aside WHERE path = ?", [key])
        db.executemany("INSERT INTO set_aside VALUES (?, ?, ?)", [(key, *record) for record in records])


def set_aside(db: sqlite3.Connection, path: Path | None = None) -> list[tuple[str, str, str]]:
    """Each record's path, place and reason: of that file, or of all."""
    query = f"SELECT path, place, reason FROM set_aside {'WHERE path = :path' if path else ''}"
    return list(map(tuple, db.execute(query, {"path": path and str(path.resolve())})))


def stored_files(db: sqlite3.Connection) -> dict[str, Path]:
    """By checksum."""
    return {checksum: Path(path) for checksum, path in db.execute("SELECT checksum, path FROM files")}
