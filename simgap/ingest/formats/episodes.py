"""Read a file of episodes in whichever format its content shows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from simgap._util.files import limits
from simgap._util.files.json_records import NotJson, Unreadable, json_lists, json_members, json_records
from simgap._util.files.rows import table_rows, titles_of
from simgap._util.files.text import starts_like_json
from simgap._util.jsontext import MAX_DEPTH, Json, Record, too_deep
from simgap.episode import Episode
from simgap.episode.origins import SourceFile
from simgap.errors import InputError, bad_file
from simgap.ingest.formats import (
    chat_app,
    inspect_logs,
    message_rows,
    own_logs,
    tau2_results,
    tau_results,
    tau_usi,
    traces,
)
from simgap.ingest.formats.layout import (
    AS_GIVEN,
    CONVERT,
    Layout,
    decoded,
    leads_somewhere,
    list_paths,
    listed,
    wrong_path,
)
from simgap.ingest.formats.recorded import Format, Note, Recorded
from simgap.ingest.formats.wrappers import is_wrapped, wrapped


def _formats(layout: Layout) -> tuple[Format, ...]:
    """The first that recognises a file reads it, so a special case comes before the general one."""
    logs = own_logs.json_format(layout)
    if "messages" in layout.paths:
        # Traces refuse the flag. Read as logs, each call would be a chat, and repeat the turns before it.
        return (
            traces.json_format(layout),
            logs,
            wrapped(logs),
            traces.table_format(layout),
            own_logs.table_format(layout),
        )
    return (
        chat_app.FORMAT,
        tau_results.FORMAT,
        tau2_results.FOLDER_FORMAT,
        tau2_results.ROLLOUT_FORMAT,
        logs,
        traces.json_format(layout),
        message_rows.json_format(layout),
        inspect_logs.json_format(layout),
        tau2_results.FORMAT,
        tau_usi.DRIVER_FORMAT,
        tau_usi.FORMAT,
        *map(wrapped, (chat_app.FORMAT, tau_results.FORMAT, tau2_results.BARE_FORMAT, logs)),
        inspect_logs.archive_format(layout),
        traces.table_format(layout),
        message_rows.table_format(layout),
        own_logs.table_format(layout),
    )


FORMATS = _formats(AS_GIVEN)
# Records, or members of a file's one object, to look at before giving up on it.
PROBES = 100
TOO_DEEP = Unreadable(f"is nested over the limit of {MAX_DEPTH} levels")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")

# None is a record that its file marks as dropped.
Reading = Recorded | Unreadable | Note | None


class UnknownFormat(InputError):
    """Not damaged: it is just not a file of episodes."""


_formats_by = cache(_formats)


def formats_for(layout: Layout) -> tuple[Format, ...]:
    return _formats_by(layout) if layout else FORMATS


def format_of(path: Path, layout: Layout = AS_GIVEN) -> Format:
    found = _format_of(path, layout)
    if layout and not found.takes_fields:
        raise bad_file(
            path,
            None,
            f"is {found.name}, to which --field and --role do not apply, nor any NAME=PATH. Ingest it on its own.",
        )
    # The others check the paths as they read.
    if layout.fields and not found.read_whole:
        own_logs.check_paths(path, layout, (record for _, record in found.records(path)))
    return found


def _format_of(path: Path, layout: Layout) -> Format:
    formats, is_json = formats_for(layout), starts_like_json(path)
    if not is_json and (found := next((one for one in formats if one.opens and one.opens(path)), None)):
        return found
    plain = [one for one in formats if not (one.opens or is_wrapped(one))]
    of_records = [one for one in plain if one.records is json_records or one.read_whole]
    one_object = [one for one in plain if one not in of_records]
    members: Record = {}
    # A file of one object may be huge, so it is recognised by its first members.
    with suppress(NotJson):
        lists = [one.list_key for one in one_object if one.list_key]
        for key, value in islice(json_members(path, lists, alone=False), PROBES):
            members[key] = value
            if found := _recognise(members, one_object):
                return found
        if not _recognise(members, of_records) and (found := _wrapped_format(path, list(filter(is_wrapped, formats)))):
            return found
    damage, records = None, list[Json]()
    for place, record in islice(json_records(path), PROBES):
        if found := _recognise(record, of_records):
            return found
        records.append(record)
        damage = damage or (bad_file(path, place, record.cause) if isinstance(record, Unreadable) else None)
    if damage and (is_json or {".json", ".jsonl"} & set(path.suffixes[-2:])):
        raise damage
    if not records:
        raise UnknownFormat(f"{path}: holds no episodes")
    raise UnknownFormat(f"{path}: {_why_unknown(path, layout, records if is_json else None)}")


def _why_unknown(path: Path, layout: Layout, records: list[Json] | None) -> str:
    """Shows the file's keys or columns, which are what `--field` needs. `records` is None for a table."""
    if records is None:
        titles = titles_of(path)
        records = [dict.fromkeys(titles)] if len(titles) > 1 else []
        with suppress(InputError):
            records += [row for _, row in islice(table_rows(path, titles.__eq__), PROBES)] if records else []
    objects = [one for one in records if isinstance(one, dict)]
    if len(objects) == 1 and layout.paths.get("messages", "").partition(".")[0] not in objects[0]:
        inner = (value[:PROBES] for value in objects[0].values() if isinstance(value, list))
        objects += (item for items in inner for item in items if isinstance(item, dict))
    if "messages" in layout.paths:
        if any(leads_somewhere(one, layout.paths["messages"]) for one in objects):
            return "holds no episodes"
        return wrong_path("messages", layout.paths["messages"], objects)
    for name in message_rows.NEEDED if objects else ():
        if (where := layout.paths.get(name)) and not any(leads_somewhere(one, where) for one in objects):
            return wrong_path(name, where, objects, "row")
    if path.suffix.lower() in _SPREADSHEETS:
        return "is a spreadsheet. Save chats as CSV, in UTF-8. A table of people goes after --participants."
    known = ", ".join(dict.fromkeys(candidate.name for candidate in FORMATS))
    why = f"not a format that simgap reads ({known}). A table of people goes after --participants."
    if keys := list(dict.fromkeys(key for one in objects for key in one)):
        lacking = " ".join(f"--field {name}=KEY" for name in message_rows.lacking_columns(layout, keys))
        why += f" Its keys are: {listed(keys)}."
        if lists := list(dict.fromkeys(found for one in objects for found in list_paths(one))):
            return f"{why} For chats, add --field messages=PATH, where PATH may be {listed(lists)}"
        if not lacking:
            return "holds no episodes"
        if len(texts := _lists_of_texts(objects)) > 1:
            return f"keeps each side's turns in a list of its own ({listed(texts)}), which hides their order. {CONVERT}"
        if "id" in message_rows.lacking_columns(layout, keys) and (replies := message_rows.why_replies(keys)):
            return replies
        why += f" For chats, add --field messages=PATH; or, for a row a message, {lacking}"
    return why


