"""What a model was sent and what it answered, as OpenTelemetry GenAI, OpenInference and Langfuse each record it."""

import re
from typing import Literal, NamedTuple

from simgap._util.jsontext import Json, Record, parse
from simgap.episode.providers import are_parts, messages_in, unwrapped
from simgap.episode.providers.parts import with_system
from simgap.ingest.formats.layout import at, decoded, listed
from simgap.ingest.formats.spans import LANGFUSE_INPUT, LANGFUSE_OUTPUT, LANGFUSE_TYPE, Span

# A step `around` a model's calls repeats them, and is read only where they are missing.
Kind = Literal["model", "around", "other"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "invoke_graph", "invoke_swarm", "trace"), "around"),
    **dict.fromkeys(("execute_tool", "execute_event_loop_cycle", "embeddings", "create_agent", "retrieval"), "other"),
    **dict.fromkeys(("tool", "embedding", "retriever", "reranker", "guardrail", "evaluator"), "other"),
    **dict.fromkeys(("agent", "chain"), "around"),
}
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", LANGFUSE_TYPE)
_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
# OpenInference wraps each item of a list in an object of one key.
_WRAPPERS = ("message", "tool_call", "message_content")
_SPEAKER = re.compile(r"^(system|developer|user|human|assistant|ai|tool):[ \n]?", re.IGNORECASE | re.MULTILINE)
_TEMPLATE = re.compile(r"<\|(?:im_start|start_header_id|system|user|start)\|>|\[INST\]|<start_of_turn>")
_BODIES = ("output.value", LANGFUSE_OUTPUT, LANGFUSE_INPUT, "llm.invocation_parameters", "metadata", "modelParameters")
_RESPONSE_ID = re.compile(r'"id":\s*"(resp_[^"]+)"')
_PREVIOUS_ID = re.compile(r'"previous_response_id":\s*"([^"]+)"')


class NotMessages(ValueError):
    """A call was given, or gave, the program's own values. It may be work on the side."""


class Said(NamedTuple):
    """Messages in any of the shapes that `chat_messages` takes."""

    sent: list[Json]
    answered: list[Json]
    system: Json = None
    # It is one message, and its span's other events have the rest.
    is_part: bool = False


def kind_of(span: Span) -> Kind | None:
    return next((kind for key in _KIND_KEYS if (kind := _KINDS.get(str(span.attributes.get(key)).lower()))), None)


def response_ids(span: Span) -> tuple[str | None, str | None]:
    """Its response's id and the one before, where the provider keeps the history."""
    own, previous = (
        span.attributes.get("gen_ai.response.id"),
        span.attributes.get("gen_ai.request.previous_response.id"),
    )
    for key in _BODIES:
        if isinstance(body := span.attributes.get(key), dict):
            own = own or (body.get("id") if key in _BODIES[:2] else None)
            previous = previous or body.get("previous_response_id")
        elif isinstance(body, str) and "resp_" in body:
            own = own or (found[1] if key in _BODIES[:2] and (found := _RESPONSE_ID.search(body)) else None)
            previous = previous or (found[1] if (found := _PREVIOUS_ID.search(body)) else None)
    return own and str(own), previous and str(previous)


def said_in(span: Span) -> Said | None:
    attributes = span.attributes
    if span.event and (role := _EVENT.fullmatch(span.event)):
        body = _body(span)
        return Said([{"role": role[1], "tool_call_id": body.get("id")} | body], [], is_part=True)
    if span.event == "gen_ai.choice":
        body = _body(span)
        message = body.get("message", body)
        if not (isinstance(inner := decoded(message), dict) and {"role", "content", "tool_calls"} & inner.keys()):
            inner = {"content": None if inner in ({}, body) else message}
        return Said(
            [], [] if body.get("index") not in (None, 0, "0") else [{"role": "assistant"} | inner], is_part=True
        )
    details = span.body if isinstance(span.body, dict) and "gen_ai.input.messages" not in attributes else attributes
    sent, answered = (details.get(f"gen_ai.{way}.messages") or [] for way in ("input", "output"))
    if (system := details.get("gen_ai.system_instructions")) or sent or answered:
        return Said(_list(sent), _first_choice(_list(answered), attributes), system)
    if sent := _numbered(attributes, "llm.input_messages"):
        answered = [{"role": "assistant"} | one for one in _numbered(attributes, "llm.output_messages")]
        answered = answered or _messages(attributes.get("output.value"), "assistant")
        return Said(sent, answered[:1] if at(attributes, "llm.invocation_parameters.n") not in (None, 1) else answered)
    if sent := _numbered(attributes, "gen_ai.prompt"):
        answered = [{"role": "assistant"} | one for one in _numbered(attributes, "gen_ai.completion")]
        return Said(sent, _first_choice(answered, attributes))
    if attributes.get(LANGFUSE_TYPE) in ("generation", "trace"):
        sent, answered = attributes.get(LANGFUSE_INPUT), attributes.get(LANGFUSE_OUTPUT)
    elif attributes.get("openinference.span.kind") == "LLM":
        sent, answered = attributes.get("input.value"), attributes.get("output.value")
    else:
        sent, answered = attributes.get("gen_ai.prompt"), attributes.get("gen_ai.completion")
    if not (sent or answered):
        return None
    return Said(_messages(sent, "user"), _messages(answered, "assistant"))


