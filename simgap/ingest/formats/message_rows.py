"""Chats with a row a message, as CSV, Parquet or JSON. A conversation's rows need not be together, or in order."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from simgap._util.files import limits
from simgap._util.files.json_records import Unreadable, json_records
from simgap._util.files.rows import DAMAGE, table_rows
from simgap._util.jsontext import Json, Record
from simgap.episode.providers import openai_responses
from simgap.errors import bad_file
from simgap.ingest.formats import chat_logs, helpdesk
from simgap.ingest.formats.facts import as_fact, as_time
from simgap.ingest.formats.hints import hints
from simgap.ingest.formats.layout import (
    CALLERS,
    CONVERT,
    OF_CONVERSATION,
    OF_MESSAGE,
    SKIP,
    TIME,
    Layout,
    at,
    decoded,
    flag_of,
    is_fact,
    leads_somewhere,
    plain_name,
    wrong_path,
)
from simgap.ingest.formats.message_order import in_order
from simgap.ingest.formats.messages import about_calls
from simgap.ingest.formats.own_logs import as_reward, cell, whole
from simgap.ingest.formats.recorded import Format, Note

Rows = Iterable[tuple[str, Json]]

NEEDED = ("id", "role", "content")
# In order of preference, as `plain_name` spells them. Any other field is known by its own name.
_USUAL = {
    "id": "conversationid chatid dialogueid dialogid convid threadid sessionid ticketid episodeid transcriptid "
    "conversation chat thread session id",
    "role": "role speaker sendertype authortype authorrole senderrole sender author from direction",
    "content": "content text messagetext message utterance body",
    "participant_id": "participantid customerid userid visitorid",
    "index": "messageindex turnindex turnnumber messagenumber turn position sequence seq order turnid index idx",
    "time": "timestamp sentat createdat datetime time created ts date",
}
_MARKS = {plain_name(key): key for key in helpdesk.MARKS}
_REPLY = re.compile("inresponseto|replyto|^parent(message|tweet|post|comment)?id$")
_ORDER = ("order", "index", "time")
# Rows whose keys are taken for a JSON file's columns.
_SAMPLE = 1000


class _Chat(NamedTuple):
    place: str
    # The values of its rows. A tuple takes a third of the memory of a dict.
    rows: list[tuple[Json, ...]]


def json_format(layout: Layout) -> Format:
    def recognises(record: Record) -> bool:
        return has_columns(layout, list(record))

    return _format(layout, json_records)._replace(recognises=recognises)


def table_format(layout: Layout) -> Format:
    rows = partial(table_rows, is_header=partial(has_columns, layout))
    return _format(layout, rows)._replace(opens=lambda path: next(rows(path), None) is not None)


def _format(layout: Layout, rows: Callable[[Path], Rows]) -> Format:
    return chat_logs.FORMAT._replace(
        name="a row a message",
        records=lambda path: _conversations(path, layout, iter(rows(path))),
        self_contained=False,
        takes_fields=True,
        read_whole=True,
    )


def has_columns(layout: Layout, titles: list[str]) -> bool:
    return not lacking_columns(layout, titles)


def lacking_columns(layout: Layout, titles: list[str]) -> list[str]:
    columns = _columns(layout, titles)
    there = (name for name, path in columns.items() if any(f"{path}.".startswith(f"{title}.") for title in titles))
    return sorted(set(NEEDED).difference(there), key=NEEDED.index)


def why_replies(titles: Iterable[str]) -> str | None:
    """For a file in which nothing but each message's link to the one before says which chat it is in."""
    if link := next((title for title in titles if _REPLY.search(plain_name(title))), None):
        return f"is a tree of replies, linked by {link[:60]}. Add a column with each row's conversation. Or: {CONVERT}"
    return None


