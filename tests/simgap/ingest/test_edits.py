"""One path, ingested again with other content: an edit replaces, and the next day's export loses nothing."""

import json

import pytest

from simgap._util.files.text import read_json
from simgap.environment.packs import packs_in
from simgap.episode.origins import Names
from simgap.ingest.formats.tau_results import file_name
from simgap.ingest.inbox import ingest_inbox
from simgap.ingest.options import Options
from simgap.ingest.storing import ingest_files
from simgap.store.connection import open_store
from simgap.store.counted import left_out
from simgap.study.workspace import Workspace
from simgap.tuning.chat_tasks import make_tasks
from simgap.warehouse.withdraw import forget, retract
from tests.support import ingest, query, quick_build, said, shared, stored, write_logs


def counted(workspace):
    with open_store(workspace) as db:
        out = left_out(db)
    kept = (one for one in stored(workspace) if one.episode_id not in out.retracted | out.copies)
    return sorted(" ".join(m.content for m in one.messages if m.role == "user") for one in kept)


def chat(*turns, **fields):
    return {"messages": said(*(text for turn in turns for text in (turn, f"On {turn}."))), **fields}


@pytest.fixture
def save(workspace, tmp_path):
    def save(logs, name="chats.jsonl", **flags):
        flags = {"benchmark": "shop", "agent": "bot", "human": "simulator" not in flags} | flags
        return ingest(workspace, write_logs(tmp_path / name, logs), **flags)

    return save


@pytest.mark.parametrize("reruns", [15, 40])
def test_reruns_in_a_real_results_file_replace_their_first_tries(workspace, tmp_path, reruns):
    (source,) = shared("runs", "upstream-airline").glob("*.json*")
    records, path = read_json(source), tmp_path / file_name("bot", "sim", 1)
    first, second = ({one["task_id"]: one for one in records if one["trial"] == trial} for trial in (0, 1))
    edited = [second[task] | {"trial": 0} if task < reruns else one for task, one in first.items()]
    for version in (list(first.values()), edited):
        path.write_text(json.dumps(version))
        changes = ingest(workspace, path, benchmark="airline", trust_reward=True).episodes
    assert changes["old ones replaced by their corrected record"] == reruns
    quick_build(workspace)
    expected = {"episodes": 50, "successes": sum(one["reward"] for one in edited)}
    assert query(workspace, "SELECT episodes, successes FROM marts.success") == [expected]


@pytest.mark.parametrize("fields", [{}, {"id": "c1"}, {"participant_id": "p"}])
def test_a_chat_that_gains_a_turn_counts_once(workspace, save, fields):
    save([chat("a", **fields)])
    save([chat("a", "b", **fields)])
    assert counted(workspace) == ["a b"]


@pytest.mark.parametrize("order", [1, -1])
def test_so_does_one_that_goes_on_in_another_export_until_that_is_retracted(workspace, save, tmp_path, order):
    for name, turns in [("monday", "a"), ("tuesday", "ab")][::order]:
        save([chat(*turns, id="c1")], name)
    assert counted(workspace) == ["a b"]
    retract(workspace, tmp_path / "tuesday", None, False)
    assert counted(workspace) == ["a"]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("a b D e", "D a b e"),
        ("a d e", "a d e"),
        ("a b d e f", "a b d e f"),
        ("b d e f", "a b d e f"),
        ("f a b d", "a b d e f"),
        ("x y", "a b d e x y"),
        ("a", "a b d e"),
        ("d e", "a b d e"),
        ("a b d", "a b d e"),
    ],
    ids=[
        "corrected",
        "removed",
        "added",
        "window",
        "newest first",
        "next day",
        "a quiet day",
        "no new chat",
        "none, newest first",
    ],
)
def test_an_edit_replaces_and_a_window_that_moves_on_keeps(workspace, save, second, expected):
    for words in ("a b d e", second):
        save([{"messages": said(word, "Done.")} for word in words.split()])
    assert counted(workspace) == expected.split()


def test_daily_exports_that_number_their_chats_from_one_all_count(workspace, save):
    for day in "xyz":
        ingested = save([{"id": n, "messages": said("hi", "Yes?", f"{day}{n}", f"On {day}.")} for n in range(3)])
    assert len(counted(workspace)) == 9 and "6 episodes that were ingested" in ingested.notes()[0]


