"""Any legal name will do for a workspace, though SQLite, DuckDB, Polars and GX each read some as something else."""

import os
from pathlib import Path

import polars as pl
import pytest

from simgap.demo.files import write_pack
from simgap.errors import InputError
from simgap.store.connection import open_store
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect
from simgap.warehouse.draft import draft_file, swap, writing
from simgap.warehouse.export import export_marts
from simgap.warehouse.public_copy import write_public_copy
from simgap.warehouse.withdraw import forget
from tests.support import ingest_both_sides, query, quick_build


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def test_a_whole_study_builds_and_exports_in_a_folder_with_every_awkward_character():
    workspace = Workspace(Path("~", "why? #1 %41 *[x]{a,b} 'q\" ${HOME}\\ é日本"))
    write_pack(workspace.benchmarks / "demo-retail")
    ingest_both_sides(workspace)
    quick_build(workspace, gate=True)
    assert query(workspace, "SELECT count(*) AS n FROM core.episodes") == [{"n": 12}]
    assert len(list(workspace.scratch.glob("derived-*"))) == 1
    export_marts(workspace, workspace.root / "marts", "parquet")
    assert pl.read_parquet((workspace.root / "marts" / "success.parquet").read_bytes()).height == 2
    write_public_copy(workspace.warehouse, workspace.root / "shared.duckdb")
    with connect(workspace.root / "shared.duckdb") as db:
        assert db.execute("SELECT count(*) FROM core.episodes").fetchall() == [(6,)]
    assert [list(Path().iterdir()), list(Path("~").iterdir())] == [[Path("~")], [workspace.root]]


@pytest.mark.parametrize("name", ["a?b", "a\\b", "~", "md:study", "file:study", ":memory:", "a\nb"])
def test_store_and_warehouse_are_made_where_the_name_says(name):
    workspace = Workspace(Path(name))
    workspace.scratch.mkdir(parents=True)
    with open_store(workspace, create=True), draft_file(workspace.draft, workspace.warehouse) as draft_of:
        draft = draft_of(False)
        with writing(draft):
            pass
        swap(draft, workspace.warehouse)
    with connect(workspace.warehouse, any_schema=True) as db:
        assert db.execute("FROM duckdb_schemas() WHERE schema_name = 'marts'").fetchall()
    assert (workspace.store_file.exists(), list(Path().iterdir())) == (True, [workspace.root])
    assert not (draft.parent.exists() or os.path.lexists(workspace.draft))


def test_an_erasure_reaches_the_draft_that_a_killed_build_left_outside_the_workspace():
    workspace = Workspace(Path("a?b"))
    write_pack(workspace.benchmarks / "demo-retail")
    ingest_both_sides(workspace)
    with draft_file(workspace.draft, workspace.warehouse) as draft_of:
        draft = draft_of(False)
        draft.write_text("their words")
        assert not draft.is_relative_to(Path.cwd())
        forget(workspace, "1")
        assert not draft.parent.exists()


def test_a_path_that_is_not_utf8_is_refused_with_the_cause():
    (path := Path(os.fsdecode(b"caf\xe9.duckdb"))).touch()
    with pytest.raises(InputError, match=r"caf.*not UTF-8\. Rename"):
        connect(path)
