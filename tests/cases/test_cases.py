"""Each row of cases/README.md in the shared material: a small file that was once misread, with its right result."""

import pytest
from msgspec.structs import replace

from simgap.ingest.packs import add_pack
from simgap.store.connection import open_store
from simgap.store.rows import insert_row, to_row
from simgap.study.workspace import Workspace
from tests.support import build_and_show, ingest, query, quick_build, shared, stored

NAMED = {"agent": "bot", "simulator": "sim"}


def case(path):
    return shared("cases", path)


def workspace_with(folder, *packs):
    workspace = Workspace(folder)
    for pack in packs:
        add_pack(workspace, shared(pack))
    return workspace


def rows(workspace, sql):
    return [tuple(row.values()) for row in query(workspace, sql)]


def doubts(workspace, agent):
    found = query(workspace, f"FROM marts.data_quality WHERE NOT passed AND agent = '{agent}'")
    return {row["check_name"]: row for row in found}


@pytest.fixture(scope="module")
def tau1(tmp_path_factory):
    workspace = workspace_with(tmp_path_factory.mktemp("tau1"), "cases/packs/tiny-tau1", "benchmarks/tau1-airline")
    ingest(workspace, *case("tau1").glob("*outage*"), case("tau1/twins"))
    ingest(workspace, case("tau1/wrapped"), agent="wrapped", simulator="sim")
    quick_build(workspace)
    return workspace


@pytest.fixture(scope="module")
def tau2(tmp_path_factory):
    workspace = workspace_with(tmp_path_factory.mktemp("tau2"), "cases/packs/tiny-tau2")
    ingest(workspace, bare := case("tau2/bare-simulations.json"), agent="bare", simulator="sim")
    assert ingest(workspace, case("tau2")).why_passed_over == {bare: "ingested on its own before"}
    quick_build(workspace, gate=True)
    return workspace


def counts(workspace, agent):
    columns = "benchmark, episodes, errors, unjudged, successes"
    return rows(workspace, f"SELECT {columns} FROM marts.success WHERE agent = '{agent}'")


def test_a_run_that_began_in_an_outage_lands_on_the_pack_of_its_one_conversation(tau1):
    assert counts(tau1, "outage") == [("tau1-retail", 1, 100, 0, 0)]


def test_two_agents_each_keep_a_conversation_that_both_had(tau1):
    assert counts(tau1, "small") == counts(tau1, "large") == [("tau1-retail", 2, 0, 0, 1)]


def test_a_wrapped_list_in_a_folder_is_read(tau1):
    assert counts(tau1, "wrapped") == [("tau1-retail", 2, 0, 0, 1)]


def test_a_bare_list_of_simulations_is_read(tau2):
    assert counts(tau2, "bare") == [("tau2-retail", 1, 0, 0, 1)]


def test_a_judge_that_skipped_assertions_gives_no_verdict(tau2):
    assert rows(tau2, "SELECT success, unjudged FROM core.episodes WHERE agent = 'short-judge'") == [(None, True)] * 2


def test_one_model_with_different_settings_draws_a_warning_that_gives_the_difference(tau2):
    agents = doubts(tau2, "thinker")["mixed_settings"]
    assert agents["severity"] == "warning"
    assert "1 with reasoning_effort high and 1 with reasoning_effort none" in agents["detail"]
    (users,) = query(tau2, "FROM marts.data_quality WHERE check_name = 'mixed_settings' AND simulator = 'sim'")
    assert "1 with temperature 0" in users["detail"] and "1 with temperature 1" in users["detail"]


def test_a_tasks_initial_state_decides_its_verdict(tau2):
    assert counts(tau2, "initial-state") == [("tau2-retail", 1, 0, 0, 0)]


def test_the_right_swaps_in_another_order_fail_through_nobodys_fault(tau2):
    found = rows(tau2, "SELECT success, lenient_success, error_source FROM core.episodes WHERE agent = 'item-order'")
    assert found == [(False, True, "other")]


def test_a_simulator_that_gives_up_is_scored_as_upstream_does_and_counted(tau2):
    found = rows(tau2, "SELECT task_id, status, success FROM core.episodes WHERE agent = 'out-of-scope' ORDER BY 1")
    assert found == [("0", "finished", False), ("1", "finished", True)]
    row = doubts(tau2, "out-of-scope")["out_of_scope"]
    assert (row["simulator"], row["affected"]) == ("sim", 2)


