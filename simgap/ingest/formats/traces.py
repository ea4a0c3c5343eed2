"""OpenTelemetry GenAI, OpenInference and Langfuse traces. All of an ingest's files are read together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from simgap._util.files.json_records import Unreadable, json_records
from simgap._util.files.rows import table_rows
from simgap._util.files.text import starts_like_json
from simgap._util.jsontext import Json, Record, digest
from simgap.episode.chat import as_chat
from simgap.episode.origins import SourceFile
from simgap.errors import InputError, bad_file
from simgap.ingest.formats import chat_logs
from simgap.ingest.formats.hints import hints
from simgap.ingest.formats.layout import Layout, is_of_conversation, wrong_path
from simgap.ingest.formats.own_logs import as_reward
from simgap.ingest.formats.recorded import Format, Note, Recorded, Together
from simgap.ingest.formats.span_messages import NotMessages
from simgap.ingest.formats.spans import holds_spans, is_logged_call
from simgap.ingest.formats.stitching import Conversation, ModelCall, conversations
from simgap.ingest.formats.trace_steps import Step, Steps

_NO_CONTENT = (
    "holds no model call with its messages. OpenTelemetry records those only with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set, and may write them to its logs: give both files."
)
_NO_IO = "holds no observation's input or output. Ask Langfuse for `io` in `fields`, as in fields=core,basic,io,model"
_NO_REPLY = "holds what the model was sent, and none of its replies. Record and export its output too."


class _Faults:
    """The calls that could not be read, and the conversations that have a gap for it."""

    def __init__(self, steps: Steps, in_use: list[Step]) -> None:
        answered_at: dict[str, float] = {}
        for step in in_use:
            if step.answered and not step.fault:
                latest = step.start if step.kind == "model" else float("inf")
                answered_at[step.trace] = max(latest, answered_at.get(step.trace, latest))
        faulty = [step for step in in_use if step.fault]
        # What has no messages, and came before its trace's answer, was work on the side.
        self.steps = [
            step
            for step in faulty
            if not (isinstance(step.fault, NotMessages) and step.start <= answered_at.get(step.trace, -1))
        ]
        self.left_out = Counter(step.path for step in faulty) - Counter(step.path for step in self.steps)
        self._near = defaultdict[Hashable, list[Step]](list)
        for step in self.steps:
            session = steps.session_of(step)
            step.texts |= {hash(message.content.strip()) for message in step.sent}
            for key in (step.trace, ("session", session)) if session else (step.trace, *step.texts):
                self._near[key].append(step)

    def of(self, conversation: Conversation) -> list[Step]:
        if not self.steps:
            return []
        calls = conversation.calls
        near = [
            step
            for key in (*(call.trace for call in calls), ("session", calls[0].session))
            for step in self._near.get(key, ())
        ]
        if not calls[0].session:
            opening = [hash(one.content.strip()) for one in (*calls[0].history[-1:], *calls[0].reply) if one.content]
            near += (
                [step for step in self._near.get(opening[0], ()) if step.texts.issuperset(opening)] if opening else []
            )
        return near


def _has_history(conversation: Conversation, since: float) -> bool:
    """A later call was sent the whole conversation, so what an earlier one said is known all the same."""
    opening = conversation.calls[0].history[0]
    return opening.role == "user" and any(
        call.start > since and call.history[0] == opening and len(call.history) > 2 for call in conversation.calls
    )


def _record_of(steps: Steps, conversation: Conversation) -> Json:
    record: Record = {}
    for call in conversation.calls:
        known = steps.known(call.trace, call.span)
        if len({str(one["participant_id"]) for one in (record, known) if "participant_id" in one}) > 1:
            return Unreadable("its session has two users. Say what tells conversations apart with --field id=PATH.")
        # The goal is the first that is given, and a reward or an outcome the last.
        record = known | record | {name: known[name] for name in known if name.startswith(("reward", "outcome:"))}
    first = conversation.calls[0]
    if first.history[0].role == "tool" or first.previous_id:
        return Unreadable("it continues a call that is in none of these files. Ingest them with the earlier ones.")
    marked = steps.with_attachments
    messages = [
        as_chat(one) | ({"attachments": True} if marked and one in marked else {}) for one in conversation.messages
    ]
    usual = {"conversation_id": record.get("id", first.trace), "started_at": first.start and f"{first.start:f}"}
    return (
        {"agent": record.pop("model", None)}
        | usual
        | record
        | {"messages": messages, "first_call": [first.trace, first.span]}
    )


def _rows(path: Path) -> Iterator[tuple[str, Json]]:
    return table_rows(path, lambda titles: holds_spans(dict.fromkeys(titles)))


def _is_table(path: Path) -> bool:
    return not starts_like_json(path) and next(_rows(path), None) is not None


def _why_unusable(steps: Steps, layout: Layout, calls: list[ModelCall], faults: _Faults) -> str | None:
    for name, where in layout.fields:
        if not is_of_conversation(name):
            return f"--field {name} does not apply to traces, whose messages are found without it"
        if where and not any(name in known for known in steps.fields.values()):
            return wrong_path(name, where, steps.first, "span")
    if faults.steps or any(call.reply for call in calls):
        return None
    return _NO_REPLY if calls else None if any(steps.aside.values()) else _NO_IO if steps.lacks_io else _NO_CONTENT


def _together(layout: Layout, paths: Sequence[Path]) -> Together:
    steps, failed = Steps(layout), dict[Path, InputError]()
    for path in paths:
        try:
            steps.add_file(path, _rows(path) if _is_table(path) else json_records(path))
        except InputError as error:
            failed[path] = error
    in_use = steps.in_use()
    calls, faults = steps.calls_of(in_use), _Faults(steps, in_use)
    cause = _why_unusable(steps, layout, calls, faults)
    left_out = faults.left_out + Counter(step.path for step in in_use if not step.fault)
    found, gaps, mended = defaultdict[Path, list[tuple[str, Conversation]]](list), set[int](), set[int]()
    for conversation in () if cause else conversations(calls):
        its_steps = [steps.steps[call.trace, call.span] for call in conversation.calls]
        left_out.subtract(step.path for step in its_steps)
        if (faulty := faults.of(conversation)) and not all(_has_history(conversation, step.start) for step in faulty):
            gaps.update(map(id, faulty))
            continue
        mended.update(map(id, faulty))
        places = {path: "with other files" for call in conversation.calls for path in steps.files[call.trace]}
        places |= {step.path: step.place for step in reversed(its_steps)}
        for path, place in places.items():
            found[path].append((f"{place}, span {conversation.calls[0].span}", conversation))
    for step in faults.steps:
        if id(step) in mended and id(step) not in gaps:
            left_out[step.path] += 1
        else:
            whole = " Its whole conversation is set aside." if id(step) in gaps else ""
            why = f"span {step.span}: {str(step.fault).removesuffix('.')}.{whole}"
            steps.aside[step.path].append((step.place, Unreadable(why)))

    def records(path: Path) -> Iterator[tuple[str, Json]]:
        if path in failed:
            raise failed[path]
        if cause:
            raise bad_file(path, None, cause)
        yield from ((place, _record_of(steps, conversation)) for place, conversation in found[path])
        yield from steps.aside[path]
        if left_out[path]:
            yield "", Note("Left out {:,} model calls that were retries or no part of a conversation.", left_out[path])
        if steps.other_lines[path]:
            yield "", Note("Passed over {:,} stretches of other text between the spans.", steps.other_lines[path])
        own = ({key: value for key, value in span.items() if "metadata" in key} for span in steps.first)
        yield from (("", hint) for hint in hints(own, set(layout.paths.values()), {"time", "participant_id"}))
        if not found[path]:
            yield "", Note("{:,} files of traces added nothing to any conversation.", 1)

    return records


def _read(record: Record, source: SourceFile) -> Recorded:
    found = chat_logs.read(
        record | {"reward": as_reward(record.get("reward"), "its attribute")}, source, is_verbatim=True
    )
    # By its first call, so that a later export in which it has gone on completes it.
    episode = replace(found.episode, episode_id=digest(["trace", record["first_call"]]))
    return Recorded(episode, found.names, notes=found.notes)


def json_format(layout: Layout) -> Format:
    together = partial(_together, layout)
    return Format(
        "traces",
        # With a path to the messages, each of a proxy's records is taken for a chat, as was asked.
        lambda record: holds_spans(record) and not ("messages" in layout.paths and is_logged_call(record)),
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
