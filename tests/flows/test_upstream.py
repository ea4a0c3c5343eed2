"""The commands that add packs and download runs."""

import gzip

import pytest

from simgap.catalogue import TAU1, USI_FILE
from simgap.environment.pack import Pack
from tests.samples import function, tau2_run, usi
from tests.support import query, shared, truth
from tests.upstream import Files, publish, serving, write, write_checkout, write_tau2_checkout


@pytest.fixture
def site(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


def test_adding_a_pack_says_when_its_scores_will_not_be_comparable_and_what_to_do_next(simgap, tmp_path):
    data_only = simgap("benchmark", "add", write_tau2_checkout(tmp_path / "data", source=False)).out
    assert "Added tau2-retail: 114 retail tasks" in data_only and "not comparable" in data_only
    whole = simgap("benchmark", "add", write_tau2_checkout(tmp_path / "whole"), "--split", "test").out
    assert "Added tau2-retail-test: 40 retail tasks" in whole and "not comparable" not in whole
    assert whole.splitlines()[-1].startswith('Next: set benchmark = "tau2-retail-test"')


def test_a_tau2_checkout_gives_a_pack_that_grades_its_results_as_a_file_or_a_folder(simgap, workspace, pack, tmp_path):
    run, data = tau2_run("user_stop", "max_steps"), tmp_path / "checkout" / "data" / "tau2"
    for domain in ("retail", "telecom"):
        for file, content in (("db.json", pack.tables), ("tasks.json", run["tasks"]), ("policy.md", "Be good.")):
            write(data / "domains" / domain / file, content)
    write(data / "user_simulator" / "simulation_guidelines.md", "Act.")
    assert "--trust-reward" in simgap("benchmark", "add", tmp_path / "checkout", "--domain", "telecom").err
    assert "Added tau2-retail" in simgap("benchmark", "add", tmp_path / "checkout").out
    assert workspace.packs()["tau2-retail"].user_prompt == "Act.\n\n<scenario>\n{instruction}\n</scenario>"

    write(tmp_path / "file.json", run)
    write(tmp_path / "run" / "results.json", {"info": run["info"], "tasks": run["tasks"]})
    for simulation in run["simulations"]:
        write(tmp_path / "run" / "simulations" / f"{simulation['id']}.json", simulation)
    assert "played under tau2 rules" in simgap("ingest", tmp_path / "file.json", "--benchmark", "demo-retail").err
    for path, change in (("run", "2 new"), ("run/results.json", "2 unchanged"), ("file.json", "2 unchanged")):
        ran = simgap("ingest", tmp_path / path)
        assert (ran.status, change in ran.out, "Passed over" in ran.out) == (0, True, False)
    assert query(workspace, "FROM marts.success")[0]["success_rate"] == 0.5


def test_a_newcomer_gets_real_results_from_one_download(simgap, site, tmp_path, monkeypatch):
    airline = Pack.open(shared("benchmarks", "tau1-airline"))
    root = publish(tmp_path, TAU1, lambda root: write_checkout(root, airline), monkeypatch)
    # These are upstream's own bytes, checked against the real pin.
    (root / "historical_trajectories").mkdir()
    real = gzip.decompress(shared("runs", "upstream-airline", "gpt-4o-airline.json.gz").read_bytes())
    (root / "historical_trajectories" / "gpt-4o-airline.json").write_bytes(real)
    ran = simgap("download", "gpt-4o-airline")
    assert "42.0%, 27.3%, 22.0%, 20.0%" in ran.out
    Files.seen.clear()
    assert "200 unchanged" in simgap("download", "gpt-4o-airline", "--no-build").out
    assert Files.seen == []


def test_tau_usi_needs_the_users_own_token_and_reports_agreement_with_its_rewards(
    simgap, workspace, pack, site, tmp_path, monkeypatch
):
    for name in ("tau1-retail", "tau1-airline"):
        simgap("benchmark", "add", pack.folder, "--name", name)
    done = function(*truth(0)[0]) + "<|tool|>{}<|/tool|>Done."
    records = {"retail_0": usi("Hi", done), "retail_0_ann2": usi("Hi", "No."), "retail_1": usi("Hi", "No.", keep=False)}
    write(tmp_path / "site" / "datasets/cmu-lti/tau-usi/resolve/main" / USI_FILE, records)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "Accept its terms" in simgap("download", "tau-usi").err
    monkeypatch.setenv("HF_TOKEN", "hf_mine")
    out = simgap("download", "tau-usi").out
    for part in (
        "2 episodes (tau-usi) of agent gpt-5.2 with people",
        "on 1 of 2 episodes",
        "may be misreading",
        "1 marked keep = false",
    ):
        assert part in out
    assert (
        len(query(workspace, "FROM core.surveys JOIN core.episodes USING (episode_id) WHERE cohort IN ('1', '2')")) == 2
    )
