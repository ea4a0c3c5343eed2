"""`compare --fail-if-worse`. A broken agent must not pass, whichever way it is broken."""

import json

import pytest

from simgap.ingest.packs import add_pack
from simgap.simulation.simulate import simulate_batch
from tests.own_code import OwnStudy
from tests.provider import Http, perfect, task_in
from tests.support import PRICES, ingest, log, query, quick_build, shared, stored, write_logs, write_study

pytestmark = pytest.mark.usefixtures("quick_builds")

EVERY = range(24)


def runs(agent, passed=EVERY, erred=(), trials=5, tasks=EVERY, **fields):
    """Each trial in its own words."""
    logs = []
    for task in tasks:
        for trial in range(trials):
            one = log(task, task in passed, agent=agent, trial=trial, **{"simulator": "sim"} | fields)
            one["messages"][0]["content"] += f" This is {agent}'s trial {trial}."
            logs.append(one | ({"status": "error"} if task in erred else {}))
    return logs


@pytest.fixture
def gate(simgap, workspace):
    def gate(logs, *words, sides=("old", "new")):
        if logs:
            ingest(workspace, write_logs(workspace.root / f"logs{len(logs)}", logs))
            quick_build(workspace)
        ran = simgap("compare", *sides, "--fail-if-worse", "--format", "json", *words)
        assert ran.out, ran.err
        return ran.status, json.loads(ran.out)

    return gate


def must_pass(workspace, *task_ids):
    path = workspace.benchmarks / "demo-retail" / "tasks.json"
    path.write_text(json.dumps([one | {"must_pass": one["id"] in task_ids} for one in json.loads(path.read_text())]))


def test_the_real_agent_with_52_passes_fails_against_the_one_with_91(simgap, workspace):
    add_pack(workspace, shared("benchmarks", "tau1-retail"))
    files = [next(shared("runs", "grok-retail").glob(f"*{run}*")) for run in ("1129145530", "1129145156")]
    good, bad = "grok-4-1-fast-reasoning", "grok-4-fast-non-reasoning"
    ingest(workspace, *files, benchmark="tau1-retail")
    quick_build(workspace)
    ran = simgap("compare", good, bad, "--fail-if-worse")
    assert ran.status == 2 and "They met different simulators" in ran.err
    ingest(workspace, *files, benchmark="tau1-retail", simulator="grok")
    quick_build(workspace)
    ran = simgap("compare", good, bad, "--fail-if-worse")
    assert ran.status == 1 and "The gate fails" in ran.out and "-34.2" in ran.out
    assert simgap("compare", bad, good, "--fail-if-worse").status == 0


def test_an_unchanged_agent_passes_and_one_that_always_fails_three_tasks_does_not(gate):
    logs = runs("old", range(20)) + runs("same", range(20)) + runs("new", range(3, 20))
    status, found = gate(logs)
    (user,) = found["users"]
    assert (status, found["verdict"], [task["task_id"] for task in user["broken"]]) == (1, "worse", ["0", "1", "2"])
    assert user["ci_high"] < 0 < user["like_these"]["ci_high"]
    assert gate([], sides=("old", "same"))[0] == 0
    status, found = gate([], "--margin", "0.25")
    assert (status, found["verdict"], found["gate"]) == (0, "worse", "pass")


def test_too_little_data_is_no_pass_and_the_supported_margin_is(gate, simgap):
    status, found = gate(runs("old", range(16), trials=1) + runs("new", range(14), trials=1))
    assert (status, found["gate"], found["undecided_because"]) == (3, "undecided", "too_little_data")
    supported = found["supported_margin"]
    assert [gate([], "--margin", supported + by)[0] for by in (-0.001, 0.001)] == [3, 0]
    assert gate([], "--allow-undecided")[0] == 0
    out = simgap("compare", "old", "new", "--fail-if-worse").out
    assert f"supports a margin of {100 * supported:.1f} points" in out and "more episodes" in out
    ran = simgap("compare", "old", "new", "--margin", "5")
    assert ran.status == 2 and "0.05 means 5 points" in ran.err


@pytest.mark.parametrize("trials", [1, 5])
def test_an_agent_that_raises_on_one_kind_of_task_is_never_let_through(gate, simgap, trials):
    status, found = gate(runs("old", trials=trials) + runs("new", erred=range(6), trials=trials), "--allow-undecided")
    (user,) = found["users"]
    assert (status, found["undecided_because"], user["a_errors"], user["b_errors"]) == (3, "errors", 0, 6 * trials)
    assert [(task["task_id"], task["b_errors"]) for task in user["broken"]] == [(str(n), trials) for n in range(6)]
    lines = [line.split() for line in simgap("compare", "old", "new").out.splitlines()]
    assert ["B:", "new", "main", str(24 * trials), str(6 * trials)] in [line[:5] for line in lines]


