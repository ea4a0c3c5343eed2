"""Each provider's messages in OpenAI's plain form. A file here knows one provider. An unknown part is an error."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from simgap._util.jsontext import Json, Record, as_json_text
from simgap.episode.providers import (
    anthropic,
    bedrock,
    gemini,
    inspect_ai,
    langchain,
    openai_chat,
    openai_responses,
    opentelemetry,
)
from simgap.episode.providers.parts import Attachment, Part, Parts, Text, Thought, ToolResult, ToolUse, first

# Several use one name for a type, so the stricter reading comes first.
_BY_TYPE: list[Callable[[Record], Parts]] = [
    one.parts for one in (openai_chat, inspect_ai, anthropic, openai_responses, opentelemetry, langchain)
]
_BY_FIELD = gemini.field, bedrock.field
_ENVELOPES = openai_responses.message, langchain.message, gemini.message
_BODIES = [one.messages for one in (openai_chat, gemini, bedrock, openai_responses, langchain)]
# In a tool's result, these tell a list of parts from the tool's own list of things.
_TEXTS = ("text", "input_text", "output_text")
_MEDIA = ("image", "input_image", "image_url", "input_file", "computer_screenshot", "blob", "audio", "video")


def messages_in(body: Json) -> list[Json] | None:
    """Those of a request or a response. None for anything else."""
    found = (read(body) for read in _BODIES) if isinstance(body, dict) else ()
    return next((messages for messages in found if messages is not None), None)


def unwrapped(item: Record) -> Record:
    """With its role and its content at the top."""
    if not isinstance(item.get("type"), str | None):
        return item
    return next(filter(None, (read(item) for read in _ENVELOPES)), item)


def as_plain(message: Record, role: str, content: Json, calls: Json) -> list[Record]:
    """One message may become several: a provider's own tool runs in the middle of its reply."""
    try:
        return list(_as_plain(message, role, content, calls))
    except (TypeError, AttributeError, KeyError):
        raise ValueError("a message has a part that is not as its provider writes it") from None


def _as_plain(message: Record, role: str, content: Json, calls: Json) -> Iterator[Record]:
    if not isinstance(calls := calls or [], list):
        raise ValueError("a message's tool calls are not a list")
    if role == "tool" and not _holds_results(content):
        failed = message.get("status") == "error"
        parts: list[Part] = [ToolResult(first(message, "tool_call_id", "toolCallId", "call_id"), content, failed)]
    else:
        parts = parts_of(content)
        # LangChain and OpenInference list a call, or a refusal, in both places.
        beside = [one for one in openai_chat.beside_content(message) if not isinstance(one, Text) or one not in parts]
        parts = _with_calls(parts + beside, list(map(openai_chat.tool_use, calls)))
    if role != "assistant":
        # A result must follow its call at once.
        parts.sort(key=lambda part: not isinstance(part, ToolResult))
    said: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            yield from [_spoken(role, said)] if said else ()
            yield _result(part)
            said = []
        else:
            said.append(part)
    if said or not parts:
        yield _spoken(role, said)


def parts_of(content: Json) -> list[Part]:
    if isinstance(content, dict):
        content = content.get("parts") or [content]
    if isinstance(content, list):
        return [part for one in content for part in _parts(one)]
    return [] if content is None else [Text(content if isinstance(content, str) else as_json_text(content))]


def are_parts(listed: Json, role: str) -> bool:
    """As against a list of the speaker's own things. One known part is enough: any other is then an error."""
    if role == "tool" or not isinstance(listed, list):
        return _holds_results(listed)
    for one in listed:
        with suppress(ValueError, TypeError, AttributeError):
            if isinstance(one, dict) and "role" not in one and ("type" in one or len(one) == 1) and _parts(one):
                return True
    return False


