"""Put a conversation's rows in order, by a column of numbers or of times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from simgap._util.jsontext import Json

_WAY_OUT = "Name another column with --field order=COLUMN, or keep the file's order with --field order="
_DECIMAL_COMMA = re.compile(r",(?=\d{1,2}$)")
# `float` takes NaN, which then sorts anywhere.
_MISSING = ("", "NaN", "nan", "NAN", "NaT", "NA", "NULL", "null")
_TIMES = ("created_at", "createdAt", "timestamp", "sent_at", "ts", "time")
_ANY_DAY = datetime(2000, 1, 1)


def in_order(columns: Sequence[Sequence[Json]]) -> list[int]:
    """The rows' positions, sorted by the first column. Later columns, and then the file's order, break ties."""
    return _sorted([_keys(values) for values in columns])


def oldest_first(messages: list[Json]) -> list[Json]:
    """Some services list a conversation from its latest message back."""
    if len(messages) < 2 or not isinstance(messages[0], dict):
        return messages
    if key := next((key for key in _TIMES if key in messages[0]), None):
        times = [one.get(key) if isinstance(one, dict) else None for one in messages]
        with suppress(ValueError):
            if in_order([[times[0], times[-1]]]) == [1, 0] and in_order([times]) == list(range(len(times)))[::-1]:
                return messages[::-1]
    return messages


def _sorted(keys: list[list[float]]) -> list[int]:
    rows = list(zip(*keys, strict=True))
    # In a file with the latest message first, that holds among those of one minute too.
    is_reversed = bool(rows) and rows[0] > rows[-1] and all(map(tuple.__ge__, rows, rows[1:]))
    return sorted(range(len(rows))[:: -1 if is_reversed else 1], key=rows.__getitem__)


def _keys(values: Sequence[Json]) -> list[float]:
    values = [None if isinstance(value, str) and value.strip() in _MISSING else value for value in values]
    if all(value is None for value in values):
        return [0.0] * len(values)
    if None in values:
        raise ValueError(f"one of its messages has no number or time. {_WAY_OUT}")
    with suppress(ValueError, TypeError):
        return list(map(float, values))
    texts = [str(value).strip() for value in values]
    with suppress(ValueError):
        return [_seconds(datetime.fromisoformat(text)) for text in texts]
    with suppress(ValueError):
        return [float(_DECIMAL_COMMA.sub(".", text)) for text in texts]
    month_first = [_time(text, day_first=False) for text in texts]
    if len({text.split()[0] for text in texts}) > 1:
        day_first = [_time(text, day_first=True) for text in texts]
        if _sorted([month_first]) != _sorted([day_first]):
            raise ValueError(f"the order depends on whether {texts[0]!r} has the day first. Write times as 2024-01-31.")
    return month_first


def _time(text: str, day_first: bool) -> float:
    try:
        return _seconds(parser.parse(text, default=_ANY_DAY, dayfirst=day_first, tzinfos=lambda _, offset: offset or 0))
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:60]!r} is neither a number nor a time. {_WAY_OUT}") from None


def _seconds(time: datetime) -> float:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
