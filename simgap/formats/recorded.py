"""What a reader hands over: an episode, and whatever its file shows about who took part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simgap.episode import Episode
from simgap.files.json_records import json_records
from simgap.jsontext import Json, Record
from simgap.plain_text import tidy


class SourceFile(NamedTuple):
    path: Path
    checksum: str


@dataclass(frozen=True)
class Names:
    """Labels from a file or from flags. None is "not said"."""

    benchmark: str | None = None
    agent: str | None = None
    simulator: str | None = None
    human: bool = False
    participant_id: str | None = None
    batch: str | None = None
    trust_reward: bool = False


class Recorded(NamedTuple):
    episode: Episode
    names: Names


class Format(NamedTuple):
    name: str
    # Given a record, or the first members of the file's one object.
    recognises: Callable[[Record], bool]
    # Raises ValueError, saying what is wrong with the record. None is a record that its source disowns.
    read: Callable[[Record, SourceFile], Recorded | None]
    records: Callable[[Path], Iterator[tuple[str, Json]]] = json_records
    # The only rules that its episodes can have been played under.
    rules: str | None = None
    # We have seen too little of it to be sure of our reading, so an ingest checks that against its rewards.
    inferred: bool = False
    # Its files name no participant; their folder or the participant table does.
    owned_by_file: bool = False


def label(value: str | int | None) -> str | None:
    """An id or name as text; files write ids as numbers too."""
    return None if value is None else tidy(str(value)) or None
