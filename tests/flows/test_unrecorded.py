"""With no server set, `ingest` and `build` run in Prefect's engine, and start no server."""

import os
import subprocess

import pytest
from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.context import FlowRunContext, TaskRunContext

from flows import unrecorded
from tasks.stage import stage
from tests.support import SIMGAP, log, query, write_logs


def test_every_request_of_prefects_engine_is_answered(monkeypatch):
    answer, asked = unrecorded._answer, []

    def noting(records, method, path, given):
        status, body = answer(records, method, path, given)
        asked.append((status, method, path))
        return status, body

    monkeypatch.setattr(unrecorded, "_answer", noting)

    @stage
    def step():
        create_markdown_artifact("Text", key="note")
        return FlowRunContext.get().flow_run.name, TaskRunContext.get().task.name

    @flow(flow_run_name="named {fails}")
    def inner(fails):
        return 1 / 0 if fails else step()

    outer = flow(lambda fails: inner(fails))
    with unrecorded.unrecorded_api():
        assert outer(False) == ("named False", "step")
        with pytest.raises(ZeroDivisionError):
            outer(True)
    assert len(asked) > 10
    assert [one for one in asked if one[0] >= 300] == []


def test_the_command_is_checked_by_a_second_process_and_leaves_no_prefect_database(workspace, tmp_path):
    logs, home = write_logs(tmp_path / "logs", [log(0, simulator="sim", agent="bot")]), tmp_path / "prefect"
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    ran = subprocess.run(
        [SIMGAP, "-w", workspace.root, "ingest", logs],
        env=environment | {"PREFECT_HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert len(query(workspace, "FROM marts.data_quality WHERE severity = 'gate' AND passed")) == 7
    assert not list(home.glob("*.db"))
