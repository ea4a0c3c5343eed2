"""A log's list of messages in OpenAI's plain form, whatever its names for the sides and its provider."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from msgspec import ValidationError, convert

from simgap._util.jsontext import Json, Record
from simgap.episode.chat import ChatMessage
from simgap.episode.providers import are_parts, as_plain, unwrapped
from simgap.episode.providers.parts import first
from simgap.ingest.formats.layout import AS_GIVEN, CALLERS, CONVERT, SKIP, Layout, at, decoded, is_role

# In order of preference.
ROLE_KEYS = ("role", "speaker", "from", "sender", "author", "type")
CONTENT_KEYS = ("content", "parts", "text", "message", "value", "body", "utterance")
_CALL_KEYS = ("tool_calls", "toolCalls")
_ABOUT_CALLS = re.compile(r"(?i)(tool|function)_?(call|use|result|response|invocation|output|input|arg|param)")
_ENCODED = re.compile(r'\[\s*\{|\{\s*"type":')
_RESULTS = re.compile(r'\[\s*\{.{0,200}"(toolResult|tool_result|tool_call_response|function_?[rR]esponse)"', re.DOTALL)
_PARTS = re.compile(r'\[\s*\{\s*"(text":|toolUse":|toolResult":|type": ?"text")')
_READ = (*_CALL_KEYS, "function_call", "invalid_tool_calls", "tool_call_chunks", "tool_call_id", "toolCallId")
_BEYOND_PLAIN = (
    *CONTENT_KEYS[1:], "toolCalls", "toolCallId", "call_id", "function_call", "invalid_tool_calls", "additional_kwargs",
    "refusal", "audio", "reasoning", "status", "type",
)  # fmt: skip


def chat_messages(messages: list[Json], layout: Layout = AS_GIVEN, in_replies: bool = False) -> list[ChatMessage]:
    """With `in_replies`, a message of calls is one reply with the agent's message before it, as a model gave them."""
    if not layout.reads_messages:
        # Most logs are in the plain form already, and this is ten times as quick.
        with suppress(ValidationError):
            plain = convert(messages, list[ChatMessage])
            more = _beyond_plain(frozenset().union(*messages))
            is_plain = all(message.get(key) in (None, "", []) for key in more for message in messages)
            if in_replies and len(plain) > 1:
                is_plain &= not any(one.role == other.role == "assistant" for one, other in pairwise(plain))
            if is_plain and not any((_RESULTS if one.role == "tool" else _ENCODED).match(one.text()) for one in plain):
                return plain
    try:
        return convert(_as_plain(messages, layout, in_replies), list[ChatMessage])
    except (TypeError, AttributeError, KeyError):
        raise ValueError("a message is not as its provider writes it") from None


@lru_cache(maxsize=1024)
def _beyond_plain(keys: frozenset[str]) -> list[str]:
    return [*keys.intersection(_BEYOND_PLAIN), *about_calls(tuple(keys))]


def _as_plain(messages: list[Json], layout: Layout, in_replies: bool) -> list[Record]:
    made: list[Record] = []
    names, tools, is_open = set[str](), set[str](), False
    for message in map(_unwrapped, _as_objects(messages, layout)):
        name = role_name(message, layout)
        # LangChain's handler for Langfuse gives a result the name of its tool.
        role = "tool" if isinstance(name, str) and name in tools and not is_role(name) else layout.role_of(name)
        if role == "user":
            names.add(str(name))
        elif name == "developer" and not layout:
            # An episode's id is made from the role as the file has it.
            role = name
        joins = bool(message.get("joins"))
        for one in () if role == SKIP else _converted(message, role, layout):
            tools.update(call["function"]["name"] for call in one.get("tool_calls") or ())
            if made and _is_one_reply(made[-1], one, in_replies or joins or is_open):
                made[-1] = _joined(made[-1], one)
            else:
                made.append(one | {"speaker": name} if one["role"] == role else one)
        is_open = joins
    layout.check_sides(names)
    return made


def role_name(message: Record, layout: Layout) -> Json:
    if path := layout.paths.get("role"):
        return at(message, path)
    found = first(message, *ROLE_KEYS)
    return first(found, "role", "type") if isinstance(found, dict) else found


