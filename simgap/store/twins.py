"""Ids for one conversation that several agents or users had.

A reader's id comes from the record alone, so twins share it. The first to be stored keeps it, and each later one
gets the next of a series of ids that are made from it.
"""

import sqlite3
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from simgap._util.jsontext import canonical, digest
from simgap.episode.origins import Names, names_in
from simgap.store.rows import Row


class IncomingRecord(NamedTuple):
    """A record that is being ingested, under one set of labels."""

    party: str
    paths: list[Path]
    # Of the files that hold it, and of the versions that these had before an edit.
    checksums: set[str]


def party_of(row: Row | sqlite3.Row) -> str:
    """Two equal records are one episode only if this is equal too. People's episodes count in every batch."""
    return _party(row["benchmark"], row["agent"], row["simulator"], row["simulator"] and row["batch"])


@lru_cache(maxsize=1024)
def _party(*names: str | None) -> str:
    return canonical(names)


def ids_for(db: sqlite3.Connection, record_id: str, arrivals: list[IncomingRecord], flags: Names) -> list[str]:
    """For each: the stored episode that it is, else the one that it relabels, else an id that is free."""
    series, unclaimed = _series(record_id), dict[str, sqlite3.Row]()
    while stored := db.execute("SELECT * FROM episodes WHERE episode_id = ?", [free := next(series)]).fetchone():
        unclaimed[free] = stored
    chosen: dict[int, str] = {}

    def claim(number: int, found: Iterator[str]) -> None:
        if number not in chosen and (episode_id := next(found, None)):
            chosen[number] = episode_id
            del unclaimed[episode_id]

    for number, arrival in enumerate(arrivals):
        claim(number, (id_ for id_, row in unclaimed.items() if party_of(row) == arrival.party))
    for number, arrival in enumerate(arrivals):
        claim(number, (id_ for id_, row in unclaimed.items() if _relabels(db, arrival, row, flags)))
    for number in range(len(arrivals)):
        if number not in chosen:
            chosen[number] = free
            # An episode that was erased leaves a gap in the series.
            free = next(id_ for id_ in series if not _is_stored(db, id_))
    return [chosen[number] for number in range(len(arrivals))]


def is_another_run(db: sqlite3.Connection, stored: sqlite3.Row, paths: Collection[Path], flags: Names) -> bool:
    """Two agents' files can be equal to the byte. Only their names then tell them from one file that was renamed."""
    theirs = names_in(name := stored["source_file"] or "")
    ours = {names_in(path.name) for path in paths}
    if theirs == Names() or theirs in ours or Names() in ours or (flags.agent and (flags.simulator or flags.human)):
        return False
    query = "SELECT path FROM sources JOIN files USING (checksum) WHERE episode_id = ?"
    stored_paths = [Path(path) for (path,) in db.execute(query, [stored["episode_id"]])]
    return any(path.with_name(name).exists() for path in (*stored_paths, *paths))


def _relabels(db: sqlite3.Connection, arrival: IncomingRecord, stored: sqlite3.Row, flags: Names) -> bool:
    """The episode came from the same file, and no other file still gives it its old labels."""
    query = """SELECT checksum, retracted OR replaced_by NOT NULL FROM sources JOIN files USING (checksum)
        WHERE episode_id = ?"""
    sources = db.execute(query, [stored["episode_id"]]).fetchall()
    is_ours = [checksum in arrival.checksums for checksum, _ in sources]
    is_held = any(not (ours or retracted) for ours, (_, retracted) in zip(is_ours, sources, strict=True))
    return any(is_ours) and not is_held and not is_another_run(db, stored, arrival.paths, flags)


def _series(record_id: str) -> Iterator[str]:
    yield record_id
    yield from (digest([record_id, number]) for number in count(1))


def _is_stored(db: sqlite3.Connection, episode_id: str) -> bool:
    return db.execute("SELECT 1 FROM episodes WHERE episode_id = ?", [episode_id]).fetchone() is not None
