"""`run`, `backfill` and `status`, and what a build makes of several batches."""

import json
import urllib.request

import pytest

from simgap.simulation.simulate import simulate_batch
from tests.provider import Http, perfect, task_in
from tests.support import PRICES, contents, log, mock_llm, query, quick_build, shared, write_logs, write_study


def test_the_reference_mock_scores_every_retail_task_and_a_second_run_makes_no_request(simgap, workspace):
    simgap("benchmark", "add", shared("benchmarks", "tau1-retail"))
    with mock_llm() as url:
        model = f'{{ model = "openai/gpt-4o", api_base = "{url}" }}'
        workspace.study_file.write_text(
            f'benchmark = "tau1-retail"\ntrials = 1\nagents.a = {model}\nsimulators.s = {model}'
        )
        answered = []
        for _ in range(2):
            assert simgap("run").status == 0
            answered.append(json.load(urllib.request.urlopen(url.replace("v1", "stats")))["answered"])
    (row,) = query(workspace, "FROM marts.success")
    assert (row["episodes"], row["successes"], row["errors"]) == (115, 115, 0)
    assert answered[0] == answered[1] == sum(row["calls"] for row in query(workspace, "FROM marts.cost"))
    # LiteLLM's list price for this model.
    for row in query(workspace, "FROM marts.cost"):
        assert row["cost"] == pytest.approx(row["input_tokens"] * 2.5e-6 + row["output_tokens"] * 1e-5)


