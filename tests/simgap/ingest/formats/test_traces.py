"""Traces that the real libraries wrote (see tests/traces), and shapes of history that programs send."""

import csv
import gzip
import json
import re

import pytest

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from simgap.warehouse.withdraw import forget
from tests.support import ROOT, said, stored, write_logs
from tests.traces.conversations import HOURS, LAMP, PLAYED, SHADE, SYSTEM

TRACES = ROOT / "tests" / "traces"
SAMPLES = sorted(path.name for path in TRACES.glob("*.gz") if not path.name.startswith("inspect"))


def ingest(workspace, *paths, **options):
    return ingest_files(workspace, paths, Names("shop", human=True), None, Options(**options))


def script(episode):
    """As `conversations.py` writes one."""
    turns = []
    for message in episode.messages:
        if message.role == "tool":
            turns[-1] += (message.content,)
        elif message.role != "system":
            turns += [(call.name, call.parsed_arguments()) for call in message.calls] or [message.content]
    return tuple(turns)


def scripts(workspace):
    return sorted(map(script, stored(workspace)), key=str)


def lines_of(name):
    return gzip.decompress((TRACES / name).read_bytes()).decode().splitlines(keepends=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_conversation_comes_out_once_with_each_turn_once(workspace, name):
    ingested = ingest(workspace, TRACES / name)
    assert ingested.set_aside() == []
    found = sorted(((script(one), one.participant_id) for one in stored(workspace)), key=str)
    assert found == sorted(((turns, person) for turns, _, person in PLAYED), key=str)
    assert {(one.messages[0].content, one.task_id, one.status) for one in stored(workspace)} == {
        (SYSTEM, "", "finished")
    }
    # The guardrail, and the call that failed.
    assert ingested.notes()[0].startswith("Left out 2 model calls")


def test_spans_and_their_log_events_may_be_in_separate_files_that_overlap(workspace, tmp_path):
    lines = lines_of("otel-events.otlp.jsonl.gz")
    logs = [line for line in lines if "resourceLogs" in line]
    (folder := tmp_path / "export").mkdir()
    for name, part in {"a": logs[:40], "b": logs[25:], "spans": [one for one in lines if one not in logs]}.items():
        (folder / name).write_text("".join(part))
    with pytest.raises(InputError, match="holds no model call with its messages"):
        ingest(workspace, folder / "spans")
    assert ingest(workspace, folder).episodes == {"new": 3}
    assert scripts(workspace) == sorted([HOURS, LAMP, SHADE], key=str)
    assert len(forget(workspace, "ana").files) == 3


def test_a_later_export_completes_a_conversation_and_an_earlier_one_takes_nothing_away(workspace, tmp_path):
    (early := tmp_path / "early.jsonl").write_text("".join(lines_of("langfuse.observations.jsonl.gz")[-12:]))
    for path in (early, TRACES / "langfuse.observations.jsonl.gz", early):
        ingest(workspace, path)
    assert scripts(workspace) == sorted([HOURS, LAMP, SHADE], key=str)


def test_a_console_may_hold_what_else_the_program_printed(workspace, tmp_path):
    text = "".join(lines_of("otel-spans.console.txt.gz")).replace("}\n{", "}\nINFO: 200 OK\n{")
    (path := tmp_path / "out.txt").write_text(f"Starting up\n{text}")
    assert ingest(workspace, path).set_aside() == []
    assert len(stored(workspace)) == 3


def test_langfuse_observations_are_read_from_csv(workspace, tmp_path):
    rows = list(map(json.loads, lines_of("langfuse.observations.jsonl.gz")))
    with (path := tmp_path / "export.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    ingest(workspace, path)
    assert scripts(workspace) == sorted([HOURS, LAMP, SHADE], key=str)


def test_a_field_is_an_attribute_of_any_span_in_the_trace(workspace):
    path = TRACES / "openinference.otlp.jsonl.gz"
    with pytest.raises(InputError, match=r"no span has that\. At the top the keys are: .*llm\.input_messages"):
        ingest(workspace, path, fields=("goal=app.goal",))
    ingest(workspace, path, fields=("goal=session.id",))
    assert {one.goal for one in stored(workspace)} == {"s-lamp", "s-shade", None}


def test_an_empty_path_leaves_an_attribute_unread(workspace):
    ingest(workspace, TRACES / "openinference.otlp.jsonl.gz", fields=("participant_id=",))
    assert [one.participant_id for one in stored(workspace)] == [None] * 3


def test_traces_are_not_read_as_a_chat_a_call(workspace):
    with pytest.raises(InputError, match="--field messages does not apply to traces"):
        ingest(workspace, TRACES / "langfuse.page.json.gz", fields=("messages=input",))


def generations(calls, session):
    """Each is the turns that the model was sent and its reply, in a trace of its own unless a third item names one."""
    return [
        {"id": f"o{at}", "traceId": str(more or at), "type": "GENERATION", "startTime": at + 1, "sessionId": session}
        | {"model": "bot", "input": said(*sent) if isinstance(sent, tuple) else sent, "output": reply}
        for at, (sent, reply, *more) in enumerate(calls)
    ]


CALL = ("find", {"n": 1}, "found")
CALLING = said(CALL)[0]
HISTORIES = {
    "old calls are dropped": (
        [(("a",), CALLING), (("a", CALL), "A"), (("a", "A", "b"), "B")],
        ("a", CALL, "A", "b", "B"),
    ),
    "a reply is edited before it is shown": ([(("a",), "raw"), (("a", "A", "b"), "B")], ("a", "A", "b", "B")),
    "a reply is made again": (
        [(("a",), "A"), (("a", "A", "b"), "no"), (("a", "A", "b"), "B"), (("a", "A", "b", "B", "c"), "C")],
        ("a", "A", "b", "B", "c", "C"),
    ),
    "a window slides over equal turns": (
        [(("a",), "A"), *[([{"role": "assistant", "content": "A"}, *said("yes")], reply) for reply in "AAB"]],
        ("a", "A", "yes", "A", "yes", "A", "yes", "B"),
    ),
    "documents are added to the last turn": (
        [(("DOCS a",), "A"), (("a", "A", "DOCS b"), "B"), (("a", "A", "b", "B", "DOCS c"), "C")],
        ("a", "A", "b", "B", "DOCS c", "C"),
    ),
    "the start was not recorded": ([(("a", "A", "b"), "B"), (("a", "A", "b", "B", "c"), "C")], tuple("aAbBcC")),
    "the first call fails": ([(("a",), None, "t"), (("a",), "A", "t"), (("a", "A", "b"), "B")], tuple("aAbB")),
}


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize("shape", HISTORIES)
def test_however_the_history_is_sent_each_turn_comes_once(workspace, tmp_path, shape, session):
    calls, expected = HISTORIES[shape]
    ingest(workspace, write_logs(tmp_path / "log", generations(calls, session)))
    assert scripts(workspace) == [expected]


def test_calls_without_history_are_joined_by_their_session_and_by_nothing_else(workspace, tmp_path):
    calls = [("yes", "A"), ("yes", "B"), ("c", "C")]
    ingest(workspace, write_logs(tmp_path / "log", generations(calls, "s")))
    assert scripts(workspace) == [("yes", "A", "yes", "B", "c", "C")]


def test_customers_who_begin_alike_stay_apart(workspace, tmp_path):
    calls = [*[(("hi",), "A")] * 3, (("hi", "A", "b"), "B"), (("hi", "A", "b"), "C")]
    ingest(workspace, write_logs(tmp_path / "log", generations(calls, None)))
    assert scripts(workspace) == [("hi", "A"), ("hi", "A", "b", "B"), ("hi", "A", "b", "C")]


ANTHROPIC = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {"n": 1}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "found"}]},
]
RESPONSES = [
    {"type": "function_call", "call_id": "c", "name": "find", "arguments": '{"n": 1}'},
    {"type": "function_call_output", "call_id": "c", "output": "found"},
]
LANGCHAIN = [
    {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "find", "args": {"n": 1}}]},
    {"type": "tool", "content": "found", "tool_call_id": "c"},
]


