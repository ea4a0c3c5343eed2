"""What a reader hands over: an episode, and whatever its file shows about who took part."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simgap.episode import Episode
from simgap.jsontext import Record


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


class Recorded(NamedTuple):
    episode: Episode
    names: Names


class Format(NamedTuple):
    name: str
    recognises: Callable[[Record], bool]
    # Raises ValueError, saying what is wrong with the record.
    read: Callable[[Record, SourceFile], Recorded]


def label(value: str | int | None) -> str | None:
    """An id or name as text; files write ids as numbers too."""
    return None if value is None else str(value).strip() or None
