import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgap.errors import InputError
from simgap.files import json_records as streaming
from simgap.files import limits
from simgap.formats.recorded import Names
from tests.support import log, said

TRANSFER = ("transfer_to_human_agents", {"summary": "x"})


def result(*turns, **fields):
    return {"task_id": 0, "trial": 0, "reward": 1.0, "info": {}, "traj": said(*turns), **fields}


@pytest.mark.parametrize(
    ("record", "ending"),
    [
        (result("Hi", "Hello", "Bye ###STOP###"), ("finished", "user_stop")),
        (result("Hi", "Hello", "<think>###STOP###</think>"), ("finished", "user_stop")),
        (result("Hi", TRANSFER), ("finished", "transfer")),
        (result("###STOP###"), ("unfinished", "step_limit")),
        (result("Hi", "Hello", "And?"), ("unfinished", "step_limit")),
        (result(info={"error": "timeout"}), ("error", "recorded_error")),
        (log(0), ("finished", "log_end")),
        (log(0, status="abandoned"), ("abandoned", "user_left")),
        ({"task_id": 0, "messages": []}, ("error", "empty_log")),
    ],
)
def test_status_comes_from_how_the_transcript_ends(read, record, ending):
    episode = read([record])[0].episode
    assert (episode.status, episode.reason) == ending


@pytest.mark.parametrize(
    ("name", "names"),
    [
        (
            "tool-calling-gpt-4o-0.0_range_0--1_user-claude-3-5-llm_1102193240.json",
            Names(agent="gpt-4o", simulator="claude-3-5"),
        ),
        (
            "few-shot-grok-4-0.0_range_0-9_user-gpt-4o-react_1.json",
            Names(agent="grok-4-few-shot", simulator="gpt-4o-react"),
        ),
        ("tool-calling-gpt-4.1-1.0_range_0--1_user-gpt-4o-human_1.json", Names(agent="gpt-4.1", human=True)),
        ("results.json", Names()),
    ],
)
def test_models_are_read_from_the_file_name(read, name, names):
    assert read([result("Hi")], name)[0].names == names


def test_reasoning_is_not_what_the_user_said(read):
    message = read([result("<think>plan</think>\n\nHi")])[0].episode.messages[0]
    assert (message.content, message.reasoning) == ("Hi", "plan")


@pytest.mark.parametrize(
    "saved",
    [
        lambda logs: "\r\n\r\n".join(map(json.dumps, logs)).encode("utf-8-sig"),
        lambda logs: json.dumps(logs, indent=2, sort_keys=True, ensure_ascii=False).encode("utf-16"),
        lambda logs: gzip.compress(json.dumps(logs).encode()),
        lambda logs: json.dumps([one | {"task_id": str(one["task_id"]), "extra": 1} for one in logs]).encode(),
    ],
)
def test_a_file_saved_another_way_holds_the_same_episodes(read, saved):
    logs = [log(0, participant_id="é"), log(1)]
    assert read(saved(logs)) == read(logs)


def test_half_an_emoji_is_replaced_and_a_whole_one_kept(read):
    found = read([result("a\ud83d 😀")])[0]
    assert found.episode.messages[0].content == "a\ufffd 😀"


def test_identity_is_fixed_for_good(read):
    """Stores are keyed by it: were it to change, every file would ingest a second time."""
    record = result("Hi", ("think", {"thought": "x"}), "Hello", "###STOP###")
    assert read([record])[0].episode.episode_id == "7adbd70547e3630b21dc"


def test_failures_without_messages_are_told_apart_by_their_file(read):
    first, second = (read([result(info={"error": "timeout"}), result(text)])[0] for text in ("a", "b"))
    assert first.episode.episode_id != second.episode.episode_id


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no episodes"),
        (b'[{"task_id": 0, "traj": []}, {"task_id": 1, "tr', "line 1, column 45: not JSON: the file is cut short"),
        (b'[{"task_id": 0, "traj": []}', "cut short"),
        (b'{\n "task_id": 0,\n "messages": [}\n', "line 3, column 15"),
        (b'{"hello": 1}', "not a format that simgap reads"),
        (b"participant_id,age\np1,30", "after --participants"),
        (b"[" * 100_000, "nested too deeply"),
        (gzip.compress(b"[" + b" " * 9000)[:-12], "gzip data is damaged"),
        (gzip.compress(b" " * (1 << 20)) * 10_000, "like a gzip bomb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"file.json: .*{message}"):
        read(content)


def test_an_endless_record_is_refused_at_the_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 2 << 20)
    with pytest.raises(InputError, match="line 1: a record is over the limit of 2 MiB"):
        read(b'[{"task_id": "' + b"x" * (3 << 20))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"task_id": 1, "messages": [}', "not JSON at line 1, column 29"),
        (b'{"task_id": 1, "messages": [', "not JSON"),
        (b'{"messages": []}', "missing required field `task_id`"),
        (b'{"task_id": 0, "messages": [{"role": "robot"}]}', "'robot' - at `$.messages[0].role`"),
        (b'{"task_id": "caf\xe9", "messages": []}', "is not UTF-8"),
        (b'{"task_id": 0, "messages": [], "simulator": "s", "participant_id": 1}', "has both"),
        (b'{"task_id": 0, "messages": [], "reward": 1e999}', "reward is not a number"),
        (b'{"task_id": 0, "messages": [], "survey": {"a": ' + b"[" * 99 + b"]" * 99 + b"}}", "limit of 64 levels"),
        (json.dumps(log(0) | {"messages": said("x" * (5 << 20))}).encode(), "message 0 is over the limit of 4 MiB"),
        (b'{"task_id": 0, "messages": [{"role": "assistant", "function_call": {"name": "x"}}]}', "`tool_calls` form"),
        (b'{"task_id": 0, "messages": [{"role": "user", "content": [{"type": "tool_result"}]}]}', "convert them"),
        (b"42", "not a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(read, line, cause):
    good = [json.dumps(log(task)).encode() for task in (2, 3)]
    bad, *rest = read(b"\n".join([line, *good]))
    assert cause in bad.cause
    assert [found.episode.task_id for found in rest] == ["2", "3"]


def test_an_agent_that_writes_its_calls_as_text_is_read_like_any_other(read):
    def action(name, **arguments):
        return f"Thought:\nhm\nAction:\n{json.dumps({'name': name, 'arguments': arguments})}"

    turns = (
        "Hi",
        action("think", thought="x"),
        "API output: ",
        action("respond", content="A"),
        "API output: no",
        "Action: {oops",
        "###STOP###",
    )
    episode = read([result(*turns)])[0].episode
    assert [(m.role, m.content, [c.name for c in m.calls]) for m in episode.messages[1:]] == [
        ("assistant", "", ["think"]),
        ("tool", "", []),
        ("assistant", "A", []),
        ("user", "API output: no", []),
        ("assistant", "{oops", []),
        ("user", "###STOP###", []),
    ]
    assert episode.messages[1].reasoning == "Thought:\nhm"


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), max_size=4), st.integers(1, 9), st.booleans())
def test_streaming_gives_what_parsing_whole_does_wherever_the_chunks_fall(tmp_path_factory, records, chunk, lines):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text("\n".join(map(json.dumps, records)) if lines else json.dumps(records, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "CHUNK", chunk)
        found = list(streaming.any_records(path))
    assert found == [(f"{'line' if lines else 'record'} {at}", record) for at, record in enumerate(records, 1)]
