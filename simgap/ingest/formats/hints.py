"""The fields of a log that were not taken and look useful, each with the flag that would take it."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from simgap._util.jsontext import Json, Record
from simgap.episode.participants import attribute_name
from simgap.ingest.formats.facts import as_outcome, as_time
from simgap.ingest.formats.layout import decoded, plain_name
from simgap.ingest.formats.recorded import Note

SAMPLE, _MOST_HINTS, _MOST_GROUPS = 500, 12, 50
_PERSON = re.compile("(customer|user|client|visitor|contact|requester|person)(id)?")
_TIME = re.compile("(start|started|created|opened)(at|time|on)?|time|timestamp|date|datetime")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ATTRIBUTE = re.compile("age|gender|sex|ethnicity|race|education|country|region|language|locale|dialect|income")
_OUTCOME = re.compile(
    "csat|nps|rating|score|satisf|stars|resolved|solved|complete|helpful|success|escalat|refund|amount|points|thumbs"
    "|converted|reopened|duration|handletime"
)


def hints(records: Iterable[Json], taken: Collection[str], fields: Collection[str]) -> Iterator[Note]:
    """`taken` are the paths that were read, and `fields` the names of what they gave. No value is shown."""
    values = defaultdict[str, list[Json]](list)
    for record in records:
        for path, value in _leaves(record, taken) if isinstance(record, dict) else ():
            values[path].append(value)
    flags: dict[str, str] = {}
    for path, found in values.items():
        if (flag := _flag(path, found)) and flag[1] not in fields:
            flags.setdefault(" ".join(flag), f"{flag[0]} {shlex.quote(f'{flag[1]}={path}')}")
    if flags:
        yield Note(f"Not taken, and perhaps useful: {' '.join(list(flags.values())[:_MOST_HINTS])}")


def _leaves(record: Record, taken: Collection[str], within: str = "") -> Iterator[tuple[str, Json]]:
    for key, given in record.items():
        if (path := f"{within}{key}") in taken or len(path) > 80:
            continue
        if isinstance(value := decoded(given), dict):
            yield from _leaves(value, taken, f"{path}.") if path.count(".") < 3 else ()
        elif not isinstance(value, list) and value not in (None, ""):
            yield path, value


def _flag(path: str, values: list[Json]) -> tuple[str, str] | None:
    plain, name = plain_name(last := path.rpartition(".")[2]), attribute_name(last)
    distinct = set(map(str, values))
    if len(distinct) < 2:
        return None
    with suppress(ValueError):
        is_dated = _DATE.match(str(values[0])) and not re.search("updat|clos|end|modif|birth|solv", plain)
        if (is_dated or _TIME.fullmatch(plain)) and any(list(map(as_time, values))):
            return "--field", "time"
        if _OUTCOME.search(plain) and any(one is not None for one in list(map(as_outcome, values))):
            return "--outcome", name
    if _ATTRIBUTE.fullmatch(plain):
        return "--attribute", name
    is_few = len(distinct) <= min(_MOST_GROUPS, len(values) / 3) and max(map(len, distinct)) <= 60
    is_person = _PERSON.fullmatch(plain) or _PERSON.fullmatch(plain_name("".join(path.split(".")[-2:])))
    if is_person:
        return "--field", "participant_id"
    return ("--tag", name) if is_few and name not in ("all", "day") else None
