"""Check: Great Expectations on the draft. One that fails a critical expectation is never published."""

import json
from collections.abc import Sequence
from pathlib import Path

from great_expectations import ExpectationSuite

from schemas import expectations
from schemas.core import ExpectationResults
from schemas.dictionary import published_tables
from simgap._util.figures import Row
from simgap.episode.frames import Frames
from simgap.errors import SimgapError
from simgap.report.findings.markdown import escaped
from simgap.store.connection import now
from simgap.study.workspace import Workspace
from simgap.warehouse.checkpoint import quality_rows, run_checkpoint
from simgap.warehouse.core.building import Build
from simgap.warehouse.core.tables import tally
from simgap.warehouse.draft import writing
from simgap.warehouse.marts.data_quality import DataQuality
from simgap.warehouse.marts.registry import MARTS
from simgap.warehouse.suites import load_suites
from tasks.own_sql import own_results, show_rows
from tasks.stage import show_in_prefect, stage


class GateFailed(SimgapError):
    pass


def verify_suites(workspace: Workspace) -> None:
    """So that a fault in one of the workspace's own suites stops the build before any work."""
    _suites(workspace)


@stage
def check(build: Build, marts: Frames, doubts: Sequence[Row] = ()) -> Path:
    """Adds our marts to the draft, then the team's, then the results of its checks. Returns the draft."""
    draft, workspace, failed_checks = build.draft, build.workspace, build.workspace.failed_checks
    with writing(draft) as writer:
        for name, mart in marts.items():
            writer.append(MARTS[name], mart)
    own = list(own_results(build))
    counts = tally(build.store, build.left_out.copies, workspace.warehouse, build.new_since)
    results, is_synthetic = run_checkpoint(draft, _suites(workspace), counts)
    rows = [row | {"is_synthetic": is_synthetic} for row in (*quality_rows(results), *own, *doubts)]
    for result in (result for result in results if result.wrong_rows):
        show_rows(f"expectations/{result.row['file']}", result.wrong_rows)
    if failed := [row for row in rows if row["severity"] == "gate" and not row["passed"]]:
        failed_checks.mkdir(exist_ok=True)
        path = failed_checks / f"{now().replace(':', '-')}.json"
        path.write_text(json.dumps(rows, indent=1, ensure_ascii=False), encoding="utf-8")
        reasons = "".join(f"\n  {row['check_name']}: expected that {row['detail']}" for row in failed)
        text = "These checks failed, so the old warehouse stays.\n"
        text += "".join(f"\n- {escaped(reason.strip())}" for reason in reasons.splitlines() if reason)
        text += "\n\n" + escaped(f"Kept in {path}")
        show_in_prefect(text, key="simgap-failed-checks", description="Why the build published nothing")
        stays = "the old one stays" if workspace.warehouse.exists() else "none is published"
        raise GateFailed(f"the new warehouse failed its checks, so {stays}.{reasons}\nKept in {path}")
    with writing(draft) as writer:
        writer.append(ExpectationResults, ExpectationResults.from_rows(result.row for result in results))
        writer.append(DataQuality, DataQuality.from_rows(rows))
    return draft


def _suites(workspace: Workspace) -> list[ExpectationSuite]:
    tables = [table for table in published_tables() if table is not ExpectationResults]
    return load_suites(workspace.expectations, expectations.suites(), tables)
