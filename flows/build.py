from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from simgap._util.workers import MOST_WORKERS
from simgap.report.findings.summary import Summary
from simgap.report.writing import prepare_charts
from simgap.study.workspace import Workspace
from simgap.warehouse.core.building import begin_build
from tasks.aggregate import aggregate
from tasks.check import check, verify_suites
from tasks.marts import build_marts
from tasks.measure import measure
from tasks.publish import publish, report
from tasks.score import score


@flow(
    name="simgap-build",
    flow_run_name="{workspace.name} build",
    task_runner=ThreadPoolTaskRunner(MOST_WORKERS),
    persist_result=False,
)
def build(workspace: Workspace, full: bool = False) -> Summary:
    """Turn everything in the store into a published warehouse, and its report. With `full`, reuse no verdict."""
    verify_suites(workspace)
    prepare_charts(workspace)
    doubts = measure(workspace) if workspace.study.outcomes else []
    with begin_build(workspace, full) as under_way:
        scored = score(under_way)
        marts = build_marts(aggregate(under_way, scored) | under_way.mart_settings)
        summary = publish(under_way, check(under_way, marts, doubts), scored)
        report(workspace, summary)
        return summary
