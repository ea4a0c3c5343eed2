"""Plain chat logs: our own exchange format, one JSON object a line. It holds all that a verdict rests on."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from simgap._util.jsontext import Json, Record
from simgap.episode import EndState, Episode, Message, Side, Status, Task, UserKind
from simgap.episode.chat import ChatMessage, TaskId, Trial, as_chat, identity, to_message, without_blanks
from simgap.episode.origins import Names, SourceFile
from simgap.ingest.formats import helpdesk
from simgap.ingest.formats.facts import NO_AGE, facts_of
from simgap.ingest.formats.layout import AS_GIVEN, OF_CONVERSATION, Layout, plain_name
from simgap.ingest.formats.llm_args import sampling_settings
from simgap.ingest.formats.messages import chat_messages
from simgap.ingest.formats.recorded import Format, Recorded, label

ATTACHMENTS = "The images, sounds and files in {:,} conversations are not stored."
# Read where they make sense, and else passed over: a log may mean something else by them.
UNASKED = ("conversation_id", "started_at")
_REASONS: dict[Status, str] = {
    "finished": "log_end",
    "unfinished": "recorded_unfinished",
    "error": "recorded_error",
    "abandoned": "user_left",
}


class _Log(Struct):
    messages: list[Json]
    task_id: TaskId | None = None
    id: str | int | None = None
    benchmark: str | None = None
    agent: str | None = None
    simulator: str | None = None
    participant_id: str | int | None = None
    user_kind: UserKind | None = None
    batch: str | None = None
    trial: Trial | None = None
    reward: float | bool | None = None
    survey: Record | None = None
    persona: dict[str, str | int] | None = None
    cohort: str | int | None = None
    status: Status | None = None
    finished: bool | None = None
    reason: str | None = None
    detail: str | None = None
    task: Task | None = None
    end_state: EndState | None = None
    suite: Json = None
    goal: str | None = None
    recorded_parts: dict[str, bool] | None = None
    assertions_ruled: int | None = None
    reward_fault: str | None = None
    recorded_settings: dict[Side, Record] | None = None
    trust_reward: bool | None = None
    success_at: float | None = None
    saw_answers: bool | None = None
    partial: bool | None = None
    synthetic: bool | None = None


def read(record: Record, source: SourceFile, layout: Layout = AS_GIVEN, is_verbatim: bool = False) -> Recorded:
    """`is_verbatim` says that no help desk stood between its two sides, so nothing in it is markup or an event."""
    # Spreadsheets and data frames write a missing value as empty text, or as NaN.
    given = {key: value for key, value in record.items() if value == value and value != ""}
    log = msgspec.convert(given, _Log, strict=False)
    participant_id, simulator = label(log.participant_id), label(log.simulator)
    human = bool(participant_id) or log.user_kind == "human"
    if human and simulator:
        raise ValueError("has both `simulator` and a person; the user was one or the other")
    names = Names(
        label(log.benchmark),
        label(log.agent),
        simulator,
        human,
        participant_id,
        label(log.batch),
        bool(log.trust_reward),
    )
    # An export of ours has been through this already.
    is_verbatim = (is_export := bool(log.user_kind and log.reason)) or is_verbatim
    known, lacks_age = facts_of(record, is_export)
    named = record.get("conversation_id") if "id" not in layout.paths else None
    conversation_id = label(named if isinstance(named, str | int) else None) or (None if is_export else label(log.id))
    seen = log.messages if is_verbatim else helpdesk.as_seen(log.messages)
    as_logged = chat_messages(seen, layout)
    messages = as_logged if is_verbatim else helpdesk.without_html(as_logged)
    if log.status and log.finished is not None and log.finished != (log.status == "finished"):
        raise ValueError("`status` and `finished` disagree")
    status, reason = _ending(log, messages)
    task_id, trial = _task_id(log, record), log.trial or 0
    ids = [names.benchmark, names.agent, simulator, participant_id and participant_id.casefold(), label(log.id)]
    episode = Episode(
        episode_id=identity(task_id, trial, as_logged, ids if any(ids) else None, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason=reason,
        detail=log.detail,
        messages=(*_system_prompt(record, messages), *map(to_message, messages)),
        task=log.task,
        end_state=log.end_state,
        suite=label(log.suite) if is_verbatim else None,
        goal=log.goal,
        conversation_id=conversation_id,
        **known,
        recorded_reward=None if log.reward is None else float(log.reward),
        success_at=log.success_at,
        recorded_parts=log.recorded_parts or {},
        assertions_ruled=log.assertions_ruled,
        reward_fault=log.reward_fault,
        recorded_settings={side: sampling_settings(one) for side, one in (log.recorded_settings or {}).items()},
        saw_answers=bool(log.saw_answers),
        partial=bool(log.partial),
        cohort=label(log.cohort),
        survey=log.survey,
        persona={name: str(value) for name, value in (log.persona or {}).items()},
        synthetic=bool(log.synthetic),
    )
    facts = {
        helpdesk.PRIVATE: len(seen) < len(log.messages),
        helpdesk.HTML: messages is not as_logged,
        NO_AGE: lacks_age,
        ATTACHMENTS: any(one.attachments for one in messages),
    }
    notes = tuple(note for note, holds in facts.items() if holds)
    speakers = frozenset([(one.role, str(one.speaker or one.role)) for one in messages])
    recorded = Recorded(episode, names, None, label(log.id), notes, speakers)
    turns = messages if is_verbatim else [one for one in messages if not one.is_empty]
    if len(turns) in (0, len(messages)):
        return recorded
    # Between people an empty message is an event, such as a ticket being closed. From a simulator it is a fault.
    status, reason = _ending(log, turns)
    said = (*_system_prompt(record, messages), *map(to_message, turns))
    return recorded._replace(
        episode=replace(episode, messages=said, status=status, reason=reason), if_simulated=episode
    )


def own_keys(layout: Layout) -> set[str]:
    """The paths that are read of a record, with or without a flag."""
    usual = (*OF_CONVERSATION, "messages") if "messages" in layout.paths else _Log.__struct_fields__
    return {*usual, *UNASKED, "system", "response", "request", "choices", *layout.paths.values()}


def _ending(log: _Log, messages: list[ChatMessage]) -> tuple[Status, str]:
    status = log.status or ("unfinished" if log.finished is False else "finished")
    if status == "finished" and not any(one.role == "user" for one in messages) and log.reason != "agent_stop":
        # Scored, an empty log would pass every task that doing nothing passes.
        return "error", "empty_log"
    return status, log.reason or _REASONS[status]


def _system_prompt(record: Record, messages: list[ChatMessage]) -> Iterable[Message]:
    """Anthropic and Bedrock keep it beside the messages."""
    if not (prompt := record.get("system")) or isinstance(prompt, dict) or not messages or messages[0].role == "system":
        return ()
    return map(to_message, chat_messages([{"role": "system", "content": prompt}]))


def _task_id(log: _Log, record: Record) -> str:
    """Empty for a chat that has no task."""
    if log.task_id is not None:
        return str(log.task_id).strip()
    # Taken for a chat without a task, it would drop out of every rate.
    if misspelt := [key for key in record if key != "task_id" and plain_name(key) == "taskid"]:
        raise ValueError(f"has `{misspelt[0]}` and no `task_id`. Rename it.")
    return log.task.id if log.task else ""


def write(episode: Episode) -> Record:
    same_name = (
        "task_id", "trial", "benchmark", "agent", "user_kind", "simulator", "participant_id", "batch", "status",
        "reason", "detail", "cohort", "survey", "persona", "recorded_parts", "trust_reward", "partial", "synthetic",
        "assertions_ruled", "reward_fault", "recorded_settings", "goal", "success_at", "saw_answers", "suite",
        *UNASKED, "tags", "attributes", "outcomes",
    )  # fmt: skip
    record = {"id": episode.episode_id} | {name: getattr(episode, name) for name in same_name}
    record |= {"reward": episode.recorded_reward, "task": msgspec.to_builtins(episode.task)}
    record = without_blanks(record) | (
        {"end_state": msgspec.to_builtins(episode.end_state)} if episode.end_state else {}
    )
    return record | {"messages": list(map(as_chat, episode.messages))}


FORMAT = Format("chat logs", lambda record: "messages" in record, read, may_be_ungraded=True)
