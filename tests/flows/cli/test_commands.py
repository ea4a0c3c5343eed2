import csv
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pytest

from schemas.dictionary import published_tables
from simgap.demo.files import write_pack
from simgap.report.findings.summary import summarise
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import PUBLISHED
from simgap.warehouse.messages import StoredMessages, StoredTexts
from tests.commands import Command
from tests.support import ROOT, build_and_show, contents, ingest, log, query, said, stored, truth, write_logs

HOSTILE = "=1+1 [bold]x[/bold] \x1b[2J'); DROP TABLE x; --"


@pytest.fixture(scope="module")
def one_failure(tmp_path_factory):
    """A built workspace, and what its summary prints."""
    workspace = Workspace(tmp_path_factory.mktemp("one_failure") / "study")
    write_pack(workspace.benchmarks / "demo-retail")
    ((name, arguments),) = truth(5)
    wrong = {"task_id": 5, "messages": said(HOSTILE, (name, arguments | {"city": "Elsewhere"}), "Done"), "reward": 1}
    ingest(workspace, write_logs(workspace.root.with_name("logs"), [wrong]), agent=HOSTILE, simulator="sim")
    return workspace.root, build_and_show(workspace, gate=True, report=True, comments=True)


@pytest.fixture
def built(one_failure, workspace):
    shutil.copytree(one_failure[0], workspace.root, dirs_exist_ok=True)
    # The store notes its new place when it is first opened.
    stored(workspace)
    return one_failure[1]


def test_an_empty_store_builds_every_table_with_every_comment(simgap, workspace):
    assert "no scored episodes yet" in simgap("build").out
    columns = query(
        workspace, "SELECT schema_name || '.' || table_name AS name, comment FROM duckdb_columns() WHERE NOT internal"
    )
    tables = [*published_tables(), StoredMessages, StoredTexts]
    assert {row["name"] for row in columns} == {table.qualified_name() for table in tables}
    assert all(row["comment"] for row in columns + query(workspace, PUBLISHED))


def test_show_gives_transcript_verdict_and_state_difference_and_keeps_text_as_text(built, simgap, workspace):
    out = simgap("show", stored(workspace)[0].episode_id[:6]).out
    for part in (
        "[bold]x[/bold] \\x1b[2J",
        "Verdict: failure",
        "replay contradicts",
        "address.city",
        '"Elsewhere"',
        "SYNTHETIC",
    ):
        assert part in out
    assert "\x1b" not in out + built
    assert simgap("show", "'; --").status == 2


def test_sql_prints_json_alone_and_csv_without_formulas(built, simgap):
    columns = "agent, sum(episodes) AS n, -1.5 AS n, 'nan'::DOUBLE AS x, false AS b"
    sql = f"SELECT {columns} FROM marts.success GROUP BY 1"
    assert json.loads(simgap("sql", sql, "--format", "json").out) == [
        {"agent": HOSTILE, "n": 1, "n_1": -1.5, "x": None, "b": False}
    ]
    assert list(csv.reader(io.StringIO(simgap("sql", sql, "--format", "csv").out)))[1] == [
        f"'{HOSTILE}",
        "1",
        "-1.5",
        "",
        "false",
    ]
    assert "\x1b" not in simgap("sql", sql).out
    assert "marts.calibration" in simgap("sql").out


def test_sql_cannot_write_and_a_bad_query_is_bad_usage(built, simgap):
    for sql in ("DELETE FROM core.episodes", "SELECT nonsense", "SELEC"):
        ran = simgap("sql", sql)
        assert (ran.status, ran.out) == (2, ""), sql
        assert ran.err.startswith("error: "), sql


def test_an_open_connection_does_not_block_a_build_and_keeps_its_old_view(built, simgap, workspace, tmp_path):
    with duckdb.connect(workspace.warehouse, read_only=True) as analyst:
        assert simgap("ingest", write_logs(tmp_path / "more", [log(0)]), "--agent", "b", "--human").status == 0
        assert analyst.execute("SELECT count(*) FROM core.episodes").fetchall() == [(1,)]
        assert len(query(workspace, "FROM core.episodes")) == 2


