from unittest.mock import patch

import duckdb
import pytest

from simgap.study.load import load_study
from tests.support import ingest_both_sides, leaving_out, query, quick_build, write_study


@pytest.fixture
def built(workspace):
    ingest_both_sides(workspace)
    quick_build(workspace)


def test_an_older_warehouse_asks_for_a_build_and_can_still_be_queried(simgap, workspace, built):
    with duckdb.connect(workspace.warehouse) as db:
        db.execute("UPDATE core.build SET schema_version = 1; ALTER TABLE marts.calibration DROP p_value_raw")
    for words in (["compare", "bot", "bot"], ["export", "shared.duckdb"]):
        ran = simgap(*words)
        assert ran.status == 2 and "Run `simgap build`" in ran.err
    assert simgap("sql", "SELECT count(*) FROM core.episodes", "--format", "csv").out.split()[-1] == "12"
    quick_build(workspace)
    assert query(workspace, "SELECT p_value_raw FROM marts.calibration")


def test_the_made_up_model_is_in_no_study_until_it_is_asked_for(simgap, workspace, built):
    assert query(workspace, "FROM marts.capability_sweep") == []
    with leaving_out():
        assert simgap("sweep").status == 0
    quick_build(workspace)
    assert {row["is_synthetic"] for row in query(workspace, "FROM marts.capability_sweep")} == {True}


def test_a_command_reads_the_study_once(simgap, workspace, provider):
    write_study(workspace, provider)
    with patch("simgap.study.load.load_study", side_effect=load_study) as read, leaving_out(report=True):
        assert simgap("run").status == 0
    assert read.call_count == 1
