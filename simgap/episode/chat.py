"""OpenAI chat messages, which most formats hold, and the identity of a recorded episode."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from simgap._util.jsontext import Json, Record, as_json_text, canonical, digest_of_texts, parse
from simgap.episode import Call, Episode, Message
from simgap.episode.providers import as_plain
from simgap.episode.reasoning import split_reasoning

TaskId = int | str
Trial = Annotated[int, Meta(ge=0, le=2**31)]


class Function(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: Function
    id: str | None = None
    void: bool = False


class ChatMessage(Struct):
    """In OpenAI's plain form. `providers` gives any other shape this one."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    suggested: bool = False
    # What its log calls that side, where it has a name of its own.
    speaker: Any = None
    # Truthy if it came with images, sounds or files.
    attachments: Any = None

    def text(self) -> str:
        return self.content or ""

    @property
    def is_empty(self) -> bool:
        has_more = self.tool_calls or self.attachments or self.reasoning_content or self.role == "tool"
        return not (has_more or self.text().strip())


def to_message(chat: ChatMessage) -> Message:
    text, thought = split_reasoning(chat.text()) if chat.role == "user" else (chat.text(), None)
    return Message(
        role="system" if chat.role == "developer" else chat.role,
        content=text,
        calls=tuple(map(_to_call, chat.tool_calls)) if chat.tool_calls and chat.role in ("assistant", "user") else (),
        call_id=chat.tool_call_id,
        reasoning=thought or chat.reasoning_content,
        suggested=chat.suggested,
        thought_aloud=bool(thought),
    )


def as_chat(message: Message) -> Record:
    calls = [
        without_blanks(
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}, "void": c.void}
        )
        for c in message.calls
    ]
    content, reasoning = message.content, message.reasoning
    if message.thought_aloud:
        content, reasoning = f"<think>{reasoning}</think>{content}", None
    extras = {"tool_call_id": message.call_id, "reasoning_content": reasoning, "suggested": message.suggested}
    return {"role": message.role, "content": content} | without_blanks({"tool_calls": calls, **extras})


def as_stored(message: Record) -> Record:
    """A message of a task's history, in τ²'s form or OpenAI's, with the fields of a `Message`."""
    if "calls" in message:
        return message
    calls = [call | call.get("function", {}) for call in message.get("tool_calls") or () if isinstance(call, dict)]
    made = [ToolCall(Function(call.get("name", ""), call.get("arguments")), call.get("id")) for call in calls]
    call_id = message.get("call_id") or message.get("tool_call_id") or message.get("id")
    content = message.get("content") or message.get("parts") or ""
    if isinstance(content, list):
        # What is not a list of parts is left for the caller's check of the whole task, which names the place.
        with suppress(ValueError):
            (only,) = as_plain({}, "user", content, None)
            content = only["content"] or ""
    return {
        "role": message.get("role"),
        "content": content,
        "calls": [to_builtins(_to_call(call)) for call in made],
        "call_id": call_id if message.get("role") == "tool" else None,
        # The task's author wrote it, so it is not the user's own style.
        "suggested": message.get("role") == "user",
    }


def without_blanks(record: Record) -> Record:
    return {key: value for key, value in record.items() if value is not False and value not in (None, [], {})}


def identity(task_id: str, trial: int, messages: list[ChatMessage], ids: Json, checksum: str) -> str:
    """What the record says, and never the flags it came with.

    Stores are keyed by this, so it must not change. It reads the messages as the file has them,
    before any reader interprets them. Failures that left no messages look alike from one run to the
    next, so their file tells them apart.
    """
    said = [
        t
        for m in messages
        for t in (m.role, m.text(), canonical([_said(c.function) for c in m.tool_calls]) if m.tool_calls else "")
    ]
    return digest_of_texts([canonical([task_id, trial, ids]), *(said or [checksum])])


def conversation_key(episode: Episode) -> str:
    """The same for two copies of a conversation, whatever their trial, format or labels."""
    said = [task_id := episode.task_id]
    for message in episode.messages:
        if message.role != "system":
            said += message.role, message.content
            for call in message.calls:
                said += call.name, call.arguments
    return episode.episode_id if said == [task_id] else digest_of_texts(said)


def _to_call(call: ToolCall) -> Call:
    arguments = call.function.arguments
    text = arguments if isinstance(arguments, str) else as_json_text(arguments or {})
    return Call(call.id or "", call.function.name, text, call.void)


def _said(function: Function) -> Json:
    arguments = function.arguments or {}
    try:
        return [function.name, parse(arguments) if isinstance(arguments, str) else arguments]
    except ValueError:
        return [function.name, arguments]
