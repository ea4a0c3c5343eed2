"""LangChain's messages, however they were saved, and its standard content blocks. Other blocks are the provider's."""

from simgap._util.jsontext import Json, Record
from simgap.episode.providers.openai_chat import tool_use
from simgap.episode.providers.parts import Attachment, Parts, Thought, ToolResult

_CALLS = ("tool_call", "tool_call_chunk", "server_tool_call", "server_tool_call_chunk")


def parts(part: Record) -> Parts:
    match part:
        case {"type": "reasoning"}:
            return [Thought(part.get("reasoning") or part.get("text"))]
        case {"type": "reasoning_content", "reasoning_content": dict(thought)}:
            return [Thought(thought.get("text"))]
        case {"type": kind} if kind in _CALLS:
            return [tool_use(part)]
        case {"type": "invalid_tool_call"}:
            return [tool_use(_invalid(part))]
        case {"type": "server_tool_result"}:
            return [ToolResult(part.get("tool_call_id"), part.get("output"), part.get("status") == "error")]
        case {"type": "video" | "audio" | "text-plain" | "media"}:
            return [Attachment()]
    return None


def message(item: Record) -> Record | None:
    match item:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            return _with_role(kind, fields)
        case {"type": str(kind), "data": {"content": _} as fields}:
            return _with_role(kind, dict(fields))
        case {"type": str(kind), "additional_kwargs": dict()}:
            return _with_role(kind, item)
        case {"additional_kwargs": dict(), "role": str(role)}:
            return _with_role(role, item)
    return None


def _with_role(kind: str, fields: Record) -> Record:
    more, calls = fields.get("additional_kwargs") or {}, fields.get("tool_calls") or []
    calls = [*calls, *map(_invalid, fields.get("invalid_tool_calls") or ())] or more.get("tool_calls")
    kept = {key: more.get(key) for key in ("refusal", "audio", "reasoning_content")}
    role = fields.get("role") or kind.partition("Message")[0]
    return (
        kept
        | fields
        | {"role": role, "tool_calls": calls, "function_call": None if calls else more.get("function_call")}
    )


def _invalid(call: Record) -> Record:
    """The model wrote it, and nothing ran it."""
    return call | {"name": call.get("name") or "", "void": True}


def messages(body: Record) -> list[Json] | None:
    match body:
        case {"generations": [[{"message": dict(reply)}, *_], *_]}:
            return [reply]
    return None
