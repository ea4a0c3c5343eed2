"""Logs of the Lost in Simulation chat app: τ-bench results that list the calls apart from the conversation."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from simgap.episode import Action, Call, Message
from simgap.formats import tau_results
from simgap.formats.recorded import Format, Names, Recorded, SourceFile
from simgap.formats.text_actions import RESPOND
from simgap.jsontext import Record, digest, shown

STARTED = "conversation_start_time"


class _RewardInfo(Struct):
    # What the agent did. In any other τ-bench file this is the ground truth.
    actions: list[tau_results.TauAction] | None = None


class _Info(Struct):
    conversation_start_time: str | float | None
    reward_info: _RewardInfo | None = None


class _Log(Struct):
    info: _Info


def read(record: Record, source: SourceFile) -> Recorded:
    episode, info = tau_results.read(record, source).episode, msgspec.convert(record, _Log).info
    episode = replace(episode, episode_id=digest([episode.episode_id, info.conversation_start_time]))
    actions = info.reward_info.actions if info.reward_info else None
    spoke = any(message.role == "user" for message in episode.messages)
    if episode.status == "error" and episode.detail:
        pass
    elif actions is None or not spoke:
        # The app grades when the person presses "end". Without that, what the agent did is not on record.
        episode = replace(episode, status="abandoned", reason="user_left")
    else:
        episode = replace(episode, status="finished", reason="user_stop")
        if not any(message.calls for message in episode.messages):
            messages = _interleaved(episode.messages, [action.action() for action in actions])
            episode = replace(episode, messages=messages, partial=True)
    # The agent in the file's name is fixed text, so it has to be given.
    return Recorded(episode, Names(human=True))


def _interleaved(visible: tuple[Message, ...], actions: list[Action]) -> tuple[Message, ...]:
    """Put each call before the reply that followed it, or at the end where the log does not say."""
    messages, later = [], list(visible)
    calls: list[Message] = []
    for number, action in enumerate(actions):
        if action.name != RESPOND:
            call = Call(f"call_{number}", action.name, shown(action.arguments))
            calls += [Message("assistant", calls=(call,)), Message("tool", call_id=call.id)]
            continue
        text = str(action.arguments.get("content", "")).strip()
        at = next((at for at, m in enumerate(later) if m.role == "assistant" and m.content.strip() == text), None)
        if at is not None:
            messages += [*later[:at], *calls, later[at]]
            later, calls = later[at + 1 :], []
    return (*messages, *later, *calls)


def _recognises(record: Record) -> bool:
    return "traj" in record and isinstance(record.get("info"), dict) and STARTED in record["info"]


FORMAT = Format("chat-app log", _recognises, read, rules="tau1", inferred=True, owned_by_file=True)
