"""Messages as other programs log them, in OpenAI's form: a team's own, Anthropic's, LangChain's and Responses items."""

from collections.abc import Iterator

from simgap._util.jsontext import Json, Record, as_json_text
from simgap.ingest.formats.layout import SKIP, Layout, at, decoded

# In order of preference.
ROLE_KEYS = ("role", "speaker", "from", "sender", "author", "type")
CONTENT_KEYS = ("content", "parts", "text", "message", "value", "body", "utterance")


def as_openai(messages: Json, layout: Layout) -> list[Record]:
    if not isinstance(messages := decoded(messages), list) or not all(isinstance(one, dict) for one in messages):
        raise ValueError("its messages are not a list of objects, each with a role and a text")
    unwrapped = [found for one in messages if (found := _unwrapped(one))]
    names = [role_name(one, layout) for one in unwrapped]
    roles = list(map(layout.role_of, names))
    layout.check_sides(names)
    pairs = zip(unwrapped, roles, strict=True)
    return [made for one, role in pairs if role != SKIP for made in _converted(one, role, layout)]


def role_name(message: Record, layout: Layout) -> Json:
    if path := layout.paths.get("role"):
        return at(message, path)
    found = next((message[key] for key in ROLE_KEYS if message.get(key) is not None), None)
    return found.get("role") or found.get("type") if isinstance(found, dict) else found


def _unwrapped(message: Record) -> Record | None:
    """None for an item that nobody said."""
    if "role" in message:
        return message
    match message:
        case {"type": "function_call"}:
            return {"role": "assistant", "tool_calls": [message | {"id": message.get("call_id")}]}
        case {"type": "function_call_output"}:
            return {"role": "tool", "tool_call_id": message.get("call_id"), "content": message.get("output")}
        case {"type": "reasoning"}:
            return None
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(inner)}:
            return inner | {"role": kind.partition("Message")[0]}
        case {"type": str(kind), "data": {"content": _} as inner}:
            return dict(inner) | {"role": kind}
    return message


def _converted(message: Record, role: str, layout: Layout) -> Iterator[Record]:
    def field(name: str, *keys: str) -> Json:
        if path := layout.paths.get(name):
            return at(message, path)
        return next((message[key] for key in keys if message.get(key) is not None), None)

    content, given = field("content", *CONTENT_KEYS), decoded(field("tool_calls", "tool_calls")) or []
    if not isinstance(given, list):
        raise ValueError("a message's tool calls are not a list")
    calls, results = list(map(_call, given)), list[Record]()
    if role == "tool" and not _is_parts(content):
        content = _text(content)
    elif isinstance(content, dict):
        content = content.get("parts") or [content]
    elif isinstance(content, int | float):
        content = as_json_text(content)
    if isinstance(content, list):
        parts = []
        for part in content:
            match part:
                case {"type": "tool_use"} | {"functionCall": _} | {"function_call": dict()}:
                    # LangChain lists a call in both places.
                    calls += [] if given else [_call(part.get("functionCall") or part.get("function_call") or part)]
                case {"type": "tool_result" | "tool_call_response"}:
                    results.append(_result(part))
                case {"functionResponse": dict(result)} | {"function_response": dict(result)}:
                    results.append(_result(result))
                case {"type": "thinking" | "reasoning" as kind} if isinstance(part.get(kind), str):
                    parts.append({"type": "reasoning", "text": part[kind]})
                case _:
                    parts.append(part)
        content = parts
    yield from results
    if content or calls or not results:
        call_id = field("tool_call_id", "tool_call_id")
        made = {"role": role, "content": content}
        made |= {key: message[key] for key in ("reasoning_content", "function_call", "suggested") if message.get(key)}
        yield made | ({"tool_calls": calls} if calls else {}) | ({"tool_call_id": str(call_id)} if call_id else {})


def _call(call: Json) -> Record:
    if not isinstance(call, dict):
        raise ValueError("a tool call is not an object")
    function = call.get("function")
    inner = function if isinstance(function, dict) else call
    arguments = next((inner[key] for key in ("arguments", "args", "input") if inner.get(key) is not None), None)
    name = function if isinstance(function, str) else inner.get("name")
    return {"id": call.get("id"), "function": {"name": name, "arguments": arguments}, "void": bool(call.get("void"))}


def _result(part: Record) -> Record:
    result = next((part[key] for key in ("response", "result", "content") if part.get(key) is not None), "")
    content = result if _is_parts(result) else _text(result)
    return {"role": "tool", "tool_call_id": part.get("tool_use_id") or part.get("id"), "content": content}


def _is_parts(content: Json) -> bool:
    """As against a tool's own list of things."""
    kinds = ("text", "input_text", "output_text", "image", "tool_result", "tool_call_response")
    parts = content if isinstance(content, list) else []
    return bool(parts) and all(isinstance(part, dict) and part.get("type") in kinds for part in parts)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else as_json_text(value)
