"""Check: Great Expectations on the draft. One that fails a critical expectation is never published."""

import json
import sqlite3
import time
from collections.abc import Collection
from pathlib import Path

import polars as pl
from prefect.artifacts import create_markdown_artifact

from schemas.checker import in_checker
from schemas.core import ExpectationResults
from simgap.core.tables import tally
from simgap.errors import SimgapError
from simgap.findings.markdown import escaped
from simgap.marts.data_quality import DataQuality
from simgap.store.connection import now
from simgap.warehouse.draft import writing
from tasks.stage import stage


class GateFailed(SimgapError):
    pass


def verify_suites(folder: Path) -> None:
    """So that a fault in one of the workspace's own suites stops the build before any work."""
    if folder.is_dir():
        in_checker("verify_suites", folder)


@stage
def count_stored(
    store: sqlite3.Connection, copies: Collection[str], warehouse: Path, graded: pl.DataFrame
) -> dict[str, int]:
    oldest = graded.select(pl.col("stored_at").min().dt.epoch("s").fill_null(int(time.time()))).item()
    return tally(store, copies, warehouse, oldest)


@stage
def check(draft: Path, own_suites: Path, counts: dict[str, int], failed_checks: Path) -> Path:
    """`own_suites` is the workspace's folder of them. Returns the draft, with the results added to it."""
    results, rows = in_checker("check_draft", draft, own_suites, counts)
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
        writer.append(ExpectationResults, ExpectationResults.from_rows(results))
        writer.append(DataQuality, DataQuality.from_rows(rows))
    return draft
