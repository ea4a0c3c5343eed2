import asyncio
import gzip
import json
import re

import pytest

from simgap._util.jsontext import canonical
from simgap.environment.environment import Environment
from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader, unmatched_actions
from simgap.episode import Player, exchanges
from simgap.episode.origins import SourceFile
from simgap.ingest.formats import tau_results
from simgap.simulation.conversation import converse
from tests.playing_on import differing_forks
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


@pytest.mark.parametrize(("name", "cases"), [("tau2-airline", 566), ("tau2-telecom", 570)])
def test_every_tau2_airline_and_telecom_case_matches_in_each_part_of_its_reward_and_each_tools_output(name, cases):
    pack, path = Pack.open(shared("benchmarks", name)), shared("conformance", f"{name}.json.gz")
    grader, records = Grader(pack), json.loads(gzip.decompress(path.read_bytes()))
    assert len(records) == cases
    for record in records:
        episode, expected = tau_results.read(record, SourceFile(path, "")).episode, record["info"]["expected"]
        task, verdict, case = pack.tasks[episode.task_id], grader.grade(episode), (record["task_id"], record["trial"])
        db = pack.database(task)
        for position, call, result in exchanges(episode.messages):
            offered = pack.domain.offers(episode.messages[position].side, call.name)
            ours = (
                pack.domain.run(db, call.name, call.parsed_arguments())
                if offered
                else pack.domain.no_such_tool(call.name)
            )
            theirs = record["traj"][result]
            assert theirs.get("free_wording") or ours.text() == theirs["content"], (case, call)
            assert ours.failed == theirs.get("error", False), (case, call, ours, theirs)
        unmatched = unmatched_actions(task, [call for message in episode.messages for call in message.calls])
        found = {
            "reward": float(verdict.success),
            "termination_reason": episode.reason.replace("step_limit", "max_steps"),
            "state_match": verdict.state_match,
            "outputs_match": verdict.outputs_match,
            "env_assertions": [check not in verdict.failed_checks for check in task.env_assertions],
            "action_checks": [action not in unmatched for action in task.actions],
        }
        assert found == {part: expected.get(part, []) for part in found}, case


@pytest.mark.parametrize("name", ["tau2-airline", "tau2-telecom"])
def test_a_conversation_ends_where_and_how_the_references_does(name):
    class Replaying:
        def __init__(self, side):
            self.side, self.player = side, Player()

        async def respond(self, *_):
            return next(
                message for message in messages[len(environment.state.transcript) - 1 :] if message.role != "tool"
            )

    pack, path = Pack.open(shared("benchmarks", name)), shared("conformance", f"{name}.json.gz")
    records = [r for r in json.loads(gzip.decompress(path.read_bytes())) if r["info"]["expected"]["fault"] == "ending"]
    assert {record["info"]["expected"]["termination_reason"] for record in records} > {"max_steps", "too_many_errors"}
    for record in records:
        messages = tau_results.read(record, SourceFile(path, "")).episode.messages
        environment = Environment(pack, pack.tasks[str(record["task_id"])], pack.domain.rules)
        ending = asyncio.run(converse(environment, Replaying("agent"), Replaying("user")))
        assert len(environment.state.transcript) - 1 == len(messages)
        reason = {"step_limit": "max_steps", "agent_invented_tool": "too_many_errors"}.get(ending.reason, ending.reason)
        assert reason == record["info"]["expected"]["termination_reason"]


@pytest.mark.parametrize("name", ["tau1-retail", "tau1-airline", "tau2-retail", "tau2-airline", "tau2-telecom"])
def test_a_fork_at_any_turn_has_replays_state_and_ends_as_the_unbroken_conversation_does(name):
    """Of every 23rd case. benchmarks/faults.py has them all."""
    count, differing = differing_forks(
        Pack.open(shared("benchmarks", name)), shared("conformance", f"{name}.json.gz"), 23
    )
    assert count > 100 and differing == []


@pytest.mark.parametrize("name", ["tau1-retail", "tau1-airline"])
def test_derived_tool_definitions_have_the_references_parameters(name):
    def shape(value):
        if isinstance(value, list):
            return [shape(item) for item in value]
        return {k: shape(v) for k, v in value.items() if k != "description"} if isinstance(value, dict) else value

    pack = Pack.open(shared("benchmarks", name))
    assert shape(pack.domain.definitions()) == shape(pack.tool_definitions)
    assert all(tool["function"]["description"] for tool in pack.domain.definitions())
