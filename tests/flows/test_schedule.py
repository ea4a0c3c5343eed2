import os
import shlex
import socket
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import httpx
import pytest

from flows.cron import next_runs
from flows.nightly import night_of, nightly
from simgap.errors import SimgapError
from tests.manual import schedule_line
from tests.support import SIMGAP, log, prefect_client, process, query, stored, write_logs, write_study
from tests.waiting import wait_for

ZONE = "Pacific/Kiritimati"


def test_a_night_is_named_by_its_date_in_the_studys_zone_and_a_missed_one_by_todays():
    midnight = datetime(2030, 1, 1, 10, tzinfo=UTC)
    assert night_of(midnight, midnight - timedelta(seconds=9), ZONE) == "2030-01-02"
    assert night_of(midnight, midnight + timedelta(days=3), ZONE) == "2030-01-05"


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@daily", ["03-09 00:00:00", "03-10 00:00:00", "03-11 00:00:00"]),
        # The sixth field is seconds, so these are at midnight on the 2nd of a month.
        ("0 0 2 * * *", ["04-02 00:00:00", "04-02 00:00:01", "04-02 00:00:02"]),
        ("0 0 2 * * 0", ["04-02 00:00:00", "05-02 00:00:00", "06-02 00:00:00"]),
        # The clocks skip this hour on the 10th.
        ("30 2 * * *", ["03-09 02:30:00", "03-10 03:30:00", "03-11 02:30:00"]),
    ],
)
def test_the_runs_that_are_announced_are_those_that_prefect_will_start(workspace, cron, expected):
    workspace.study_file.write_text(f'[schedule]\ncron = "{cron}"\ntimezone = "America/New_York"')
    runs = next_runs(workspace, datetime(2030, 3, 8, 18, tzinfo=UTC))
    assert [f"{run:%m-%d %H:%M:%S}" for run in runs] == expected


@pytest.mark.parametrize("command", ["schedule", "check"])
@pytest.mark.parametrize(("cron", "cause"), [("61 * * * *", "is not a cron line"), ("0 0 30 2 *", "never fires")])
def test_a_cron_that_prefect_cannot_run_is_refused_with_its_line(simgap, workspace, command, cron, cause):
    workspace.study_file.write_text(f'[schedule]\ncron = "{cron}"')
    ran = simgap(command)
    assert (ran.status, f"study.toml: line 2, schedule.cron: {cause}" in ran.err) == (2, True)


def test_the_inbox_is_read_once_and_a_bad_file_does_not_cost_the_night(simgap, workspace, provider, prefect_url):
    write_study(workspace, provider)
    (inbox := workspace.root / "inbox").mkdir()
    logs = write_logs(inbox / "people", [log(0, agent="typo", participant_id="p")])
    (inbox / "table").write_text("participant_id,age\np,40")
    (inbox / "bad.json").write_text("[{")
    (inbox / "copying.part").write_text("[{")
    with pytest.raises(SimgapError, match=r"bad\.json: line 1") as failed:
        nightly(workspace.root)
    assert "copying" not in str(failed.value)
    assert len(query(workspace, "FROM core.episodes")) == 2
    assert query(workspace, "FROM core.participants")[0]["age"] == "35–54"

    (inbox / "bad.json").unlink()
    simgap("ingest", logs, "--agent", "bot", "--no-build")
    nightly(workspace.root)
    assert {episode.agent for episode in stored(workspace)} == {"bot"}


def test_a_scheduled_run_publishes_while_the_warehouse_is_held_open_and_a_backfill_starts_from_its_deployment(
    simgap, workspace, provider, tmp_path
):
    write_study(workspace, provider, more=f'[schedule]\ncron = "* * * * *"\ntimezone = "{ZONE}"')
    simgap("build")
    (workspace.root / "flows").mkdir()
    for theirs in ("tasks.py", "flows/__init__.py"):
        (workspace.root / theirs).write_text("raise SystemExit('the wrong module')")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")} | {
        "PREFECT_HOME": str(tmp_path / "home"),
        "PREFECT_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
    }
    started, output = datetime.now(ZoneInfo(ZONE)), tmp_path / "output"
    _, *words = (workspace.root if word == "/srv/study" else word for word in shlex.split(schedule_line()))

    def runs_now():
        assert served.poll() is None, output.read_text()
        try:
            return api.post("/flow_runs/filter", json={}).json()
        except httpx.TransportError:
            return []

    def finished():
        ended = ("COMPLETED", "FAILED", "CRASHED")
        return [run for run in runs_now() if run["deployment_id"] and run["state_type"] in ended]

    with (
        duckdb.connect(workspace.warehouse, read_only=True) as analyst,
        output.open("w") as file,
        prefect_client(f"http://127.0.0.1:{port}/api") as api,
        process(SIMGAP, *words, "--port", port, cwd=workspace.root, env=environment, stdout=file) as served,
    ):
        # One night is enough. On a slow machine, later ones would queue up before the backfill.
        begun = wait_for(lambda: [run for run in runs_now() if run["state_type"] != "SCHEDULED"], 300, 1)
        api.post(f"/deployments/{begun[0]['deployment_id']}/pause_deployment")
        assert wait_for(finished, 300, every=2)[0]["state_type"] == "COMPLETED", output.read_text()
        artifacts = api.post("/artifacts/filter", json={}).json()
        assert "<html" in httpx.get(f"http://127.0.0.1:{port}/", follow_redirects=True).text.lower()
        night = next(run for run in runs_now() if run["name"].startswith("study 20") and ":" not in run["name"])
        day = night["name"].split()[1]
        (deployment,) = (
            one for one in api.post("/deployments/filter", json={}).json() if "backfill" in one["entrypoint"]
        )
        new = f'\n[simulators.new]\nmodel = "openai/new"\napi_base = "{provider.url}"'
        workspace.study_file.write_text(workspace.study_file.read_text() + new)
        parameters = {"simulator": "new", "first": day, "last": day}
        api.post(f"/deployments/{deployment['id']}/create_flow_run", json={"parameters": parameters})
        (backfill,) = wait_for(lambda: [run for run in finished() if run["deployment_id"] == deployment["id"]], 300, 1)
        assert (backfill["state_type"], backfill["name"]) == ("COMPLETED", f"study new {day} to {day}")
        served.terminate()
        assert served.wait(90) == 0, output.read_text()
        assert analyst.execute("FROM marts.success").fetchall() == []
    assert "1 of 1 episodes done, 1 of them in this run. Cost of this run:" in output.read_text()
    assert any("| sim |" in artifact["data"] for artifact in artifacts)
    night = query(workspace, "FROM marts.history ORDER BY sequence")[0]
    assert night["batch"] in {str(moment.date()) for moment in (started, datetime.now(ZoneInfo(ZONE)))}
    assert night["success_rate"] == 1
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{port}/api/health")
