"""A build keeps what it can of the last one, and equals one that keeps nothing."""

import json

import duckdb
import pytest

from simgap.formats.recorded import Names
from simgap.judge.labels import store_labels
from simgap.simulation.simulate import simulate_batch
from simgap.warehouse.connection import connect
from simgap.withdraw import retract
from tasks import draft as draft_module
from tasks import reuse
from tasks.aggregate import aggregate
from tasks.attribute import attribute
from tasks.draft import drafting
from tasks.grade import grade
from tasks.ingest import store_files
from tasks.judge import judge
from tests.provider import Http, in_turn
from tests.support import PRICES, log, stored, write_logs, write_study


def build(workspace):
    """Returns how many episodes it graded, and every table."""
    with drafting(workspace) as draft:
        aggregate.fn(draft, attribute.fn(draft, grade.fn(draft)))
        draft.close()
        draft.path.replace(workspace.warehouse)
        draft.reuse.remember()
    with connect(workspace.warehouse) as db:
        query = "SELECT schema_name || '.' || table_name, comment FROM duckdb_tables() WHERE table_name <> 'build'"
        tables = {
            name: (said, sorted(map(repr, db.table(name).fetchall()))) for name, said in db.execute(query).fetchall()
        }
    return len(draft.reuse.to_derive), tables


def to_derive(workspace):
    with drafting(workspace) as draft:
        return len(draft.reuse.to_derive)


@pytest.fixture
def ingest(workspace, tmp_path):
    def ingest(name, logs, agent="bot"):
        store_files.fn(workspace, [write_logs(tmp_path / name, logs)], Names(agent=agent), None)

    ingest("first", [log(task, task % 2, simulator="old") for task in range(20)])
    return ingest


def test_after_every_kind_of_change_an_incremental_build_equals_a_full_one_by_workers(
    workspace, provider, ingest, tmp_path, monkeypatch
):
    judging = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}\n'
    judging += 'rules_on = ["sources"]\nagents = ["new"]'
    write_study(workspace, provider, more=judging)
    provider.agent = in_turn(*[Http(500)] * 3)
    simulate_batch(workspace, "main")
    for name, task in (("relabelled", 20), ("retracted", 21), ("corrected", 22)):
        ingest(name, [log(task, participant_id=name)])
    ingest("judged", [log(23, False, simulator="other")], "new")
    assert build(workspace)[0] == 25

    simulate_batch(workspace, "main")
    ingest("added", [log(0, False, participant_id="added")])
    ingest("relabelled", [log(20, participant_id="relabelled")], "other")
    ingest("corrected", [log(22, participant_id="corrected", survey={"reuse": "No"})])
    retract(workspace, tmp_path / "retracted", None, undo=False)
    judge.fn(workspace)
    failure = next(one for one in stored(workspace) if (one.simulator, one.task_id) == ("old", "2"))
    (tmp_path / "labels.csv").write_text(f"episode_id,source\n{failure.episode_id},user\n")
    store_labels(workspace, tmp_path / "labels.csv", "someone")
    graded, incremental = build(workspace)

    workspace.delete_derived()
    monkeypatch.setattr(draft_module, "WORTH_WORKERS", 20)
    monkeypatch.setattr(draft_module, "SHARD", 7)
    assert (graded, build(workspace)) == (6, (25, incremental))


def test_nothing_is_kept_once_the_pack_the_code_or_the_warehouse_has_changed(workspace, ingest, monkeypatch):
    build(workspace)
    assert to_derive(workspace) == 0
    with monkeypatch.context() as patch:
        patch.setattr(reuse, "_code_version", lambda: "another")
        assert to_derive(workspace) == 20
    path = workspace.benchmarks / "demo-retail" / "tasks.json"
    tasks = path.read_text()
    path.write_text(json.dumps(json.loads(tasks)[::-1]))
    assert to_derive(workspace) == 20
    path.write_text(tasks)
    assert to_derive(workspace) == 0
    with duckdb.connect(workspace.warehouse) as db:
        db.execute("DELETE FROM core.messages")
    assert to_derive(workspace) == 20