@pytest.mark.parametrize("exchange", [ANTHROPIC, RESPONSES, LANGCHAIN])
def test_other_providers_calls_are_read(workspace, tmp_path, exchange):
    ingest(workspace, write_logs(tmp_path / "log", generations([({"messages": said("a") + exchange}, "A")], "s")))
    assert scripts(workspace) == [("a", CALL, "A")]


CUT_OFF = '[{"role": "user", "content": "a"}, {"role": "assistant", "content": "A"}, {"ro'
ODD = [*said("a", "A"), {"role": "user", "content": [{"type": "hologram"}]}]


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize(("later", "cause"), [(CUT_OFF, "not a JSON list"), (json.dumps(ODD), "`hologram`")])
def test_a_span_that_cannot_be_read_takes_its_whole_conversation_and_no_other(
    workspace, tmp_path, session, later, cause
):
    *broken, other = generations([(("a",), "A"), (later, "B"), (("c",), "C")], session)
    (aside,) = ingest(workspace, write_logs(tmp_path / "log", [*broken, other | {"sessionId": None}])).set_aside()
    assert re.search(f"line 2: span o1: .*{cause}.* Its whole conversation is set aside", aside)
    assert scripts(workspace) == [("c", "C")]


def test_a_span_that_cannot_be_read_costs_nothing_where_a_later_one_has_the_history(workspace, tmp_path):
    calls = [(("a",), "A"), (CUT_OFF, "B"), (("a", "A", "b", "B", "c"), "C")]
    assert ingest(workspace, write_logs(tmp_path / "log", generations(calls, "s"))).set_aside() == []
    assert scripts(workspace) == [("a", "A", "b", "B", "c", "C")]


