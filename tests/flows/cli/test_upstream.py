"""The commands that add packs and download runs."""

import gzip

import pytest

from simgap.catalogue import TAU1, USI_FILE
from simgap.environment.pack import Pack
from tests.samples import function, usi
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
