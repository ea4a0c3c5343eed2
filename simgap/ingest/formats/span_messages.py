"""What a model was sent and what it answered, as OpenTelemetry GenAI, OpenInference and Langfuse each record it."""

import re
from typing import NamedTuple

from simgap._util.jsontext import Json, Record
from simgap.ingest.formats.layout import decoded
from simgap.ingest.formats.spans import LANGFUSE_INPUT, LANGFUSE_OUTPUT, LANGFUSE_TYPE, Span

_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
# OpenInference wraps each item of a list in an object of one key.
_WRAPPERS = ("message", "tool_call", "message_content")


class Said(NamedTuple):
    """Messages in any of the shapes that `as_openai` takes."""

    sent: list[Json]
    answered: list[Json]
    # It is a model's call, and not a step around one, which would repeat it.
    is_of_model: bool = True


def said_in(span: Span) -> Said | None:
    attributes = span.attributes
    if span.event and (role := _EVENT.fullmatch(span.event)):
        body = _body(span)
        return Said([{"role": role[1], "tool_call_id": body.get("id")} | body], [])
    if span.event == "gen_ai.choice":
        body = _body(span)
        return Said([], [] if body.get("index") else [{"role": "assistant"} | (decoded(body.get("message")) or {})])
    if sent := attributes.get("gen_ai.input.messages"):
        system = decoded(attributes.get("gen_ai.system_instructions"))
        opening = [{"role": "system", "content": system}] if system else []
        # Any others are further choices, which the customer did not see.
        answered = _list(attributes.get("gen_ai.output.messages") or [])[:1]
        is_agent = attributes.get("gen_ai.operation.name") in ("invoke_agent", "invoke_workflow")
        return Said(opening + _list(sent), answered, not is_agent)
    for inputs, outputs in (("llm.input_messages", "llm.output_messages"), ("gen_ai.prompt", "gen_ai.completion")):
        if sent := _numbered(attributes, inputs):
            answered = [{"role": "assistant"} | one for one in _numbered(attributes, outputs)]
            return Said(sent, answered if inputs.startswith("llm") else answered[:1])
    kind = attributes.get(LANGFUSE_TYPE)
    if kind == "generation" and (sent := attributes.get(LANGFUSE_INPUT)):
        return Said(_messages(sent, "user"), _messages(attributes.get(LANGFUSE_OUTPUT), "assistant"))
    if kind == "generation" and attributes.get(LANGFUSE_OUTPUT):
        raise ValueError("has an output and no input, so the customer's turn is missing")
    if kind == "trace" and (sent := attributes.get(LANGFUSE_INPUT)):
        return Said(_messages(sent, "user"), _messages(attributes.get(LANGFUSE_OUTPUT), "assistant")[-1:], False)
    return None


def _body(span: Span) -> Record:
    body = decoded(span.body or span.attributes.get("gen_ai.event.content")) or span.attributes
    return body if isinstance(body, dict) else {"content": body}


def _list(value: Json) -> list[Json]:
    if not isinstance(value := decoded(value), list):
        raise ValueError("its messages are not a JSON list. They may be cut off by a limit on an attribute's length.")
    return value


def _messages(value: Json, role: str) -> list[Json]:
    """Langfuse keeps whatever the program gave it."""
    match inner := decoded(value):
        case None | "":
            return []
        case str() if re.match(r'\s*(\[\s*)?\{\s*"', inner):
            return _list(inner)
        case {"messages": list(messages), **rest}:
            return ([{"role": "system", "content": rest["system"]}] if rest.get("system") else []) + messages
        case {"choices": [{"message": dict(message)}, *_]}:
            return [message]
        case {"input": inside} | {"output": inside} if "type" not in inner:
            return _messages(inside, role)
        case [{"type": "text" | "tool_use" | "thinking"}, *_]:
            return [{"role": role, "content": inner}]
        case list():
            # LangChain's handler lists the tools' definitions among the messages.
            return [one for one in inner if not _is_tool_definition(one)]
        case {"role": _} | {"type": _} | {"content": _}:
            return [inner if "type" in inner else {"role": role} | inner]
        case dict():
            raise ValueError(f"its {'input' if role == 'user' else 'output'} is neither text nor messages")
    return [{"role": role, "content": inner}]


def _is_tool_definition(message: Json) -> bool:
    match message:
        case {"role": "tool", "content": {"type": "function", "function": _}}:
            return True
    return False


def _numbered(attributes: Record, prefix: str) -> list[Record]:
    """The list that was flattened into attributes such as `llm.input_messages.0.message.role`."""
    tree: Record = {}
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start) and (rest := key.removeprefix(start))[:1].isdigit():
            *steps, last = (step for step in rest.split(".") if step not in _WRAPPERS)
            node = tree
            for step in steps:
                node = node.setdefault(step, {})
            node[last] = value
    if tree and "0" not in tree:
        raise ValueError("its first messages were dropped. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT where it is recorded.")
    return [one | {"content": one.get("content") or one.get("contents")} for one in _with_lists(tree) or ()]


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if all(key.isdigit() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}
