"""Every built-in suite can fail, and then the old warehouse stays."""

import json
import shutil

import duckdb
import pytest

from schemas.expectations import suites
from simgap.warehouse.checkpoint import run_checkpoint
from tasks.check import GateFailed
from tests.support import ROOT, ingest_both_sides, query, quick_build


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        ("DELETE FROM storage.messages WHERE position = 0", "store_reconciles"),
        ("UPDATE marts.success SET successes = successes + 1", "marts_reconcile"),
        ("UPDATE core.episodes SET error_source = NULL", "coverage"),
        ("UPDATE core.error_evidence SET episode_id = 'nobody'", "keys_resolve"),
        ("UPDATE marts.success SET ci_high = 0", "estimates_in_range"),
        ("UPDATE marts.success SET ci_low = 1", "estimates_in_range"),
        ("UPDATE marts.calibration SET ece = 0", "ece_in_range"),
    ],
)
def test_a_damaged_draft_fails_the_suite_for_it(workspace, monkeypatch, damage, name):
    def damage_and_check(draft, *given):
        with duckdb.connect(draft) as db:
            db.execute(damage)
        return run_checkpoint(draft, *given)

    ingest_both_sides(workspace)
    monkeypatch.setattr("tasks.check.run_checkpoint", damage_and_check)
    with pytest.raises(GateFailed, match=rf"{name}: expected that .*Found: \[{{"):
        quick_build(workspace, gate=True)
    assert not workspace.warehouse.exists()
    (kept,) = workspace.failed_checks.iterdir()
    assert [row["check_name"] for row in json.loads(kept.read_text()) if not row["passed"]] == [name]


def test_a_store_that_has_lost_episodes_does_not_replace_the_warehouse(workspace):
    ingest_both_sides(workspace)
    quick_build(workspace, gate=True)
    assert len(query(workspace, "FROM marts.data_quality WHERE severity = 'gate' AND passed")) == 7
    before = workspace.warehouse.read_bytes()
    shutil.rmtree(workspace.store_file.parent)
    with pytest.raises(GateFailed, match="nothing_lost"):
        quick_build(workspace, gate=True)
    assert workspace.warehouse.read_bytes() == before


def test_every_suite_is_documented():
    page = (ROOT / "docs" / "warehouse.md").read_text(encoding="utf-8")
    assert [suite.name for suite in suites() if f"| `{suite.name}` |" not in page] == []
