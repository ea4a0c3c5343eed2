"""Every check of the gate can fail, and then the old warehouse stays."""

import json
import shutil

import pytest

from simgap.formats.recorded import Names
from tasks.aggregate import aggregate
from tasks.attribute import attribute
from tasks.check import GateFailed, check
from tasks.draft import drafting
from tasks.grade import grade
from tasks.ingest import store_files
from tests.support import log, query, write_logs


@pytest.fixture
def ingested(workspace, tmp_path):
    logs = [log(task, task % 2, simulator="sim") for task in range(6)] + [
        log(task, participant_id=task) for task in range(6)
    ]
    store_files.fn(workspace, [write_logs(tmp_path / "logs.jsonl", logs)], Names(agent="bot"), None)


@pytest.fixture
def published(ingested, simgap):
    assert simgap("build").status == 0


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        ("DELETE FROM core.messages WHERE position = 0", "store_reconciles"),
        ("UPDATE marts.success SET successes = successes + 1", "marts_reconcile"),
        ("UPDATE core.episodes SET error_source = NULL", "coverage"),
        ("UPDATE core.error_evidence SET episode_id = 'nobody'", "keys_resolve"),
        ("UPDATE marts.success SET ci_high = 0", "estimates_in_range"),
        ("UPDATE marts.calibration SET ece = 0", "ece_in_range"),
    ],
)
def test_a_damaged_draft_fails_the_check_for_it(ingested, workspace, damage, name):
    with drafting(workspace) as draft:
        aggregate.fn(draft, attribute.fn(draft, grade.fn(draft)))
        draft.db.execute(damage)
        with pytest.raises(GateFailed, match=f"{name}: expected that .*Found"):
            check.fn(draft)
    (kept,) = workspace.failed_checks.iterdir()
    assert [row["check_name"] for row in json.loads(kept.read_text()) if not row["passed"]] == [name]


def test_a_store_that_has_lost_episodes_does_not_replace_the_warehouse(published, simgap, workspace):
    assert len(query(workspace, "FROM marts.data_quality WHERE severity = 'gate' AND passed")) == 7
    before = workspace.warehouse.read_bytes()
    shutil.rmtree(workspace.store_file.parent)
    ran = simgap("build")
    assert ran.status == 1
    assert "nothing_lost" in ran.err
    assert workspace.warehouse.read_bytes() == before
    assert "failed its checks" in simgap("status").out