def _lists_of_texts(objects: list[Record]) -> list[str]:
    """The keys under which they list sentences, and not tags."""
    lists = ((key, found) for one in objects for key, value in one.items() if isinstance(found := decoded(value), list))
    return list(dict.fromkeys(key for key, found in lists if any(isinstance(one, str) and " " in one for one in found)))


def _wrapped_format(path: Path, candidates: list[Format]) -> Format | None:
    return next(filter(None, (_recognise(item, candidates) for _, item in json_lists(path))), None)


def read_episodes(
    source: SourceFile, file_format: Format, records: Iterable[tuple[str, Json]] | None = None
) -> Iterator[tuple[str, Reading]]:
    """Each of these records, or of the whole file, with its place in the file."""
    records = file_format.records(source.path) if records is None else records
    return ((place, read_episode(record, source, file_format)) for place, record in records)


def read_episode(record: Json, source: SourceFile, file_format: Format) -> Reading:
    if not isinstance(record, dict):
        return record if isinstance(record, Unreadable | Note) else Unreadable("is not a JSON object")
    try:
        if found := file_format.read(record, source):
            _check_limits(found.episode)
            _check_content(found.episode, file_format)
    except (ValueError, OverflowError) as error:
        return Unreadable(str(error)[:300])
    except RecursionError:
        return TOO_DEEP
    return found


def read_record(record: Record) -> Episode:
    """One record on its own, in a format that needs nothing from the rest of its file."""
    if not (file_format := _recognise(record, [one for one in FORMATS if one.self_contained])):
        raise InputError("the record has neither `messages` nor `traj`")
    try:
        found = file_format.read(record, SourceFile(Path(), ""))
    except ValueError as error:
        raise InputError(f"the record cannot be read: {error}") from None
    assert found is not None
    if not (found.episode.task_id or found.episode.task):
        raise InputError("the record has no `task_id`, so there is nothing to grade it on")
    return found.episode


def _check_limits(episode: Episode) -> None:
    for position, message in enumerate(episode.messages):
        size = len(message.content) + len(message.reasoning or "")
        for call in message.calls:
            size += len(call.arguments)
        if size > limits.MESSAGE_CHARACTERS:
            raise ValueError(f"message {position} is over the limit of {limits.MESSAGE_CHARACTERS >> 20} MiB")
    if too_deep([episode.survey, *(action.arguments for action in (episode.task.actions if episode.task else ()))]):
        raise RecursionError
    if not 0 <= episode.trial <= 2**31:
        raise ValueError("its trial number is out of range")
    if episode.recorded_reward is not None and not math.isfinite(episode.recorded_reward):
        raise ValueError("its reward is not a number; write null where there is none")


def _check_content(episode: Episode, file_format: Format) -> None:
    if not (episode.task_id or file_format.may_be_ungraded):
        raise ValueError("task_id is empty")
    if any(message.content or message.reasoning for message in episode.messages if message.role != "system"):
        return
    if {message.role for message in episode.messages if not message.calls} >= {"user", "assistant"}:
        raise ValueError("none of its messages has any text. Put that under `content`, or add --field content=PATH.")


def _recognise(record: Json, candidates: Iterable[Format]) -> Format | None:
    return next((one for one in candidates if isinstance(record, dict) and one.recognises(record)), None)
