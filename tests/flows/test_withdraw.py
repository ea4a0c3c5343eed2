"""`forget`, `retract` and `export`, and the people's logs that they work on."""

import json
import shutil

import pytest

from tests.samples import chat_app
from tests.support import PRICES, contents, log, query, said, stored, write_logs, write_study


def owners(workspace):
    return sorted((e.task_id, e.participant_id) for e in stored(workspace))


def app_log(folder, name, task):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(chat_app(task, name)))


def test_a_chat_app_log_is_its_folders_or_the_tables_and_the_table_may_come_later(simgap, workspace, tmp_path):
    for task, folder in enumerate(("people/ann", "people/bo", "flat", "flat")):
        app_log(tmp_path / folder, f"{task}.json", task)
    assert "Add --agent NAME" in simgap("ingest", tmp_path / "people").err
    for folder in ("people", "flat"):
        out = simgap("ingest", tmp_path / folder, "--agent", "bot", "--no-build").out
        assert "Replay agrees with the recorded reward on 2 of 2" in out
    assert owners(workspace) == [("0", "ann"), ("1", "bo"), ("2", None), ("3", None)]
    (table := tmp_path / "table.csv").write_text("participant_id,logs\ncy,flat/2.json; 3.json\n")
    simgap("ingest", "--participants", table, "--no-build")
    assert "2 unchanged" in simgap("ingest", tmp_path / "flat", "--agent", "bot", "--no-build").out
    assert owners(workspace) == [("0", "ann"), ("1", "bo"), ("2", "cy"), ("3", "cy")]


def test_a_forgotten_person_leaves_no_trace_and_stays_out(simgap, workspace, tmp_path):
    mine = {"task_id": 0, "participant_id": "ZebraPerson", "messages": said("quokka"), "survey": {"a": "quokka"}}
    logs = write_logs(tmp_path / "logs", [mine, log(1, participant_id="other")])
    for task, person in ((2, "zebraperson"), (3, "other")):
        app_log(tmp_path / "app" / person, f"{task}.json", task)
    (table := tmp_path / "table.csv").write_text("participant_id,country\nzebraperson,Wombatland\nother,Elsewhere\n")
    ingest = ("ingest", logs, tmp_path / "app", "--participants", table, "--agent", "bot")
    simgap(*ingest)
    (workspace.report / "index.html").write_text("quokka")

    def traces():
        everything = (
            b"".join(filter(None, contents(workspace.root).values())).lower() + repr(stored(workspace)).lower().encode()
        )
        return [word for word in (b"zebraperson", b"quokka", b"wombatland") if word in everything]

    assert len(traces()) == 3
    ran = simgap("forget", " ZEBRAPERSON")
    assert "Erased 2 episodes and their row" in ran.out
    assert str(logs) in ran.out
    assert traces() == []
    assert "2 of forgotten people kept out" in simgap(*ingest).out
    shutil.copy(tmp_path / "app" / "zebraperson" / "2.json", tmp_path / "moved.json")
    assert "1 of forgotten people kept out" in simgap("ingest", tmp_path / "moved.json", "--agent", "bot").out
    assert traces() == []
    assert [row["participant_id"] for row in query(workspace, "FROM core.episodes")] == ["other", "other"]
    assert simgap("forget", "typo").status == 1