@pytest.mark.parametrize("name", sorted(path.name for path in (TRACES / "by_frameworks").iterdir()))
def test_what_each_framework_wrote_is_read_as_the_conversation_that_it_had(workspace, name):
    ingested = ingest_files(workspace, [TRACES / "by_frameworks" / name], Names("shop", "bot", human=True))
    assert ingested.set_aside() == []
    assert scripts(workspace) == [LAMP]


def test_calls_that_name_the_response_before_are_one_conversation_with_no_session(workspace, tmp_path):
    lines = [line.replace("session.id", "other") for line in lines_of("by_frameworks/agents-chained.otlp.jsonl.gz")]
    (path := tmp_path / "log").write_text("".join(lines))
    ingest(workspace, path)
    assert scripts(workspace) == [LAMP]


@pytest.mark.parametrize("wrap", [lambda body: body, lambda body: {"request": body}], ids=["beside", "under request"])
def test_a_proxys_log_of_calls_is_one_conversation(workspace, tmp_path, wrap):
    calls = [
        wrap({"model": "bot", "messages": said(*HOURS[:at])})
        | {"id": at, "response": {"choices": [{"message": {"role": "assistant", "content": HOURS[at]}}]}}
        for at in (1, 3)
    ]
    ingest(workspace, write_logs(tmp_path / "log", calls))
    assert scripts(workspace) == [HOURS]


@pytest.mark.parametrize(
    ("sent", "reply", "cause"),
    [
        ("<|im_start|>system\nBe brief.<|im_end|>", "A", "chat template"),
        ('{"question": "a", "documents": []}', "A", "Its keys are: question, documents"),
        ('[{"role": "tool", "tool_call_id": "k", "content": "packed"}]', "A", "continues a call that is in none"),
        (("a",), None, "none of its replies"),
        (('[{"text": "Where is my la',), "A", "may be cut off"),
        ("", "A", "an output and no input"),
    ],
)
def test_a_call_that_does_not_show_both_sides_words_is_refused(workspace, tmp_path, sent, reply, cause):
    with pytest.raises(InputError, match=cause):
        ingest(workspace, write_logs(tmp_path / "log", generations([(sent, reply)], "s")))


