"""What a format is, and what its reader returns: an episode, and the names of those who took part."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from simgap._util.files.json_records import json_records
from simgap._util.jsontext import Json, Record
from simgap._util.plain_text import tidy
from simgap.episode import Episode
from simgap.episode.origins import Names, SourceFile


class Recorded(NamedTuple):
    episode: Episode
    names: Names
    # The episode if its user is a simulator, where that changes how the record is read.
    if_simulated: Episode | None = None
    # The log's own id for the conversation, which stays when that goes on or is edited.
    record_id: str | None = None
    # Each is a `Note`'s text, and counts this conversation.
    notes: tuple[str, ...] = ()
    # Each role, with what the log calls those who have it.
    speakers: frozenset[tuple[str, str]] = frozenset()


class Note(NamedTuple):
    """Comes after a file's records: what the user should know of how they were read."""

    text: str
    # Added up over files, and put in place of the braces in `text`.
    number: int = 0


# Gives one file's records, of several files that were read together.
Together = Callable[[Path], Iterator[tuple[str, Json]]]


class Format(NamedTuple):
    """A kind of file of episodes. To add one, write a module that defines it, and list it in `episodes.FORMATS`."""

    name: str
    # Given a record; or, where the format has its own `records`, the first members of the file's one object.
    recognises: Callable[[Record], bool]
    # Raises ValueError, saying what is wrong with the record. None is a record that its file marks as dropped.
    read: Callable[[Record, SourceFile], Recorded | None]
    # Each record with its place. By default, a file is a JSON list, JSON Lines, or one record.
    records: Callable[[Path], Iterator[tuple[str, Json]]] = json_records
    # The member of the file's one object that lists the records, and so may be too large to parse whole.
    list_key: str | None = None
    # A record can be read alone, without the rest of its file or folder.
    self_contained: bool = True
    # The only rules that its episodes can have been played under.
    rules: str | None = None
    # Where it allows either: the rules that an episode looks to have been played under.
    likely_rules: Callable[[Episode], str] | None = None
    # We have seen few such files, so an ingest checks our reading against their recorded rewards.
    inferred: bool = False
    # Its files name no participant; their folder or the participant table does.
    owned_by_file: bool = False
    # Its records may be chats with real customers, which have no task or no reward.
    may_be_ungraded: bool = False
    # For a file that is not JSON, in place of `recognises`: whether it is of this format.
    opens: Callable[[Path], bool] | None = None
    # `--field` and `--role` apply to it.
    takes_fields: bool = False
    # Its first record is known only when the whole file has been read.
    read_whole: bool = False
    # Where one conversation may lie in several files: reads them all.
    together: Callable[[Sequence[Path]], Together] | None = None


def label(value: str | int | None) -> str | None:
    """An id or name as text; files write ids as numbers too."""
    return None if value is None else tidy(str(value)) or None