def test_forgetting_reaches_unnamed_copies_and_logs_that_a_later_table_shows_to_be_theirs(simgap, workspace, tmp_path):
    for folder, task in (("x", 0), ("y", 1)):
        app_log(tmp_path / folder, "same-name.json", task)
    logs = write_logs(tmp_path / "logs", [log(2, participant_id="gone"), log(2, trial=3), log(3)])
    assert (
        "are of 2 people: x, y"
        in simgap("ingest", tmp_path / "x", tmp_path / "y", logs, "--agent", "bot", "--human").out
    )
    simgap("forget", "gone")
    (table := tmp_path / "table.csv").write_text("participant_id,log,email\ngone,all/x/same-name.json,a@b\ny,,c@d\n")
    later = write_logs(tmp_path / "later", [log(2, trial=8), log(4, participant_id="gone")])
    ran = simgap("ingest", later, "--participants", table, "--agent", "bot", "--simulator", "s")
    assert "2 of forgotten people kept out, 1 of forgotten people erased" in ran.out
    assert [row["task_id"] for row in query(workspace, "FROM core.episodes")] == ["1", "3"]
    assert not query(workspace, "FROM marts.disparities WHERE attribute = 'email'")
    simgap("forget", query(workspace, "FROM core.episodes WHERE task_id = '3'")[0]["episode_id"])
    assert owners(workspace) == [("1", "y")]


def test_retracting_a_table_falls_back_on_the_others(simgap, workspace, tmp_path):
    for name, rows in (("first", "a,20"), ("second", "a,20\nb,20"), ("wrong", "a,99")):
        (tmp_path / name).write_text(f"participant_id,age\n{rows}")
        simgap("ingest", "--participants", tmp_path / name, "--no-build")
    for name in ("wrong", "first"):
        simgap("retract", tmp_path / name)
        assert [row["age"] for row in query(workspace, "FROM core.participants")] == ["18–34"] * 2


def test_a_retracted_file_leaves_the_marts_but_not_the_store_and_can_come_back(simgap, workspace, tmp_path):
    def tasks():
        return [row["task_id"] for row in query(workspace, "FROM core.episodes")]

    right, wrong = write_logs(tmp_path / "right", [log(0), log(1)]), write_logs(tmp_path / "wrong", [log(1), log(2)])
    flags = ("--agent", "bot", "--human")
    simgap("ingest", right, wrong, *flags)
    assert "Retracted 1 episodes" in simgap("retract", wrong).out
    assert (tasks(), len(stored(workspace))) == (["0", "1"], 3)
    assert "1 restored" in simgap("ingest", wrong, *flags).out
    wrong.unlink()
    simgap("retract", "wrong")
    assert query(workspace, "FROM marts.success")[0]["episodes"] == 2
    simgap("retract", "wrong", "--undo")
    assert tasks() == ["0", "1", "2"]
    assert simgap("retract", "never-seen").status == 2


def test_a_retracted_batch_gives_way_to_the_one_before_and_keeps_its_cost(simgap, workspace, provider):
    write_study(workspace, provider, agent=PRICES, simulator=PRICES)
    for batch in ("2030-01-01", "2030-01-02"):
        simgap("run", "--batch", batch)
    assert simgap("retract", "--batch", "2030-01-02").status == 0
    assert [row["batch"] for row in query(workspace, "FROM marts.success UNION ALL BY NAME FROM marts.history")] == [
        "2030-01-01"
    ] * 2
    assert query(workspace, "SELECT sum(cost) AS cost FROM marts.cost")[0]["cost"] == pytest.approx(0.16)
    assert "is retracted" in simgap("run", "--batch", "2030-01-02").err


def test_an_export_ingests_into_the_same_marts_elsewhere_and_adds_nothing_at_home(
    simgap, workspace, provider, tmp_path
):
    def marts():
        return [query(workspace, f"FROM marts.{name}") for name in ("success", "calibration", "error_types")]

    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 2")
    people = [log(0, participant_id="p"), log(1, False), log(0, benchmark="ours", reward=1)]
    simgap("ingest", write_logs(tmp_path / "logs", people), "--agent", "bot", "--human", "--trust-reward", "--no-build")
    simgap("run", "--batch", "night")
    before, exported = marts(), tmp_path / "all.jsonl.gz"
    assert "Wrote 7 episodes" in simgap("export", exported).out
    assert simgap("export", exported).status == 2
    assert simgap("ingest", exported).status == 0
    assert marts()[0] == before[0]
    shutil.rmtree(workspace.store_file.parent)
    workspace.warehouse.unlink()
    assert simgap("ingest", exported).status == 0
    assert marts() == before
