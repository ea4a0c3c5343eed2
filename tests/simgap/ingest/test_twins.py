"""One conversation in two files is one episode only within one agent and user."""

import json

import pytest

from simgap.ingest.formats.tau_results import file_name
from simgap.store.connection import open_store
from simgap.store.counted import left_out
from tests.support import ingest, log, stored, write_logs


def counted(workspace):
    with open_store(workspace) as db:
        out = left_out(db)
    kept = (e for e in stored(workspace) if e.episode_id not in out.retracted | out.copies)
    return sorted(f"{episode.agent}{episode.task_id}" for episode in kept)


@pytest.fixture
def store(workspace, tmp_path):
    """Ingests a file whose episode of task 0 is the same in every file."""

    def store(name, agent, tasks=(1, 2), **flags):
        path = write_logs(tmp_path / name, [log(task) for task in (0, *tasks)])
        return ingest(workspace, path, agent=agent, **{"simulator": "s"} | flags).episodes

    return store


def test_twins_in_separate_ingests_keep_their_ids_and_each_file_relabels_only_its_own(workspace, store):
    store("one", "a")
    ids = {episode.episode_id for episode in stored(workspace)}
    assert store("two", "typo", (3, 4)) == {"new": 3}
    assert store("two", "b", (3, 4)) == {"relabelled": 3}
    assert (store("one", "a"), store("two", "b", (3, 4))) == ({"unchanged": 3}, {"unchanged": 3})
    assert counted(workspace) == ["a0", "a1", "a2", "b0", "b3", "b4"]
    assert {episode.episode_id for episode in stored(workspace) if episode.agent == "a"} == ids


@pytest.mark.parametrize("flags", [{"simulator": "other"}, {"batch": "night-2"}])
def test_another_simulator_or_batch_keeps_its_twin_too(workspace, store, flags):
    store("one", "a")
    assert store("two", "a", (3,), **flags) == {"new": 2}
    assert counted(workspace).count("a0") == 2


def test_twins_that_were_merged_come_apart_when_a_file_is_relabelled_and_join_again(workspace, store):
    store("one", "a")
    assert store("two", "a", (3,)) == {"new": 1, "unchanged": 1}
    assert store("two", "b", (3,)) == {"new": 1, "relabelled": 1}
    assert counted(workspace) == ["a0", "a1", "a2", "b0", "b3"]
    store("one", "b")
    assert counted(workspace) == ["b0", "b1", "b2", "b3"]


def test_an_edited_file_relabels_but_another_run_saved_over_it_takes_nothing(workspace, store):
    store("results", "typo")
    assert store("results", "a", (1, 2, 3)) == {"relabelled": 3, "new": 1}
    assert store("results", "b", (4, 5)) == {"new": 3}
    assert counted(workspace) == ["a0", "a1", "a2", "a3", "b0", "b4", "b5"]


def test_two_agents_files_may_be_equal_to_the_byte_but_a_renamed_file_relabels(workspace, tmp_path):
    first, second, third = (tmp_path / file_name(agent, "s", 1) for agent in "abc")
    for path in (first, second):
        path.write_text(json.dumps([{"task_id": 0, "traj": log(0)["messages"]}]))
    ingest(workspace, first)
    ingest(workspace, first.rename(third))
    assert counted(workspace) == ["c0"]
    for paths in ([second], [third], [second, third]):
        ingest(workspace, *paths)
        assert counted(workspace) == ["b0", "c0"]


def test_a_record_that_was_stored_without_its_text_is_replaced_when_its_file_is_read_again(workspace, store):
    store("one", "a")
    with open_store(workspace) as db:
        (old,) = db.execute("SELECT episode_id FROM episodes WHERE task_id = '0'").fetchone()
        for table in ("episodes", "sources"):
            db.execute(f"UPDATE {table} SET episode_id = 'misread' WHERE episode_id = ?", [old])
    assert store("one", "a") == {"new": 1, "unchanged": 2, "old ones replaced by their corrected record": 1}
    assert (counted(workspace), len(stored(workspace))) == (["a0", "a1", "a2"], 4)
