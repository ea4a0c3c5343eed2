"""A build keeps what it can of the last one, and equals one that keeps nothing."""

import json
from unittest.mock import patch

import duckdb
import pytest

from schemas.core import PER_EPISODE
from simgap.report.status import read_status
from simgap.simulation.simulate import simulate_batch
from simgap.warehouse.connection import PUBLISHED, connect
from simgap.warehouse.core import building, reuse, shards
from simgap.warehouse.labels import store_labels
from simgap.warehouse.withdraw import retract
from tasks import score
from tasks.judge import judge
from tests import support
from tests.provider import Http, in_turn
from tests.simgap.scoring.behaviour.test_usi_patterns import SOURCE
from tests.support import PRICES, log, stored, write_logs, write_study


def build(workspace):
    """Returns how many episodes were scored."""
    with patch.object(score, "scored_shards", wraps=score.scored_shards) as scored:
        support.quick_build(workspace, comments=True)
    return len(scored.call_args.args[2])


def tables(workspace):
    with connect(workspace.warehouse) as db:
        query = f"SELECT name, comment FROM ({PUBLISHED}) WHERE name <> 'core.build'"
        return {
            name: (said, sorted(map(repr, db.table(name).fetchall()))) for name, said in db.execute(query).fetchall()
        }


@pytest.fixture
def ingest(workspace, tmp_path):
    def ingest(name, logs, agent="bot"):
        support.ingest(workspace, write_logs(tmp_path / name, logs), agent=agent)

    ingest("first", [log(task, task % 2, simulator="old") for task in range(20)])
    return ingest


def test_after_every_kind_of_change_an_incremental_build_equals_a_full_one_by_workers(
    workspace, provider, ingest, tmp_path, monkeypatch
):
    judging = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}\n'
    judging += 'rules_on = ["sources", "fidelity"]\nagents = ["new"]\n[analysis]\nusi_patterns = "utils.py"'
    (workspace.root / "utils.py").write_text(SOURCE)
    write_study(workspace, provider, more=judging)
    provider.agent = in_turn(*[Http(500)] * 3)
    simulate_batch(workspace, "main")
    for name, task in (("relabelled", 20), ("retracted", 21), ("corrected", 22)):
        ingest(name, [log(task, participant_id=name)])
    # New criteria would start the build afresh, so the judge writes this task's first.
    ingest("criteria", [log(23, simulator="earlier")], "new")
    judge.fn(workspace)
    ingest("judged", [log(23, False, simulator="other")], "new")
    assert build(workspace) == 26
    first = tables(workspace)

    simulate_batch(workspace, "main")
    known = {"tags": {"topic": "lamps"}, "attributes": {"country": "Peru"}, "outcomes": {"csat": 4}}
    ingest("added", [log(0, False, participant_id="added", user_kind="human", reason="log_end", **known)])
    ingest("relabelled", [log(20, participant_id="relabelled")], "other")
    ingest("corrected", [log(22, participant_id="corrected", survey={"reuse": "No"})])
    retract(workspace, tmp_path / "retracted", None, undo=False)
    judge.fn(workspace)
    failure = next(one for one in stored(workspace) if (one.simulator, one.task_id) == ("old", "2"))
    (tmp_path / "labels.csv").write_text(f"episode_id,source\n{failure.episode_id},user\n")
    store_labels(workspace, tmp_path / "labels.csv", "someone")
    assert build(workspace) == 6
    incremental = tables(workspace)
    # Two builds would also be equal on a table that is empty, or that no change reaches.
    assert [
        name for name in (table.qualified_name() for table in PER_EPISODE) if incremental[name] == first[name]
    ] == []

    workspace.delete_derived()
    monkeypatch.setattr(shards, "WORTH_WORKERS", 20)
    monkeypatch.setattr(shards, "SHARD", 7)
    assert build(workspace) == 26
    assert tables(workspace) == incremental


def test_nothing_is_kept_once_the_pack_the_code_or_the_warehouse_has_changed(workspace, ingest, monkeypatch):
    assert [build(workspace), build(workspace)] == [20, 0]
    monkeypatch.setattr(reuse, "code_version", lambda: "another")
    assert build(workspace) == 20
    path = workspace.benchmarks / "demo-retail" / "tasks.json"
    path.write_text(json.dumps(json.loads(path.read_text())[::-1]))
    assert [build(workspace), build(workspace)] == [20, 0]
    with duckdb.connect(workspace.warehouse) as db:
        db.execute("DELETE FROM storage.messages")
    assert build(workspace) == 20


def test_every_stage_and_worker_sees_the_store_as_it_was_when_the_build_began(
    workspace, provider, ingest, tmp_path, monkeypatch
):
    judging = f'[judge]\nmodel = "openai/judge"\napi_base = "{provider.url}"\n{PRICES}\nrules_on = ["sources"]'
    write_study(workspace, provider, more=judging)
    failure = next(one for one in stored(workspace) if one.task_id == "2")
    (tmp_path / "labels.csv").write_text(f"episode_id,source\n{failure.episode_id},user\n")
    first_read = building.left_out

    def change_the_store_then_read(store):
        ingest("late", [log(0, False, simulator="late")])
        judge.fn(workspace)
        store_labels(workspace, tmp_path / "labels.csv", "someone")
        return first_read(store)

    monkeypatch.setattr(shards, "WORTH_WORKERS", 20)
    monkeypatch.setattr(building, "left_out", change_the_store_then_read)
    assert build(workspace) == 20
    assert provider.to_judge()
    assert support.query(workspace, "SELECT DISTINCT layer FROM core.attributions") == [{"layer": "rules"}]
    assert support.query(workspace, "SELECT episodes FROM core.build") == [{"episodes": 20}]
    assert read_status(workspace).unpublished == 1
