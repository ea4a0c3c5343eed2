"""Files that are not conversations as they were read, help desks' exports, and files that an older reader read."""

import json

import pytest
from msgspec.structs import replace

from simgap.episode.origins import Names
from simgap.errors import InputError
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from simgap.report.status import read_status
from simgap.store.connection import open_store
from simgap.store.rows import insert_row, to_row
from simgap.warehouse.withdraw import forget
from tests.support import said, stored, write_logs


def ingest(workspace, path, *roles, **flags):
    return ingest_files(workspace, [path], Names("shop", "bot", human=True, **flags), None, Options(roles=roles))


def texts(workspace):
    return sorted([message.content for message in episode.messages] for episode in stored(workspace))


def chat(*speakers):
    return {"messages": [{"from": speaker, "text": f"{speaker} {at}"} for at, speaker in enumerate(speakers)]}


@pytest.mark.parametrize(
    ("chats", "roles", "remedy"),
    [
        ([chat("member", "support"), chat("support", "member")], ["support=user"], "the agent never speaks"),
        ([chat("agent", "bot"), chat("bot", "agent")], [], "--role bot=user"),
        ([chat("client", "bot"), chat("bot", "client")], ["bot=skip"], "give --role bot=assistant"),
        ([chat("user"), chat("bot")], [], "every chat in it has one message"),
        ([chat("contact", "user"), chat("contact", "user", "bot")], [], "--role user=assistant"),
    ],
)
def test_a_file_that_is_no_conversation_stops_the_ingest_with_its_remedy(workspace, tmp_path, chats, roles, remedy):
    with pytest.raises(InputError, match=remedy):
        ingest(workspace, write_logs(tmp_path / "chats.jsonl", chats), *roles)
    assert stored(workspace) == []


def test_files_of_one_chat_are_checked_together(workspace, tmp_path):
    (folder := tmp_path / "chats").mkdir()
    for name, reward in (("a", 0.5), ("b", 0.25)):
        write_logs(folder / name, [{"task_id": name, "reward": reward, "messages": said(name, "b")}])
    with pytest.raises(InputError, match=r"a and 1 more: its rewards run from 0\.25 to 0\.5"):
        ingest(workspace, folder, trust_reward=True)
    write_logs(folder / "c", [{"task_id": "c", "reward": 1, "messages": said("unanswered")}])
    assert ingest(workspace, folder, trust_reward=True).notes()[0].startswith("2 trusted rewards are between 0 and 1")
    assert len(stored(workspace)) == 3


def test_rewards_that_are_all_zero_are_failures(workspace, tmp_path):
    logs = [{"task_id": task, "reward": 0, "messages": said("a", "b")} for task in (1, 2)]
    ingest(workspace, write_logs(tmp_path / "log", logs), trust_reward=True)
    assert [one.recorded_pass for one in stored(workspace)] == [False, False]


def test_a_table_of_messages_loses_its_notes_events_and_markup(workspace, tmp_path):
    rows = ["customer,<p>Lamp &amp; shade?</p>,true", "Sam,Do not refund.,false", ",,", "agent,,true", "agent,Yes.,"]
    (path := tmp_path / "chats.csv").write_text(
        "\n".join(["chat_id,sender,body,Public", *(f"1,{row}" for row in rows)])
    )
    ingest(workspace, path)
    assert texts(workspace) == [["Lamp & shade?", "Yes."]]


def test_markup_that_a_customer_pasted_is_their_words(workspace, tmp_path):
    words = ["My page breaks.", "Show me.", "<div>lamp</div>", "Thanks."]
    ingest(workspace, write_logs(tmp_path / "log", [{"messages": said(*words)}]))
    assert texts(workspace) == [words]


def as_if_misread(workspace):
    """Each episode under another id and without its last message, as the first reader might have left it."""
    episodes = stored(workspace)
    with open_store(workspace) as db:
        db.execute("DELETE FROM episodes")
        for one in episodes:
            insert_row(
                db,
                "INSERT INTO episodes",
                to_row(replace(one, episode_id=f"old{one.episode_id}", messages=one.messages[:-1]), "ingested"),
            )
        db.execute("UPDATE sources SET episode_id = 'old' || episode_id")
        db.execute("UPDATE files SET reader = 1")


def test_status_names_a_file_that_an_older_reader_read_until_it_is_ingested_again(workspace, tmp_path):
    ingest(workspace, path := write_logs(tmp_path / "log", [{"messages": said(word, "b")} for word in "xy"]))
    assert read_status(workspace).to_ingest_again == []
    as_if_misread(workspace)
    assert read_status(workspace).to_ingest_again == [path]
    ingest(workspace, path)
    status = read_status(workspace)
    assert (status.to_ingest_again, status.human) == ([], 2)


def test_a_forgotten_chat_stays_out_when_a_newer_reader_gives_it_another_id(workspace, tmp_path):
    ingest(workspace, path := write_logs(tmp_path / "log", [{"messages": said(word, "b")} for word in "xyy"]))
    as_if_misread(workspace)
    forget(workspace, next(one.episode_id for one in stored(workspace) if one.messages[0].content == "x"))
    for _ in range(2):
        ingest(workspace, path)
        assert texts(workspace) == [["y"], ["y", "b"]]


CALL = {"name": "track", "arguments": "{}"}
ASKED, ANSWERED = said("a", "b")
WHOLE = [("user", "a"), ("assistant", "track"), ("tool", "r"), ("assistant", "b")]


@pytest.mark.parametrize(
    "middle",
    [
        [
            {"type": "function_call", "call_id": "k"} | CALL,
            {"type": "function_call_output", "call_id": "k", "output": "r"},
        ],
        [{"role": "assistant", "function_call": CALL}, {"role": "function", "content": "r"}],
        [{"role": "function_call", "content": json.dumps(CALL)}, {"role": "observation", "content": "r"}],
        [
            {"role": "assistant", "content": json.dumps([{"type": "tool_use", "input": {}} | CALL], indent=1)},
            {"role": "user", "content": json.dumps([{"type": "tool_result", "tool_use_id": "", "content": "r"}])},
        ],
    ],
    ids=["items", "function_call", "ShareGPT", "parts as text"],
)
@pytest.mark.parametrize("in_rows", [True, False])
def test_calls_are_kept_in_a_list_and_in_rows(workspace, tmp_path, middle, in_rows):
    messages = [ASKED, *middle, ANSWERED]
    records = [one | {"session_id": "s"} for one in messages] if in_rows else [{"messages": messages}]
    ingest(workspace, write_logs(tmp_path / "log", records))
    assert [(m.role, m.calls[0].name if m.calls else m.content) for m in stored(workspace)[0].messages] == WHOLE


@pytest.mark.parametrize(
    ("record", "path"),
    [
        ({"messages": [ASKED], "response": "b"}, None),
        ({"messages": [ASKED, ANSWERED], "response": "Very satisfied"}, None),
        ({"messages": [ANSWERED | {"created_at": 9}, ASKED | {"created_at": 8}]}, None),
        (
            {"source": {"body": "<p>a</p>", "author": {"type": "user"}}, "conversation_parts": [ANSWERED]},
            "conversation_parts",
        ),
        (
            {"description_text": "a", "conversations": [{"body": "b", "incoming": False, "private": False}]},
            "conversations",
        ),
    ],
)
def test_turns_beside_the_list_or_in_reverse_are_put_in_their_place(workspace, tmp_path, record, path):
    options = Options((f"messages={path}",) if path else ())
    ingest_files(workspace, [write_logs(tmp_path / "log", [record])], Names("shop", "bot", human=True), None, options)
    assert texts(workspace) == [["a", "b"]]
