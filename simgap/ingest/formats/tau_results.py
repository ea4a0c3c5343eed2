"""Results files as τ-bench writes them."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from simgap._util.jsontext import Json, Record
from simgap.environment.rules import MOST_ERRORS
from simgap.episode import SCORED, STOP, STOP_TOKENS, TRANSFER, Episode, Message, Side, Status, Task, exchanges
from simgap.episode.chat import ChatMessage, TaskId, Trial, as_chat, identity, to_message
from simgap.episode.origins import TAU_FILE_NAME, SourceFile, names_in
from simgap.episode.tau_tasks import TauTask
from simgap.ingest.formats.llm_args import sampling_settings
from simgap.ingest.formats.messages import chat_messages
from simgap.ingest.formats.recorded import Format, Recorded
from simgap.ingest.formats.text_actions import with_calls, writes_actions_as_text


class _Info(Struct):
    task: TauTask | None = None
    error: Any = None


class _Result(Struct):
    task_id: TaskId
    traj: list[Json]
    trial: Trial | None = None
    reward: float | None = None
    info: _Info | None = None
    # Our own exports say so.
    synthetic: bool = False


def read(record: Record, source: SourceFile) -> Recorded:
    result = msgspec.convert(record, _Result, strict=False)
    info, task_id, trial = result.info or _Info(), str(result.task_id).strip(), result.trial or 0
    traj = chat_messages(result.traj)
    messages = tuple(map(to_message, traj))
    if writes_actions_as_text(messages):
        messages = with_calls(messages)
    status, reason = _ending(traj, messages)
    if info.error and status != "finished":
        status, reason = "error", "recorded_error"
    episode = Episode(
        episode_id=identity(task_id, trial, traj, None, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason=reason,
        detail=None if info.error is None else str(info.error),
        messages=messages,
        task=info.task.task(task_id) if info.task else None,
        recorded_reward=result.reward,
        recorded_settings=_settings(source.path.name),
        synthetic=result.synthetic,
    )
    return Recorded(episode, names_in(source.path.name))


def _ending(traj: list[ChatMessage], messages: tuple[Message, ...]) -> tuple[Status, str]:
    """Judged by how the transcript ends, never by the recorded reward."""
    user_turns = sum(message.role == "user" for message in messages)
    if not user_turns:
        return "error", "recorded_error"
    # The raw text: a stop token inside reasoning did end the recorded episode.
    if user_turns > 1 and messages[-1].is_users_words and STOP in traj[-1].text():
        return "finished", "user_stop"
    if _agent_speaks_first(messages):
        if messages[-1].is_users_words and any(token in traj[-1].text() for token in STOP_TOKENS):
            return "finished", "user_stop"
        if sum(message.content.startswith("Error:") for message in messages if message.role == "tool") >= MOST_ERRORS:
            return "unfinished", "too_many_errors"
    last = len(messages) - 1
    if any(result == last for _, _, result in exchanges(messages, [TRANSFER])):
        return "finished", "transfer"
    return "unfinished", "step_limit"


def _agent_speaks_first(messages: tuple[Message, ...]) -> bool:
    """It does only under tau2 rules."""
    return next((message.role for message in messages if message.role != "system"), None) == "assistant"


def _likely_rules(episode: Episode) -> str:
    return "tau2" if _agent_speaks_first(episode.messages) else "tau1"


def _settings(file_name: str) -> dict[Side, Record]:
    found = TAU_FILE_NAME.match(file_name)
    if not found or not re.fullmatch(r"\d+(\.\d+)?", found["temperature"]):
        return {}
    return {"agent": sampling_settings({"temperature": float(found["temperature"])})}


FORMAT = Format("τ-bench results", lambda record: "traj" in record, read, likely_rules=_likely_rules)


def write(episode: Episode, task: Task | None, success: bool | None) -> Record:
    """With the verdict by replay as its reward. What has none is written as τ-bench writes an error."""
    task_id = int(episode.task_id) if re.fullmatch(r"0|[1-9][0-9]*", episode.task_id) else episode.task_id
    record: Record = {"task_id": task_id, "reward": float(bool(success)), "trial": episode.trial}
    record |= {"synthetic": True} if episode.synthetic else {}
    if success is None:
        error = episode.detail or ("unjudged" if episode.status in SCORED else episode.reason)
        return record | {"info": {"error": error}, "traj": []}
    traj, info = [as_chat(message) for message in episode.messages], dict[str, Any]()
    # The format has no status: it says that a conversation is over only by how that ends.
    ended = _ending(msgspec.convert(traj, list[ChatMessage]), episode.messages)[0] == "finished"
    if episode.status == "finished" and not ended:
        traj.append({"role": "user", "content": STOP})
    if task:
        actions = [{"name": action.name, "kwargs": action.arguments} for action in task.actions]
        info["task"] = {
            "user_id": task.user_id,
            "actions": actions,
            "instruction": task.instruction,
            "outputs": task.required_outputs,
        }
    return record | {"info": info, "traj": traj}


def file_name(agent: str, simulator: str | None, number: int) -> str:
    """As upstream names its results, which is all that says who played."""
    agent, user = (re.sub(r"[^\w.+-]", "_", name)[:80] for name in (agent, simulator or "human"))
    return f"tool-calling-{agent}-0.0_range_0--1_user-{user}-{'llm' if simulator else 'human'}_{number}.json"
