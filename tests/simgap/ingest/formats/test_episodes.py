import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simgap._util.files import limits
from simgap._util.files.json_records import Unreadable, json_members
from simgap.environment.verdict import Grader
from simgap.episode import Call, Message
from simgap.errors import InputError
from simgap.ingest.formats import chat_logs, episodes
from simgap.ingest.formats.recorded import Format, Recorded
from simgap.scoring.replayed import Replayed
from simgap.store.rows import to_row
from tests.samples import one_of_each, tau_result
from tests.support import audited, damaged, log, said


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
    found = read([tau_result("a\ud83d 😀")])[0]
    assert found.episode.messages[0].content == "a\ufffd 😀"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no episodes"),
        (b'[{"task_id": 0, "traj": []}, {"task_id": 1, "tr', "line 1, column 45: not JSON: the file is cut short"),
        (b'[{"task_id": 0, "traj": []}', "cut short"),
        (b'{\n "task_id": 0,\n "messages": [}\n', "line 3, column 15"),
        (b'{"hello": 1}', "not a format that simgap reads"),
        (b'// A note\n{"info": {}, "tasks": [], "simulations": []}', "line 1: not JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (gzip.compress(b"[" + b" " * 9000)[:-12], "gzip data is damaged"),
        (gzip.compress(b" " * (1 << 20)) * 10_000, "like a gzip bomb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"file.json: .*{message}"):
        read(content)


def test_a_table_given_for_episodes_gets_the_flag_that_it_needs(read):
    with pytest.raises(InputError, match=r"people.csv: .*after --participants"):
        read(b"participant_id,age\np1,30", "people.csv")


def test_an_endless_record_is_refused_at_the_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 2 << 20)
    with pytest.raises(InputError, match="line 1: a record is over the limit of 2 MiB"):
        read(b'[{"task_id": "' + b"x" * (3 << 20))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"task_id": 1, "messages": [}', "not JSON at line 1, column 29"),
        (b'{"task_id": 1, "messages": [', "not JSON"),
        (b'{"task_id": 0}', "has nothing at `messages`"),
        (b'{"Task ID": 0, "messages": []}', "has `Task ID` and no `task_id`"),
        (b'{"messages": [{"role": "user", "said": "a"}, {"role": "assistant", "said": "b"}]}', "has any text"),
        (b'{"messages": [{"role": "assistant", "parts": [{"hologram": {"name": "x"}}]}]}', "a part `hologram`"),
        (b'{"task_id": 0, "messages": [{"role": "robot"}]}', "Add --role 'robot=user'"),
        (b'{"task_id": "caf\xe9", "messages": []}', "is not UTF-8"),
        (b'{"task_id": 0, "messages": [], "simulator": "s", "participant_id": 1}', "has both"),
        (b'{"task_id": 0, "messages": [], "reward": 1e999}', "reward is not a number"),
        (b'{"task_id": 0, "messages": [], "survey": {"a": ' + b"[" * 99 + b"]" * 99 + b"}}", "limit of 64 levels"),
        (json.dumps(log(0) | {"messages": said("x" * (5 << 20))}).encode(), "message 0 is over the limit of 4 MiB"),
        (b'{"task_id": 0, "messages": [{"role": "assistant", "toolUses": [{"name": "x"}]}]}', "has `toolUses`"),
        (
            b'{"task_id": 0, "messages": [{"role": "user", "content": [{"type": "tool_result"}]}]}',
            "of type `tool_result`",
        ),
        (b"42", "not a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(read, line, cause):
    good = [json.dumps(log(task)).encode() for task in (2, 3)]
    bad, *rest = read(b"\n".join([line, *good]))
    assert cause in bad.cause
    assert [found.episode.task_id for found in rest] == ["2", "3"]


def test_a_format_needs_only_its_line_in_the_list(read, monkeypatch):
    def records(path):
        return ((key, value) for key, value in json_members(path, ["chats"]) if key == "chats")

    ours = Format("ours", lambda members: "chats" in members, chat_logs.read, records, "chats", self_contained=False)
    monkeypatch.setattr(episodes, "FORMATS", (*episodes.FORMATS, ours))
    # The list is over the limit for one record, so it must be streamed even while the format is being recognised.
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 1 << 14)
    found = read({"version": 1, "chats": [log(0, trial=trial) for trial in range(200)]})
    assert [one.episode.trial for one in found] == list(range(200))


def test_a_record_on_its_own_is_not_taken_for_part_of_a_folder():
    assert episodes.read_record(log(3, termination_reason="user_stop")).task_id == "3"


JUNK = st.sampled_from([None, True, -1, 10**30, 0.5, "", "x", [], [None], {}, {"a": []}, "<function=>", "Action:"])


@st.composite
def mutated(draw, value):
    """The JSON with one value somewhere in it replaced or dropped."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    if not keys or draw(st.integers(0, 7)) == 7:
        return draw(JUNK)
    copy, key = value.copy(), draw(st.sampled_from(keys))
    copy[key] = draw(mutated(value[key]))
    if draw(st.integers(0, 7)) == 7:
        del copy[key]
    return copy


@pytest.mark.parametrize("sample", one_of_each(), ids=["tau-usi", "chat app", "tau2", "chat logs", "react"])
@given(data=st.data())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
def test_damaged_input_is_refused_or_read_and_what_is_read_can_be_stored_and_graded(read, pack, sample, data):
    found, grader = [], Grader(pack)
    with suppress(InputError):
        found = read(data.draw(mutated(sample) | damaged(json.dumps(sample).encode())))
    assert all(isinstance(one, Recorded | Unreadable | None) for one in found)
    for episode in (one.episode for one in found if isinstance(one, Recorded)):
        to_row(episode, "ingested")
        if pack.can_grade(episode) and (verdict := grader.grade(episode)):
            assert audited(grader, episode)[0] == verdict
            assert bool(Replayed(grader, episode).explanation.differences) != verdict.state_match


def in_parts(value, key):
    """The same JSON, with each message's text under `parts`."""
    if isinstance(value, dict) and "role" in value and isinstance(value.get("content"), str):
        return {k: v for k, v in value.items() if k != "content"} | {"parts": [{"type": "text", key: value["content"]}]}
    if isinstance(value, dict):
        return {name: in_parts(item, key) for name, item in value.items()}
    return [in_parts(item, key) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("key", ["text", "content"])
def test_every_reader_takes_text_from_parts(read, key):
    for sample in one_of_each():
        assert read(in_parts(sample, key)) == read(sample)


def test_calls_results_and_reasoning_in_parts_are_read_as_such(read):
    call = {"type": "tool_call", "id": "c", "name": "look", "arguments": {"a": 1}}
    messages = [
        {"role": "assistant", "parts": [{"type": "reasoning", "content": "hm"}, call]},
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "response": {"b": 2}}]},
    ]
    assert read([{"messages": messages}])[0].episode.messages == (
        Message("assistant", calls=(Call("c", "look", '{"a": 1}'),), reasoning="hm"),
        Message("tool", '{"b": 2}', call_id="c"),
    )


def test_every_list_of_records_reads_the_same_under_a_wrapper(read):
    for records in (sample for sample in one_of_each() if isinstance(sample, list)):
        for key in ("results", "episodes"):
            assert read({"rewards": [1] * 200, key: records, "metrics": {}}) == read(records)
    with pytest.raises(InputError, match="episodes under both 'a' and 'b'"):
        read({"a": [log(0)], "b": [log(1)]})
    assert len(read({"records": [log(1), log(2)], **log(0)})) == 1
