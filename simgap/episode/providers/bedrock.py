"""Amazon Bedrock's Converse API, which Strands keeps too. A block is known by its field."""

from simgap._util.jsontext import Json, Record
from simgap.episode.providers.parts import Attachment, Parts, Text, Thought, ToolResult, ToolUse

# `injected` and `summary` are Strands': text that the app added to the customer's turn.
_ATTACHED = ("image", "document", "video", "audio", "searchresult", "guardcontent", "injected", "summary")
_SAID_BY_NOBODY = ("cachepoint", "tooladdition", "toolremoval", "offloaded")


def field(name: str, value: Json, part: Record) -> Parts:
    """`name` is in lower case, without underscores."""
    match name, value:
        case "tooluse", {"name": str(tool)}:
            return [ToolUse(value.get("toolUseId"), tool, value.get("input"))]
        case "toolresult", dict():
            return [ToolResult(value.get("toolUseId"), value.get("content"), value.get("status") == "error")]
        case "reasoningcontent", dict():
            return [Thought((value.get("reasoningText") or value).get("text"))]
        case "guardcontent", {"text": {"text": str(text)} as guarded}:
            return [Attachment() if guarded.get("qualifiers") == ["grounding_source"] else Text(text)]
        case "citationscontent", dict():
            return [Text(one.get("text")) for one in value.get("content") or ()]
    return [Attachment()] if name in _ATTACHED else [] if name in _SAID_BY_NOBODY else None


def messages(body: Record) -> list[Json] | None:
    match body:
        case {"output": {"message": dict(message)}}:
            return [message]
    return None
