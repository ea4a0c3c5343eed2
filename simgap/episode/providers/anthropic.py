"""Anthropic's Messages API."""

from simgap._util.jsontext import Record
from simgap.episode.providers.parts import Attachment, Parts, Thought, ToolResult, ToolUse

_ATTACHED = ("image", "document", "search_result", "container_upload")
_SAID_BY_NOBODY = ("redacted_thinking", "compaction", "tool_addition", "tool_removal", "mcp_tool_listing", "fallback")


def parts(part: Record) -> Parts:
    match part:
        case {"type": "thinking", "thinking": str() | None as text}:
            return [Thought(text)]
        case {"type": "tool_use" | "server_tool_use" | "mcp_tool_use", "name": str(name), "input": given}:
            return [ToolUse(part.get("id"), name, given)]
        # Each of the provider's own tools has a kind of result, such as `web_search_tool_result`.
        case {"type": str(kind), "tool_use_id": id_} if kind.endswith("tool_result"):
            return [ToolResult(id_, part.get("content"), bool(part.get("is_error")))]
        case {"type": kind} if kind in _ATTACHED:
            return [Attachment()]
        case {"type": kind} if kind in _SAID_BY_NOBODY:
            return []
    return None
