"""Publish: swap the checked draft in, and tell Prefect what it says."""

import os
import re
from contextlib import suppress

import polars as pl
from prefect.artifacts import create_markdown_artifact

from simgap.errors import SimgapError
from simgap.figures import SYNTHETIC
from simgap.findings.summary import Grid, Summary, summarise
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


def as_markdown(summary: Summary) -> str:
    blocks = [f"**{SYNTHETIC}**"] if summary.is_synthetic else []
    for section in summary.sections:
        blocks.append(f"## {escaped(section.title)}")
        blocks += [_table(part) if isinstance(part, Grid) else escaped(part) for part in section.parts]
    blocks += [f"Warning: {escaped(warning)}" for warning in summary.warnings]
    return "\n\n".join([*blocks, *map(escaped, summary.notes)])


def escaped(text: str) -> str:
    """Names come from users' files, and must not become markup in Prefect's UI."""
    return re.sub(r"([\\`*_\[\]<>|#&!~])", r"\\\1", " ".join(text.split()))


def _table(grid: Grid) -> str:
    lines = [grid.header, ["---"] * len(grid.header), *grid.rows]
    return "\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines)
