"""τ² results: one file, a folder with `results.json` and a file for each simulation, or the simulations alone."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from simgap._util.files.json_records import json_members
from simgap._util.files.text import first_character
from simgap._util.jsontext import Json, Record
from simgap.episode import ASSERTIONS, REPLAYED, Episode, Message, Side, Status, Task, starts_with
from simgap.episode.chat import ChatMessage, TaskId, Trial, identity, to_message
from simgap.episode.origins import Names, SourceFile
from simgap.episode.tau_tasks import Tau2Task
from simgap.errors import bad_file
from simgap.ingest.formats.llm_args import sampling_settings
from simgap.ingest.formats.messages import chat_messages
from simgap.ingest.formats.recorded import Format, Recorded, label

SIMULATIONS = "simulations"
HEADER_FILES = ("results.json", "results.json.gz")
SAW_ANSWERS = (
    "Warning: in {:,} episodes the agent is τ²'s llm_agent_gt, which is shown the ground truth. "
    "Their rate says nothing of an agent that has to find it."
)
_SHOWN_ANSWERS = "llm_agent_gt"

# Upstream scores `user_error` 0. It is the simulator's fault, and says nothing about the agent.
_STATUS: dict[str, Status] = {
    "user_stop": "finished",
    "agent_stop": "finished",
    "infrastructure_error": "error",
    "user_error": "error",
}


class _Header(NamedTuple):
    """What a run says of all its simulations."""

    names: Names
    tasks: dict[str, Task]
    settings: dict[Side, Record]
    shows_answers: bool = False


class _Party(Struct):
    llm: str | None = None
    implementation: str | None = None
    llm_args: Record | None = None

    def name(self, usual: str) -> str | None:
        """The same model under another implementation is another agent, or another simulator."""
        unusual = self.implementation if self.implementation not in (usual, self.llm) else None
        return label("-".join(part for part in (self.llm, unusual) if part))


class _Environment(Struct):
    domain_name: str | None = None


class _Info(Struct):
    agent_info: _Party | None = None
    user_info: _Party | None = None
    environment_info: _Environment | None = None


class _Call(Struct):
    name: str
    id: str | None = None
    arguments: Record | str | None = None


class _Message(Struct):
    role: str
    content: Json = None
    parts: Json = None
    tool_calls: list[_Call] | None = None
    id: str | None = None
    requestor: str | None = None


class _Assertion(Struct):
    met: bool


class _Reward(Struct):
    reward: float | None = None
    reward_breakdown: dict[str, float] | None = None
    nl_assertions: list[_Assertion] | None = None


class _Simulation(Struct):
    task_id: TaskId
    termination_reason: str
    messages: list[_Message] | None = None
    id: str | None = None
    trial: Trial | None = None
    reward_info: _Reward | None = None
    mode: str | None = None
    ticks: Json = None


class _Rollout(Struct):
    """NeMo Gym's record of one simulation. Its models' names are aliases of the run's own, so flags must give them."""

    result: Record
    config: Record
    task: Tau2Task | None = None
    index: Trial | None = field(default=None, name="_ng_rollout_index")


def _read(record: Record, source: SourceFile, header_file: Path | None) -> Recorded:
    header = _header(header_file, header_file.stat().st_mtime_ns) if header_file else _Header(Names(), {}, {})
    return _recorded(record, source, header)


def _read_rollout(record: Record, source: SourceFile) -> Recorded:
    rollout = msgspec.convert(record, _Rollout, strict=False)
    tasks = {task.id: task for task in ([rollout.task.task()] if rollout.task else [])}
    domain = label(rollout.config.get("domain"))
    header = _Header(Names(domain and f"tau2-{domain}"), tasks, {}, rollout.config.get("agent") == _SHOWN_ANSWERS)
    return _recorded(rollout.result | ({} if rollout.index is None else {"trial": rollout.index}), source, header)


