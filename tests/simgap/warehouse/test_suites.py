import json

import pytest

from schemas.expectations import suites
from simgap.errors import InputError
from simgap.warehouse.marts.success import Success
from simgap.warehouse.suites import load_suites


def expecting(kind="expect_column_values_to_be_between", **kwargs):
    return {"expectations": [{"type": kind, "kwargs": {"column": "episodes", "min_value": 1} | kwargs}]}


GOOD = {"name": "ours", "meta": {"table": "marts.success"}} | expecting()


def loaded(folder, text):
    (folder / "ours.json").write_text(text)
    return load_suites(folder, suites(), [Success])


def test_a_suite_follows_the_built_in_ones_and_is_critical_unless_it_says_otherwise(tmp_path):
    *built_in, ours = loaded(tmp_path, json.dumps(GOOD))
    assert (len(built_in), ours.name, ours.meta["query"]) == (7, "ours", "FROM marts.success")
    assert [(one.min_value, one.severity) for one in ours.expectations] == [(1, "critical")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "coverage"}, "name.*no other has"),
        ({"meta": {}}, "meta.*either `table` or `query`"),
        ({"meta": {"table": "marts.sucess"}}, "no table marts.sucess.*marts.success"),
        ({"meta": {"query": "SELECT nothing FROM marts.success"}}, "meta.*nothing"),
        ({"meta": {"query": "DELETE FROM marts.success"}}, "one SELECT"),
        ({"expectations": "all"}, "array.*expectations"),
        ({"expectations": [GOOD["expectations"][0] | {"severity": "fatal"}]}, "fatal.*severity"),
        (expecting("expect_the_best"), r"expectations\[0\].*expect_the_best"),
        (expecting("expect_column_values_to_match_like_pattern"), "cannot be run here"),
        (expecting(column="episode"), "no column episode.*episodes"),
        (expecting(minimum=1), r"expectations\[0\].*minimum"),
        (expecting(row_condition="tasks > 1"), "as a WHERE"),
        (expecting(min_value={"$PARAMETER": "least"}), "give a value"),
    ],
)
def test_a_bad_suite_is_refused_with_its_file_and_the_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=rf"ours\.json.*{cause}"):
        loaded(tmp_path, json.dumps(GOOD | change))


def test_a_file_that_is_not_json_is_refused_with_the_line(tmp_path):
    with pytest.raises(InputError, match=r"ours\.json.*line 2"):
        loaded(tmp_path, '{"name": "ours",\n]')


def test_a_query_cannot_read_a_file(tmp_path):
    (tmp_path / "own.csv").write_text("episodes\n1\n")
    with pytest.raises(InputError, match=r"ours\.json.*disabled"):
        loaded(tmp_path, json.dumps(GOOD | {"meta": {"query": f"FROM read_csv('{tmp_path}/own.csv')"}}))
