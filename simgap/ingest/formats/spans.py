"""Spans, log events and Langfuse's observations in one form, whichever way they were exported."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from simgap._util.jsontext import Json, Record, digest
from simgap.episode.providers import messages_in
from simgap.episode.providers.parts import first
from simgap.ingest.formats.layout import OF_CONVERSATION, at, decoded, plain_name

# Langfuse's own exports are given the names that its SDK sends these under.
LANGFUSE_INPUT, LANGFUSE_OUTPUT = "langfuse.observation.input", "langfuse.observation.output"
LANGFUSE_TYPE, LANGFUSE_MODEL = "langfuse.observation.type", "langfuse.observation.model.name"

_OTLP = ("resourceSpans", "resourceLogs", "resource_spans", "resource_logs", "batches")
_SESSIONS = ("session_id", "sessionId", "conversation_id", "thread_id")
# Phoenix gives these attributes back as trees.
_TREES = ("llm", "session", "user", "openinference", "input", "output")


class Span(NamedTuple):
    trace: str
    id: str
    # In seconds.
    start: float
    attributes: Record
    # For a log event, which belongs to the span of this id: its name and its body.
    event: str | None = None
    body: Json = None


def holds_spans(record: Record) -> bool:
    if _is_request(record) and not _is_langfuse(record):
        return is_logged_call(record)
    if page := _page(record):
        return isinstance(page[0], dict) and (_is_langfuse(page[0]) or _is_console_span(page[0]))
    return (
        _is_otlp(record)
        or "context.span_id" in record
        or _is_console_span(record)
        or _is_console_event(record)
        or _is_langfuse(record)
    )


def is_logged_call(record: Record) -> bool:
    """A request with its response, as a proxy logs them. With a task, a reward or such a label, it is a whole chat."""
    if record.keys().isdisjoint(("response", "choices", "output", "error")):
        return False
    labels = record.keys() & OF_CONVERSATION[1:]
    if labels - ({"agent", "participant_id"} if first(record, *_SESSIONS) else set()):
        return False
    request, response = bodies_of(record)
    # A call that failed has no reply, and some keep only its text.
    is_of_a_model = request is not record or ("model" in record and not ends_with_reply(messages_in(request) or []))
    return bool(messages_in(request) and (messages_in(response) or is_of_a_model))


def bodies_of(record: Record) -> tuple[Json, Json]:
    """The request and the response, as OpenAI's stored completions, Bedrock's logs and others keep them."""
    if "previous_response_id" in record and "output" in record:
        return {key: record.get(key) for key in ("model", "instructions", "input", "conversation")}, record | {
            "input": None
        }
    request = decoded(record.get("request")) or at(record, "input.inputBodyJson") or record
    response = decoded(record.get("response")) or at(record, "output.outputBodyJson")
    return request, response or ({"choices": record["choices"]} if "choices" in record else None)


def ends_with_reply(messages: list[Json]) -> bool:
    return bool(messages) and at(messages[-1], "role") in ("assistant", "model")


def _is_request(record: Record) -> bool:
    return (
        not record.keys().isdisjoint(("messages", "request", "previous_response_id"))
        or record.get("schemaType") == "ModelInvocationLog"
    )


def spans_in(record: Json) -> Iterator[Span]:
    """Nothing for any other record, such as a metric. Raises ValueError for one of the wrong shape."""
    try:
        yield from _spans_in(record) if isinstance(record, dict) else ()
    except (TypeError, AttributeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a span or an event as exporters write them ({type(error).__name__})") from None


def _spans_in(record: Record) -> Iterator[Span]:
    if _is_otlp(record):
        yield from _of_otlp(record)
    elif "context.span_id" in record:
        # A row of Phoenix's data frame.
        given = {key.removeprefix("attributes."): value for key, value in record.items() if value == value}
        given |= {"openinference.span.kind": record.get("span_kind")}
        context = {name: record.get(f"context.{name}") for name in ("trace_id", "span_id")}
        yield from _spans_in({"context": context, "attributes": given, "start_time": record.get("start_time")})
    elif _is_console_span(record):
        context = record["context"]
        attributes = _resource(record) | _flat(record.get("attributes") or {})
        if kind := record.get("span_kind"):
            attributes.setdefault("openinference.span.kind", kind)
        span = Span(_hex(context["trace_id"]), _hex(context["span_id"]), _time(record.get("start_time")), attributes)
        yield span
        for event in record.get("events") or ():
            yield span._replace(attributes=event.get("attributes") or {}, event=event.get("name") or "")
    elif _is_console_event(record):
        time, attributes = record.get("timestamp") or record.get("observed_timestamp"), record.get("attributes") or {}
        name = record.get("event_name") or attributes.get("event.name") or ""
        yield Span(_hex(record["trace_id"]), _hex(record["span_id"]), _time(time), attributes, name, record["body"])
    elif _is_request(record) and not _is_langfuse(record):
        yield _of_logged_call(record)
    elif page := _page(record):
        if isinstance(trace := record.get("trace"), dict):
            yield _of_langfuse(trace)
        yield from (span for one in page for span in _spans_in(one))
    elif _is_langfuse(record):
        yield _of_langfuse(record)
        # A list of traces has only the ids of their observations.
        observations = (one for one in record.get("observations") or () if isinstance(one, dict))
        yield from (_of_langfuse({"traceId": record["id"]} | one) for one in observations)


def _page(record: Record) -> list[Json]:
    """What Langfuse's API lists, a session's traces, or what its button for one trace downloads."""
    page = record.get("data") or record.get("traces") or ("id" not in record and record.get("observations"))
    return page if isinstance(page, list) else []


def _is_otlp(record: Record) -> bool:
    groups = next((record[key] for key in _OTLP if key in record), None)
    return isinstance(groups, list) and any(isinstance(group, dict) and "resource" in group for group in groups)


def _is_console_span(record: Record) -> bool:
    return isinstance(record.get("context"), dict) and "span_id" in record["context"] and "attributes" in record


def _is_console_event(record: Record) -> bool:
    return {"body", "trace_id", "span_id", "attributes"} <= record.keys()


def _is_langfuse(record: Record) -> bool:
    def has(*names: str) -> bool:
        return all(name in record or _snake(name) in record for name in names)

    is_trace = has("timestamp") and (has("observations") or has("sessionId", "input", "output"))
    return has("id") and (has("traceId", "startTime", "type") or is_trace)


def _of_langfuse(record: Record) -> Span:
    trace = _field(record, "traceId")
    ours = {
        LANGFUSE_INPUT: record.get("input"),
        LANGFUSE_OUTPUT: record.get("output"),
        LANGFUSE_TYPE: plain_name(str(record.get("type") or "trace")),
        LANGFUSE_MODEL: record.get("model") or _field(record, "providedModelName"),
        "session.id": _field(record, "sessionId"),
        "user.id": _field(record, "userId"),
    }
    start = _time(_field(record, "startTime") or record.get("timestamp"))
    return Span(str(trace or record["id"]), str(record["id"]), start, record | ours)


def _of_logged_call(record: Record) -> Span:
    request, response = bodies_of(record)
    has_failed = at(response, "error") or record.get("error")
    ours = {
        LANGFUSE_INPUT: request,
        LANGFUSE_OUTPUT: None if has_failed and not messages_in(response) else response,
        LANGFUSE_TYPE: "generation",
        LANGFUSE_MODEL: first(record, "agent", "model", "modelId") or at(request, "model"),
        "session.id": first(record, *_SESSIONS) or at(request, "conversation.id") or at(request, "conversation"),
        "user.id": first(record, "participant_id", "end_user", "user_id", "userId") or at(request, "user"),
    }
    start = _time(
        first(record, "startTime", "start_time", "timestamp", "created_at", "created") or at(response, "created")
    )
    span = digest([record.get("id"), start, request, response])[:16]
    return Span(str(record.get("trace_id") or span), span, start, record | ours)


def _of_otlp(record: Record) -> Iterator[Span]:
    for group in (group for key in _OTLP for group in record.get(key) or ()):
        resource = _attributes(group.get("resource") or {})
        for one in (one for scope in _field(group, "scopeSpans") or () for one in scope.get("spans") or ()):
            span = Span(*_ids(one), int(_field(one, "startTimeUnixNano") or 0) / 1e9, resource | _attributes(one))
            yield span
            for event in one.get("events") or ():
                yield span._replace(attributes=_attributes(event), event=event.get("name") or "")
        for one in (one for scope in _field(group, "scopeLogs") or () for one in _field(scope, "logRecords") or ()):
            time = int(_field(one, "timeUnixNano") or 0) or int(_field(one, "observedTimeUnixNano") or 0)
            attributes = _attributes(one)
            name = _field(one, "eventName") or attributes.get("event.name") or ""
            yield Span(*_ids(one), time / 1e9, attributes, name, _value(one.get("body")))


def _ids(one: Record) -> tuple[str, str]:
    return _hex(_field(one, "traceId")), _hex(_field(one, "spanId"))


def _attributes(holder: Record, key: str = "attributes") -> Record:
    return {pair["key"]: _value(pair.get("value")) for pair in holder.get(key) or ()}


def _value(typed: Json) -> Json:
    for kind, value in (typed or {}).items():
        if kind.startswith("array"):
            return list(map(_value, value.get("values") or ()))
        if kind.startswith("kvlist"):
            return _attributes(value, "values")
        return int(value) if kind.startswith("int") else value
    return None


def _flat(attributes: Record) -> Record:
    flat, left = {}, list(attributes.items())
    while left:
        key, value = left.pop()
        is_whole = key.endswith((".value", ".arguments", "invocation_parameters"))
        if isinstance(value, dict | list) and key.partition(".")[0] in _TREES and not is_whole:
            inner = value.items() if isinstance(value, dict) else enumerate(value)
            left += [(f"{key}.{name}", one) for name, one in inner]
        elif value is not None:
            flat[key] = value
    return dict(reversed(flat.items()))


def _resource(record: Record) -> Record:
    resource = record.get("resource")
    return resource.get("attributes") or {} if isinstance(resource, dict) else {}


def _field(record: Record, name: str) -> Json:
    """Python's clients spell it with underscores."""
    return record[name] if name in record else record.get(_snake(name))


@cache
def _snake(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def _hex(id_: Json) -> str:
    """Empty for an event that was logged outside any span."""
    text = str(id_ or "").removeprefix("0x")
    return text if text.strip("0") else ""


def _time(value: Json) -> float:
    if not value or isinstance(value, int | float):
        return float(value or 0)
    time = datetime.fromisoformat(value)
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
