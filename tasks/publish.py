"""Publish: swap the checked draft in, and tell Prefect what it says."""

from pathlib import Path

from prefect.artifacts import create_markdown_artifact

from simgap.behaviour.words import WordLists
from simgap.findings.markdown import as_markdown
from simgap.findings.sharing import shareable
from simgap.findings.summary import Summary, summarise
from simgap.report.writing import WITH_PEOPLE, write_report
from simgap.warehouse.connection import connect
from simgap.warehouse.draft import swap
from simgap.warehouse.shareable import share
from simgap.workspace import Workspace
from tasks.stage import stage


@stage
def publish(draft: Path, warehouse: Path, words: WordLists | None = None) -> Summary:
    summary = summarise(draft, words)
    swap(draft, warehouse)
    with connect(warehouse) as db:
        text = as_markdown(shareable(summary, share(db)))
    create_markdown_artifact(text, key="simgap-summary", description="What the marts say")
    return summary


@stage
def report(workspace: Workspace, summary: Summary | None = None) -> None:
    # An earlier build's copy would be taken for a current one.
    (workspace.report / WITH_PEOPLE).unlink(missing_ok=True)
    write_report(workspace, summary=summary)