def test_a_simulators_empty_message_is_its_error_and_not_the_agents_failure(tau2):
    found = rows(tau2, "SELECT status, reason, detail, success FROM core.episodes WHERE agent = 'user-error'")
    assert found == [("error", "user_error", "the simulator sent an empty message", None)]
    row = doubts(tau2, "user-error")["empty_user_message"]
    assert (row["simulator"], row["affected"]) == ("sim", 1)


@pytest.fixture(scope="module")
def usi(tmp_path_factory):
    workspace = workspace_with(tmp_path_factory.mktemp("usi"), "cases/packs/tiny-usi")
    for name, agent in (("transfer-scored-as-success", "transfer"), ("abandoned-call", "abandoned")):
        ingest(workspace, case(f"usi/{name}.json"), agent=agent)
    ingest(workspace, case("usi/eval_results_sim.json"), agent="no-token")
    ingest(workspace, case("usi/sim_task_results.json"))
    ingest(workspace, case("usi/app-text-beside-call.json"), agent="app")
    quick_build(workspace)
    return workspace


@pytest.mark.parametrize(
    ("agent", "simulator", "success"),
    [
        ("transfer", None, False),
        ("abandoned", None, True),
        ("no-token", "sim", True),
        ("bot", "sim", True),
        ("app", None, False),
    ],
)
def test_the_records_of_tau_usi_and_the_chat_app_get_their_verdicts(usi, agent, simulator, success):
    found = rows(usi, f"SELECT benchmark, simulator, status, success FROM core.episodes WHERE agent = '{agent}'")
    assert found == [("tiny", simulator, "finished", success)]


def test_a_transfer_scored_as_a_success_is_the_sets_fault_and_not_the_readers(usi, simgap, tmp_path):
    found = doubts(usi, "transfer")
    assert "known fault" in found["transfer_scored_as_success"]["detail"] and "reward_disagreement" not in found
    fresh = workspace_with(tmp_path / "fresh", "cases/packs/tiny-usi")
    out = simgap("ingest", case("usi/transfer-scored-as-success.json"), "--no-build", "-w", fresh.root).out
    assert "known fault" in out and "misreading" not in out


def test_text_in_parts_is_read(workspace):
    ingest(workspace, case("chats/otel-parts.jsonl"), benchmark="demo-retail", **NAMED)
    assert [message.content for message in stored(workspace)[0].messages] == ["cancel A1", "Done."]


def test_chats_without_a_task_or_a_reward_are_stored_and_in_no_rate_with_or_without_a_pack(workspace):
    chats = case("chats/no-task.jsonl"), case("chats/no-reward.jsonl")
    assert not ingest(workspace, *chats, benchmark="support", agent="bot", human=True).set_aside()
    (copies := workspace.root / "copies.jsonl").write_text("".join(path.read_text() for path in chats))
    assert not ingest(workspace, copies, benchmark="demo-retail", **NAMED).set_aside()
    shown = build_and_show(workspace, gate=True, report=True)
    assert rows(workspace, "SELECT status, success, user_turns FROM core.episodes") == [("finished", None, 1)] * 4
    found = rows(workspace, "SELECT benchmark, episodes, errors, ungraded, success_rate FROM marts.success ORDER BY 1")
    assert found == [("demo-retail", 0, 0, 2, None), ("support", 0, 0, 2, None)]
    assert "2 conversations have no task (1) or no reward (1)" in shown and "recorded reward" not in shown


def test_a_table_saved_by_r_has_no_group_named_na(workspace):
    ingest(workspace, participants=case("people/r-na.csv"))
    quick_build(workspace)
    found = rows(workspace, "SELECT participant_id, attribute, value FROM core.participant_attributes ORDER BY ALL")
    assert found == [("p1", "age", "18–34"), ("p1", "dialect", "SAE")]
    assert rows(workspace, "SELECT participant_id FROM core.participants ORDER BY 1") == [("p1",), ("p2",)]


def test_a_short_judge_that_was_stored_as_a_pass_is_warned_of_until_its_file_is_ingested_again(tmp_path):
    workspace = workspace_with(tmp_path, "cases/packs/tiny-tau2")
    ingest(workspace, case("tau2/short-judge.json"))
    with open_store(workspace) as db:
        for episode in stored(workspace):
            earlier = replace(episode, assertions_ruled=None, recorded_parts={"NL_ASSERTION": True})
            insert_row(db, "INSERT OR REPLACE INTO episodes", to_row(earlier, "ingested"))
    quick_build(workspace)
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'uncounted_rulings' AND NOT passed")
    ingest(workspace, case("tau2/short-judge.json"))
    quick_build(workspace)
    assert query(workspace, "SELECT DISTINCT unjudged FROM core.episodes") == [{"unjudged": True}]
