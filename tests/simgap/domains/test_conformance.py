import gzip
import json
import re

import pytest

from simgap.environment.pack import Pack
from simgap.episode import exchanges
from simgap.formats import tau_results
from simgap.formats.recorded import SourceFile
from simgap.grading.verdict import Grader
from simgap.jsontext import canonical
from tests.support import shared

WORDED_BY_PYTHON = re.compile(r"\.invoke\(\)|\(<string>, line|division by zero")


@pytest.mark.parametrize(("name", "cases"), [("tau1-retail", 805), ("tau1-airline", 400)])
def test_every_case_matches_the_reference_in_verdict_and_in_each_tools_output(name, cases):
    pack, path = Pack.open(shared("benchmarks", name)), shared("conformance", f"{name}.json.gz")
    grader, records = Grader(pack), json.loads(gzip.decompress(path.read_bytes()))
    assert len(records) == cases
    for record in records:
        episode, expected = tau_results.read(record, SourceFile(path, "")).episode, record["info"]["expected"]
        verdict, case = grader.grade(episode), (record["task_id"], record["trial"])
        assert verdict.state_match == expected["state_match"], case
        assert verdict.outputs_match == expected["outputs_match"], case
        assert verdict.success == (expected["reward"] == 1), case
        db = pack.database()
        for _, call, result in exchanges(episode.messages):
            ours, theirs = (
                pack.domain.run(db, call.name, call.parsed_arguments()).text(),
                episode.messages[result].content,
            )
            assert ours.startswith("Error") if WORDED_BY_PYTHON.search(theirs) else ours == theirs, case
    assert pack.tables == json.loads((pack.folder / "db.json").read_text()), "replay changed the pack's own data"


def test_every_tau2_case_matches_the_reference_in_state_and_in_each_tools_output():
    def parsed(text):
        return canonical(json.loads(text)) if text.startswith("{") else text

    pack, path = Pack.open(shared("benchmarks", "tau2-retail")), shared("conformance", "tau2-retail.json.gz")
    grader, records = Grader(pack), json.loads(gzip.decompress(path.read_bytes()))
    assert len(records) == 570
    for record in records:
        episode, expected = tau_results.read(record, SourceFile(path, "")).episode, record["info"]["expected"]
        verdict, db, case = grader.grade(episode), pack.database(), (record["task_id"], record["trial"])
        assert (verdict.state_match, verdict.outputs_match) == (expected["state_match"], expected["outputs_match"]), (
            case
        )
        for _, call, result in exchanges(episode.messages):
            ours, theirs = (
                pack.domain.run(db, call.name, call.parsed_arguments()).text(),
                episode.messages[result].content,
            )
            assert ours.startswith("Error") if "RetailTools." in theirs else parsed(ours) == parsed(theirs), case


@pytest.mark.parametrize("name", ["tau1-retail", "tau1-airline"])
def test_derived_tool_definitions_have_the_references_parameters(name):
    def shape(value):
        if isinstance(value, list):
            return [shape(item) for item in value]
        return {k: shape(v) for k, v in value.items() if k != "description"} if isinstance(value, dict) else value

    pack = Pack.open(shared("benchmarks", name))
    assert shape(pack.domain.definitions()) == shape(pack.tool_definitions)
    assert all(tool["function"]["description"] for tool in pack.domain.definitions())
