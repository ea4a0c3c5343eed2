import asyncio
import shlex

import pytest

import simgap as api
from tests.own_code import OwnStudy, blocks
from tests.support import query, said, write_logs


def test_the_tutorial_leads_from_a_new_pack_to_a_report_in_under_100_lines(simgap, tmp_path, monkeypatch):
    (folder := tmp_path / "new").mkdir()
    monkeypatch.chdir(folder)
    written, printed = 0, ""
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            for line in text.splitlines():
                ran = simgap(*shlex.split(line)[1:])
                assert ran.status == 0, ran.err
                printed += ran.out
        else:
            name, _, at_the_end = text.splitlines()[0].removeprefix("# ").partition(",")
            with (folder / name).open("a" if at_the_end else "w") as file:
                file.write(text)
        written += len(text.splitlines())
    assert written < 100
    assert api.mart("success", folder).select("episodes", "successes", "is_synthetic").row(0) == (12, 8, True)
    assert ["extend", "days", "2", "1"] in [line.split() for line in printed.splitlines()]
    assert "extend_rental" in (folder / "report" / "index.html").read_text(encoding="utf-8")


def test_a_study_runs_from_python_inside_an_event_loop_as_in_a_notebook(workspace, prefect_url):
    OwnStudy(workspace).write()
    logs = write_logs(workspace.root / "-logs.jsonl", [{"task_id": "price", "messages": said("Price?", "It is 27.")}])

    async def notebook():
        with pytest.raises(api.InputError, match=r"^give --simulator or --human, not both"):
            api.ingest(logs, workspace=workspace.root, human=True, simulator="s")
        api.ingest([logs], workspace=workspace.root, benchmark="bikes", agent="bot", human=True, no_build=True)
        return api.run(workspace.root)

    assert "1 of 1 episodes done" in asyncio.run(notebook())
    rows = query(workspace, "SELECT user_kind, successes FROM marts.success ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [("human", 1), ("simulated", 0)]
