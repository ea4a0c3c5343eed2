"""Results files as τ-bench writes them."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field

from simgap.benchmark.desk import TRANSFER
from simgap.episode import STOP, Action, Episode, Message, Status, Task, exchanges
from simgap.formats.chat import ChatMessage, Trial, identity, to_message
from simgap.formats.recorded import Format, Names, Recorded, SourceFile
from simgap.jsontext import Record

_FILE_NAME = re.compile(
    r"(?P<strategy>tool-calling|act|react|few-shot)-(?P<agent>.+)-[\d.]+_range_\d+--?\d+"
    r"_user-(?P<user>.+)-(?P<user_strategy>llm|human|react|verify|reflection)_\d+"
)


class _Action(Struct):
    name: str
    kwargs: Record | None = None
    arguments: Record | None = None


class _Task(Struct):
    instruction: str
    actions: list[_Action]
    outputs: list[str] = field(default_factory=list)
    user_id: str | None = None


class _Info(Struct):
    task: _Task | None = None
    error: Any = None
    conversation_start_time: Any = None


class _Result(Struct):
    task_id: int | str
    traj: list[ChatMessage]
    trial: Trial | None = None
    reward: float | None = None
    info: _Info | None = None


def read(record: Record, source: SourceFile) -> Recorded:
    result = msgspec.convert(record, _Result, strict=False)
    info, task_id, trial = result.info or _Info(), str(result.task_id).strip(), result.trial or 0
    _refuse_other_dialects(result, info)
    status, reason = _ending(result.traj, messages := tuple(map(to_message, result.traj)))
    episode = Episode(
        episode_id=identity(task_id, trial, result.traj, None, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason=reason,
        detail=None if info.error is None else (str(info.error)),
        messages=messages,
        task=_task(task_id, info.task) if info.task else None,
        recorded_reward=result.reward,
    )
    if info.error and status != "finished":
        episode = msgspec.structs.replace(episode, status="error", reason="recorded_error")
    return Recorded(episode, _names(source.path.name))


def _refuse_other_dialects(result: _Result, info: _Info) -> None:
    # Read as tool-calling, these would show no calls and be graded wrongly without a sign.
    if any(m.role == "user" and m.text().startswith("API output:") for m in result.traj):
        raise ValueError("an act or react agent wrote its calls as text; only tool-calling runs are read")
    if info.conversation_start_time is not None:
        raise ValueError("a chat-app log keeps its calls outside `traj`; only tool-calling runs are read")


def _ending(traj: list[ChatMessage], messages: tuple[Message, ...]) -> tuple[Status, str]:
    """Judged by how the transcript ends, never by the recorded reward."""
    user_turns = [message for message in traj if message.role == "user"]
    if not user_turns:
        return "error", "recorded_error"
    # The raw text: a stop token inside reasoning did end the recorded episode.
    if len(user_turns) > 1 and traj[-1].role == "user" and STOP in traj[-1].text():
        return "finished", "user_stop"
    last = len(messages) - 1
    if any(call.name == TRANSFER and result == last for _, call, result in exchanges(messages)):
        return "finished", "transfer"
    return "unfinished", "step_limit"


def _task(task_id: str, task: _Task) -> Task:
    actions = tuple(Action(a.name, a.kwargs or a.arguments or {}) for a in task.actions)
    return Task(task_id, (task.instruction), actions, tuple(task.outputs), task.user_id)


def _names(file_name: str) -> Names:
    found = _FILE_NAME.match(file_name)
    if not found:
        return Names()
    # The same model under another strategy is another agent, or another simulator.
    agent = found["agent"] + ("" if found["strategy"] == "tool-calling" else f"-{found['strategy']}")
    if found["user_strategy"] == "human":
        return Names(agent=agent, human=True)
    suffix = "" if found["user_strategy"] == "llm" else f"-{found['user_strategy']}"
    return Names(agent=agent, simulator=found["user"] + suffix)


FORMAT = Format("τ-bench results", lambda record: "traj" in record, read)
