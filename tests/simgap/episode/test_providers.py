"""One conversation, written in each provider's shape, is read back the same."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes
from tests.support import write_logs

words = st.text("abc é,'\n\"{", min_size=1, max_size=12).map(lambda text: f"x{text}x")
arguments = st.dictionaries(st.sampled_from(["a", "type", "text"]), words | st.integers(0, 9), max_size=2)
calls = st.lists(st.tuples(st.sampled_from(["track", "refund"]), arguments, words), max_size=2)
# The customer's words, whether they sent a picture, the calls with their results, a thought, and the reply.
turns = st.lists(st.tuples(words, st.booleans(), calls, words, words), min_size=1, max_size=3)


def openai_chat(asked, picture, made, thought, reply):
    image = [{"type": "image_url", "image_url": {"url": "data:,AAAA"}}] * picture
    yield {"role": "user", "content": [{"type": "text", "text": asked}, *image]}
    if made:
        listed = [{"id": i, "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a, _ in made]
        yield {"role": "assistant", "content": None, "refusal": None, "tool_calls": listed}
    yield from ({"role": "tool", "tool_call_id": i, "content": r} for i, _, _, r in made)
    yield {"role": "assistant", "content": reply, "reasoning": thought, "audio": None}


def openai_responses(asked, picture, made, thought, reply):
    image = [{"type": "input_image", "image_url": "data:,AAAA"}] * picture
    yield {"role": "user", "content": [{"type": "input_text", "text": asked}, *image]}
    yield from ({"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)} for i, n, a, _ in made)
    yield from ({"type": "function_call_output", "call_id": i, "output": r} for i, _, _, r in made)
    yield {"type": "reasoning", "summary": [{"type": "summary_text", "text": thought}]}
    yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}


def in_parts(key, agent, text, image, call, result, think):
    def write(asked, picture, made, thought, reply):
        yield {"role": "user", key: [text(asked), *[image] * picture]}
        if made:
            yield {"role": agent, key: [call(i, n, a) for i, n, a, _ in made]}
            yield {"role": "user", key: [result(i, r) for i, _, _, r in made]}
        yield {"role": agent, key: [think(thought), text(reply)]}

    return write


anthropic = in_parts(
    "content",
    "assistant",
    lambda text: {"type": "text", "text": text, "citations": None},
    {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
    lambda i, n, a: {"type": "tool_use", "id": i, "name": n, "input": a},
    lambda i, r: {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": r}]},
    lambda text: {"type": "thinking", "thinking": text, "signature": "AAAA"},
)
gemini = in_parts(
    "parts",
    "model",
    lambda text: {"text": text, "functionCall": None},
    {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
    lambda i, n, a: {"functionCall": {"id": i, "name": n, "args": a}, "thoughtSignature": "AAAA"},
    lambda i, r: {"functionResponse": {"id": i, "response": {"result": r}}},
    lambda text: {"text": text, "thought": True},
)
bedrock = in_parts(
    "content",
    "assistant",
    lambda text: {"text": text},
    {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
    lambda i, n, a: {"toolUse": {"toolUseId": i, "name": n, "input": a}},
    lambda i, r: {"toolResult": {"toolUseId": i, "content": [{"text": r}], "status": "success"}},
    lambda text: {"reasoningContent": {"reasoningText": {"text": text}}},
)
opentelemetry = in_parts(
    "parts",
    "assistant",
    lambda text: {"type": "text", "content": text},
    {"type": "blob", "modality": "image", "content": "AAAA"},
    lambda i, n, a: {"type": "tool_call", "id": i, "name": n, "arguments": a},
    lambda i, r: {"type": "tool_call_response", "id": i, "response": r},
    lambda text: {"type": "reasoning", "content": text},
)


def langchain(asked, picture, made, thought, reply):
    image = [{"type": "image", "base64": "AAAA"}] * picture
    yield {"type": "human", "data": {"content": [asked, *image]}}
    if made:
        listed = [{"id": i, "name": n, "args": a} for i, n, a, _ in made]
        yield {"type": "ai", "data": {"content": [one | {"type": "tool_call"} for one in listed], "tool_calls": listed}}
    yield from ({"type": "tool", "data": {"content": r, "tool_call_id": i}} for i, _, _, r in made)
    parts = [{"type": "reasoning", "reasoning": thought}, {"type": "text", "text": reply}]
    yield {"type": "ai", "data": {"content": parts}}


def as_log(messages):
    return {"messages": messages}


def as_trace(messages):
    ends = 1 + (messages[-2].get("type") == "reasoning")
    span = {"id": "o", "traceId": "t", "type": "GENERATION", "startTime": "2026-01-01T00:00:00Z"}
    return span | {"input": json.dumps(messages[:-ends]), "output": messages[-ends:]}


def as_inspect_log(messages):
    return {"eval": {"task": "t", "model": "m"}, "samples": [{"id": 1, "messages": messages}]}


def read(folder, record):
    path = write_logs(folder / "log.json", [record])
    (_, found), *_ = read_episodes(SourceFile(path, ""), format_of(path))
    return found


WRITERS = [openai_chat, openai_responses, anthropic, gemini, bedrock, opentelemetry, langchain]
READERS = [as_log, as_trace, as_inspect_log]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(turns)
def test_every_shape_in_every_reader_gives_the_same_conversation(tmp_path_factory, conversation):
    folder, numbered, wanted = tmp_path_factory.mktemp("shapes"), [], []
    for at, (asked, picture, made, thought, reply) in enumerate(conversation):
        made = [(f"k{at}{number}", *call) for number, call in enumerate(made)]
        numbered.append((asked, picture, made, thought, reply))
        wanted.append(("user", asked, [], None, None))
        wanted += [("assistant", "", [call[:3] for call in made], None, None)] if made else []
        wanted += [("tool", result, [], id_, None) for id_, _, _, result in made]
        wanted.append(("assistant", reply, [], None, thought))
    for write in WRITERS:
        for wrap in READERS:
            messages = read(folder, wrap([one for turn in numbered for one in write(*turn)])).episode.messages
            found = [
                (m.role, m.content, [(c.id, c.name, c.parsed_arguments()) for c in m.calls], m.call_id, m.reasoning)
                for m in messages
            ]
            assert found == wanted


@pytest.mark.parametrize("wrap", READERS)
@pytest.mark.parametrize("part", [{"type": "hologram", "text": "x"}, {"hologram": {"text": "x"}}])
@pytest.mark.parametrize("at", [0, 1])
def test_an_unknown_part_sets_its_conversation_aside_by_name(tmp_path, wrap, part, at):
    messages = [{"role": role, "content": [{"type": "text", "text": "a"}]} for role in ("user", "assistant")]
    messages[at]["content"].append(part)
    assert "`hologram`" in read(tmp_path, wrap(messages)).cause


ASKED, ANSWER = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}


@pytest.mark.parametrize(
    "record",
    [
        {"system": "s", "messages": [ASKED, ANSWER]},
        {"instructions": "s", "input": "a", "output": [ANSWER | {"type": "message"}]},
        {"systemInstruction": {"parts": [{"text": "s"}]}, "contents": ["a", {"role": "model", "parts": ["b"]}]},
        {
            "task_id": 1,
            "request": {"system": [{"text": "s"}], "messages": [ASKED]},
            "response": {"output": {"message": ANSWER}},
        },
        {"task_id": 1, "system": "s", "messages": [ASKED], "response": ANSWER | {"type": "message"}},
        {"system": "s", "messages": [ASKED], "response": ANSWER | {"type": "message"}},
    ],
)
def test_a_request_and_its_response_are_unwrapped(tmp_path, record):
    assert [message.content for message in read(tmp_path, record).episode.messages] == ["s", "a", "b"]
