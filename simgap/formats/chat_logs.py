"""Plain chat logs: our own exchange format, one JSON object a line."""

import msgspec
from msgspec import Struct

from simgap.episode import Episode, Status
from simgap.formats.chat import ChatMessage, Trial, identity, to_message
from simgap.formats.recorded import Format, Names, Recorded, SourceFile, label
from simgap.jsontext import Record

_REASONS: dict[Status, str] = {
    "finished": "log_end",
    "unfinished": "recorded_unfinished",
    "error": "recorded_error",
    "abandoned": "user_left",
}


class _Log(Struct):
    task_id: int | str
    messages: list[ChatMessage]
    benchmark: str | None = None
    agent: str | None = None
    simulator: str | None = None
    participant_id: str | int | None = None
    trial: Trial | None = None
    reward: float | None = None
    survey: Record | None = None
    status: Status | None = None
    finished: bool | None = None
    reason: str | None = None
    synthetic: bool | None = None


def read(record: Record, source: SourceFile) -> Recorded:
    log = msgspec.convert(record, _Log, strict=False)
    participant_id, simulator = label(log.participant_id), label(log.simulator)
    if participant_id and simulator:
        raise ValueError("has both `simulator` and `participant_id`; the user was one or the other")
    names = Names(label(log.benchmark), label(log.agent), simulator, bool(participant_id), participant_id)
    status = log.status or ("unfinished" if log.finished is False else "finished")
    if status == "finished" and not any(message.role == "user" for message in log.messages):
        # Scored, an empty log would pass every task that doing nothing passes.
        status, reason = "error", "empty_log"
    else:
        reason = log.reason or _REASONS[status]
    task_id, trial = str(log.task_id).strip(), log.trial or 0
    ids = [names.benchmark, names.agent, simulator, participant_id]
    episode = Episode(
        episode_id=identity(task_id, trial, log.messages, ids if any(ids) else None, source.checksum),
        task_id=task_id,
        trial=trial,
        status=status,
        reason=reason,
        messages=tuple(map(to_message, log.messages)),
        recorded_reward=log.reward,
        survey=log.survey,
        synthetic=bool(log.synthetic),
    )
    return Recorded(episode, names)


FORMAT = Format("chat logs", lambda record: "messages" in record, read)
