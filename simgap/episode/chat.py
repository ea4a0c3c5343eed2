"""OpenAI chat messages, which most formats hold, and the identity of a recorded episode."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert, field, to_builtins

from simgap._util.jsontext import Json, Record, as_json_text, canonical, digest_of_texts, parse
from simgap.episode import Call, Episode, Message
from simgap.episode.reasoning import split_reasoning

TaskId = int | str
Trial = Annotated[int, Meta(ge=0, le=2**31)]

# Passed over, these calls would turn a success into a failure without a sign.
_OTHER_CALLS = "its tool calls are not in OpenAI's `tool_calls` form; convert them"


class Function(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct):
    function: Function
    id: str | None = None
    void: bool = False


class Part(Struct):
    """A piece of a message, as OpenAI, OpenTelemetry or Gemini writes it."""

    text: str | None = None
    type: str | None = None
    content: Any = None
    thought: Any = None
    # Of a call, or of its result.
    id: str | None = None
    name: str | None = None
    arguments: str | dict[str, Any] | None = None
    response: Any = None
    result: Any = None
    function_call: Any = None
    function_response: Any = None
    gemini_call: Any = field(default=None, name="functionCall")
    gemini_response: Any = field(default=None, name="functionResponse")

    @property
    def words(self) -> str:
        return self.text or (self.content if isinstance(self.content, str) else "")

    @property
    def is_reasoning(self) -> bool:
        return self.type in ("reasoning", "thinking") or self.thought is True

    @property
    def is_about_a_tool(self) -> bool:
        named = any(word in (self.type or "") for word in ("tool", "function"))
        return named or any((self.function_call, self.function_response, self.gemini_call, self.gemini_response))


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part | str] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    function_call: Any = None
    reasoning_content: str | None = None
    suggested: bool = False
    # In place of `content`.
    parts: list[Part | str] | None = None

    def __post_init__(self) -> None:
        if self.parts or isinstance(self.content, list):
            self._take_parts()

    def text(self) -> str:
        return self.content if isinstance(self.content, str) else ""

    def _take_parts(self) -> None:
        """Move each part to the field that OpenAI's plain form has for it."""
        plain = self.text()
        listed = self.content if isinstance(self.content, list) and self.content else self.parts or []
        said, thoughts, calls = list[str](), list[str](), list[ToolCall]()
        for part in (Part(one) if isinstance(one, str) else one for one in listed):
            if part.type == "tool_call" and part.name:
                calls.append(ToolCall(Function(part.name, part.arguments), part.id))
            elif part.type == "tool_call_response" and len(listed) == 1:
                result = next((one for one in (part.response, part.result, part.content) if one is not None), "")
                self.role, self.tool_call_id = "tool", part.id or self.tool_call_id
                said.append(result if isinstance(result, str) else as_json_text(result))
            elif part.type == "tool_call_response":
                raise ValueError("a tool's result shares a message with other parts; give each result its own")
            elif part.is_about_a_tool:
                raise ValueError(_OTHER_CALLS)
            elif part.words:
                (thoughts if part.is_reasoning else said).append(part.words)
        self.content, self.parts = plain or "\n".join(said), None
        self.tool_calls = self.tool_calls or calls or None
        self.reasoning_content = self.reasoning_content or "\n".join(thoughts) or None


def to_message(chat: ChatMessage) -> Message:
    if chat.function_call:
        raise ValueError(_OTHER_CALLS)
    text, reasoning = chat.text(), chat.reasoning_content
    if chat.role == "user":
        text, thought = split_reasoning(text)
        reasoning = thought or reasoning
    return Message(
        role="system" if chat.role == "developer" else chat.role,
        content=text,
        calls=tuple(map(_to_call, chat.tool_calls)) if chat.tool_calls and chat.role in ("assistant", "user") else (),
        call_id=chat.tool_call_id,
        reasoning=reasoning,
        suggested=chat.suggested,
    )


def as_chat(message: Message) -> Record:
    calls = [
        without_blanks(
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}, "void": c.void}
        )
        for c in message.calls
    ]
    extras = {"tool_call_id": message.call_id, "reasoning_content": message.reasoning, "suggested": message.suggested}
    return {"role": message.role, "content": message.content} | without_blanks({"tool_calls": calls, **extras})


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
            content = convert({"role": "user", "parts": content}, ChatMessage).text()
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
