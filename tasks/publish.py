"""Publish: swap the checked draft in, and tell Prefect what it says."""

import os
from contextlib import suppress

import polars as pl
from prefect.artifacts import create_markdown_artifact

from simgap.errors import SimgapError
from simgap.findings.markdown import as_markdown
from simgap.findings.summary import Summary, summarise
from simgap.report.writing import WITH_PEOPLE, write_report
from simgap.workspace import Workspace
from tasks.draft import Draft
from tasks.stage import stage


@stage
def publish(draft: Draft) -> Summary:
    warehouse = draft.workspace.warehouse
    draft.close()
    summary = summarise(draft.path)
    with draft.path.open("rb+") as file:
        os.fsync(file.fileno())
    # An analyst's writes to the old file would otherwise be replayed onto the new one.
    warehouse.with_name(f"{warehouse.name}.wal").unlink(missing_ok=True)
    try:
        draft.path.replace(warehouse)
    except PermissionError as error:
        raise SimgapError(f"{warehouse} cannot be replaced: {error.strerror}. Close it, then `simgap build`.") from None
    # Only time is lost if this cannot be written.
    with suppress(OSError, pl.exceptions.PolarsError):
        draft.reuse.remember()
    create_markdown_artifact(as_markdown(summary), key="simgap-summary", description="What the marts say")
    return summary


@stage
def report(workspace: Workspace) -> None:
    # Of an earlier build, it would now pass for current.
    (workspace.report / WITH_PEOPLE).unlink(missing_ok=True)
    write_report(workspace)
