"""Inspect AI's content. Its text, images and files are like OpenAI's and Anthropic's."""

from simgap._util.jsontext import Record
from simgap.episode.providers.parts import Attachment, Parts, Thought, ToolResult, ToolUse


def parts(part: Record) -> Parts:
    match part:
        case {"type": "reasoning", "redacted": True}:
            return [Thought(part.get("summary"))]
        case {"type": "tool_use", "tool_type": str(), "name": str(name)}:
            result = ToolResult(part.get("id"), part.get("error") or part.get("result"), bool(part.get("error")))
            return [ToolUse(part.get("id"), name, part.get("arguments")), result]
        # What a provider must be sent back, such as its own summary of the history.
        case {"type": "data", "data": dict()}:
            return [Attachment()]
    return None
