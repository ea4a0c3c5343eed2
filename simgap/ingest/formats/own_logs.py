"""Chat logs with a record a conversation, whose fields and roles have the team's own names."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

from msgspec import ValidationError, convert

from simgap._util.files.rows import table_rows
from simgap._util.jsontext import Json, Record
from simgap.episode.origins import SourceFile
from simgap.episode.providers import messages_in
from simgap.errors import bad_file
from simgap.ingest.formats import chat_logs, helpdesk
from simgap.ingest.formats.facts import MISSING, VERDICTS
from simgap.ingest.formats.layout import (
    OF_CONVERSATION,
    OF_MESSAGE,
    Layout,
    at,
    decoded,
    is_fact,
    leads_somewhere,
    plain_name,
    wrong_kind,
    wrong_path,
)
from simgap.ingest.formats.message_order import oldest_first
from simgap.ingest.formats.recorded import Format, Recorded
from simgap.ingest.formats.spans import bodies_of, ends_with_reply, holds_spans

# Records whose keys an error shows.
_SHOWN = 100
# pandas saves such a column as 7.0 once it has a gap, and `forget 7` must still find that person.
_NUMBERED = ("participant_id", "task_id", "trial")


def json_format(layout: Layout) -> Format:
    def recognises(record: Record) -> bool:
        if "messages" in layout.paths:
            return leads_somewhere(record, layout.paths["messages"])
        return (
            "messages" in record or ("role" not in record and bool(messages_in(bodies_of(record)[0])))
        ) and not holds_spans(record)

    return chat_logs.FORMAT._replace(recognises=recognises, read=partial(_read, layout), takes_fields=True)


def table_format(layout: Layout) -> Format:
    """A column holds each conversation's messages."""

    def is_header(titles: list[str]) -> bool:
        return any(f"{_messages_path(layout)}.".startswith(f"{title}.") for title in titles)

    def opens(path: Path) -> bool:
        first = next(table_rows(path, is_header), None)
        # In a table of people, it may be how many messages each one sent.
        return bool(first and (layout or isinstance(decoded(at(first[1], "messages")), list)))

    def records(path: Path) -> Iterator[tuple[str, Json]]:
        return table_rows(path, is_header)

    return json_format(layout)._replace(opens=opens, records=records, self_contained=False)


def check_paths(path: Path, layout: Layout, records: Iterable[Json]) -> None:
    """A path that no record has is a typing error. Unnoticed, it would store every chat without that field."""
    lacking = {name: where for name, where in layout.paths.items() if where}
    first: list[Record] = []

    def places(name: str, record: Record) -> list[Json]:
        if name not in (*OF_MESSAGE, "order"):
            return [record]
        return messages if isinstance(messages := _messages_of(record, layout), list) else []

    for record in records:
        if isinstance(record, dict):
            first += [record] if len(first) < _SHOWN else []
            lacking = {
                n: p for n, p in lacking.items() if not any(leads_somewhere(one, p) for one in places(n, record))
            }
        if not lacking:
            return
    if first:
        name = "messages" if "messages" in lacking else next(iter(lacking))
        within = "message" if name in (*OF_MESSAGE, "order") else "record"
        values = (one for record in first for one in places(name, record))
        raise bad_file(path, None, wrong_path(name, lacking[name], values, within))


def conversation_fields(record: Record, layout: Layout) -> Record:
    found = {name: at(record, path) if path else None for name, path in layout.of_conversation}
    found |= {name: cell(name, value) for name, value in found.items() if not is_fact(name)}
    for name, value in found.items():
        # A reward in parts has an error of its own.
        if isinstance(value, dict | list) and name != "reward":
            raise ValueError(wrong_kind(name, layout.paths[name], value, "one value"))
    return found


def cell(name: str, value: Json) -> Json:
    """A field that is not a message's text, however a spreadsheet or a database wrote it."""
    if not isinstance(value, str):
        return whole(value)
    if (text := value.strip()).casefold() in MISSING:
        return None
    if name in _NUMBERED and text.endswith(".0") and text[:-2].isdigit():
        return text[:-2]
    return re.sub(r"^(\d),(\d+)$", r"\1.\2", text) if name == "reward" else text


def as_reward(reward: Json, path: str) -> float | bool | None:
    if isinstance(reward, str) and (word := plain_name(reward)) in VERDICTS:
        return VERDICTS[word]
    try:
        return cast(float | bool | None, convert(reward, float | bool | None, strict=False))
    except ValidationError:
        if not isinstance(reward, str):
            raise ValueError(wrong_kind("reward", path, reward, "a number")) from None
    way_out = (
        "Write a number, pass or fail. Or name another field with --field reward=PATH, or none with --field reward="
    )
    raise ValueError(f"its reward is {reward[:40]!r}, which simgap does not know as a verdict. {way_out}")


def whole(value: Json) -> Json:
    """A data frame turns a column of ids with a gap in it into decimals."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _read(layout: Layout, record: Record, source: SourceFile) -> Recorded:
    try:
        return _read_log(layout, record, source)
    except ValidationError as error:
        if not (key := re.search(r"at `\$\.(status|task|reason|detail|survey|persona)`$", str(error))):
            raise
        way_out = "add --field messages=messages, which passes over it"
        raise ValueError(f"{error}. If `{key[1]}` has a meaning of your own, {way_out}.") from None


def _read_log(layout: Layout, record: Record, source: SourceFile) -> Recorded:
    if (messages := _messages_of(record, layout)) is None:
        raise ValueError(f"has nothing at `{_messages_path(layout)}`")
    if not isinstance(messages, list):
        raise ValueError(wrong_kind("messages", _messages_path(layout), messages, "a list of messages"))
    if layout.paths.get("order"):
        raise ValueError("--field order is for a file with a row a message. A list is read from its oldest message on.")
    if "messages" in layout.paths:
        # Their `status` or `task` need not mean what ours does.
        ours = {name: cell(name, record[name]) for name in (*OF_CONVERSATION, *chat_logs.UNASKED) if name in record}
        record = ours | conversation_fields(record, layout)
    elif layout:
        record = record | conversation_fields(record, layout)
    if not isinstance(reward := record.get("reward") or None, float | int | None):
        record = record | {"reward": as_reward(reward, layout.paths.get("reward", "reward"))}
    return chat_logs.read(record | {"messages": oldest_first(messages)}, source, layout)


def _messages_of(record: Record, layout: Layout) -> Json:
    if "messages" in layout.paths:
        found = decoded(at(record, path := layout.paths["messages"]))
        if isinstance(found, list):
            return helpdesk.opening_of(record, path) + found
        return (_in_bodies(found) or found) if isinstance(found, dict) else found
    if not isinstance(listed := decoded(record.get("messages")), list):
        return listed or _in_bodies(record) or None
    return listed + _reply_to(listed, record) if "response" in record or "choices" in record else listed


def _in_bodies(record: Record) -> list[Json]:
    """Of a provider's request, and of its response."""
    return sent + _reply_to(sent, record) if (sent := messages_in(bodies_of(record)[0])) else []


def _reply_to(sent: list[Json], record: Record) -> list[Json]:
    if found := messages_in(response := bodies_of(record)[1]):
        return found
    # After the agent's last word, it is something else, such as an answer to a survey.
    if not response or ends_with_reply(sent):
        return []
    if not (isinstance(response, str) or at(response, "content")):
        raise ValueError("its `response` is neither text nor a message. To pass over it, add --field messages=messages")
    return [{"role": "assistant"} | (response if isinstance(response, dict) else {"content": response})]


def _messages_path(layout: Layout) -> str:
    return layout.paths.get("messages", "messages")