def trace_of(typed, shown, *calls):
    """As Langfuse gives one trace. Each call is its system prompt, what else it was sent, and its reply."""
    observations = [
        {"id": f"o{at}", "type": "GENERATION", "startTime": at, "model": "bot", "output": reply}
        | {"input": [{"role": "system", "content": prompt}, *said(*sent)]}
        for at, (prompt, sent, reply) in enumerate(calls, 1)
    ]
    return {"id": "t", "timestamp": 0, "input": typed, "output": shown, "observations": observations}


ANSWER = ("Answer.", ["Where is my lamp?"], "It ships.")


@pytest.mark.parametrize(
    "calls",
    [
        [ANSWER, ("Is it safe?", ["It ships."], "yes")],
        [
            ("Route it.", ["Where is my lamp?"], "tracking"),
            ("Answer.", ["Notes: none. Where is my lamp?"], "It ships."),
        ],
        [ANSWER, ("Answer.", ["Where is my lamp?", "It ships.", "Suggest a follow-up."], "Ask when.")],
        [("Answer.", ["Where is my lamp?"], None)],
    ],
    ids=["check", "router", "suggestions", "streamed"],
)
def test_a_traces_own_input_and_output_say_which_call_answered_the_customer(workspace, tmp_path, calls):
    ingest(workspace, write_logs(tmp_path / "log", [trace_of("Where is my lamp?", "It ships.", *calls)]))
    assert scripts(workspace) == [("Where is my lamp?", "It ships.")]


def test_two_sessions_in_one_trace_are_two_conversations(workspace, tmp_path):
    calls = generations([(("a",), "A"), (("a",), "B")], None)
    ingest(workspace, write_logs(tmp_path / "log", [one | {"traceId": "t", "sessionId": one["id"]} for one in calls]))
    assert scripts(workspace) == [("a", "A"), ("a", "B")]


def test_a_proxys_log_is_one_conversation_whatever_its_calls_returned(workspace, tmp_path):
    responses = [(1, {"error": {"message": "busy"}}), (1, {"type": "message"} | said("", HOURS[1])[1]), (3, HOURS[3])]
    known = {"model": "m", "agent": "bot", "session_id": "s"}
    calls = [
        known | {"timestamp": at, "messages": said(*HOURS[:end]), "response": one}
        for at, (end, one) in enumerate(responses)
    ]
    ingest(workspace, write_logs(tmp_path / "log", calls))
    assert [(one.agent, script(one)) for one in stored(workspace)] == [("bot", HOURS)]


SENT, REPLY = [{"message": said("a")[0]}], [{"message": said("a", "A")[1]}]


@pytest.mark.parametrize(
    "record",
    [
        {
            "context.trace_id": "1",
            "context.span_id": "2",
            "attributes.llm.input_messages": SENT,
            "attributes.llm.output_messages": REPLY,
        },
        {
            "data": [
                {
                    "context": {"trace_id": "1", "span_id": "2"},
                    "attributes": {"llm": {"input_messages": SENT}, "output.value": "A"},
                }
            ]
        },
        {
            "schemaType": "ModelInvocationLog",
            "input": {"inputBodyJson": {"messages": said("a")}},
            "output": {"outputBodyJson": {"output": REPLY[0]}},
        },
    ],
    ids=["Phoenix's data frame", "Phoenix's API", "Bedrock's log"],
)
def test_other_exports_of_calls_are_read(workspace, tmp_path, record):
    ingest_files(workspace, [write_logs(tmp_path / "log", [record])], Names("shop", "bot", human=True))
    assert scripts(workspace) == [("a", "A")]


def test_saved_responses_that_name_the_one_before_are_one_conversation(workspace, tmp_path):
    saved = [
        {"id": f"resp_{at}", "model": "bot", "previous_response_id": "resp_0" if at else None}
        | {"input": HOURS[at], "output": said("", HOURS[at + 1])[1:]}
        for at in (0, 2)
    ]
    ingest(workspace, write_logs(tmp_path / "log", saved))
    assert scripts(workspace) == [HOURS]