def _columns(layout: Layout, titles: list[str]) -> dict[str, str]:
    """For each field that the file has: its column, or its path within one."""
    spelt = {plain_name(title): title for title in reversed(titles)}
    given = {
        name: path if path in titles else spelt.get(plain_name(path), path) for name, path in layout.fields if path
    }
    taken = [title for name, title in given.items() if not is_fact(name)]
    free = {name: title for name, title in spelt.items() if title not in taken}
    columns = {}
    for name in (*OF_CONVERSATION, *OF_MESSAGE, *(() if "order" in layout.paths else _ORDER[1:])):
        usual = _USUAL.get(name, plain_name(name)).split()
        if title := next((free[one] for one in usual if one in free), None):
            columns[name] = title
    return {name: path for name, path in (columns | given).items() if layout.paths.get(name) != ""}


def _conversations(path: Path, layout: Layout, rows: Iterator[tuple[str, Json]]) -> Iterator[tuple[str, Json]]:
    first = list(islice(rows, _SAMPLE))
    sample = [row for _, row in first if isinstance(row, dict)]
    titles = list(dict.fromkeys(title for row in sample for title in row))
    columns = _columns(layout, titles)
    for name, where in columns.items():
        if not any(leads_somewhere(row, where) for row in sample):
            raise bad_file(path, None, wrong_path(name, where, sample, "row"))
    names, paths, is_flat = list(columns), list(columns.values()), {*columns.values()} <= {*titles}
    taken = [where for name, where in columns.items() if not is_fact(name)]
    marks = {key: title for title in titles if (key := _MARKS.get(plain_name(title))) and title not in taken}
    chats: dict[str, _Chat] = {}
    with_notes = set[str]()
    names += ["more"]
    damaged: dict[str, tuple[str, Unreadable]] = {}
    aside, size = list[tuple[str, Json]](), 0
    at_id, at_role, at_content = map(names.index, NEEDED)
    for place, row in chain(first, rows):
        if not isinstance(row, dict):
            aside.append((place, row))
            continue
        found = map(row.get, paths) if is_flat else (at(row, where) for where in paths)
        values = tuple([None if value == "" or value != value else value for value in found])
        if values[at_id] is None or not (key := str(whole(values[at_id])).strip()):
            aside.append((place, Unreadable(f"its {columns['id']} is empty, so it is in no conversation")))
        elif DAMAGE in row:
            damaged.setdefault(key, (place, Unreadable(f"{row[DAMAGE]} Its whole conversation is set aside.")))
        elif marks and helpdesk.is_private({mark: row.get(title) for mark, title in marks.items()}):
            with_notes.add(key)
        elif (more := _more_in(row, taken)) or values[at_content] is not None or values[at_role] is not None:
            values = (*values, more)
            (chats.get(key) or chats.setdefault(key, _Chat(place, []))).rows.append(values)
            size += limits.BYTES_A_MESSAGE + (len(text) if isinstance(text := values[at_content], str) else 0)
            if size > limits.HELD_BYTES:
                raise bad_file(path, place, f"{limits.TOO_MUCH_TO_HOLD} Split it, keeping each conversation whole.")
    if len(chats) > 1 and all(len(chat.rows) == 1 for chat in chats.values()):
        cause = f"no two rows have the same {columns['id']}. Name the conversation's column with --field id=COLUMN."
        raise bad_file(path, None, why_replies(titles) or cause)
    sides = Layout(roles=layout.roles)
    for key in list(chats):
        place, held = chats.pop(key)
        try:
            yield from () if key in damaged else [(place, _record(key, names, held, sides))]
        except ValueError as error:
            yield place, Unreadable(str(error))
    yield from (*damaged.values(), *aside)
    if with_notes:
        yield "", Note(helpdesk.PRIVATE, len(with_notes))
    took = ", ".join(
        f"{flag_of(name).partition(' ')[2]} from {title}" for name, title in columns.items() if name not in _ORDER
    )
    order = " and ".join(columns[name] for name in _ORDER if name in columns)
    yield "", Note(f"Took {took}, in the order of {order or 'the file'}. To choose other columns, use --field.")
    rest = _of_whole_chats(sample, columns["id"])
    yield from (("", hint) for hint in hints(rest, {*paths, *marks.values()}, {name.rstrip(":") for name in columns}))


