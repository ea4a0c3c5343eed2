"""The word lists that features rest on: ours, or a user's file over them."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from simgap._util.files.text import parse_toml, read_text
from simgap._util.jsontext import digest
from simgap.errors import bad_file

MAX_PHRASES = 2000


class UsiPatterns(NamedTuple):
    """The regular expressions of USI's authors, by their own names."""

    version: str
    by_name: dict[str, re.Pattern[str]]


class WordLists(NamedTuple):
    # Figures compare only under one version. A user's file adds a digest, so that an edit shows.
    version: str
    lists: dict[str, list[str]]
    # Where given, USI rests on these instead.
    usi: UsiPatterns | None = None


def load_word_lists(path: Path | None = None) -> WordLists:
    lists = tomllib.loads(files("simgap.scoring.behaviour").joinpath("words.toml").read_text(encoding="utf-8"))
    version = lists.pop("version")
    if path is None:
        return WordLists(version, lists)
    given = parse_toml(path, read_text(path))
    if not given.keys() - {"version"}:
        raise bad_file(path, None, "holds no list")
    version = given.pop("version", path.stem)
    for name, phrases in given.items():
        if name not in lists:
            raise bad_file(path, name, f"is not a list. They are: {', '.join(lists)}")
        if not (isinstance(phrases, list) and all(isinstance(one, str) and one.strip() for one in phrases)):
            raise bad_file(path, name, "must be a list of words or phrases")
        if len(phrases) > MAX_PHRASES:
            raise bad_file(path, name, f"is over the limit of {MAX_PHRASES:,} phrases")
    return WordLists(f"{version}+{digest(lists | given)[:8]}", lists | given)