def _recorded(record: Record, source: SourceFile, header: _Header) -> Recorded:
    simulation = msgspec.convert(record, _Simulation, strict=False)
    if simulation.ticks or simulation.mode == "full_duplex":
        raise ValueError("is a voice run, in which both sides speak at once. simgap reads only runs in text.")
    task_id, trial, ending = str(simulation.task_id).strip(), simulation.trial or 0, simulation.termination_reason
    status, task = _STATUS.get(ending, "unfinished"), header.tasks.get(task_id)
    if not simulation.messages and status != "error":
        # Whatever its ending: if only the failures were kept, the rate would be 0%.
        raise ValueError("has no messages, as a voice run has none. simgap reads only runs in text.")
    said = [(chat, message) for message in simulation.messages or () for chat in _chat(message)]
    chat = [one for one, _ in said]
    # Ids have always left out the user's own calls and their results.
    known_by = [
        replace(one, tool_calls=None) if one.role == "user" else one
        for one, message in said
        if not (one.role == "tool" and message.requestor == "user")
    ]
    messages, history = tuple(map(to_message, chat)), task.message_history if task else ()
    if history and starts_with(messages, history):
        messages = (*history, *messages[len(history) :])
    reward = simulation.reward_info
    episode = Episode(
        episode_id=identity(task_id, trial, known_by, simulation.id, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason="step_limit" if ending == "max_steps" else ending,
        detail=_user_error(messages) if ending == "user_error" else None,
        messages=messages,
        task=task,
        recorded_reward=reward.reward if reward else None,
        recorded_parts=_parts(reward, status, task) if reward else {},
        assertions_ruled=_assertions_ruled(reward, task) if reward and status == "finished" else None,
        recorded_settings=header.settings,
        saw_answers=header.shows_answers,
    )
    return Recorded(episode, header.names, notes=(SAW_ANSWERS,) if header.shows_answers else ())


def _user_error(messages: tuple[Message, ...]) -> str:
    is_empty = messages and messages[-1].is_empty_user_message
    return "the simulator sent an empty message" if is_empty else "the simulator broke the rules of the conversation"


def _assertions_ruled(reward: _Reward, task: Task | None) -> int | None:
    """None where the task is known to need no judge."""
    return None if task and ASSERTIONS not in task.parts_beyond_replay else len(reward.nl_assertions or ())


def _parts(reward: _Reward, status: Status, task: Task | None) -> dict[str, bool]:
    if status == "unfinished":
        # Upstream fails it unjudged. Leaving it out while finished episodes of its task count would raise the rate.
        return dict.fromkeys(task.parts_beyond_replay if task else [ASSERTIONS], False)
    parts = {name: value == 1 for name, value in (reward.reward_breakdown or {}).items() if name not in REPLAYED}
    return parts | ({ASSERTIONS: all(one.met for one in reward.nl_assertions)} if reward.nl_assertions else {})


def _chat(message: _Message) -> list[ChatMessage]:
    given = {"role": message.role, "content": message.content, "parts": message.parts}
    if message.role == "tool":
        return chat_messages([given | {"tool_call_id": message.id}])
    calls = [
        {"id": one.id, "function": {"name": one.name, "arguments": one.arguments}} for one in message.tool_calls or ()
    ]
    return chat_messages([given | {"tool_calls": calls or None}])


@lru_cache(maxsize=4)
def _header(path: Path, modified: int) -> _Header:
    """`modified` is part of the cache key, so that a changed file is read again."""
    found: Record = {}
    for key, value in json_members(path, [SIMULATIONS]):
        if key in ("info", "tasks"):
            found[key] = value
        if len(found) == 2:
            break
    try:
        info = msgspec.convert(found.get("info") or {}, _Info)
        tasks = [task.task() for task in msgspec.convert(found.get("tasks") or [], list[Tau2Task], strict=False)]
    except ValueError as error:
        raise bad_file(path, "info or tasks", str(error)) from None
    domain = (info.environment_info or _Environment()).domain_name
    agent, user = (info.agent_info or _Party()).name("llm_agent"), (info.user_info or _Party()).name("user_simulator")
    parties: dict[Side, _Party | None] = {"agent": info.agent_info, "user": info.user_info}
    settings = {
        side: sampling_settings(one.llm_args) for side, one in parties.items() if one and one.llm_args is not None
    }
    names, implementation = (
        Names(domain and f"tau2-{domain}", agent, user),
        (info.agent_info or _Party()).implementation,
    )
    return _Header(names, {task.id: task for task in tasks}, settings, implementation == _SHOWN_ANSWERS)


def _simulations(path: Path) -> Iterator[tuple[str, Json]]:
    listed = (value for key, value in json_members(path, [SIMULATIONS]) if key == SIMULATIONS and value is not None)
    return ((f"simulation {number}", value) for number, value in enumerate(listed, 1))


def _read_simulation(record: Record, source: SourceFile) -> Recorded:
    return _read(record, source, _header_file(source))


@lru_cache(maxsize=4)
def _is_list(source: SourceFile) -> bool:
    return first_character(source.path) == "["


def _header_file(source: SourceFile) -> Path | None:
    """That of the run whose folder the file is in. None for simulations that were saved without their run."""
    folder = source.path.absolute().parent
    # A list is a whole run. A results.json one folder up is another's.
    if _is_list(source) and folder.name != SIMULATIONS:
        return None
    found = next((path for name in HEADER_FILES if (path := folder.parent / name).is_file()), None)
    if found is None and folder.name == SIMULATIONS and not _is_list(source):
        raise ValueError(f"a τ² simulation needs its run's results.json, and {folder.parent} has none")
    return found


def _is_simulation(record: Record) -> bool:
    # A chat log may say how it ended too, but not in τ²'s words.
    is_tau2s = "reward_info" in record or record.get("termination_reason") in (*_STATUS, "max_steps")
    return {"termination_reason", "task_id"} <= record.keys() and is_tau2s


def _is_rollout(record: Record) -> bool:
    return isinstance(result := record.get("result"), dict) and "config" in record and _is_simulation(result)


def _is_run(members: Record) -> bool:
    return SIMULATIONS in members or {"info", "tasks"} <= members.keys()


_TAU2 = partial(Format, "τ² results", rules="tau2", self_contained=False)
FORMAT = _TAU2(_is_run, lambda record, source: _read(record, source, source.path), _simulations, SIMULATIONS)
FOLDER_FORMAT = _TAU2(_is_simulation, _read_simulation)
BARE_FORMAT = _TAU2(_is_simulation, lambda record, source: _read(record, source, None))
ROLLOUT_FORMAT = _TAU2(_is_rollout, _read_rollout)._replace(name="NeMo Gym rollouts")
