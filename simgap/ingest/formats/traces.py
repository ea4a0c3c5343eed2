"""OpenTelemetry GenAI, OpenInference and Langfuse traces. All of an ingest's files are read together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from simgap._util.files import limits
from simgap._util.files.json_records import Unreadable, json_records
from simgap._util.files.rows import table_rows
from simgap._util.files.text import starts_like_json
from simgap._util.jsontext import Json, Record, digest
from simgap.episode import Message
from simgap.episode.chat import ChatMessage, as_chat, to_message
from simgap.episode.origins import SourceFile
from simgap.errors import InputError, bad_file
from simgap.ingest.formats import chat_logs
from simgap.ingest.formats.layout import OF_CONVERSATION, Layout, at, wrong_path
from simgap.ingest.formats.messages import as_openai
from simgap.ingest.formats.recorded import Format, Note, Recorded, Together
from simgap.ingest.formats.span_messages import said_in
from simgap.ingest.formats.spans import LANGFUSE_MODEL, Span, holds_spans, spans_in
from simgap.ingest.formats.stitching import Conversation, ModelCall, conversations

# The attributes that hold each field, in order of preference.
_USUAL = {
    "id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    "participant_id": ("user.id", "enduser.id", "langfuse.user.id"),
}
_MODEL = ("gen_ai.request.model", "llm.model_name", LANGFUSE_MODEL)
_NO_CONTENT = (
    "holds no model call with its messages. OpenTelemetry records those only with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set, and may write them to its logs: give both files."
)
# Spans whose attributes an error shows.
_SHOWN = 100


@dataclass
class _Step:
    """One span, and what its events add."""

    path: Path
    place: str
    start: float
    is_of_model: bool
    sent: list[Message] = field(default_factory=list)
    answered: list[Message] = field(default_factory=list)
    # Its messages come an event at a time.
    is_in_parts: bool = False


class _Traces:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.sides = layout, Layout(roles=layout.roles)
        self.steps: dict[tuple[str, str], _Step] = {}
        # By span, and by trace under an empty span: an attribute is often on the outermost span alone.
        self.fields = defaultdict[tuple[str, str], Record](dict)
        self.files = defaultdict[str, set[Path]](set)
        self.aside = defaultdict[Path, list[tuple[str, Json]]](list)
        self.other_lines = Counter[Path]()
        self.first: list[Record] = []
        # Every call repeats the history, which is held once.
        self._messages: dict[Message, Message] = {}
        self._events: set[int] = set()
        self._size = 0

    def add_file(self, path: Path) -> None:
        for place, record in _rows(path) if _is_table(path) else json_records(path):
            if isinstance(record, Unreadable):
                # A console exporter shares its stream with all else that the program prints.
                if re.match(rf"not JSON at {place}, column \d\d?: (Expecting value|Extra data)", record.cause):
                    self.other_lines[path] += 1
                else:
                    self.aside[path].append((place, record))
                continue
            try:
                for span in spans_in(record):
                    self._add(path, place, span)
            except ValueError as error:
                self.aside[path].append((place, Unreadable(str(error)[:300])))
            if self._size > limits.HELD_BYTES:
                raise bad_file(path, place, f"{limits.TOO_MUCH_TO_HOLD} Ingest fewer traces at a time.")

    def _add(self, path: Path, place: str, span: Span) -> None:
        self.first += [span.attributes] if len(self.first) < _SHOWN else []
        self.files[span.trace].add(path)
        self._size += limits.BYTES_A_MESSAGE
        if found := self._fields_of(span.attributes):
            for key in (span.trace, span.id), (span.trace, ""):
                self.fields[key] = found | self.fields[key]
        try:
            if not (said := said_in(span)):
                return
            sent, answered = self._read(said.sent), self._read(said.answered)
            is_part = bool(span.event and "gen_ai.input.messages" not in span.attributes)
            if is_part and not span.id:
                raise ValueError("was logged outside any span, so its call is not known. Set up a tracer too.")
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error)[:300] if isinstance(error, ValueError) else "its messages have an unknown shape"
            self.aside[path].append((place, Unreadable(f"span {span.id}: {cause}")))
            return
        if not span.id:
            span = span._replace(trace=(made := digest([span.start, said.sent])), id=made)
            self.fields[made, made], self.files[made] = found, {path}
        step = self.steps.setdefault((span.trace, span.id), _Step(path, place, span.start, said.is_of_model))
        if not is_part:
            step.sent, step.answered, step.is_in_parts = sent, answered or step.answered, False
        elif (step.is_in_parts or not step.sent) and self._is_new(span, path, step, sent + answered):
            step.sent += sent
            step.answered += answered
            step.is_in_parts = True

    def _is_new(self, span: Span, path: Path, step: _Step, messages: list[Message]) -> bool:
        """Two exports may overlap. Within one file a message may well come twice, as a second "yes" does."""
        event = hash((span.trace, span.id, span.start, *messages))
        is_repeated = event in self._events and path != step.path
        self._events.add(event)
        return not is_repeated and not step.answered

    def _fields_of(self, attributes: Record) -> Record:
        found = {name: _first(attributes, keys) for name, keys in (*_USUAL.items(), ("model", _MODEL))}
        found |= {name: path and at(attributes, path) for name, path in self.layout.fields}
        return {name: value for name, value in found.items() if value not in (None, "")}

    def _read(self, given: list[Json]) -> list[Message]:
        made = map(to_message, msgspec.convert(as_openai(given, self.sides), list[ChatMessage]))
        return [self._held(message) for message in made if message.content or message.calls or message.role == "tool"]

    def _held(self, message: Message) -> Message:
        held = self._messages.setdefault(message, message)
        self._size += limits.BYTES_A_MESSAGE + len(message.content) if held is message else 16
        return held

    def known(self, trace: str, span: str) -> Record:
        return self.fields.get((trace, ""), {}) | self.fields.get((trace, span), {})

    def calls(self) -> Iterator[ModelCall]:
        with_models = {trace for (trace, _), step in self.steps.items() if step.is_of_model}
        for (trace, span), step in self.steps.items():
            history = tuple(message for message in step.sent if message.role != "system")
            if history and (step.is_of_model or trace not in with_models):
                known = self.known(trace, span)
                session, person = (str(known[name]) if name in known else None for name in _USUAL)
                system = tuple(message for message in step.sent if message.role == "system")
                yield ModelCall(trace, span, step.start, session, person, system, history, _one_reply(step.answered))

    def record_of(self, conversation: Conversation) -> Json:
        record: Record = {}
        for call in conversation.calls:
            known = self.known(call.trace, call.span)
            if len({str(one["participant_id"]) for one in (record, known) if "participant_id" in one}) > 1:
                return Unreadable("its session has two users. Say what tells conversations apart with --field id=PATH.")
            # The goal is the first that is given, and a reward the last.
            record = known | record | {name: known[name] for name in ("reward",) if name in known}
        first = conversation.calls[0]
        record = {"agent": record.pop("model", None)} | record
        return record | {"messages": list(map(as_chat, conversation.messages)), "first_call": [first.trace, first.span]}


def _first(attributes: Record, keys: Sequence[str]) -> Json:
    return next((attributes[key] for key in keys if attributes.get(key) not in (None, "")), None)


def _one_reply(answered: list[Message]) -> tuple[Message, ...]:
    """The Responses API lists text and each call apart. Calls that were made together must stay one message."""
    if not any(message.calls for message in answered[:-1]) or {message.role for message in answered} != {"assistant"}:
        return tuple(answered)
    text = "\n".join(message.content for message in answered if message.content)
    return (Message("assistant", text, tuple(call for message in answered for call in message.calls)),)


def _rows(path: Path) -> Iterator[tuple[str, Json]]:
    return table_rows(path, lambda titles: holds_spans(dict.fromkeys(titles)))


def _is_table(path: Path) -> bool:
    return not starts_like_json(path) and next(_rows(path), None) is not None


def _together(layout: Layout, paths: Sequence[Path]) -> Together:
    traces, found, failed = _Traces(layout), defaultdict[Path, list[tuple[str, Json]]](list), dict[Path, InputError]()
    for path in paths:
        try:
            traces.add_file(path)
        except InputError as error:
            failed[path] = error
    calls = list(traces.calls())
    cause = None if calls else _NO_CONTENT
    for name, where in layout.fields:
        if name not in OF_CONVERSATION:
            cause = f"--field {name} does not apply to traces, whose messages are found without it"
        elif where and not any(name in known for known in traces.fields.values()):
            cause = wrong_path(name, where, traces.first, "span")
    left_out = Counter(traces.steps[call.trace, call.span].path for call in calls)
    for conversation in () if cause else conversations(calls):
        steps = [traces.steps[call.trace, call.span] for call in conversation.calls]
        left_out.subtract(step.path for step in steps)
        places = {path: "with other files" for call in conversation.calls for path in traces.files[call.trace]}
        places |= {step.path: step.place for step in reversed(steps)}
        for path, place in places.items():
            found[path].append((f"{place}, span {conversation.calls[0].span}", conversation))

    def records(path: Path) -> Iterator[tuple[str, Json]]:
        if path in failed:
            raise failed[path]
        if cause and not (cause is _NO_CONTENT and traces.aside[path]):
            raise bad_file(path, None, cause)
        yield from ((place, traces.record_of(conversation)) for place, conversation in found[path])
        yield from traces.aside[path]
        if left_out[path]:
            yield "", Note("Left out {:,} model calls that were retries or no part of a conversation.", left_out[path])
        if traces.other_lines[path]:
            yield "", Note("Passed over {:,} stretches of other text between the spans.", traces.other_lines[path])
        if not found[path]:
            yield "", Note("{:,} files of traces added nothing to any conversation.", 1)

    return records


def _read(record: Record, source: SourceFile) -> Recorded:
    episode, names, *_ = chat_logs.read(record, source)
    # By its first call, so that a later export in which it has gone on completes it.
    return Recorded(replace(episode, episode_id=digest(["trace", record["first_call"]])), names)


def json_format(layout: Layout) -> Format:
    together = partial(_together, layout)
    return Format(
        "traces",
        holds_spans,
        _read,
        lambda path: together([path])(path),
        self_contained=False,
        may_be_ungraded=True,
        takes_fields=True,
        read_whole=True,
        together=together,
    )


def table_format(layout: Layout) -> Format:
    """Langfuse also exports CSV."""
    return json_format(layout)._replace(opens=_is_table)
