"""What the conformance cases do not reach: simulating, a task's start, and doubts about a verdict."""

import json

import pytest
from msgspec.structs import replace

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import CHECKS, FunctionCall
from simgap.ingest.packs import add_pack
from simgap.simulation.simulate import simulate_batch
from tests.provider import calls
from tests.support import audited, episode, said, shared, stored

ROAMING = "[mobile_data_issue]airplane_mode_on|user_abroad_roaming_enabled_off[PERSONA:None]"
TRANSFER = "transfer_to_human_agents", {"summary": "Stuck."}


@pytest.fixture(scope="module")
def telecom():
    return Pack.open(shared("benchmarks", "tau2-telecom"))


def by_customer(*names):
    return [m | {"role": "user"} if "tool_calls" in m else m for m in said(*((name, {}) for name in names))]


def simulate(workspace, provider, pack, simulator):
    add_pack(workspace, pack.folder)
    model = f'api_base = "{provider.url}"\nmodel = "openai/'
    workspace.study_file.write_text(
        f'benchmark = "tau2-telecom"\ntasks = ["{ROAMING}"]\ntrials = 1\n[agents.bot]\n{model}bot"\n'
        f"[simulators.sim]\n{simulator or model + 'sim' + chr(34)}"
    )
    simulate_batch(workspace, "main")
    (played,) = stored(workspace)
    return played


def fix_phone(request):
    return (
        "###STOP###"
        if request["messages"][-1]["role"] == "tool"
        else calls(("toggle_airplane_mode", {}), ("toggle_roaming", {}))
    )


def test_the_simulators_own_calls_decide_the_verdict_and_the_agent_never_sees_them(workspace, provider, telecom):
    def either(request):
        if request["model"] == "bot":
            return "Please switch both."
        return fix_phone(request) if len(request["messages"]) > 2 else "No data."

    provider.agent = either
    played = simulate(workspace, provider, telecom, None)
    assert Grader(telecom).grade(played).success
    tools = {request["model"]: request["tools"] for request in provider.requests}
    assert tools == {"bot": telecom.tool_definitions, "sim": telecom.user_tool_definitions}


def test_in_a_solo_run_the_agent_has_both_sides_tools(workspace, provider, telecom):
    provider.agent = fix_phone
    played = simulate(workspace, provider, telecom, "solo = true")
    assert (played.reason, Grader(telecom).grade(played).success) == ("agent_stop", True)
    assert len(provider.requests[0]["tools"]) == 43 and "<ticket>" in provider.requests[0]["messages"][1]["content"]


def test_known_weaknesses_are_named_and_change_no_verdict(telecom):
    def doubts(task_id, *turns, customer=()):
        log = episode(task_id, messages=[*said("Help.", *turns), *by_customer(*customer)])
        verdict, audit = audited(Grader(telecom), log)
        return verdict.success, [doubt.partition(":")[0] for doubt in audit.verdict_doubts]

    fixed, line = ("toggle_airplane_mode", "toggle_roaming"), {"customer_id": "C1001", "line_id": "L1002"}
    suspended = [*said("Help."), *by_customer(*fixed), *said(("suspend_line", line | {"reason": "x"}))]
    assert audited(Grader(telecom), episode(ROAMING, messages=suspended))[1].verdict_doubts[0].startswith("unchecked")
    assert doubts(ROAMING, customer=fixed) == (True, [])
    assert doubts(ROAMING, customer=(*fixed, "connect_vpn")) == (True, ["leaked_vpn"])
    hopeless = next(task.id for task in telecom.tasks.values() if "ACTION" in task.reward_basis)
    assert doubts(hopeless, TRANSFER) == (True, ["immediate_transfer"])
    assert doubts(hopeless, (TRANSFER[0], {}, "Error: no summary")) == (True, ["action_not_carried_out"])
    assert doubts(hopeless, customer=TRANSFER[:1]) == (True, ["action_not_carried_out"])


def test_a_task_that_names_an_unknown_function_or_was_stored_without_its_checks_is_not_replayed(telecom):
    task = telecom.tasks[ROAMING]
    assert "name assert_mood, which the domain lacks" in telecom.why_not_replayed(
        replace(task, env_assertions=(FunctionCall("assert_mood"),))
    )
    old = replace(episode(ROAMING, "Help."), task=replace(task, env_assertions=()), trust_reward=True)
    assert CHECKS in task.reward_basis and not telecom.can_grade(old)


def test_initialization_data_reaches_both_sides_and_a_list_replaces_its_table(telecom):
    line = {"line_id": "L1002", "phone_number": "555-123-2002", "plan_id": "P1001", "data_used_gb": 9}
    data = {"agent_data": {"lines": [line]}, "user_data": {"device": {"battery_level": 5}}}
    db = telecom.database(replace(telecom.tasks[ROAMING], initialization_data=data))
    assert telecom.domain.run(db, "check_status_bar", {}).value.endswith("5%")
    assert json.dumps(db.get("lines", "L1002")["data_used_gb"]) == "9.0"
    assert db.get("surroundings", "mobile_data_usage_exceeded") is True
    assert telecom.domain.run(db, "get_details_by_id", {"id": "L1001"}).failed


@pytest.mark.parametrize(("last", "speaks_next"), [(1, "agent"), (2, "agent"), (3, "agent"), (4, "user")])
def test_a_tasks_history_opens_the_conversation_and_its_calls_count_once(play, provider, tau2, last, speaks_next):
    tasks = json.loads(tau2.path("tasks.json").read_text())
    (action,) = tasks[0]["actions"]
    history = said("Please do ticket 0.", (action["name"], action["arguments"]), "All done.")[:last]
    tasks[0] |= {"initial_state": {"message_history": history}, "actions": [action] * (last < 3)}
    tau2.path("tasks.json").write_text(json.dumps(tasks))
    played = play()
    assert (provider.requests[0]["model"] == "bot") == (speaks_next == "agent")
    assert played.messages[1].content == "Please do ticket 0." and sum(len(m.calls) for m in played.messages) == 1
    grader = Grader(Pack.open(tau2.folder))
    assert grader.grade(played).success
    assert grader.grade(replace(played, messages=played.messages[-1:])).success == (last >= 3)
