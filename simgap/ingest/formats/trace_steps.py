"""The spans of an ingest's files, each with its events, as calls to a model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from simgap._util.files import limits
from simgap._util.files.json_records import Unreadable
from simgap._util.jsontext import Json, Record, digest, parse
from simgap.episode import Message
from simgap.episode.chat import to_message
from simgap.episode.providers.parts import with_system
from simgap.errors import bad_file
from simgap.ingest.formats.layout import Layout, at, decoded
from simgap.ingest.formats.messages import chat_messages
from simgap.ingest.formats.span_messages import Kind, NotMessages, kind_of, response_ids, said_in
from simgap.ingest.formats.spans import LANGFUSE_MODEL, LANGFUSE_TYPE, Span, spans_in
from simgap.ingest.formats.stitching import ModelCall

# The attributes that hold each field, in order of preference.
_USUAL = {
    "id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id"),
    "participant_id": ("user.id", "enduser.id", "langfuse.user.id"),
    "model": ("gen_ai.request.model", "llm.model_name", LANGFUSE_MODEL),
}
# Spans whose attributes an error shows.
_SHOWN = 100
# OpenInference's and Langfuse's.
_PLACEHOLDERS = (
    "__REDACTED__",
    "<truncated due to size exceeding limit>",
    "<fully masked due to failed mask function>",
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')


@dataclass(slots=True)
class Step:
    """One span, and what its events add."""

    trace: str
    span: str
    path: Path
    place: str
    start: float
    kind: Kind = "model"
    system: list[Message] = field(default_factory=list)
    sent: list[Message] = field(default_factory=list)
    answered: list[Message] = field(default_factory=list)
    ids: tuple[str | None, str | None] = None, None
    # Its messages come an event at a time.
    is_in_parts: bool = False
    # Why it cannot be read, and hashes of the texts in it, by which its conversation may still be known.
    fault: ValueError | None = None
    texts: frozenset[int] = frozenset()


class Steps:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.sides = layout, Layout(roles=layout.roles)
        self.steps: dict[tuple[str, str], Step] = {}
        # By span, and by trace under an empty span: an attribute is often on the outermost span alone.
        self.fields = defaultdict[tuple[str, str], Record](dict)
        self.files = defaultdict[str, set[Path]](set)
        self.aside = defaultdict[Path, list[tuple[str, Json]]](list)
        self.other_lines = Counter[Path]()
        self.first: list[Record] = []
        self.with_attachments: set[Message] = set()
        # Langfuse was not asked for the messages.
        self.lacks_io = False
        self._kinds: dict[tuple[str, str], Kind] = {}
        # By trace: Langfuse's record of what the customer sent, and was shown.
        self._as_seen: dict[str, Step] = {}
        # Every call repeats the history, which is held once.
        self._messages: dict[Message, Message] = {}
        self._events: set[int] = set()
        self._size = 0

    def add_file(self, path: Path, records: Iterator[tuple[str, Json]]) -> None:
        for place, record in records:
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
        self.lacks_io |= span.attributes.get(LANGFUSE_TYPE) == "generation" and span.attributes.keys() & {
            "id",
            "input",
        } == {"id"}
        if (kind := kind_of(span)) and kind != "model" and span.id:
            self._kinds[span.trace, span.id] = kind
        if self._kinds.get((span.trace, span.id)) == "other":
            return
        try:
            self._add_messages(path, place, span, found)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            step = self._step(path, place, span if span.id else span._replace(id=place))
            known = isinstance(error, ValueError)
            cause = re.sub(r" Say where that is with --field.*", "", str(error)[:300])
            fault = (NotMessages if isinstance(error, NotMessages) else ValueError)(cause)
            step.fault = step.fault or (fault if known else ValueError("its messages have an unknown shape"))
            step.texts |= {hash(text.strip()) for text in _texts([span.attributes, span.body])}
            self._size += 64 * len(step.texts)

    def _step(self, path: Path, place: str, span: Span) -> Step:
        key = span.trace, span.id
        return self.steps.get(key) or self.steps.setdefault(key, Step(*key, path, place, span.start))

    def _add_messages(self, path: Path, place: str, span: Span, fields: Record) -> None:
        if not (said := said_in(span)):
            return
        system, sent, answered = map(self._read, (with_system(said.system, []), said.sent, said.answered))
        if said.is_part and not span.id:
            raise ValueError("was logged outside any span, so its call is not known. Set up a tracer too.")
        if not span.id:
            span = span._replace(
                trace=(made := digest([span.start, with_system(decoded(said.system), said.sent)])), id=made
            )
            self.fields[made, made], self.files[made] = fields, {path}
        step = self._step(path, place, span)
        # A graph's output is its whole history.
        answered = answered[max((at + 1 for at, one in enumerate(answered) if one.role == "user"), default=0) :]
        if span.attributes.get(LANGFUSE_TYPE) == "trace":
            self._as_seen[span.trace] = step
        if not said.is_part:
            step.system, step.answered = system or step.system, answered or step.answered
            if sent:
                step.sent, step.is_in_parts, step.ids = sent, False, response_ids(span)
        elif (step.is_in_parts or not step.sent) and self._is_new(span, path, step, sent + answered):
            step.sent += sent
            step.answered += answered
            step.is_in_parts = True

    def _is_new(self, span: Span, path: Path, step: Step, messages: list[Message]) -> bool:
        """Two exports may overlap. Within one file a message may well come twice, as a second "yes" does."""
        event = hash((span.trace, span.id, span.start, *messages))
        is_repeated = event in self._events and path != step.path
        self._events.add(event)
        return not is_repeated and not step.answered

    def _fields_of(self, attributes: Record) -> Record:
        usual = _USUAL.items()
        found = {
            name: attributes[key] for name, keys in usual for key in keys[::-1] if attributes.get(key) not in (None, "")
        }
        found |= {name: path and at(attributes, path) for name, path in self.layout.fields}
        return {name: value for name, value in found.items() if value not in (None, "")}

    def _read(self, given: list[Json]) -> list[Message]:
        made = []
        for chat in chat_messages(given, self.sides, in_replies=True) if given else ():
            if chat.content in _PLACEHOLDERS:
                raise ValueError(f"it has {chat.content} in place of its messages, which were not recorded")
            if chat.content or chat.tool_calls or chat.attachments or chat.role == "tool":
                made.append(message := self._held(to_message(chat)))
                if chat.attachments:
                    self.with_attachments.add(message)
        return made

    def _held(self, message: Message) -> Message:
        held = self._messages.setdefault(message, message)
        self._size += limits.BYTES_A_MESSAGE + len(message.content) if held is message else 16
        return held

    def known(self, trace: str, span: str) -> Record:
        return self.fields.get((trace, ""), {}) | self.fields.get((trace, span), {})

    def session_of(self, step: Step) -> str | None:
        return str(known["id"]) if "id" in (known := self.known(step.trace, step.span)) else None

    def in_use(self) -> list[Step]:
        """The model's calls; or, in a trace that has none with messages, the steps around them."""
        for key, step in self.steps.items():
            step.kind = self._kinds.get(key, "model")
            if step.answered and not (step.sent or step.fault):
                step.fault = ValueError("has an output and no input, so the customer's turn is missing")
        steps = [step for step in self.steps.values() if step.sent or step.fault]
        models = {step.trace for step in steps if step.kind == "model" and not isinstance(step.fault, NotMessages)}
        return [step for step in steps if step.kind == "model" or (step.kind == "around" and step.trace not in models)]

    def calls_of(self, steps: list[Step]) -> list[ModelCall]:
        traces = defaultdict[str, list[ModelCall]](list)
        for call in filter(None, map(self._call_of, steps)):
            traces[call.trace].append(call)
        return [call for trace, calls in traces.items() for call in _as_seen(calls, self._as_seen.get(trace))]

    def _call_of(self, step: Step) -> ModelCall | None:
        if step.fault or not (history := tuple(message for message in step.sent if message.role != "system")):
            return None
        known = self.known(step.trace, step.span)
        session, person = (str(known[name]) if name in known else None for name in ("id", "participant_id"))
        system = tuple(dict.fromkeys(step.system + [message for message in step.sent if message.role == "system"]))
        reply = tuple(message for message in step.answered if message.role != "system")
        return ModelCall(step.trace, step.span, step.start, session, person, system, history, reply, *step.ids)


