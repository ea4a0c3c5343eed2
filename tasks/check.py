"""Check: Great Expectations on the draft. One that fails a critical expectation is never published."""

import json
import sqlite3
from collections.abc import Collection
from pathlib import Path

from great_expectations import ExpectationSuite
from prefect.artifacts import create_markdown_artifact

from schemas import expectations
from schemas.core import ExpectationResults
from schemas.dictionary import published_tables
from simgap.core.tables import tally
from simgap.errors import SimgapError
from simgap.findings.markdown import escaped
from simgap.marts.data_quality import DataQuality
from simgap.store.connection import now
from simgap.warehouse.checkpoint import quality_rows, run_checkpoint
from simgap.warehouse.suites import load_suites
from simgap.warehouse.writing import writing
from simgap.workspace import Workspace
from tasks.stage import stage


class GateFailed(SimgapError):
    pass


def suites_of(workspace: Workspace) -> list[ExpectationSuite]:
    """The built-in suites, then the workspace's own."""
    tables = [table for table in published_tables() if table is not ExpectationResults]
    return load_suites(workspace.expectations, expectations.suites(), tables)


@stage
def count_stored(store: sqlite3.Connection, copies: Collection[str], warehouse: Path) -> dict[str, int]:
    return tally(store, copies, warehouse)


@stage
def check(draft: Path, suites: list[ExpectationSuite], counts: dict[str, int], failed_checks: Path) -> Path:
    """Returns the draft, with the results added to it."""
    results, is_synthetic = run_checkpoint(draft, suites, counts)
    rows = [row | {"is_synthetic": is_synthetic} for row in quality_rows(results)]
    if failed := [row for row in rows if row["severity"] == "gate" and not row["passed"]]:
        failed_checks.mkdir(exist_ok=True)
        path = failed_checks / f"{now().replace(':', '-')}.json"
        path.write_text(json.dumps(rows, indent=1, ensure_ascii=False), encoding="utf-8")
        reasons = "".join(f"\n  {row['check_name']}: expected that {row['detail']}" for row in failed)
        text = "These checks failed, so the old warehouse stays.\n"
        text += "".join(f"\n- {escaped(reason.strip())}" for reason in reasons.splitlines() if reason)
        text += "\n\n" + escaped(f"Kept in {path}")
        create_markdown_artifact(text, key="simgap-failed-checks", description="Why the build published nothing")
        raise GateFailed(f"the new warehouse failed its checks, so the old one stays.{reasons}\nKept in {path}")
    with writing(draft) as writer:
        writer.append(ExpectationResults, ExpectationResults.from_rows(result.row for result in results))
        writer.append(DataQuality, DataQuality.from_rows(rows))
    return draft
