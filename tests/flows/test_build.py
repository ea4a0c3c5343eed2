"""What Prefect records of a build, and what a failed one leaves."""

import shutil
from dataclasses import replace
from functools import wraps
from itertools import pairwise

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from simgap.report.findings.finding import Finding
from simgap.warehouse.marts.registry import MARTS, STEPS
from tasks.alert import post_flags
from tests.support import ingest_both_sides, prefect_client, quick_build, served, write_study
from tests.waiting import wait_for


def last_build(until):
    """Its task runs by name, and the names of each one's upstream runs, once `until` has ended."""
    with get_client(sync_client=True) as client:
        builds = FlowFilter(name={"any_": ["simgap-build"]})
        (flow_run,) = client.read_flow_runs(flow_filter=builds, sort=FlowRunSort.START_TIME_DESC, limit=1)

        def recorded():
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [flow_run.id]}))
            runs = {run.name.rpartition("-")[0]: run for run in found}
            return until in runs and all(run.state and not run.state.is_running() for run in found) and runs

        runs = wait_for(recorded)
    names = {run.id: name for name, run in runs.items()}
    return runs, {
        name: {names[edge.id] for edges in run.task_inputs.values() for edge in edges} for name, run in runs.items()
    }


def test_each_mart_is_a_timed_task_run_downstream_of_its_inputs(simgap, workspace, prefect_url):
    ingest_both_sides(workspace)
    assert simgap("build").status == 0
    runs, upstream = last_build(until="report")
    marts = {f"marts.{name}" for name in MARTS}
    assert all(runs[name].state.is_completed() and runs[name].end_time > runs[name].start_time for name in marts)
    for step in STEPS.values():
        assert {STEPS[name].title for name in step.inputs if name in STEPS} <= upstream[step.title]
    assert any(marts <= inputs for inputs in upstream.values())
    spans = sorted((runs[name].start_time, runs[name].end_time) for name in marts)
    assert any(start < end for (_, end), (start, _) in pairwise(spans)), "no two marts ran side by side"


def test_a_mart_that_fails_is_the_one_failed_task_run_and_the_old_warehouse_stays(
    simgap, workspace, monkeypatch, prefect_url
):
    ingest_both_sides(workspace)
    quick_build(workspace)
    before = workspace.warehouse.read_bytes()
    broken = wraps(STEPS["success"].function)(lambda **_: 1 / 0)
    monkeypatch.setitem(STEPS, "success", replace(STEPS["success"], function=broken))
    ran = simgap("build")
    assert (ran.status, workspace.warehouse.read_bytes()) == (1, before)
    assert "marts.success cannot be built" in ran.err
    runs, _ = last_build(until="marts.success")
    assert [name for name, run in runs.items() if run.state.is_failed()] == ["marts.success"]


def test_a_failed_check_is_printed_and_shown_by_status_and_in_prefect(simgap, workspace, prefect_url):
    ingest_both_sides(workspace)
    quick_build(workspace)
    shutil.rmtree(workspace.store_file.parent)
    ran = simgap("build")
    assert ran.status == 1
    assert "nothing_lost" in ran.err
    assert "failed its checks" in simgap("status").out
    with prefect_client(prefect_url) as api:
        failed_checks = {"artifacts": {"key": {"any_": ["simgap-failed-checks"]}}}
        (artifact,) = api.post("/artifacts/filter", json=failed_checks).json()
        assert api.get(f"/flow_runs/{artifact['flow_run_id']}").json()["name"] == "study build"
    assert "the old warehouse stays" in artifact["data"] and "nothing\\_lost" in artifact["data"]


def test_a_webhook_that_is_down_for_a_moment_is_tried_again_and_told_once(workspace, provider, prefect_url):
    answers = [503, 200]

    async def hook(request):
        return Response(status_code=answers.pop(0))

    flag = Finding(kind="shift", claim="Success moved.", batch="2030-01-03")
    with served(Starlette(routes=[Route("/", hook, methods=["POST"])])) as url:
        write_study(workspace, provider, more=f'[alerts]\nwebhook = "{url}"')
        for _ in range(2):
            post_flags.with_options(retry_delay_seconds=0)(workspace, [flag])
    assert answers == []
