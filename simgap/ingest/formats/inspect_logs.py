"""Inspect AI's logs: `.json`, one object; and `.eval`, a ZIP archive with a file a sample."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Literal, cast
from zipfile import BadZipFile, ZipFile

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from simgap._util.files.json_records import Unreadable, json_members
from simgap._util.files.text import open_bytes
from simgap._util.files.zip_members import read_member
from simgap._util.jsontext import Json, Record, as_json_text, parse
from simgap.episode import STOP_TOKENS
from simgap.episode.origins import SourceFile
from simgap.episode.tau_tasks import Tau2Task
from simgap.errors import bad_file
from simgap.ingest.formats import chat_logs
from simgap.ingest.formats.layout import Layout, at, is_of_conversation
from simgap.ingest.formats.own_logs import as_reward, conversation_fields
from simgap.ingest.formats.recorded import Format, Recorded, label

# The second is all that a run has until it ends.
_HEADERS = ("header.json", "_journal/start.json")
# Correct, incorrect, partial, no answer; and the words that Inspect's metrics take as well.
_GRADES = {"c": 1.0, "i": 0.0, "p": 0.5, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_LISTS = ("samples", "reductions")
_ATTACHMENT = "attachment://"
_TRAJECTORY = re.compile(r"StoredAgentState(:.*)?:trajectory")


class _Run(Struct):
    task: str
    model: str
    run_id: str = ""
    model_roles: Record | None = None


class _Sample(Struct):
    eval: _Run
    id: str | int
    messages: list[Record]
    epoch: int = 1
    scores: dict[str, Record] | None = None
    error: Record | None = None
    limit: Record | None = None
    invalidation: Json = None
    attachments: dict[str, str] | None = None
    store: Record | None = None
    metadata: Record | None = None


class _Turn(Struct):
    """Of inspect-evals' τ² tasks. `role` is the side, and the message is as that side's own model has it."""

    role: Literal["user", "assistant"]
    message: Record


def _read(layout: Layout, record: Record, source: SourceFile) -> Recorded:
    sample, given = convert(record, _Sample, strict=False), conversation_fields(record, layout)
    if unused := [name for name in layout.paths if not is_of_conversation(name)]:
        raise ValueError(f"--field {unused[0]} does not apply to Inspect's logs")
    log: Record = {
        "id": sample.eval.run_id,
        "task_id": sample.id,
        "trial": max(sample.epoch - 1, 0),
        "benchmark": sample.eval.task,
        "agent": sample.eval.model,
        "simulator": None if given.get("participant_id") else at(sample.eval.model_roles, "user.model"),
        "messages": sample.messages,
    } | _of_tau2(sample, bool(given.get("participant_id")))
    # A user's message that answers a call holds a tool's images.
    said = (one for one in log["messages"] if not (one.get("role") == "user" and one.get("tool_call_id")))
    log["messages"] = [_plain(one, sample) for one in said]
    if sample.error:
        log |= {"status": "error", "detail": str(sample.error.get("message", ""))[:2000]}
    elif sample.invalidation:
        log |= {"status": "error", "detail": "the sample is marked invalid"}
    elif sample.limit:
        # Inspect scores such a sample, and that score stands.
        log |= {"detail": f"it reached its {sample.limit.get('type')} limit"}
    reward = given["reward"] if "reward" in given else _only_score(sample.scores or {})
    log |= given | {"reward": _number(reward), "started_at": record.get("started_at")}
    found = chat_logs.read(log, source, is_verbatim=True)
    # Its `id` is the whole run's.
    own_id = label(given.get("id") or record.get("uuid"))
    return found._replace(episode=replace(found.episode, conversation_id=own_id))


def _of_tau2(sample: _Sample, has_person: bool) -> Record:
    """There, the sample's own messages are the simulator's view: the sides are swapped, and the calls are missing."""
    store, domain = sample.store or {}, re.search(r"(?:^|/)tau2_(\w+)$", sample.eval.task)
    key = next((key for key in store if _TRAJECTORY.fullmatch(key)), None)
    if not (key or (domain and at(sample.metadata, "task.user_scenario"))):
        return {}
    if not (key or sample.error):
        raise ValueError(
            "its messages are the simulator's view, and its `store` lacks the conversation. Export it whole."
        )
    turns = convert(store.get(key or "", []), list[_Turn])
    prompts = [
        one
        for one in store.get((key or "").removesuffix("trajectory") + "messages", ())[:1]
        if one.get("role") == "system"
    ]
    messages = [one.message | {"role": "tool" if one.message.get("role") == "tool" else one.role} for one in turns]
    last = as_json_text(_plain(messages[-1], sample).get("content")) if turns and turns[-1].role == "user" else ""
    is_over = any(token in last for token in STOP_TOKENS)
    log: Record = {"messages": prompts + messages}
    log |= {"reason": "user_stop"} if is_over else {"status": "unfinished", "reason": "step_limit"}
    if sample.error or sample.invalidation:
        log["reason"] = None
    if not (has_person or at(sample.eval.model_roles, "user.model")):
        # Inspect gives a role that has no model of its own to the task's model.
        log["simulator"] = sample.eval.model
    if isinstance(given := at(sample.metadata, "task"), dict) and "user_scenario" in given:
        task = convert(given, Tau2Task, strict=False).task()
        log |= {"task": to_builtins(task), "task_id": task.id}
    return log | ({"benchmark": f"tau2-{domain[1]}"} if domain else {})


def _plain(message: Record, sample: _Sample) -> Record:
    def resolved(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: resolved(inner) for key, inner in value.items()}
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return (sample.attachments or {}).get(value.removeprefix(_ATTACHMENT), value)
        return list(map(resolved, value)) if isinstance(value, list) else value

    if isinstance(error := message.get("error"), dict):
        message = message | {"content": f"Error: {error.get('message')}"}
    return cast(Record, resolved(message)) if sample.attachments else message


def _only_score(scores: dict[str, Record]) -> Json:
    if len(scores) > 1:
        names = list(scores)
        raise ValueError(f"has the scores {', '.join(names)}. Choose one, as in --field reward=scores.{names[0]}.value")
    return next((score.get("value") for score in scores.values()), None)


def _number(value: Json) -> Json:
    if isinstance(value, dict | list):
        raise ValueError("its score has several parts. Choose one with --field reward=scores.SCORER.value.PART")
    return as_reward(_GRADES.get(value.lower(), value) if isinstance(value, str) else value, "its score")


def _of_json(path: Path) -> Iterator[tuple[str, Json]]:
    def members(wanted: str) -> Iterator[Json]:
        return (value for key, value in json_members(path, _LISTS) if key == wanted and value is not None)

    run = next(members("eval"))
    for number, sample in enumerate(members("samples"), 1):
        yield f"sample {number}", sample | {"eval": run} if isinstance(sample, dict) else sample


@contextmanager
def _archive(path: Path) -> Iterator[tuple[ZipFile, IO[bytes]]]:
    with open_bytes(path) as file:
        try:
            archive = ZipFile(file)
        except (BadZipFile, NotImplementedError, ValueError):
            raise bad_file(path, None, "is a ZIP archive that is damaged or cut short") from None
        with archive:
            yield archive, cast(IO[bytes], file)


def _is_archive(path: Path) -> bool:
    with open_bytes(path) as file:
        if file.read(4) != b"PK\x03\x04":
            return False
    with _archive(path) as (archive, _):
        return not set(_HEADERS).isdisjoint(archive.namelist())


def _of_archive(path: Path) -> Iterator[tuple[str, Json]]:
    with _archive(path) as (archive, file):
        # A sample that was run again is there twice, and the later one counts.
        members = {member.filename: member for member in archive.infolist()}

        def content(name: str) -> Json:
            try:
                return parse(read_member(archive, file, members[name]).decode())
            except ValueError as error:
                return Unreadable(str(error)[:300])

        if isinstance(header := content(name := next(filter(members.__contains__, _HEADERS))), Unreadable):
            raise bad_file(path, name, header.cause)
        for name in members:
            if name.startswith("samples/") and name.endswith(".json"):
                sample = content(name)
                yield name, sample | {"eval": at(header, "eval")} if isinstance(sample, dict) else sample


def _recognises(members: Record) -> bool:
    return isinstance(members.get("eval"), dict) and {"task", "model"} <= members["eval"].keys()


def json_format(layout: Layout) -> Format:
    return Format(
        "Inspect AI log",
        _recognises,
        partial(_read, layout),
        _of_json,
        list_key="samples",
        self_contained=False,
        may_be_ungraded=True,
        takes_fields=True,
    )


def archive_format(layout: Layout) -> Format:
    return json_format(layout)._replace(opens=_is_archive, records=_of_archive)