def test_an_edit_can_be_taken_back_and_no_retraction_brings_both_versions(workspace, save, tmp_path):
    first, second = ([chat("a"), chat("b"), chat(*last)] for last in ("c", "cd"))
    for logs, expected in ((first, "c"), (second, "c d"), (first, "c"), (second, "c d")):
        save(logs)
        assert counted(workspace) == ["a", "b", expected]
    for file, batch in ((tmp_path / "chats.jsonl", None), (None, "main")):
        retract(workspace, file, batch, False)
        assert counted(workspace) == []
        retract(workspace, file, batch, True)
        assert counted(workspace) == ["a", "b", "c d"]


def test_a_file_that_was_moved_and_then_edited_is_followed(workspace, save, tmp_path):
    save([chat("a")], "old")
    (tmp_path / "old").unlink()
    save([chat("a")], "new")
    save([chat("a", "b")], "new")
    assert counted(workspace) == ["a b"]


def test_the_inbox_follows_an_edit_and_its_undoing(workspace):
    (inbox := workspace.root / "inbox").mkdir()
    for turns in ("a", "ab", "a"):
        write_logs(inbox / "chats.jsonl", [chat(*turns, id="c1", benchmark="shop", agent="bot", participant_id="p")])
        assert ingest_inbox(workspace) == [] and counted(workspace) == [" ".join(turns)]


@pytest.mark.parametrize(("fields", "later"), [({}, "chats.jsonl"), ({"id": "c1"}, "tuesday")])
def test_every_form_of_a_chat_has_one_task_and_is_erased_with_it(workspace, save, fields, later):
    save([chat("a", goal="A lamp", **fields)])
    make_tasks(workspace, "goals")
    save([chat("a", "b", goal="A lamp", **fields)], later)
    assert make_tasks(workspace, "goals").logged == 0
    assert forget(workspace, max(stored(workspace), key=lambda one: len(one.messages)).episode_id).episodes == 2
    assert "goals" not in packs_in(workspace)
    if fields:
        assert save([chat("a", "b", "c", **fields)], "wednesday").episodes == {"of forgotten people kept out": 1}


@pytest.mark.parametrize("folder", ["study", "data"])
def test_an_edit_is_followed_after_the_workspace_has_moved_with_its_files(tmp_path, folder):
    for home, last in (("before", "c"), ("after", "cd")):
        if home == "after":
            (tmp_path / "before").rename(tmp_path / home)
        for name in ("study", "data"):
            (tmp_path / home / name).mkdir(parents=True, exist_ok=True)
        logs = write_logs(tmp_path / home / folder / "chats.jsonl", [chat("a"), chat("b"), chat(*last)])
        ingest(workspace := Workspace(tmp_path / home / "study"), logs, agent="bot", benchmark="shop", human=True)
    assert counted(workspace) == ["a", "b", "c d"]


def test_a_customers_chat_that_has_grown_counts_once_though_a_message_was_edited(workspace, save):
    first = chat("a", "b", id="c1", participant_id="p")
    later = chat("a", "b", "c", id="c1", participant_id="p")
    later["messages"][1]["content"] = "Edited."
    save([first], "monday")
    save([later], "tuesday")
    assert counted(workspace) == ["a b c"]


def test_a_chat_that_is_read_again_with_its_customer_keeps_its_task_and_is_erased_with_them(workspace, tmp_path):
    path = write_logs(tmp_path / "chats.jsonl", [chat("a", goal="A lamp", customer="ana")])
    flags = Names(benchmark="shop", agent="bot", human=True)
    ingest_files(workspace, [path], flags)
    assert make_tasks(workspace, "goals").logged == 1
    ingest_files(workspace, [path], flags, None, Options(fields=("participant_id=customer",)))
    assert (make_tasks(workspace, "goals").logged, counted(workspace)) == (0, ["a"])
    assert forget(workspace, "ana").episodes == 2
    assert "goals" not in packs_in(workspace)


def test_spaces_around_a_message_do_not_make_another_chat(workspace, save, tmp_path):
    rows = [("c1", "user", " Hello"), ("c1", "bot", "Hi"), ("c2", "user", "Hey"), ("c2", "bot", " Hi ")]
    (table := tmp_path / "chats.csv").write_text("\n".join(map(",".join, [("id", "role", "text"), *rows])))
    ingest(workspace, table, benchmark="shop", agent="bot", human=True)
    assert save([dict(zip(("id", "role", "text"), row, strict=True)) for row in rows]).episodes == {"unchanged": 2}
    assert save([{"id": "c2", "messages": said("Hey", "Hi")}], "trimmed.jsonl").episodes == {"new": 1}
    assert counted(workspace) == [" Hello", "Hey"]