def _unwrapped(item: Record) -> Record:
    """LangChain's SQL history keeps a whole message as JSON text."""
    text = first(item, *CONTENT_KEYS)
    inner = decoded(text) if isinstance(text, str) and text.startswith('{"type":') else text
    return unwrapped(inner if isinstance(inner, dict) and "content" in (at(inner, "data") or ()) else item)


def _as_objects(messages: list[Json], layout: Layout) -> list[Record]:
    if all(isinstance(one, dict) for one in messages):
        return messages
    if not all(isinstance(one, dict) or (isinstance(one, list) and len(one) == 2) for one in messages):
        raise ValueError(f"its messages are not objects, each with a role and a text. {CONVERT}")
    speakers = {str(one[0]).strip().casefold() for one in messages if isinstance(one, list)}
    if not any(is_role(name) or name in layout.named_roles for name in speakers):
        cause = "its messages are pairs. If each starts with a speaker, add --role NAME=user and --role NAME=assistant."
        raise ValueError(f"{cause} If it is a question and its answer: {CONVERT}")
    return [one if isinstance(one, dict) else {"role": one[0], "content": one[1]} for one in messages]


def _converted(message: Record, role: str, layout: Layout) -> list[Record]:
    def field(name: str, *keys: str) -> Json:
        return at(message, path) if (path := layout.paths.get(name)) else first(message, *keys)

    if "tool_calls" not in layout.paths and "tool_call_id" not in layout.paths:
        for key in about_calls(tuple(message)):
            if message[key] and isinstance(message[key], dict | list):
                way_out = f"If it lists calls, add --field tool_calls={key}. Otherwise take it out."
                raise ValueError(f"a message has `{key}`, which simgap does not know. {way_out}")
    content = field("content", *CONTENT_KEYS)
    if not content and "content" not in layout.paths:
        content = message.get("parts") or content
    elif isinstance(content, str) and isinstance(beside := message.get("parts"), list):
        # Its parts repeat the text, and may hold more.
        content = [content, *(one for one in beside if isinstance(one, dict) and not {"text", "content"} & one.keys())]
    if role == "assistant" and role_name(message, layout) in CALLERS:
        calls = decoded(content)
        return as_plain(message, role, None, calls if isinstance(calls, list) else [calls])
    if isinstance(content, str) and _ENCODED.match(content):
        content = _parts_in(content, role)
    if layout.paths.get("tool_call_id"):
        message = message | {"tool_call_id": field("tool_call_id")}
    made = as_plain(message, role, content, decoded(field("tool_calls", *_CALL_KEYS)))
    kept = {key: True for key in ("suggested", "attachments") if message.get(key)}
    return [one | kept for one in made] if kept else made


def _parts_in(text: str, role: str) -> Json:
    """Tables and traces hold a list of parts as JSON text."""
    if (listed := decoded(text)) is text and role != "tool" and _PARTS.match(text):
        raise ValueError("a message's list of parts is not JSON. It may be cut off by a limit on its length.")
    listed = [listed] if isinstance(listed, dict) and role != "tool" else listed
    return listed if are_parts(listed, role) else text


@lru_cache(maxsize=1024)
def about_calls(keys: tuple[str, ...]) -> list[str]:
    """Passed over, they would turn a success into a failure without a sign."""
    return [key for key in keys if key not in _READ and _ABOUT_CALLS.match(key)]


def _is_one_reply(earlier: Record, later: Record, may_join: bool) -> bool:
    if not (may_join and earlier["role"] == later["role"] == "assistant"):
        return False
    return not (earlier["content"] and later["content"]) or bool(earlier.get("tool_calls"))


def _joined(earlier: Record, later: Record) -> Record:
    def text(key: str) -> str | None:
        return "\n".join(one[key] for one in (earlier, later) if one.get(key)) or None

    return earlier | {
        "content": text("content"),
        "reasoning_content": text("reasoning_content"),
        "tool_calls": [call for one in (earlier, later) for call in one.get("tool_calls") or ()] or None,
        "attachments": earlier.get("attachments", 0) + later.get("attachments", 0),
    }