def test_a_rate_limited_episode_is_not_a_failure_and_its_cost_is_kept(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 1", simulator=PRICES)
    provider.agent = lambda request: Http(429) if task_in(request).id == "1" else perfect(request)
    ran = simgap("run")
    assert ran.status == 1
    assert "1 agent_provider_error" in ran.err
    (row,) = query(workspace, "FROM marts.success")
    assert (row["episodes"], row["errors"], row["success_rate"]) == (1, 1, 1)
    assert ["main", "demo-retail", "bot", "sim", "2", "1", "1", "0", "$0.0600", "+", "unknown"] in [
        line.split() for line in simgap("status").out.splitlines()
    ]

    provider.agent = perfect
    assert simgap("run").status == 0
    agent, user = query(workspace, "FROM marts.cost WHERE role <> 'check' ORDER BY role")
    assert (agent["cost"], agent["unpriced_calls"], agent["retries"], agent["input_tokens"]) == (None, 4, 2, 4000)
    assert (user["cost"], user["wasted_cost"], user["cost_per_episode"]) == pytest.approx((0.10, 0.02, 0.05))
    assert (user["episodes"], user["attempts"]) == (2, 3)


def test_a_dry_run_lists_the_missing_cells_and_touches_nothing(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1]\ntrials = 1", PRICES, PRICES)
    simgap("run")
    write_study(workspace, provider, "tasks = [0, 1, 2, 3, 7]\ntrials = 2", PRICES, PRICES)
    before, requests = contents(workspace.root), len(provider.requests)
    out = simgap("run", "--dry-run").out
    assert "8 of 10 episodes are missing" in out
    assert "trial 1 of tasks 0–1; trials 0–1 of tasks 2–3, 7" in out
    assert "Estimated cost: $0.64" in out
    assert (contents(workspace.root), len(provider.requests)) == (before, requests)


def test_a_dry_run_warns_that_a_budget_without_prices_will_be_refused(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0]\ntrials = 1\nbudget = 5")
    assert "The run will not go on until every price is known" in simgap("run", "--dry-run").out
    assert simgap("run").status == 2


def test_a_backfill_can_keep_to_the_tasks_that_people_did(simgap, workspace, provider, tmp_path):
    simgap("ingest", write_logs(tmp_path / "logs", [log(3), log(4, False)]), "--agent", "bot", "--human", "--no-build")
    write_study(workspace, provider, 'tasks = "human"\ntrials = 1')
    assert "no simulator 'other', only sim" in simgap("run", "--simulator", "other").err
    assert simgap("run", "--simulator", "sim").status == 0
    (row,) = query(workspace, "FROM marts.calibration")
    assert (row["tasks"], row["signed_gap"]) == (2, 0.5)
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'unknown_settings'")


def test_marts_use_the_newest_batch_that_was_played_or_those_named_and_say_which(simgap, workspace, provider):
    def used():
        return [(row["batch"], row["episodes"]) for row in query(workspace, "FROM marts.success")]

    top = "tasks = [0, 1]\ntrials = 1"
    write_study(workspace, provider, top)
    half = lambda request: Http(500) if task_in(request).id == "1" else perfect(request)  # noqa: E731
    for batch, agent, expected in (
        ("2030-01-03", half, ("2030-01-03", 1)),
        ("2030-01-02", perfect, ("2030-01-02", 2)),
        ("2030-01-01", perfect, ("2030-01-02", 2)),
    ):
        provider.agent = agent
        simgap("run", "--batch", batch)
        assert used() == [expected]
    history = query(workspace, "SELECT batch, coverage, low_coverage_flag FROM marts.history ORDER BY sequence")
    assert [tuple(row.values()) for row in history] == [
        ("2030-01-01", 1, False),
        ("2030-01-02", 1, False),
        ("2030-01-03", 0.5, True),
    ]
    write_study(workspace, provider, f'{top}\nbatches = ["2030-01-01", "2030-01-03", "typo"]')
    assert "names the batch typo" in simgap("build").out
    assert used() == [("2030-01-01, 2030-01-03", 3)]


def test_a_teammates_trial_never_replaces_the_nights_result_or_joins_its_past(simgap, workspace, provider):
    def success():
        return [(row["batch"], row["successes"], row["errors"]) for row in query(workspace, "FROM marts.success")]

    write_study(workspace, provider, top := "tasks = [0, 1, 2]\ntrials = 1")
    simulate_batch(workspace, "2030-01-01")
    provider.agent = lambda request: Http(500) if task_in(request).id == "1" else "All done."
    simulate_batch(workspace, "2030-01-02")
    provider.agent = perfect
    ran = simgap("run", "--scratch")
    assert ran.status == 0 and "`simgap compare bot bot@scratch`" in ran.out and success() == [("2030-01-02", 0, 1)]
    assert "Nothing was missing" in simgap("run", "--scratch", "--dry-run").out + simgap("run", "--scratch").out
    assert "bot@scratch is" in simgap("compare", "bot", "bot@scratch", "--margin", "0.9").out
    write_study(workspace, provider, top, agent="temperature = 0.5")
    assert "Batch scratch-2: 3 of 3 episodes are missing" in simgap("run", "--scratch", "--dry-run").out
    ran = simgap("run", "--scratch", "--batch", "2030-01-02")
    assert ran.status == 2 and "one of the study's own" in ran.err

    assert "is not the one that leads" in simgap("run", "--batch", "trial").out and success() == [("2030-01-02", 0, 1)]
    simulate_batch(workspace, "2030-01-03")
    quick_build(workspace)
    history = query(workspace, "SELECT batch, baseline_batches FROM marts.history ORDER BY batch")
    assert [tuple(row.values()) for row in history] == [
        ("2030-01-01", 0),
        ("2030-01-02", 1),
        ("2030-01-03", 2),
        ("trial", 0),
    ]
    assert query(workspace, "FROM marts.cost WHERE batch = 'scratch'")


def test_a_shift_and_a_new_model_version_are_flagged_sent_once_and_can_fail_the_run(
    simgap, workspace, provider, monkeypatch
):
    def posts():
        return [request for request in provider.requests if "flags" in request]

    write_study(workspace, provider, "trials = 1", more='[alerts]\nwebhook_env = "HOOK"\nfail_on = ["shift"]')
    monkeypatch.setenv("HOOK", f"{provider.url}/broken-s3cret")
    assert [simgap("run", "--batch", f"2030-01-0{day}").status for day in (1, 2)] == [0, 0]
    assert not posts()

    provider.version, provider.agent = (
        "v2",
        lambda request: "All done" if int(task_in(request).id) % 2 else perfect(request),
    )
    ran = simgap("run", "--batch", "2030-01-03")
    assert ran.status == 1
    assert "success moved -50.0 points from 100.0%" in ran.out
    assert "fail_on names shift" in ran.err
    assert "it answered 500" in ran.err
    assert "s3cret" not in ran.out + ran.err

    monkeypatch.setenv("HOOK", f"{provider.url}/hook")
    for _ in range(2):
        simgap("run", "--batch", "2030-01-03")
    assert [[flag["kind"] for flag in post["flags"]] for post in posts()] == [["shift", "model_changed"]] * 2
    flags = query(
        workspace, "SELECT shift_flag, model_changed_flag, agent_versions FROM marts.history ORDER BY sequence"
    )
    assert [tuple(row.values()) for row in flags] == [(False, False, "bot-v1")] * 2 + [(True, True, "bot-v2")]


def test_tasks_with_unjudged_assertions_leave_the_official_rate_whole(simgap, workspace, provider, tau2, tmp_path):
    write_study(workspace, provider, "tasks = [0, 1, 2]\ntrials = 2")
    provider.agent = lambda request: "All done" if task_in(request).id == "2" else perfect(request)
    people = [log(0), log(1, trial=1, recorded_parts={"NL_ASSERTION": True}), log(1, False)]
    simgap("ingest", write_logs(tmp_path / "logs", people), "--agent", "bot", "--human", "--no-build")
    ran = simgap("run")
    assert ran.status == 0
    assert "On the database alone, success is 66.7% of all 6 episodes" in ran.out
    found = query(workspace, "SELECT episodes, unjudged, success_rate, database_episodes FROM marts.success")
    assert [tuple(row.values()) for row in found] == [(1, 2, 1, 3), (4, 2, 0.5, 6)]
    assert query(workspace, "FROM marts.history")[0]["complete"]


def test_every_build_after_a_batch_is_retracted_passes_its_checks(simgap, workspace, provider):
    write_study(workspace, provider, "tasks = [0, 1, 2]\ntrials = 1")
    for batch in ("first", "second", "third"):
        simulate_batch(workspace, batch)
    assert [simgap(*words).status for words in (["retract", "--batch", "first"], ["build"])] == [0, 0]
