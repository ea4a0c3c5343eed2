"""tau-usi (Zhou et al. 2026): people's conversations, and that study's simulator runs.

The data set is gated, and this reader is written from a description of it. So it is tolerant, and an
ingest reports how often replay agrees with the recorded reward.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from simgap._util.files.json_records import json_members
from simgap._util.jsontext import Json, Record
from simgap.environment.domain import find_domain
from simgap.episode import STOP, TRANSFER, Episode, Message, Status, exchanges
from simgap.episode.chat import ChatMessage, identity, to_message
from simgap.episode.origins import Names, SourceFile
from simgap.ingest.formats.messages import chat_messages
from simgap.ingest.formats.recorded import Format, Recorded, label
from simgap.ingest.formats.usi_markup import RESULT_OPENS, agent_turn

_KEY = re.compile(r"(?P<domain>[a-z]+)[_-](?P<task>\d+)(?:_ann(?P<cohort>\d+)|_(?:run)?(?P<run>\d+))?")
_SIMULATOR_FILE = re.compile(r"eval_results_(.+?)\.json")
_MODEL = re.compile(r"\bmodel:(\S+)")
_CANVAS = re.compile(r"<\|canvas\|>.*?(?:<\|/canvas\|>|\Z)", re.DOTALL)
_OPENER = re.compile(r"\*\*You may start with:\*\*(.*?)(?:\*\*Rules:\*\*|<\|/canvas\|>|\Z)", re.DOTALL)
_AFTERWARDS = ("<|survey|>", "<|highlight|>")
_RESULTS, _MODELS = "results", ("model", "user_sim_model")
_NO_DRIVER = {"by_driver": False, **dict.fromkeys(_MODELS)}
_TRANSFER_FAULT = (
    "transfer_scored_as_success: end in a transfer, which tau-usi rewards whatever the task wanted. "
    "That is a known fault of the set, and replay is right to fail them"
)
# The driver's endings are not published, so they are told by the words in them. The first that matches decides.
_DRIVER_ENDINGS: tuple[tuple[str, Status, str], ...] = (
    ("too_many_errors", "unfinished", "too_many_errors"),
    ("error|exception|fail", "error", "recorded_error"),
    ("max|limit|time_?out|truncat", "unfinished", "step_limit"),
    ("transfer", "finished", "transfer"),
    ("stop|done|complete|finish|terminate|success|(^|_)end", "finished", "user_stop"),
)


class _Record(Struct):
    key: str
    conversation: list[Any]
    instance_id: str | int | None = None
    agent_id: Any = None
    survey: Any = None
    # An earlier record of its file was a simulator's.
    among_simulators: bool = False
    reward: float | bool | None = None
    keep: bool | None = None
    termination_reason: str | None = None
    # From the driver's file.
    by_driver: bool = False
    model: str | None = None
    user_sim_model: str | None = None


def read(raw: Record, source: SourceFile) -> Recorded | None:
    record = msgspec.convert(raw, _Record, strict=False)
    if record.keep is False:
        return None
    key = _KEY.fullmatch(record.key) or _KEY.fullmatch(str(record.instance_id))
    if key is None:
        raise ValueError("its key is not of the form retail_12, retail_12_ann2 or retail_12_3")
    turns = chat_messages(record.conversation)
    has_results = any(RESULT_OPENS in turn.text() for turn in turns if turn.role == "assistant")
    messages = tuple(_dialogue(turns, key["domain"], has_results))

    user_turns = [turn.text().strip() for turn in turns if turn.role == "user"]
    pressed_stop, sent_token = any(map(_is_stop, user_turns)), any(STOP in text for text in user_turns)
    named = _SIMULATOR_FILE.match(source.path.name)
    simulated = named or key["run"] or record.by_driver
    # With neither a stop nor anything of the study's interface, the record does not show whose it is.
    interface = key["cohort"] or any(map(_is_command, user_turns)) or any("<|canvas|>" in t.text() for t in turns)
    human = not simulated and bool(pressed_stop or (interface and not (sent_token or record.among_simulators)))
    status, reason = _ending(record, messages, human, pressed_stop or sent_token)
    cohort = int(key["cohort"] or 1)
    task_id, trial = str(int(key["task"])), int(key["run"] or cohort - 1)
    episode = Episode(
        episode_id=identity(task_id, trial, turns, record.key, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason=reason,
        messages=messages,
        recorded_reward=None if record.reward is None else float(record.reward),
        reward_fault=_TRANSFER_FAULT if record.reward == 1 and _transferred(messages) else None,
        survey=record.survey if isinstance(record.survey, dict) and record.survey else None,
        partial=not has_results and any(message.calls for message in messages),
        cohort=str(cohort) if human else None,
    )
    model = _MODEL.search(user_turns[0]) if user_turns and _is_command(user_turns[0]) else None
    agent = label(model[1] if model else record.agent_id if isinstance(record.agent_id, str | int) else None)
    simulator = label(record.user_sim_model) or (named[1] if named else None)
    names = Names(f"tau1-{key['domain']}", label(record.model) or agent, simulator, human)
    status, reason = _ending(record, messages, False, pressed_stop or sent_token)
    return Recorded(episode, names, replace(episode, status=status, reason=reason, cohort=None) if human else None)


def _dialogue(turns: list[ChatMessage], domain: str, has_results: bool) -> Iterator[Message]:
    """Only what the person and the agent said to each other. The rest is the study's interface."""
    opener, calls = None, 0
    for turn in turns:
        text = turn.text()
        if turn.role == "user" and _is_stop(text):
            return
        if turn.role == "user" and not _is_command(text):
            message = to_message(turn)
            yield replace(message, suggested=bool(opener) and _words(message.content) == opener)
            opener = None
            if STOP in message.content:
                return
        elif turn.role == "assistant":
            if any(tag in text for tag in _AFTERWARDS) and "<|canvas|>" not in text:
                return
            if suggested := _OPENER.search(text):
                opener = _words(suggested[1])
            yield from agent_turn(_CANVAS.sub("", text), find_domain(domain, "tau1"), calls, has_results=has_results)
            calls += text.count("<")


