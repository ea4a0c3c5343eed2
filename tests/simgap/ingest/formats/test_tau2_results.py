import json

from simgap.environment.verdict import Grader
from simgap.episode.origins import Names
from tests.samples import tau2_run


def test_tau2_endings_and_recorded_assertions_decide_the_verdict(read, tau2):
    found = read(tau2_run("user_stop", "agent_stop", "max_steps", "too_many_errors", "infrastructure_error"))
    assert found[0].names == Names("tau2-retail", "bot", "sim")
    assert found[0].episode.task.instruction == "Persona:\n\tCurt.\nInstructions:\n\tCancel."
    verdicts = [Grader(tau2).grade(one.episode) for one in found]
    assert [verdict and verdict.success for verdict in verdicts] == [True, True, False, False, None]


def test_a_tau2_run_reads_the_same_with_its_keys_sorted_or_as_a_folder(read, tmp_path):
    run = tau2_run("user_stop")
    whole = read(run)
    assert read(json.dumps(run, sort_keys=True, indent=1).encode(), "sorted.json") == whole
    (tmp_path / "simulations").mkdir()
    assert "needs its run's results.json" in read(run["simulations"][0], "simulations/s0.json")[0].cause
    (tmp_path / "results.json").write_text(json.dumps(run | {"simulations": None}))
    assert read(run["simulations"][0], "simulations/s0.json") == whole


def test_only_sampling_settings_are_kept_of_llm_args(read):
    run, secret = tau2_run("user_stop"), "hunter2secret"
    run["info"]["agent_info"]["llm_args"] = {
        "temperature": 0.0, "max_tokens": 9, "thinking": {"type": "enabled", "budget_tokens": 8}, "seed": 1,
        "api_key": secret, "api_base": f"https://{secret}", "extra_headers": {"type": "abc"}, "other": secret,
        "token": 1234, "extra_body": {secret: True},
    }  # fmt: skip
    kept = {"temperature": 0, "max_tokens": 9, "thinking.type": "enabled", "thinking.budget_tokens": 8}
    assert read(run)[0].episode.recorded_settings == {"agent": kept}


def test_simulations_without_their_run_take_no_names_from_another_runs_header(read, tmp_path):
    run = tau2_run("user_stop")
    (tmp_path / "results.json").write_text(json.dumps(run))
    (tmp_path / "other").mkdir()
    for content in (run["simulations"], {"results": run["simulations"]}):
        (found,) = read(content, "other/bare.json")
        assert (found.names, found.episode.episode_id) == (Names(), read(run)[0].episode.episode_id)
