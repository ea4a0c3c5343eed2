"""Publish: swap the checked draft in, and tell Prefect what it says."""

from pathlib import Path

import polars as pl

from simgap.report.findings.markdown import as_markdown
from simgap.report.findings.sharing import shareable
from simgap.report.findings.summary import Summary, summarise
from simgap.report.writing import WITH_PEOPLE, write_report
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect
from simgap.warehouse.core.building import Build
from simgap.warehouse.core.reuse import remember
from simgap.warehouse.draft import swap
from simgap.warehouse.shareable import share
from tasks.stage import has_server, show_in_prefect, stage


@stage
def publish(build: Build, draft: Path, verdicts: pl.DataFrame) -> Summary:
    workspace, summary = build.workspace, summarise(draft, build.references.words)
    swap(draft, workspace.warehouse)
    workspace.rebuild_due.unlink(missing_ok=True)
    remember(workspace, build.inputs, verdicts)
    if has_server():
        with connect(workspace.warehouse) as db:
            show_in_prefect(as_markdown(shareable(summary, share(db))), "simgap-summary", "What the marts say")
    return summary


@stage
def report(workspace: Workspace, summary: Summary | None = None) -> None:
    # An earlier build's copy would be taken for a current one.
    (workspace.report / WITH_PEOPLE).unlink(missing_ok=True)
    write_report(workspace, summary=summary)