def test_init_keeps_an_existing_study_and_workspace_may_stand_on_either_side(simgap, tmp_path):
    folder = tmp_path / "new"
    assert simgap("-w", folder, "status").status == 2
    assert simgap("--workspace", folder, "init").status == 0
    assert "names no benchmark" in simgap("run", "--workspace", folder).err
    (folder / "study.toml").write_text("trials = 2")
    simgap("init", folder)
    assert (folder / "study.toml").read_text() == "trials = 2"


def test_a_pack_is_checked_on_adding_and_another_domain_never_takes_its_name(built, simgap, workspace, tmp_path):
    source = shutil.copytree(workspace.benchmarks / "demo-retail", tmp_path / "pack")
    assert simgap("benchmark", "add", source, "--name", "copy").status == 0
    before = contents(workspace.root)
    assert "cannot name a benchmark" in simgap("benchmark", "add", source, "--name", "../out").err
    (source / "pack.json").write_text((source / "pack.json").read_text().replace('"tau1"', '"tau2"'))
    assert "its own --name" in simgap("benchmark", "add", source).err
    (source / "tasks.json").write_text('[{"id": "0", "instruction": "x"}]')
    assert "tasks.json: Object missing required field `actions` - at `$[0]`" in simgap("benchmark", "add", source).err
    assert contents(workspace.root) == before


def test_the_demo_stays_out_of_a_real_study(simgap, tmp_path):
    simgap("init", tmp_path / "real")
    assert "holds another study" in simgap("demo", tmp_path / "real").err


def test_a_configured_server_that_is_down_is_named(workspace, provider, monkeypatch, prefect_url):
    """`prefect_url` only puts it with the other tests that fork a command."""
    provider.close()
    monkeypatch.setenv("PREFECT_API_URL", provider.url)
    with Command(workspace.root, "build") as build:
        assert build.wait() == 1
    assert build.output.startswith("error: the configured Prefect server does not answer")


def test_the_command_line_loads_no_heavy_dependency_until_it_needs_one():
    code = "import sys, flows.cli; print(*{'prefect', 'litellm', 'polars', 'duckdb', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_help_gives_each_command_a_whole_sentence(simgap, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = simgap("--help").out.partition("Commands:\n")[2].splitlines()
    assert len(listed) > 20 and [line for line in listed if line.endswith("...") or not line.endswith(".")] == []


@pytest.mark.parametrize(
    "words",
    [("init", "s3://bucket/study"), ("-w", "gs://bucket/study", "init"), ("benchmark", "new", "s3://bucket/pack")],
    ids=" ".join,
)
def test_an_address_is_not_made_into_a_local_folder(simgap, workspace, words):
    before, ran = contents(workspace.root), simgap(*words)
    assert ran.status == 2 and "only on a local disk" in ran.err and contents(workspace.root) == before


@pytest.mark.parametrize("frozen", [None, "store-3.zip"])
def test_a_read_only_workspace_gives_its_status_and_its_exports(built, simgap, workspace, frozen):
    with TemporaryDirectory() as shared:
        Path(shared).chmod(0o777)
        study = Path(shutil.copytree(workspace.root, Path(shared, "study")))
        if frozen:
            shutil.unpack_archive(ROOT / "tests" / "frozen" / frozen, study)
        for path in (study, *study.rglob("*")):
            path.chmod(0o555)
        before = contents(study)
        # Whatever these import is loaded first, since another account may not be able to read it.
        for words in (["status"], ["export"], ["export", "marts", "--format", "csv"]):
            simgap(*words)
        with as_another_account():
            assert simgap("-w", study, "status").status == 0
            assert simgap("-w", study, "export").out.count("\n") == (20 if frozen else 1)
            assert simgap("-w", study, "export", Path(shared, "marts"), "--format", "csv").status == 0
            refused = simgap("-w", study, "retract", "--batch", "main")
        assert refused.status != 0 and "Traceback" not in refused.err and contents(study) == before


@contextmanager
def as_another_account():
    """Permissions do not bind root."""
    is_root = os.getuid() == 0
    os.setresuid(65534, 65534, 0) if is_root else None
    try:
        yield
    finally:
        os.setresuid(0, 0, 0) if is_root else None


def test_a_query_that_names_no_table_of_the_warehouse_is_an_error_and_not_an_empty_finding(built, workspace):
    with duckdb.connect(workspace.warehouse) as db:
        db.execute("ALTER TABLE marts.calibration RENAME TO calibratoin")
    with pytest.raises(duckdb.CatalogException, match="calibration"):
        summarise(workspace.warehouse)