def test_an_agent_that_hangs_wherever_the_old_one_failed_is_not_better_and_those_tasks_are_broken(gate):
    hangs = [one | {"status": "error"} if one["trial"] and one["task_id"] < 12 else one for one in runs("new")]
    old = [one for n in range(5) for one in runs("old", range(12 * bool(n), 24)) if one["trial"] == n]
    _, found = gate(old + hangs + runs("gone", erred=range(12)))
    assert found["users"][0]["difference"] == pytest.approx(0.4) and found["verdict"] == "undecided"
    status, found = gate([], sides=("old", "gone"))
    assert (status, len(found["users"][0]["broken"])) == (3, 12)


def test_the_baselines_errors_do_not_hide_a_drop(gate):
    old = [one | {"status": "error"} if one["trial"] == 0 else one for one in runs("old")]
    new = [one for n in range(5) for one in runs("new", EVERY if n else ()) if one["trial"] == n]
    status, found = gate(old + new, "--allow-undecided")
    assert (status, found["users"][0]["difference_with_errors"]) == (3, pytest.approx(0))


def test_a_run_that_lacks_tasks_or_has_only_errors_with_one_simulator_does_not_pass(gate):
    logs = runs("old", trials=8) + runs("new", tasks=range(18), trials=8) + runs("half")
    status, found = gate(
        logs + runs("old", simulator="x") + runs("half", erred=EVERY, simulator="x"), "--allow-undecided"
    )
    assert (status, found["undecided_because"], found["users"][0]["missing_tasks"]) == (3, "missing_tasks", 6)
    status, found = gate([], "--allow-undecided", sides=("old", "half"))
    assert (status, found["verdict"], found["unscored"][0]["b_errors"]) == (3, "undecided", 120)


def test_one_failure_of_a_task_that_must_pass_fails_the_gate_and_an_error_or_no_trial_blocks_it(gate, workspace):
    must_pass(workspace, "7")
    once = log(7, False, agent="new", simulator="sim", trial=9)
    logs = [*runs("old", range(8, 24)), *runs("new"), once, *runs("good")]
    status, found = gate(logs + runs("erring", erred=[7]) + runs("lacking", tasks=range(8, 24)), "--margin", "0.5")
    assert (status, found["verdict"], found["must_pass"][0]["task_id"]) == (1, "better", "7")
    others = [gate([], "--margin", "0.5", "--allow-undecided", sides=("old", b)) for b in ("good", "erring", "lacking")]
    assert [(status, [task["problem"] for task in found["must_pass"]]) for status, found in others] == [
        (0, []),
        (3, ["erred"]),
        (3, ["missing"]),
    ]


def test_a_pack_with_episodes_can_be_added_again_to_mark_a_task(workspace, tmp_path):
    ingest(workspace, write_logs(tmp_path / "logs", runs("old", trials=1)))
    (stored_pack := workspace.benchmarks / "demo-retail").rename(source := tmp_path / "pack")
    add_pack(workspace, source)
    tasks = json.loads((source / "tasks.json").read_text())
    (source / "tasks.json").write_text(json.dumps([tasks[0] | {"must_pass": True}, *tasks[1:]]))
    add_pack(workspace, source)
    quick_build(workspace)
    assert (
        query(workspace, "SELECT task_id FROM core.tasks WHERE must_pass") == [{"task_id": "0"}]
        and stored_pack.exists()
    )


@pytest.mark.parametrize("baseline", ["bot@gone", "bot"])
def test_a_baseline_with_no_episodes_is_never_played_with_todays_code(simgap, workspace, provider, baseline):
    write_study(workspace, provider)
    ran = simgap("compare", baseline, "bot@new", "--run", "--fail-if-worse", "--allow-undecided")
    assert (ran.status, provider.requests, provider.checks) == (2, [], []) and "has no episodes" in ran.err


def test_a_run_uses_every_unchanged_batch_of_the_baseline_and_never_adds_to_it(gate, workspace, provider):
    def study(trials, agent=""):
        write_study(workspace, provider, f"tasks = [0, 1, 2, 3, 4, 5]\ntrials = {trials}", f"{PRICES}\n{agent}", PRICES)

    study(1, "temperature = 0.5")
    simulate_batch(workspace, "reworded")
    study(1)
    for batch in ("first", "base"):
        simulate_batch(workspace, batch)
    provider.version = "v2"
    simulate_batch(workspace, "another-model")
    provider.version = "v1"
    study(4)
    status, found = gate([], "--run", "--margin", "0.6", sides=("bot@base", "bot@new"))
    (user,) = found["users"]
    assert (status, user["a"]["batches"]) == (0, ["base", "first"])
    assert (ran := found["episodes_run"]) == 24 - found["episodes_saved"] <= 12
    assert len([episode for episode in stored(workspace) if episode.batch == "base"]) == 6
    calls = query(workspace, "FROM marts.cost WHERE batch = 'new' AND role = 'agent'")[0]["calls"]
    assert user["b"]["cost"] == pytest.approx(0.02 * calls / ran) and user["b"]["latency"] > 0
    assert (
        user["b"]["violations"]
        == query(
            workspace,
            """SELECT count(DISTINCT episode_id) AS n
        FROM core.policy_violations JOIN core.episodes USING (episode_id) WHERE batch = 'new'""",
        )[0]["n"]
        / ran
    )