def _ending(record: _Record, messages: tuple[Message, ...], human: bool, stopped: bool) -> tuple[Status, str]:
    if not any(message.role == "user" for message in messages):
        return ("abandoned", "user_left") if human else ("error", "recorded_error")
    if record.termination_reason and not human:
        return _driver_ending(record.termination_reason)
    # The survey comes only after the end.
    if stopped or (human and record.survey):
        return "finished", "user_stop"
    if any(call.name == TRANSFER for message in messages for call in message.calls):
        return "finished", "transfer"
    # A simulator's run is saved without the message in which it stopped.
    return ("abandoned", "user_left") if human else ("finished", "user_stop")


def _driver_ending(given: str) -> tuple[Status, str]:
    for words, status, reason in _DRIVER_ENDINGS:
        if re.search(words, given.lower()):
            return status, reason
    raise ValueError(f"its termination_reason {given[:60]!r} is not known. Write stop, max_turns or error.")


def _transferred(messages: tuple[Message, ...]) -> bool:
    return any(call.name == TRANSFER and result is not None for _, call, result in exchanges(messages))


def _is_stop(text: str) -> bool:
    return text.strip().lower() in ("/stop", "\\stop")


def _is_command(text: str) -> bool:
    # JSON written without escaping the backslash turns \t and \r into control characters.
    return re.match(r"\s*(\\tau|\\reward|au task_index:)", text) is not None or text.startswith("\reward")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _records(path: Path) -> Iterator[tuple[str, Json]]:
    simulators = False
    for key, value in json_members(path):
        if isinstance(value, dict) and ("conversation" in value or _KEY.fullmatch(key)):
            yield f"record {key[:60]}", value | {"key": key, "among_simulators": simulators, **_NO_DRIVER}
            turns = value.get("conversation")
            simulators |= isinstance(turns, list) and STOP in str(turns[-1:]) and "<|canvas|>" not in str(turns[-1:])
        elif _KEY.fullmatch(key):
            # Any other key is one of the totals that a run's file may hold.
            yield f"record {key[:60]}", value


def _recognises(members: Record) -> bool:
    return any(
        isinstance(value, dict) and "conversation" in value and _KEY.match(key) for key, value in members.items()
    )


def _driver_records(path: Path) -> Iterator[tuple[str, Json]]:
    # The models may be named after the list.
    named = islice(((key, value) for key, value in json_members(path, [_RESULTS]) if key in _MODELS), len(_MODELS))
    models = dict(named)
    results = (value for key, value in json_members(path, [_RESULTS]) if key == _RESULTS)
    for number, result in enumerate(results, 1):
        yield f"record {number}", _as_record(result, models) if isinstance(result, dict) else result


def _as_record(result: Record, models: Record) -> Record:
    domain, task = result.get("domain"), result.get("task_index")
    key = f"{domain}_{str(task).removesuffix('.0')}" if domain and task is not None else str(result.get("instance_id"))
    # Its id may add the number of the run.
    if re.fullmatch(rf"{re.escape(key)}_(run)?\d+", str(result.get("instance_id"))):
        key = result["instance_id"]
    elif result.get("trial"):
        key += f"_{result['trial']}"
    # A run that broke before its first message has no conversation.
    broke: Record = {"conversation": []} if result.get("termination_reason") and not result.get("conversation") else {}
    return models | result | broke | {"key": key, "by_driver": True}


def _is_driver_file(members: Record) -> bool:
    result = members.get(_RESULTS)
    return isinstance(result, dict) and "conversation" in result and bool({"task_index", "instance_id"} & result.keys())


_USI = partial(Format, "tau-usi", self_contained=False, rules="tau1", inferred=True)
FORMAT = _USI(_recognises, read, _records)
DRIVER_FORMAT = _USI(_is_driver_file, read, _driver_records, _RESULTS)
