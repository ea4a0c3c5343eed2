import hashlib
import json

import pytest
from msgspec.structs import replace

from simgap._util.jsontext import digest
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.environment.upstream.catalogue import TAU2
from simgap.environment.upstream.download import pins
from simgap.environment.upstream.tau2_agent import agent_files
from simgap.errors import InputError
from simgap.ingest.packs import add_packs, has_own_wording
from simgap.store.connection import open_store
from simgap.store.simulated import Ledger, Try
from tests.samples import tau2_run
from tests.support import contents, episode, ingest, query, quick_build, shared, stored
from tests.upstream import TAU2_PROMPT, TAU2_TOOLS, write, write_checkout, write_tau2_checkout, write_tau2_domain

NEW_TOOL = "class More:\n  @is_tool(ToolType.READ)\n  def teleport(self): ..."


@pytest.mark.parametrize(
    ("name", "variant"), [("tau1-retail", ""), ("tau1-airline", ""), ("tau1-retail-anon", "_modified")]
)
def test_a_checkout_gives_the_reference_pack_without_being_run(workspace, tmp_path, name, variant):
    reference = Pack.open(shared("benchmarks", name))
    add_packs(workspace, str(write_checkout(tmp_path / "checkout", reference, variant)))
    assert packs_in(workspace)[name].check() == reference.check()


def test_a_tau2_checkout_gives_the_published_tools_and_wrapper_without_being_run(workspace, tmp_path):
    reference = shared("benchmarks", "tau2-retail")
    (added,) = add_packs(workspace, str(write_tau2_checkout(tmp_path / "checkout")))
    # As text, so that the order of tools, arguments and keys counts.
    assert json.dumps(added.tool_definitions) == json.dumps(json.loads((reference / "tools.json").read_text()))
    assert added.agent_prompt == Pack.open(reference).agent_prompt
    assert not has_own_wording(added)


@pytest.mark.parametrize("missing", [TAU2_TOOLS, TAU2_PROMPT])
def test_a_tau2_checkout_that_lacks_a_source_file_has_our_own_wording(workspace, tmp_path, missing):
    (write_tau2_checkout(tmp_path / "checkout") / missing).unlink()
    assert has_own_wording(*add_packs(workspace, str(tmp_path / "checkout")))


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("tau_bench/envs/retail/tasks_test.py", "TASKS += more()\n", "tasks_test.py: line 29: this is code"),
        ("tau_bench/envs/retail/tasks_test.py", "TASKS = [", "not Python"),
        (
            "tau_bench/envs/retail/tools/new.py",
            "def get_info():\n  return {'function': {'name': 'teleport'}}",
            "simgap has no tool teleport",
        ),
        (TAU2_TOOLS, NEW_TOOL, "tools.py: simgap has no tool teleport"),
        (TAU2_PROMPT, "AGENT_INSTRUCTION = load()", r"llm_agent.py: line \d+: this is code"),
        (TAU2_PROMPT, "SYSTEM_PROMPT = '{domain_policy} {today}'", "no other field"),
        (TAU2_PROMPT, "SYSTEM_PROMPT = '{agent_instruction}'", "with {domain_policy}"),
    ],
)
def test_a_fork_that_cannot_be_read_or_replayed_is_refused(workspace, pack, tmp_path, file, addition, message):
    fork, before = tmp_path / "fork", contents(workspace.root)
    write_tau2_checkout(fork) if file.startswith("src") else write_checkout(fork, pack)
    with (fork / file).open("a") as source:
        source.write(addition)
    with pytest.raises(InputError, match=message):
        add_packs(workspace, str(fork))
    assert contents(workspace.root) == before


