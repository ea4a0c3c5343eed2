"""Read a file of episodes in whichever format its content shows."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from simgap.episode import Episode
from simgap.errors import InputError, bad_file
from simgap.files import limits
from simgap.files.json_records import NotJson, Unreadable, json_lists, json_members, json_records
from simgap.files.text import starts_like_json
from simgap.formats import chat_app, chat_logs, tau2_results, tau_results, tau_usi
from simgap.formats.recorded import Format, Recorded, SourceFile
from simgap.formats.wrappers import wrapped
from simgap.jsontext import MAX_DEPTH, Json, Record, too_deep

# The first that recognises a file reads it, so a special case comes before the general one.
_OF_RECORDS = (chat_app.FORMAT, tau_results.FORMAT, tau2_results.FOLDER_FORMAT, chat_logs.FORMAT)
_WRAPPED = tuple(map(wrapped, (chat_app.FORMAT, tau_results.FORMAT, tau2_results.BARE_FORMAT, chat_logs.FORMAT)))
FORMATS = (*_OF_RECORDS, tau2_results.FORMAT, tau_usi.DRIVER_FORMAT, tau_usi.FORMAT, *_WRAPPED)
# Records, or members of a file's one object, to look at before giving up on it.
PROBES = 100

# None is a record that its file marks as dropped.
Reading = Recorded | Unreadable | None


class UnknownFormat(InputError):
    """Not damaged: it is just not a file of episodes."""


def format_of(path: Path) -> Format:
    members: Record = {}
    plain = [one for one in FORMATS if one not in _WRAPPED]
    one_object = [one for one in plain if one.records is not json_records]
    # A file of one object may be huge, so it is recognised by its first members.
    with suppress(NotJson):
        lists = [one.list_key for one in one_object if one.list_key]
        for key, value in islice(json_members(path, lists, alone=False), PROBES):
            members[key] = value
            if found := _recognise(members, one_object):
                return found
        if not _recognise(members, _OF_RECORDS) and (found := _wrapped_format(path)):
            return found
    damage, records = None, 0
    for place, record in islice(json_records(path), PROBES):
        if found := _recognise(record, [one for one in plain if one not in one_object]):
            return found
        records += 1
        damage = damage or (bad_file(path, place, record.cause) if isinstance(record, Unreadable) else None)
    if damage and (starts_like_json(path) or {".json", ".jsonl"} & set(path.suffixes[-2:])):
        raise damage
    if not records:
        raise UnknownFormat(f"{path}: holds no episodes")
    known = ", ".join(dict.fromkeys(candidate.name for candidate in FORMATS))
    raise UnknownFormat(
        f"{path}: not a format that simgap reads ({known}). A table of people goes after --participants."
    )


def _wrapped_format(path: Path) -> Format | None:
    return next(filter(None, (_recognise(item, _WRAPPED) for _, item in json_lists(path))), None)


def read_episodes(source: SourceFile, file_format: Format) -> Iterator[tuple[str, Reading]]:
    """Each record with its place in the file."""
    return ((place, read_episode(record, source, file_format)) for place, record in file_format.records(source.path))


def read_episode(record: Json, source: SourceFile, file_format: Format) -> Reading:
    if not isinstance(record, dict):
        return record if isinstance(record, Unreadable) else Unreadable("is not a JSON object")
    try:
        if found := file_format.read(record, source):
            _check_limits(found.episode)
            _check_content(found.episode, file_format)
    except (ValueError, OverflowError) as error:
        return Unreadable(str(error)[:300])
    except RecursionError:
        return Unreadable(f"is nested over the limit of {MAX_DEPTH} levels")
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
        raise ValueError("none of its messages has any text. Put that under `content` or `parts`.")


def _recognise(record: Json, candidates: Iterable[Format]) -> Format | None:
    return next((one for one in candidates if isinstance(record, dict) and one.recognises(record)), None)