def _parts(part: Json) -> list[Part]:
    if not isinstance(part, dict):
        if isinstance(part, list):
            raise ValueError("a message has a list where a part should be")
        return parts_of(part)
    if (kind := part.get("type")) is None:
        return [found for key, value in part.items() if value is not None for found in _field(key, value, part)]
    if kind == "non_standard":
        return _parts(part.get("value"))
    for read in _BY_TYPE if isinstance(kind, str) else ():
        if (found := read(part)) is not None:
            return found
    if kind == "item_reference":
        raise ValueError("a message is an `item_reference` to one that the provider keeps. Export that item.")
    raise _unknown(f"of type `{str(kind)[:60]}` (its keys are: {', '.join(key[:30] for key in part)[:100]})")


def _field(key: str, value: Json, part: Record) -> list[Part]:
    name = "text" if key == "content" else key.replace("_", "").lower()
    for read in _BY_FIELD:
        if (found := read(name, value, part)) is not None:
            return found
    # Such as a time or an id, in a team's own log.
    if not isinstance(value, dict | list) and isinstance(first(part, "text", "content"), str):
        return []
    raise _unknown(f"`{key[:60]}`")


def _unknown(which: str) -> ValueError:
    return ValueError(f"a message has a part {which} that simgap cannot read. Make it text, or take it out.")


def _with_calls(parts: list[Part], calls: list[ToolUse]) -> list[Part]:
    if not calls:
        return parts
    listed = {call.id or call.name for call in calls}
    return [*(one for one in parts if not isinstance(one, ToolUse) or (one.id or one.name) not in listed), *calls]


def _spoken(role: str, parts: list[Part]) -> Record:
    texts = [part.text for part in parts if isinstance(part, Text) and part.text is not None]
    message: Record = {"role": role, "content": "\n".join(filter(None, texts)) if texts else None}
    if len(parts) == len(texts):
        return message
    calls = [
        {"id": _id(use.id), "function": {"name": use.name, "arguments": _arguments(use.arguments)}, "void": use.void}
        for use in parts
        if isinstance(use, ToolUse)
    ]
    thoughts = "\n".join(part.text for part in parts if isinstance(part, Thought) and part.text)
    attachments = sum(isinstance(part, Attachment) for part in parts)
    return message | {"tool_calls": calls or None, "reasoning_content": thoughts or None, "attachments": attachments}


def _result(result: ToolResult) -> Record:
    listed = [result.content] if isinstance(result.content, dict) and _is_media(result.content) else result.content
    if isinstance(listed, list) and all(isinstance(one, dict) for one in listed) and any(map(_is_content, listed)):
        kept = [one for one in listed if not _is_media(one)]
        text, attachments = "\n".join(map(_text_of, kept)), len(listed) - len(kept)
    else:
        text, attachments = _as_text(listed), 0
    # The rules for failures know a refused call by this word.
    text = f"Error: {text}" if result.failed and not text.startswith("Error") else text
    return {"role": "tool", "content": text, "tool_call_id": _id(result.id), "attachments": attachments}


def _holds_results(content: Json) -> bool:
    kinds, fields = ("tool_result", "tool_call_response"), ("toolResult", "functionResponse", "function_response")
    listed = content if isinstance(content, list) else []
    return any(isinstance(one, dict) and (one.get("type") in kinds or first(one, *fields)) for one in listed)


def _is_content(part: Record) -> bool:
    is_text = part.get("type") in _TEXTS and isinstance(first(part, "text", "content"), str)
    return is_text or _is_media(part) or part.keys() in ({"text"}, {"json"})


def _is_media(part: Record) -> bool:
    holds_one = not part.keys().isdisjoint(("source", "image", "image_url", "file_id", "file_data", "base64", "data"))
    return (part.get("type") in _MEDIA and holds_one) or part.keys() in ({"image"}, {"video"}, {"document"})


def _text_of(part: Record) -> str:
    return _as_text(first(part, "text", "content", "json") if _is_content(part) else part)


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else as_json_text(value)


def _arguments(given: Json) -> Json:
    return given if isinstance(given, str | dict | None) else as_json_text(given)


def _id(given: Json) -> str | None:
    return None if given in (None, "") else str(given)
