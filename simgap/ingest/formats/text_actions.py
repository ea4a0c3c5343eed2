"""`act` and `react` agents write their calls as text, and are sent the results as user messages."""

from simgap._util.jsontext import Json, as_json_text, parse
from simgap.episode import Call, Message

RESULT = "API output:"
RESPOND = "respond"


def writes_actions_as_text(messages: tuple[Message, ...]) -> bool:
    if any(message.calls for message in messages):
        return False
    return any(
        (m.role == "user" and m.content.startswith(RESULT))
        or (m.role == "system" and "Action:" in m.content and f'"name": "{RESPOND}"' in m.content)
        or (m.role == "assistant" and "Action:" in m.content and _action(m.content) is not None)
        for m in messages
    )


def with_calls(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """The same conversation as a tool-calling agent would have had it."""
    read: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            read.append(_agent_turn(message, f"call_{len(read)}"))
        elif message.role == "user" and read and read[-1].calls and message.content.startswith(RESULT):
            result = message.content.removeprefix(RESULT).removeprefix(" ")
            read.append(Message("tool", result, call_id=read[-1].calls[0].id))
        else:
            read.append(message)
    return tuple(read)


def _agent_turn(message: Message, call_id: str) -> Message:
    before, _, text = message.content.rpartition("Action:")
    thought = before.strip() or message.reasoning
    if (action := _action(text)) is None:
        # Upstream sends the user whatever it cannot parse, a botched call included.
        return Message("assistant", text.strip(), reasoning=thought)
    name, arguments = action["name"], action["arguments"]
    if name == RESPOND:
        return Message("assistant", str(arguments.get("content", "")), reasoning=thought)
    return Message("assistant", calls=(Call(call_id, name, as_json_text(arguments)),), reasoning=thought)


def _action(text: str) -> Json:
    try:
        action = parse(text.rpartition("Action:")[2].strip())
    except ValueError:
        return None
    whole = (
        isinstance(action, dict) and isinstance(action.get("name"), str) and isinstance(action.get("arguments"), dict)
    )
    return action if whole else None