def test_every_trial_that_must_pass_is_played_before_a_run_stops(gate, workspace, provider):
    must_pass(workspace, "5")
    write_study(workspace, provider, "tasks = [0, 1, 2, 3, 4, 5]\ntrials = 3")
    simulate_batch(workspace, "base")
    status, found = gate([], "--run", "--margin", "0.6", sides=("bot@base", "bot@new"))
    assert (status, found["episodes_run"]) == (0, 8)


@pytest.mark.parametrize(("error", "status"), [(Http(503), 0), (Http(408, "Request timed out"), 3)])
def test_trying_again_mends_an_outage_and_does_not_wipe_out_a_hang(gate, workspace, provider, error, status):
    write_study(workspace, provider, "tasks = [0, 1, 2, 3, 4, 5, 6, 7]\ntrials = 1")
    simulate_batch(workspace, "base")
    words, sides = ("--run", "--margin", "0.4"), ("bot@base", "bot@new")
    provider.agent = lambda request: error if task_in(request).id in "012" else perfect(request)
    assert gate([], *words, sides=sides)[0] == 3
    provider.agent = perfect
    again, found = gate([], *words, sides=sides)
    assert (again, found["episodes_run"], found["users"][0]["b_errors"]) == (status, 3, status)


def test_b_is_judged_by_its_newest_batch_and_never_by_results_that_are_out_of_date(gate, simgap, workspace, tmp_path):
    logs = runs("old") + runs("new", batch="2026-01-01") + runs("new", (), batch="candidate", simulator="sim")
    status, found = gate(logs)
    assert (status, found["users"][0]["b"]["batches"]) == (1, ["candidate"])
    ingest(workspace, write_logs(tmp_path / "later", runs("new", range(3), batch="later", trials=1)))
    ran = simgap("compare", "old", "new", "--fail-if-worse")
    assert ran.status == 2 and "newer than the results" in ran.err


def test_what_one_side_lacks_is_taken_at_its_worst(gate):
    logs = runs("old", tasks=range(8, 24), trials=8) + runs("new", range(8, 24), trials=8) + runs("whole", trials=8)
    status, found = gate(logs + runs("whole", simulator="x"), "--allow-undecided")
    assert (status, found["users"][0]["missing_tasks"]) == (3, 8)
    assert gate([], sides=("old", "whole"))[0] == 0
    status, found = gate([], "--allow-undecided", "--margin", "0.9", sides=("whole", "new"))
    assert (status, [one["simulator"] for one in found["unscored"]]) == (3, ["x"])


def test_tasks_that_no_judge_has_ruled_on_are_not_passed_unseen(gate, tau2):
    status, found = gate(
        runs("old", tasks=range(8), trials=20) + runs("new", range(2, 8), tasks=range(1, 8), trials=20)
    )
    assert (status, found["undecided_because"]) == (3, "missing_tasks") and "judge's verdict" in found["caveats"][0]


def test_fewer_tasks_a_spent_budget_or_a_changed_simulator_is_no_pass(gate, workspace, provider):
    def ran(batch, top, simulator=""):
        write_study(workspace, provider, f"{top}\ntrials = 1\nconcurrency = 1", PRICES, f"{PRICES}\n{simulator}")
        status, found = gate([], "--run", "--allow-undecided", "--margin", "0.45", sides=("bot@base", f"bot@{batch}"))
        return status, found["undecided_because"]

    write_study(workspace, provider, f"{(every := f'tasks = {list(range(12))}')}\ntrials = 1")
    simulate_batch(workspace, "base")
    assert ran("narrow", "tasks = [0, 1, 2, 3, 4]") == ran("poor", f"{every}\nbudget = 0.3") == (3, "missing_tasks")
    assert ran("easier", every, "temperature = 0.1") == (3, "changed_simulator")


def test_a_refused_proposal_is_neither_the_next_baseline_nor_the_studys_result(gate, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1, 2, 3, 4, 5]\ntrials = 1")
    simulate_batch(workspace, "base")
    provider.agent = lambda _: "All done."
    assert [gate([], "--run", sides=("bot", f"bot@{name}"))[0] for name in ("first", "second")] == [1, 1]
    assert [row["batch"] for row in query(workspace, "FROM marts.success")] == ["base"]


def test_batches_are_not_pooled_across_an_edit_of_the_agents_prompt_file(workspace):
    study, prompt = OwnStudy(workspace), workspace.root / "prompts" / "system.md"
    prompt.parent.mkdir()
    agent = """
        from pathlib import Path
        def respond(messages, tools):
            return (Path(__file__).parent / "prompts" / "system.md").read_text()"""
    for batch, text in (("first", "Hello."), ("second", "Hello."), ("third", "Hi.")):
        prompt.write_text(text)
        study.run(agent, agents='callable = "agent.py:respond"', batch=batch)
    quick_build(workspace)
    first, second, third = (row["files_version"] for row in query(workspace, "FROM core.episodes ORDER BY batch"))
    assert first == second != third
