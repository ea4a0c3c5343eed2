"""The manual's deployment to a work pool, with Prefect's own commands."""

import shlex
import subprocess
from pathlib import Path

from tests.manual import blocks_in, lines_of, text_of
from tests.support import SIMGAP, prefect_client, process, query, write_study
from tests.waiting import wait_for

PAGE = "docs/operations.md"


def test_a_worker_runs_a_night_from_a_folder_that_has_its_own_tasks_py(workspace, provider, prefect_url, tmp_path):
    write_study(workspace, provider)
    (folder := tmp_path / "deployed").mkdir()
    (settings,) = (text for language, text in blocks_in(text_of(PAGE)) if language == "yaml")
    (folder / "prefect.yaml").write_text(settings.replace("/srv/study", str(workspace.root)))
    typed = (shlex.split(line) for line in lines_of(PAGE) if line.startswith("prefect "))
    *set_up, start_worker = ([Path(SIMGAP).with_name(program), *words] for program, *words in typed)
    for command in set_up:
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)
        assert ran.returncode == 0, ran.stdout + ran.stderr
    (folder / "tasks.py").write_text("raise SystemExit('the wrong module')")

    with prefect_client(prefect_url) as api, (output := tmp_path / "output").open("w") as file:
        deployment = api.get("/deployments/name/simgap-nightly/my-study").json()
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
        run = api.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()

        def ending():
            assert worker.poll() is None, output.read_text()
            return {api.get(f"/flow_runs/{run['id']}").json()["state_type"]} & {"COMPLETED", "FAILED", "CRASHED"}

        with process(*start_worker, cwd=folder, stdout=file) as worker:
            assert wait_for(ending, 400, every=2) == {"COMPLETED"}, output.read_text()
    assert query(workspace, "SELECT episodes, success_rate FROM marts.history") == [{"episodes": 1, "success_rate": 1}]
