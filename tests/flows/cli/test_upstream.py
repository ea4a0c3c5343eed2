"""The commands that add packs and download runs."""

import pytest

from simgap.environment.upstream.catalogue import USI_FILE
from tests.samples import function, usi
from tests.support import query, truth
from tests.upstream import serving, write, write_tau2_checkout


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
