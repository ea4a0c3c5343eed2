"""The commands `forget`, `retract` and `export`."""

import shutil

import pytest

from tests.support import PRICES, ingest, log, query, quick_build, write_logs, write_study


def test_forget_and_retract_say_what_they_did_and_publish_again(simgap, workspace, tmp_path):
    def tasks():
        return [row["task_id"] for row in query(workspace, "FROM core.episodes")]

    theirs, wrong = write_logs(tmp_path / "a", [log(0, participant_id="p")]), write_logs(tmp_path / "b", [log(1)])
    (table := tmp_path / "table.csv").write_text("participant_id,age\np,30\n")
    ingest(workspace, theirs, wrong, participants=table, agent="bot", human=True)
    assert "Retracted 1 episodes" in simgap("retract", wrong).out
    assert tasks() == ["0"]
    assert "Restored 1 episodes" in simgap("retract", wrong, "--undo").out
    out = simgap("forget", "p").out
    assert ("Erased 1 episodes and their row" in out, str(theirs) in out, tasks()) == (True, True, ["1"])
    assert (simgap("forget", "typo").status, simgap("retract", "never-seen").status) == (1, 2)


def test_a_retracted_batch_gives_way_to_the_one_before_and_keeps_its_cost(simgap, workspace, provider):
    write_study(workspace, provider, agent=PRICES, simulator=PRICES)
    for batch in ("2030-01-01", "2030-01-02"):
        simgap("run", "--batch", batch)
    assert simgap("retract", "--batch", "2030-01-02").status == 0
    assert [row["batch"] for row in query(workspace, "FROM marts.success UNION ALL BY NAME FROM marts.history")] == [
        "2030-01-01"
    ] * 2
    # Two episodes of four calls, and the three calls of the check, at 2 cents each.
    assert query(workspace, "SELECT sum(cost) AS cost FROM marts.cost")[0]["cost"] == pytest.approx(0.22)
    assert "is retracted" in simgap("run", "--batch", "2030-01-02").err


def test_an_export_ingests_into_the_same_marts_elsewhere_and_adds_nothing_at_home(
    simgap, workspace, provider, tmp_path
):
    def marts():
        return [query(workspace, f"FROM marts.{name}") for name in ("success", "calibration", "error_types")]

    def marts_after_ingesting(path):
        assert ingest(workspace, path).set_aside() == []
        quick_build(workspace)
        return marts()

    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 2")
    people = [log(0, participant_id="p"), log(1, False), log(0, benchmark="ours", reward=1)]
    ingest(workspace, write_logs(tmp_path / "logs", people), agent="bot", human=True, trust_reward=True)
    simgap("run", "--batch", "night")
    before, exported = marts(), tmp_path / "all.jsonl.gz"
    assert "Wrote 7 episodes" in simgap("export", exported).out
    assert simgap("export", exported).status == 2
    assert marts_after_ingesting(exported)[0] == before[0]
    shutil.rmtree(workspace.store_file.parent)
    workspace.warehouse.unlink()
    assert marts_after_ingesting(exported) == before
