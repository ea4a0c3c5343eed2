"""Gemini's `Content`. A part is known by its field, which REST spells in camel case and Python with underscores."""

from simgap._util.jsontext import Json, Record
from simgap.episode.providers.parts import Attachment, Parts, Text, Thought, ToolResult, ToolUse, first, with_system

_ABOUT_THE_PART = (
    "thought", "thoughtsignature", "mediaresolution", "mediaprocessing", "partmetadata", "videometadata",
    "speechmetadata", "documentmetadata", "spreadsheetmetadata", "audiometadata", "imagemetadata",
)  # fmt: skip


def field(name: str, value: Json, part: Record) -> Parts:
    """`name` is in lower case, without underscores."""
    match name, value:
        case "text", str():
            return [Thought(value) if part.get("thought") else Text(value)]
        case "audiotranscription", dict():
            return [Text(value.get("text"))]
        case "functioncall", {"name": str(tool)}:
            return [ToolUse(value.get("id"), tool, first(value, "args", "arguments"))]
        case "toolcall", dict() if tool := first(value, "tool_name", "toolName", "tool_type", "toolType"):
            return [ToolUse(value.get("id"), tool, value.get("args"))]
        case "functionresponse" | "toolresponse", dict():
            return [_result(value.get("id"), value.get("response"))]
        case "executablecode", dict():
            return [ToolUse(value.get("id"), "code_execution", {key: value.get(key) for key in ("language", "code")})]
        case "codeexecutionresult", dict():
            return [ToolResult(value.get("id"), value.get("output"), value.get("outcome") not in (None, "OUTCOME_OK"))]
        case "inlinedata" | "filedata", _:
            return [Attachment()]
    return [] if name in _ABOUT_THE_PART else None


def _result(id_: str | None, response: Json) -> ToolResult:
    """A response must be an object, so clients wrap whatever the tool returned."""
    if isinstance(response, dict) and len(response) == 1:
        ((key, inner),) = response.items()
        if key in ("result", "output", "content", "error"):
            return ToolResult(id_, inner, key == "error")
    return ToolResult(id_, response)


def message(item: Record) -> Record | None:
    match item:
        # An event of the Agent Development Kit, or a candidate.
        case {"content": {"parts": list(), "role": str()} as content} if not item.get("role"):
            return dict(content)
    return None


def messages(body: Record) -> list[Json] | None:
    match body:
        case {"candidates": [{"content": dict(content)}, *_]}:
            return [content | {"role": "model"}]
        case {"contents": str() | list() | dict() as contents}:
            keys, config = ("system_instruction", "systemInstruction"), body.get("config")
            system = first(body, *keys) or (first(config, *keys) if isinstance(config, dict) else None)
            return with_system(system, list(map(_content, contents if isinstance(contents, list) else [contents])))
    return None


def _content(given: Json) -> Record:
    """The role may be left out for the user, and a part may stand for a message."""
    if isinstance(given, dict) and "parts" in given:
        return given | {"role": given.get("role") or "user"}
    return {"role": "user", "parts": [given]}