def _of_whole_chats(rows: list[Record], id_path: str) -> list[Record]:
    """For each chat, its cells in the columns that never change within one."""
    chats: dict[str, Record] = {}
    varying = set[str]()
    for row in rows:
        chat = chats.setdefault(str(at(row, id_path)), {})
        varying |= {key for key, value in _cells(row).items() if chat.setdefault(key, value) != value}
    return [{key: value for key, value in chat.items() if key not in varying} for chat in chats.values()]


def _more_in(row: Record, paths: list[str]) -> Record | None:
    """The call or the result that a row holds beside its role and its text."""
    if "type" in row and (item := openai_responses.message(_cells(row))):
        return item
    more = {key: decoded(row[key]) for key in _beyond_text(tuple(row)) if key not in paths and cell("", row[key])}
    return more or None


def _cells(row: Record) -> Record:
    return {
        key: value
        for key, value in row.items()
        if value not in (None, "") and (key != "type" or isinstance(value, str))
    }


@lru_cache(maxsize=256)
def _beyond_text(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key in ("function_call", "refusal") or key in about_calls(keys)]


def _record(key: str, names: list[str], rows: list[tuple[Json, ...]], sides: Layout) -> Record:
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    more = columns["more"]
    roles = [
        item["role"] if item and "role" in item else sides.role_of(name)
        for name, item in zip(columns["role"], more, strict=True)
    ]
    sides.check_sides(name for name, role in zip(columns["role"], roles, strict=True) if role == "user")
    kept = [row for row, role in enumerate(roles) if role != SKIP]
    if keys := [[columns[name][row] for row in kept] for name in _ORDER if name in columns]:
        kept = [kept[row] for row in in_order(keys)]
    record: Record = {"id": key}
    if times := columns.get(TIME):
        record[TIME] = min(filter(None, map(as_time, times)), default=None)
    elif times := columns.get("time"):
        # They need only give an order, and may count seconds from the chat's start.
        with suppress(ValueError):
            record["started_at"] = as_time(next(filter(None, (times[row] for row in kept)), None))
    for name in (*OF_CONVERSATION[1:], *(name for name in names if is_fact(name) and name != TIME)):
        if not (values := columns.get(name)):
            continue
        if name == "participant_id" or name.startswith("attribute:"):
            # On the agent's rows, the column may name the agent.
            values = tuple(value for value, role in zip(values, roles, strict=True) if role == "user") or values
        given = (as_fact(value, name) if is_fact(name) else cell(name, value) for value, _ in groupby(values))
        distinct = list({str(value): value for value in given if value is not None}.values())
        if len(distinct) > 1:
            one, other = (repr(str(value)[:60]) for value in distinct[:2])
            about, way_out = flag_of(name).partition(" ")[2], f"{flag_of(name)}= ignores that column."
            raise ValueError(f"its rows disagree about {about}: {one} and {other}. {way_out}")
        if distinct:
            record[name] = distinct[0]
    if "reward" in record:
        record["reward"] = as_reward(record["reward"], "its column")
    content, calls, call_ids = (columns.get(name) or [None] * len(rows) for name in OF_MESSAGE[1:])
    messages = []
    for row in kept:
        role = name if (name := columns["role"][row]) in CALLERS and roles[row] == "assistant" else roles[row]
        message = {"role": role, "content": content[row], "speaker": columns["role"][row]}
        if calls[row] or call_ids[row]:
            message |= {"tool_calls": cell("", calls[row]), "tool_call_id": cell("", call_ids[row])}
        messages.append(message | more[row] if more[row] else message)
    return record | {"messages": messages}