@pytest.mark.parametrize("domain", ["airline", "telecom"])
def test_a_checkout_of_airline_or_telecom_gives_the_reference_pack(workspace, tmp_path, domain):
    reference = Pack.open(shared("benchmarks", f"tau2-{domain}"))
    checkout = write_tau2_domain(write_tau2_checkout(tmp_path / "checkout"), reference)
    (added,) = add_packs(workspace, str(checkout), domain=domain)
    # As text, so that the order of keys counts, and 2 against 2.0.
    for part in ("tables", "tool_definitions", "user_tool_definitions", "agent_prompt", "user_prompt"):
        assert digest(json.dumps(getattr(added, part))) == digest(json.dumps(getattr(reference, part))), part
    assert added.tasks == {id_: replace(t, instruction="Instructions:\n\tAsk.") for id_, t in reference.tasks.items()}
    assert digest_of(agent_files(checkout, domain)) == pins()[TAU2]["agent_files"][domain]
    if domain == "telecom":
        for source in (checkout, reference.folder):
            (small,) = add_packs(workspace, str(source), domain="telecom-workflow", split="small")
            assert (small.name, len(small.tasks)) == ("tau2-telecom-workflow-small", 20)
            assert small.policy == reference.path("policy_workflow.md").read_text()


def digest_of(files):
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()


def test_each_tau2_split_is_a_pack_of_its_own_and_the_default_is_every_task(workspace, tmp_path):
    checkout = str(write_tau2_checkout(tmp_path / "checkout"))
    added = [add_packs(workspace, checkout, split=split)[0] for split in (None, "test", "train", "base")]
    sizes = {"tau2-retail": 114, "tau2-retail-test": 40, "tau2-retail-train": 74, "tau2-retail-base": 114}
    assert {pack.name: len(pack.tasks) for pack in added} == sizes
    assert list(added[1].tasks) == list(added[0].tasks)[:40]
    with pytest.raises(InputError, match="has no split dev, only train, test, base"):
        add_packs(workspace, checkout, split="dev")
    with pytest.raises(InputError, match="--split is for a checkout"):
        add_packs(workspace, str(added[0].folder), split="test")


def test_a_pack_in_our_wording_is_replaced_by_upstreams_and_kept_for_its_episodes(workspace, tmp_path):
    old, new = (str(write_tau2_checkout(tmp_path / str(source), source)) for source in (False, True))
    assert [has_own_wording(*add_packs(workspace, source)) for source in (old, new, old)] == [True, False, True]
    with open_store(workspace, create=True) as db:
        Ledger(db).save([Try("", replace(episode(0, "Hi", "Hello"), benchmark="tau2-retail"))])
    (pack,) = add_packs(workspace, new)
    assert [has_own_wording(one) for one in (pack, pack.earlier[stored(workspace)[0].suite])] == [False, True]


def test_a_tau2_checkout_gives_a_pack_that_grades_its_results_as_a_file_or_a_folder(workspace, pack, tmp_path):
    run, data = tau2_run("user_stop", "max_steps"), tmp_path / "checkout" / "data" / "tau2"
    for domain in ("retail", "banking"):
        for file, content in (("db.json", pack.tables), ("tasks.json", run["tasks"]), ("policy.md", "Be good.")):
            write(data / "domains" / domain / file, content)
    write(data / "user_simulator" / "simulation_guidelines.md", "Act.")
    with pytest.raises(InputError, match="--trust-reward"):
        add_packs(workspace, str(tmp_path / "checkout"), domain="banking")
    (added,) = add_packs(workspace, str(tmp_path / "checkout"))
    assert (added.name, added.user_prompt) == ("tau2-retail", "Act.\n\n<scenario>\n{instruction}\n</scenario>")

    write(tmp_path / "file.json", run)
    write(tmp_path / "run" / "results.json", {"info": run["info"], "tasks": run["tasks"]})
    for simulation in run["simulations"]:
        write(tmp_path / "run" / "simulations" / f"{simulation['id']}.json", simulation)
    with pytest.raises(InputError, match="played under tau2 rules"):
        ingest(workspace, tmp_path / "file.json", benchmark="demo-retail")
    for path, change in (("run", "new"), ("run/results.json", "unchanged"), ("file.json", "unchanged")):
        read = ingest(workspace, tmp_path / path)
        assert (read.episodes, read.passed_over, read.set_aside()) == ({change: 2}, [], [])
    quick_build(workspace)
    assert query(workspace, "FROM marts.success")[0]["success_rate"] == 0.5
