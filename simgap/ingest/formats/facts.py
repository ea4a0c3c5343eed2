"""What a log knows of a chat besides its words: when it began, its tags, its person's attributes and its outcomes."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from simgap._util.jsontext import Json, Record
from simgap._util.plain_text import tidy
from simgap.episode import Episode
from simgap.episode.participants import BLANKS, NO_ANSWER, age_band
from simgap.ingest.formats.layout import TIME, Layout, flag_of, plain_name

NO_AGE = "The age in {:,} conversations is not one from 18 to 120, and counts as unknown."
# Taken for an id, one of these would make one person of all who have none.
MISSING = {*BLANKS, "na", "none", "\\n"}
_PASSES = "true yes pass passed success successful succeeded correct resolved solved"
_FAILURES = "false no fail failed failure unsuccessful incorrect wrong unresolved unsolved notresolved notsolved"
VERDICTS = dict.fromkeys(_PASSES.split(), True) | dict.fromkeys(_FAILURES.split(), False)
# As help desks write a rating that was not given, and as Go and .NET write a time that was not.
_UNRATED = {*MISSING, "skipped", "unknown", "unrated", "undefined", "offered", "unoffered"}
_NO_TIME = "0001-01-01"
_FIELD_OF = {"tag": "tags", "attribute": "attributes", "outcome": "outcomes"}
_LONGEST = 200


def facts_of(record: Record, is_export: bool) -> tuple[dict[str, Any], bool]:
    """An episode's fields, from the keys that a `Layout` gave the record; and whether its age was unusable."""
    given = [(key, value) for key, value in record.items() if ":" in key]
    for kind, field in _FIELD_OF.items() if is_export else ():
        if isinstance(held := record.get(field), dict):
            given += [(f"{kind}:{name}", value) for name, value in held.items()]
    found: dict[str, Any] = {field: {} for field in _FIELD_OF.values()}
    lacks_age = False
    if "started_at" in record:
        # Nobody asked for it, so it may be written in any way.
        with suppress(ValueError):
            found["started_at"] = as_time(record["started_at"])
    for key, value in given:
        kind, _, name = key.partition(":")
        if key == TIME:
            found["started_at"] = as_time(value)
        elif kind == "outcome":
            if (number := as_outcome(value, key)) is not None:
                found["outcomes"][name] = number
        elif kind in _FIELD_OF and (text := _as_group(value, key)):
            try:
                found[_FIELD_OF[kind]][name] = age_band(text) if key == "attribute:age" else text
            except ValueError:
                lacks_age = True
    return found, lacks_age


def without_dropped(episode: Episode, layout: Layout) -> Episode:
    """An empty path stores a blank, which takes the place of what an earlier ingest gave."""
    for key in layout.dropped:
        kind, _, name = key.partition(":")
        if field := _FIELD_OF.get(kind):
            episode = replace(episode, **{field: getattr(episode, field) | {name: None}})
    return episode


def as_fact(value: Json, key: str) -> float | str | None:
    return as_outcome(value, key) if key.startswith("outcome:") else _as_group(value, key)


def as_time(value: Json) -> str | None:
    """In UTC, which a time without a zone is taken to be."""
    if (
        value is None
        or value != value
        or (text := str(value).strip()).casefold() in MISSING
        or text.startswith(_NO_TIME)
    ):
        return None
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            seconds = float(text)
            # Milliseconds, microseconds or nanoseconds.
            while seconds >= 1e11:
                seconds /= 1000
            moment = datetime.fromtimestamp(seconds, UTC)
        else:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
        if 1970 <= moment.year < 2200:
            return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()
    way_out = "Write it as 2027-01-31T09:30:00Z or as Unix time: in other forms, day and month can be confused."
    raise ValueError(f"its time is {text[:40]!r}. {way_out}")


def as_outcome(value: Json, key: str = "outcome:") -> float | None:
    if value is None or value != value:
        return None
    if isinstance(value, str):
        if (text := value.strip()).casefold() in _UNRATED:
            return None
        with suppress(ValueError):
            # 1,200 could be either, and is refused.
            value = float(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", text))
        value = VERDICTS.get(plain_name(value), value) if isinstance(value, str) else value
    if isinstance(value, int | float) and math.isfinite(value) and abs(value) < 1e15:
        return float(value)
    raise ValueError(f"{flag_of(key)} should be a plain number, yes or no, but is {str(value)[:40]!r}")


def _as_group(value: Json, key: str) -> str | None:
    if isinstance(value, str):
        return _tidied(value[: _LONGEST * 10])
    if isinstance(value, dict | list):
        raise ValueError(f"{flag_of(key)} should be one value, but holds several. Give the path to one.")
    if value is None or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()


@lru_cache(maxsize=4096)
def _tidied(text: str) -> str | None:
    """So that a spreadsheet's TRUE and 7.0 are the groups that JSON's true and 7 are."""
    text = re.sub(r"^(\d+)\.0$", r"\1", tidy(text))
    if (key := text.casefold()) in BLANKS or key == NO_ANSWER.casefold():
        return None
    return key if key in ("true", "false") else text
