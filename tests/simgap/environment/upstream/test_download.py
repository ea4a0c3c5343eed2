import json

import pytest

from simgap.environment.upstream.catalogue import TAU1, TAU2
from simgap.environment.upstream.download import pins
from simgap.errors import SimgapError
from simgap.ingest.packs import add_packs, has_own_wording
from tests.support import contents, shared
from tests.upstream import TAU2_PROMPT, TAU2_TOOLS, publish, serving, write_checkout, write_tau2_checkout


@pytest.fixture
def site(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


def test_the_pins_are_the_published_ones():
    published = json.loads(shared("reference", "upstream-files.json").read_text())
    for repository, pin in pins().items():
        assert pin["commit"] == published[repository]["commit"]
        assert all(digest in published[repository]["files"][path].values() for path, digest in pin["files"].items())


def test_a_changed_file_a_missing_one_and_no_network_each_say_so_and_add_nothing(
    workspace, pack, site, tmp_path, monkeypatch
):
    root = publish(tmp_path, TAU1, lambda root: write_checkout(root, pack), monkeypatch)
    policy, before = root / "tau_bench/envs/retail/wiki.md", contents(workspace.root)

    def go_offline():
        site.shutdown()
        site.server_close()

    for mishap, message in (
        (lambda: policy.write_text("x"), "does not match its checksum"),
        (policy.unlink, "answered 404"),
        (go_offline, "Are you offline"),
    ):
        mishap()
        with pytest.raises(SimgapError, match=message) as refused:
            add_packs(workspace, "tau1-retail")
        assert refused.value.exit_status == 1
        assert contents(workspace.root) == before


def test_a_tau2_download_gives_the_published_tools_and_wrapper_and_its_splits(workspace, site, tmp_path, monkeypatch):
    assert "data/tau2/domains/retail/split_tasks.json" in pins()[TAU2]["files"]
    publish(tmp_path, TAU2, write_tau2_checkout, monkeypatch)
    (added,) = add_packs(workspace, "tau2-retail", split="test")
    assert (added.name, len(added.tasks), has_own_wording(added)) == ("tau2-retail-test", 40, False)
    assert added.tool_definitions == json.loads(shared("benchmarks", "tau2-retail", "tools.json").read_text())


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        (TAU2_TOOLS, ("Cancel a", "Drop a"), "does not match its checksum"),
        (TAU2_PROMPT, ("<policy>", "<rules>"), "does not match its checksum"),
        (TAU2_TOOLS, ("class ", "class class "), "not Python"),
        (TAU2_PROMPT, None, "answered 404"),
    ],
)
def test_downloaded_source_that_does_not_give_the_published_wording_is_left_out_aloud(
    workspace, site, tmp_path, monkeypatch, capsys, file, change, cause
):
    path = publish(tmp_path, TAU2, write_tau2_checkout, monkeypatch) / file
    path.write_text(path.read_text().replace(*change)) if change else path.unlink()
    (added,) = add_packs(workspace, "tau2-retail")
    assert not {"tools.json", "agent_prompt.md"} & {one.name for one in added.folder.iterdir()}
    assert cause in capsys.readouterr().err
