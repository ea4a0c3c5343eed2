"""The parts of OpenTelemetry's conventions for generative AI."""

from simgap._util.jsontext import Record
from simgap.episode.providers.openai_chat import tool_use
from simgap.episode.providers.parts import Attachment, Parts, Text, Thought, ToolResult, ToolUse, first


def parts(part: Record) -> Parts:
    match part:
        case {"type": "text", "content": str() | None as text}:
            return [Text(text)]
        case {"type": "reasoning" | "thinking", "content": str(text)}:
            return [Thought(text)]
        # OpenInference has the second.
        case {"type": "tool_call"} | {"type": "tool_use", "function": dict()}:
            return [tool_use(part)]
        case {"type": "tool_call_response"}:
            return [ToolResult(part.get("id"), first(part, "response", "result", "content"))]
        case {"type": "server_tool_call", "name": str(name), "server_tool_call": given}:
            return [ToolUse(part.get("id"), name, given)]
        case {"type": "server_tool_call_response"}:
            return [ToolResult(part.get("id"), part.get("server_tool_call_response"))]
        case {"type": "blob" | "uri"}:
            return [Attachment()]
    return None