def _as_seen(calls: list[ModelCall], seen: Step | None) -> list[ModelCall]:
    """A trace's own input and output show which call answered the customer. Those after it are work on the side."""
    if not seen or not seen.answered or not (shown := seen.answered[-1].content.strip()):
        return calls
    calls = sorted(calls, key=lambda call: call.start)
    answers = [at for at, call in enumerate(calls) if call.reply and call.reply[-1].content.strip() == shown]
    if not answers and calls[-1].reply:
        return calls
    # A reply that was streamed may be recorded only there.
    answer = calls[at := answers[-1] if answers else -1]
    typed = tuple(one for one in seen.sent if one.role == "user")[-1:]
    shown_call = answer._replace(reply=answer.reply or tuple(seen.answered[-1:]), typed=typed, is_shown=True)
    return [*calls[:at], shown_call]


def _texts(value: Json) -> Iterator[str]:
    """With those inside JSON text, which may be cut off."""
    left = [value]
    while left:
        if isinstance(one := left.pop(), dict | list):
            left += one.values() if isinstance(one, dict) else one
        elif isinstance(one, str):
            yield one
            for quoted in _QUOTED.findall(one) if one.lstrip()[:1] in ("[", "{", '"') else ():
                with suppress(ValueError):
                    left.append(parse(quoted))
