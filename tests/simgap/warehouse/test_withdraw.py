import shutil
from pathlib import Path

import pytest

from simgap.errors import InputError
from simgap.warehouse.withdraw import forget, retract
from tests.samples import write_chat_app_log
from tests.support import contents, ingest, log, query, quick_build, said, stored, write_logs

KEPT_OUT = "of forgotten people kept out"


def built(workspace, column, table="core.episodes"):
    quick_build(workspace)
    return [row[column] for row in query(workspace, f"FROM {table}")]


def test_a_forgotten_person_leaves_no_trace_and_stays_out(workspace, tmp_path):
    mine = {"task_id": 0, "participant_id": "ZebraPerson", "messages": said("quokka"), "survey": {"a": "quokka"}}
    logs = write_logs(tmp_path / "logs", [mine, log(1, participant_id="other")])
    for task, person in ((2, "zebraperson"), (3, "other")):
        write_chat_app_log(tmp_path / "app" / person / f"{task}.json", task)
    (table := tmp_path / "table.csv").write_text("participant_id,country\nzebraperson,Wombatland\nother,Elsewhere\n")
    ingest(workspace, logs, tmp_path / "app", participants=table, agent="bot")
    quick_build(workspace, report=True)
    (workspace.report / "index.html").write_text("quokka")

    def traces():
        everything = (
            b"".join(filter(None, contents(workspace.root).values())).lower() + repr(stored(workspace)).lower().encode()
        )
        return [word for word in (b"zebraperson", b"quokka", b"wombatland") if word in everything]

    assert len(traces()) == 3
    episodes, had_row, files = forget(workspace, " ZEBRAPERSON")
    assert (episodes, had_row, str(logs) in files, traces()) == (2, True, True, [])
    assert ingest(workspace, logs, tmp_path / "app", participants=table, agent="bot").episodes[KEPT_OUT] == 2
    shutil.copy(tmp_path / "app" / "zebraperson" / "2.json", tmp_path / "moved.json")
    assert ingest(workspace, tmp_path / "moved.json", agent="bot").episodes == {KEPT_OUT: 1}
    quick_build(workspace, report=True)
    assert traces() == []
    assert [row["participant_id"] for row in query(workspace, "FROM core.episodes")] == ["other", "other"]


@pytest.mark.parametrize(("in_logs", "in_table"), [(7, "7.0"), (7.0, "7"), ("7", "7.00")])
def test_forgetting_reaches_what_was_set_aside_and_a_row_whose_id_a_spreadsheet_made_a_float(
    workspace, tmp_path, in_logs, in_table
):
    broken = {"task_id": 1, "participant_id": in_logs, "messages": [{"role": "my quokka is ill", "content": "?"}]}
    logs = [log(0, participant_id=in_logs), broken, *(log(task, participant_id=8) for task in range(9))]
    (table := tmp_path / "table.csv").write_text(f"participant_id,country\n{in_table},Wombatland\n8.0,Elsewhere\n")
    ingest(workspace, write_logs(tmp_path / "logs", logs), participants=table, agent="bot")
    assert "quokka" in built(workspace, "reason", "core.set_aside")[0]
    forget(workspace, "7")
    assert built(workspace, "value", "core.participant_attributes") == ["Elsewhere"]
    everything = b"".join(filter(None, contents(workspace.root).values()))
    assert b"quokka" not in everything and b"Wombatland" not in everything
    assert "quokka" not in repr(query(workspace, "FROM core.set_aside"))


def test_forgetting_reaches_unnamed_copies_and_logs_that_a_later_table_shows_to_be_theirs(workspace, tmp_path):
    for folder, task in (("x", 0), ("y", 1)):
        write_chat_app_log(tmp_path / folder / "same-name.json", task)
    logs = write_logs(tmp_path / "logs", [log(2, participant_id="gone"), log(2, trial=3), log(3)])
    read = ingest(workspace, tmp_path / "x", tmp_path / "y", logs, agent="bot", human=True)
    assert [file.owner for file in read.files] == ["x", "y", None]
    forget(workspace, "gone")
    (table := tmp_path / "table.csv").write_text("participant_id,log,email\ngone,all/x/same-name.json,a@b\ny,,c@d\n")
    later = write_logs(tmp_path / "later", [log(2, trial=8), log(4, participant_id="gone")])
    changes = ingest(workspace, later, participants=table, agent="bot", simulator="s").episodes
    assert changes == {KEPT_OUT: 2, "of forgotten people erased": 1}
    assert built(workspace, "task_id") == ["1", "3"]
    assert not query(workspace, "FROM marts.disparities WHERE attribute = 'email'")
    forget(workspace, query(workspace, "FROM core.episodes WHERE task_id = '3'")[0]["episode_id"])
    assert [(e.task_id, e.participant_id) for e in stored(workspace)] == [("1", "y")]


def test_retracting_a_table_falls_back_on_the_others(workspace, tmp_path):
    for name, rows in (("first", "a,20"), ("second", "a,20\nb,20"), ("wrong", "a,99")):
        (tmp_path / name).write_text(f"participant_id,age\n{rows}")
        ingest(workspace, participants=tmp_path / name)
    for name in ("wrong", "first"):
        retract(workspace, tmp_path / name, None, undo=False)
        assert built(workspace, "age", "core.participants") == ["18–34"] * 2


def test_a_retracted_file_leaves_the_marts_but_not_the_store_and_can_come_back(workspace, tmp_path):
    right, wrong = write_logs(tmp_path / "right", [log(0), log(1)]), write_logs(tmp_path / "wrong", [log(1), log(2)])
    ingest(workspace, right, wrong, agent="bot", human=True)
    assert retract(workspace, wrong, None, undo=False)["episodes"] == 1
    assert (built(workspace, "task_id"), len(stored(workspace))) == (["0", "1"], 3)
    assert ingest(workspace, wrong, agent="bot", human=True).episodes["restored"] == 1
    wrong.unlink()
    retract(workspace, Path("wrong"), None, undo=False)
    assert built(workspace, "episodes", "marts.success") == [2]
    retract(workspace, Path("wrong"), None, undo=True)
    assert built(workspace, "task_id") == ["0", "1", "2"]
    with pytest.raises(InputError, match="neither a file that was ingested nor a batch"):
        retract(workspace, Path("never-seen"), None, undo=False)


def test_a_study_that_cannot_be_read_keeps_nobody_from_being_erased(simgap, workspace, tmp_path):
    ingest(workspace, write_logs(tmp_path / "logs", [log(0, participant_id="p")]), agent="bot")
    (workspace.root / "personas.csv").write_bytes("city\nKöln\n".encode("cp1252"))
    workspace.study_file.write_text('[simulators.sim]\nmodel = "openai/sim"\npersonas = "personas.csv"')
    ran = simgap("forget", "p")
    assert "Erased 1 episodes" in ran.out and stored(workspace) == []
    assert "personas.csv" in ran.err and "--encoding" not in ran.err