def _first_choice(answered: list[Json], attributes: Record) -> list[Json]:
    """The customer saw only one of several choices. But some record one reply as a message for each of its parts."""

    def has_text(message: Json) -> bool:
        return bool(at(message, "content")) or any(at(part, "type") == "text" for part in at(message, "parts") or ())

    is_one_of_several = (attributes.get("gen_ai.request.choice.count") or 1) != 1 or all(map(has_text, answered))
    return answered[:1] if is_one_of_several else answered


def _body(span: Span) -> Record:
    body = decoded(span.body or span.attributes.get("gen_ai.event.content")) or span.attributes
    return body if isinstance(body, dict) else {"content": body}


def _list(value: Json) -> list[Json]:
    if not isinstance(value := decoded(value), list):
        raise ValueError("its messages are not a JSON list. They may be cut off by a limit on an attribute's length.")
    return list(map(decoded, value))


def _messages(value: Json, role: str) -> list[Json]:
    """Langfuse keeps whatever the program gave it."""
    if isinstance(value, str) and re.fullmatch(r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*+"', value):
        value = parse(value)
    if (found := messages_in(inner := decoded(value))) is not None:
        # A response may repeat its request.
        return found if role == "user" or not at(inner, "input") else _messages(inner["output"], role)
    match inner:
        case None | "" | []:
            return []
        case str() if re.match(r'\s*(\[\s*)?\{\s*"', inner):
            return _list(inner)
        case str() if role == "user":
            return _of_prompt(inner)
        case [list() as batch] if all(isinstance(one, dict) for one in batch):
            return _messages(batch, role)
        case [str(only)] | {"args": [only], "kwargs": {}}:
            return _messages(only, role)
        case list() if not any(isinstance(one, dict) and "role" in unwrapped(one) for one in inner) and are_parts(
            inner, role
        ):
            return [{"role": role, "content": inner}]
        case list():
            # LangChain's handler lists the tools' definitions among the messages.
            return [one for one in inner if not _is_tool_definition(one)]
        case {"input": inside} | {"output": inside} if "type" not in inner and inner.keys() <= {
            "input",
            "output",
            "model",
        }:
            return _messages(inside, role)
        case {"role": _} | {"content": _} | {"tool_calls": list()} | {"message": str(), "finish_reason": _}:
            return [inner if "type" in inner else {"role": role} | inner]
        case dict() if "role" in unwrapped(inner):
            return [inner]
        case dict():
            which = "input" if role == "user" else "output"
            raise NotMessages(f"its {which} is neither text nor messages. Its keys are: {listed(list(inner))}")
    return [{"role": role, "content": inner}]


def _of_prompt(prompt: str) -> list[Json]:
    """Some programs record the messages as one text, each after its speaker's name."""
    if _TEMPLATE.search(prompt):
        raise ValueError("its input is a prompt in a model's chat template. Record the messages, before the template.")
    opening, *pieces = _SPEAKER.split(prompt)
    turns = [
        {"role": name.lower(), "content": text.strip()} for name, text in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    if not any(turn["role"] in ("user", "human") for turn in turns) or (opening.strip() and len(turns) < 2):
        return [{"role": "user", "content": prompt}]
    return with_system(opening.strip(), list(turns))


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
    numbers = sorted(map(int, tree))
    # For the Responses API, 0 is kept for the instructions. A limit takes a message's role before its text.
    is_responses = prefix == "llm.input_messages" and numbers[:1] == [1] and tree["1"].get("role")
    if numbers and (numbers[-1] - numbers[0] >= len(numbers) or (numbers[0] and not is_responses)):
        raise ValueError(
            "some of its messages were dropped. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT where it is recorded."
        )
    return [one | {"content": one.get("contents") or one.get("content")} for one in _with_lists(tree) or ()]


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if all(key.isdigit() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}
