"""An analyst's own suites, from the workspace to the warehouse."""

import json
import re

import duckdb
import pytest
from great_expectations import ExpectationSuite
from great_expectations import expectations as gxe

from simgap.errors import InputError
from simgap.warehouse.public_copy import write_public_copy
from tasks.check import GateFailed
from tests.manual import text_of
from tests.support import ingest, ingest_both_sides, log, query, quick_build, write_logs


def add_suite(workspace, text):
    workspace.expectations.mkdir(exist_ok=True)
    (workspace.expectations / "ours.json").write_text(text)


def example(language):
    return re.findall(rf"```{language}\n(.*?)```", text_of("docs/warehouse.md#checks"), re.S)[-1]


def test_the_documented_suite_passes_and_then_keeps_too_little_data_from_being_published(workspace, tmp_path):
    ingest_both_sides(workspace)
    add_suite(workspace, example("json"))
    quick_build(workspace, gate=True)
    assert [tuple(row.values()) for row in query(workspace, example("sql"))] == [
        ("enough_data", "expect_column_values_to_be_between", "episodes", "critical", True),
        ("enough_data", "expect_column_max_to_be_between", "errors", "warning", True),
    ]
    before = workspace.warehouse.read_bytes()
    ingest(workspace, write_logs(tmp_path / "more.jsonl", [log(7, simulator="rare")]), agent="bot")
    with pytest.raises(GateFailed, match=r"expectations\.enough_data: .* in expectations/ours\.json.* 1 of 2 rows"):
        quick_build(workspace, gate=True)
    assert workspace.warehouse.read_bytes() == before


def test_a_warning_in_a_suite_that_gx_wrote_is_published_but_what_people_said_is_not_shared(workspace, tmp_path):
    ingest_both_sides(workspace)
    unmet = gxe.ExpectColumnValuesToNotMatchRegex(column="content", regex="go ahead", severity="warning")
    add_suite(workspace, json.dumps(ExpectationSuite("words", [unmet], meta={"table": "core.messages"}).to_json_dict()))
    quick_build(workspace, gate=True)
    (result,) = query(workspace, "FROM core.expectation_results WHERE NOT success")
    assert (result["table_name"], result["unexpected_count"]) == ("core.messages", 12)
    assert "Yes, go ahead." in result["unexpected_values"]
    (doubt,) = query(workspace, "FROM marts.data_quality WHERE check_name = 'expectations.words'")
    assert (doubt["severity"], doubt["passed"], doubt["affected"]) == ("warning", False, 12)
    assert "go ahead" not in doubt["detail"]
    write_public_copy(workspace.warehouse, tmp_path / "shared.duckdb")
    with duckdb.connect(tmp_path / "shared.duckdb") as db:
        assert db.table("core.expectation_results").fetchall() == []


@pytest.mark.parametrize(
    ("select", "error", "says"),
    [
        ("content::INT", InputError, r"ours\.json.*the query failed"),
        ("content", GateFailed, r"expectations\.ours: expected that size meets"),
    ],
)
def test_a_suite_that_cannot_be_evaluated_on_the_real_rows_blocks_publishing(workspace, select, error, says):
    ingest_both_sides(workspace)
    mean = {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "size", "max_value": 1}}
    meta = {"query": f"SELECT {select} AS size FROM core.messages"}
    add_suite(workspace, json.dumps({"name": "ours", "meta": meta, "expectations": [mean]}))
    with pytest.raises(error, match=says) as raised:
        quick_build(workspace, gate=True)
    assert "go ahead" not in str(raised.value)
    assert not workspace.warehouse.exists()
