"""Logs of the Lost in Simulation chat app: τ-bench results that list the calls apart from the conversation."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from simgap._util.jsontext import Record, as_json_text, digest
from simgap.episode import Action, Call, Message
from simgap.episode.origins import Names, SourceFile
from simgap.episode.tau_tasks import TauAction
from simgap.ingest.formats import tau_results
from simgap.ingest.formats.recorded import Format, Recorded
from simgap.ingest.formats.text_actions import RESPOND

STARTED = "conversation_start_time"


class _RewardInfo(Struct):
    # What the agent did. In any other τ-bench file this is the ground truth.
    actions: list[TauAction] | None = None


class _Info(Struct):
    conversation_start_time: str | float | None
    reward_info: _RewardInfo | None = None


class _Log(Struct):
    info: _Info


def read(record: Record, source: SourceFile) -> Recorded:
    episode, info = tau_results.read(record, source).episode, msgspec.convert(record, _Log).info
    episode = replace(episode, episode_id=digest([episode.episode_id, info.conversation_start_time]))
    # Like the agent, the temperature in the file's name is fixed text.
    episode = replace(episode, recorded_settings={})
    actions = info.reward_info.actions if info.reward_info else None
    spoke = any(message.role == "user" for message in episode.messages)
    if episode.status == "error" and episode.detail:
        pass
    elif actions is None or not spoke:
        # The app grades when the person presses "end". Without that, what the agent did is not on record.
        episode = replace(episode, status="abandoned", reason="user_left")
    else:
        episode = replace(episode, status="finished", reason="user_stop")
        done = [action.action() for action in actions]
        beside = _beside_calls(episode.messages, done)
        if any(message.calls for message in episode.messages):
            episode = replace(episode, messages=_joined(episode.messages, beside))
        else:
            episode = replace(episode, messages=_interleaved(episode.messages, done, beside), partial=True)
    # The agent in the file's name is fixed text, so it has to be given.
    return Recorded(episode, Names(human=True))


def _reply_of(action: Action) -> str:
    return str(action.arguments.get("content", "")).strip()


def _beside_calls(visible: tuple[Message, ...], actions: list[Action]) -> set[int]:
    """Where the agent's text came with a call. The app shows it like a reply, but does not count it as an output."""
    replies = {_reply_of(action) for action in actions if action.name == RESPOND}
    opening = next(at for at, message in enumerate(visible) if message.role == "user")
    # After a reply it is the person's turn. So the agent went on only if it had made a call.
    went_on = {at for at, following in enumerate(visible[1:]) if following.role == "assistant"}
    went_on |= {len(visible) - 1} if replies and actions[-1].name != RESPOND else set()
    texts = ((at, visible[at]) for at in went_on if at > opening)
    return {at for at, m in texts if m.role == "assistant" and not m.calls and m.content.strip() not in replies}


def _joined(messages: tuple[Message, ...], beside: set[int]) -> tuple[Message, ...]:
    """Make one message of a call and the text that the log lists before it."""
    joined: list[Message] = []
    for at, message in enumerate(messages):
        is_rest = at - 1 in beside and message.calls and not message.content
        joined.append(replace(message, content=joined.pop().content) if is_rest else message)
    return tuple(joined)


def _interleaved(visible: tuple[Message, ...], actions: list[Action], beside: set[int]) -> tuple[Message, ...]:
    """Put each call with the text sent beside it, else before the reply that followed it, else at the end."""
    messages: list[Message] = []
    calls: list[Call] = []

    def place(start: int, end: int) -> None:
        for at in range(start, end):
            messages.extend(_made(calls.pop(0), visible[at].content) if at in beside and calls else [visible[at]])
        messages.extend(message for call in calls for message in _made(call))
        calls.clear()

    placed = 0
    for number, action in enumerate(actions):
        if action.name != RESPOND:
            calls.append(Call(f"call_{number}", action.name, as_json_text(action.arguments)))
            continue
        later = enumerate(visible[placed:], placed)
        reply = next((at for at, m in later if m.role == "assistant" and m.content.strip() == _reply_of(action)), None)
        if reply is not None:
            place(placed, reply)
            messages.append(visible[reply])
            placed = reply + 1
    place(placed, len(visible))
    return tuple(messages)


def _made(call: Call, text: str = "") -> list[Message]:
    return [Message("assistant", text, (call,)), Message("tool", call_id=call.id)]


def _recognises(record: Record) -> bool:
    return "traj" in record and isinstance(record.get("info"), dict) and STARTED in record["info"]


FORMAT = Format("chat-app log", _recognises, read, rules="tau1", inferred=True, owned_by_file=True)
