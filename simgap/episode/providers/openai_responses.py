"""OpenAI's Responses API, which the Agents SDK keeps too. Calls and results are items beside the messages."""

from simgap._util.jsontext import Json, Record
from simgap.episode.providers.parts import (
    Attachment,
    Parts,
    Text,
    Thought,
    ToolResult,
    ToolUse,
    first,
    with_system,
)

# Tools that the provider runs, each with the field that holds its result.
_RUN_THERE = {
    "web_search_call": "results",
    "file_search_call": "results",
    "code_interpreter_call": "outputs",
    "image_generation_call": "revised_prompt",
}
# Built-in tools whose result is an item of its own.
_ANSWERED_LATER = {
    "computer_call", "local_shell_call", "shell_call", "apply_patch_call", "tool_search_call", "clock_call",
    "video_metadata_call", "video_read_call", "program",
}  # fmt: skip
_RESULTS = {f"{call}_output" for call in (*_ANSWERED_LATER, "function_call", "custom_tool_call")} | {
    "tool_search_output"
}
# An approved call comes again as an `mcp_call`.
_SAID_BY_NOBODY = {
    "mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "additional_tools", "configuration_update",
    "reasoning_deadline", "current_time_reminder", "compaction_trigger",
}  # fmt: skip
_ITEMS = {*_RUN_THERE, *_ANSWERED_LATER, *_RESULTS, *_SAID_BY_NOBODY}
_ITEMS |= {"function_call", "custom_tool_call", "mcp_call", "reasoning", "compaction", "item_reference"}
_BOOKKEEPING = {"type", "id", "call_id", "status", "caller", "created_by", "execution", "index", "result"}


def parts(part: Record) -> Parts:
    kind, id_ = part.get("type"), first(part, "call_id", "id")
    match part:
        case {"type": "input_text" | "output_text", "text": str() | None as text}:
            return [Text(text)]
        case {"type": "summary_text" | "reasoning_text", "text": str(text)}:
            return [Thought(text)]
        case {"type": "input_image" | "input_file" | "input_video" | "computer_screenshot"}:
            return [Attachment()]
        case {"type": "reasoning", "summary": list()} | {"type": "reasoning", "content": list()}:
            pieces = part.get("content") or part.get("summary") or ()
            return [Thought(one.get("text") if isinstance(one, dict) else one) for one in pieces]
        case {"type": "function_call" | "custom_tool_call", "name": str(name)}:
            return [ToolUse(id_, name, first(part, "arguments", "input"))]
        case {"type": "mcp_call", "name": str(name)}:
            result = ToolResult(id_, first(part, "error", "output"), bool(part.get("error")))
            return [ToolUse(id_, name, part.get("arguments")), result]
    if kind in _RESULTS:
        return [ToolResult(id_, first(part, "output", "result", "tools"))]
    if kind in _RUN_THERE:
        return [_built_in(part, _RUN_THERE[kind]), ToolResult(id_, first(part, _RUN_THERE[kind], "status"))]
    if kind in _ANSWERED_LATER:
        return [_built_in(part)]
    return [] if kind in _SAID_BY_NOBODY else None


def _built_in(item: Record, result: str = "") -> ToolUse:
    given = {key: value for key, value in item.items() if value is not None and key not in (*_BOOKKEEPING, result)}
    return ToolUse(first(item, "call_id", "id"), item["type"].removesuffix("_call"), given.get("arguments", given))


def message(item: Record) -> Record | None:
    """`joins` says that it is one reply with the items next to it."""
    kind = item.get("type")
    if kind in _ITEMS and (kind in _SAID_BY_NOBODY or not item.get("role")):
        return {"role": "assistant", "content": [item], "joins": True}
    return None


def messages(body: Record) -> list[Json] | None:
    given, output = body.get("input"), body.get("output")
    if isinstance(given, str) and (body.get("model") or body.get("instructions") or _are_items(output)):
        given = [{"role": "user", "content": given}]
    if not (found := [item for items in (given, output) if _are_items(items) for item in items or ()]):
        return None
    # A response repeats the instructions of its request.
    return with_system(body.get("instructions"), found) if _are_items(given) else found


def _are_items(value: Json) -> bool:
    return isinstance(value, list) and any(isinstance(one, dict) and ("role" in one or message(one)) for one in value)
