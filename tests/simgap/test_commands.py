import asyncio

import pytest

import simgap as api
from tests.own_code import OwnStudy
from tests.support import query, said, write_logs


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
