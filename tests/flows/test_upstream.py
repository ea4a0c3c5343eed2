"""Checkouts and downloads. The checkouts are written here from the packs, in upstream's layout."""

import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

import pytest

from simgap.environment.pack import Pack
from simgap.upstream.catalogue import TAU1, USI_FILE, pins
from tests.samples import function, tau2_run, usi
from tests.support import contents, query, shared, truth

TRAP = "raise SystemExit('the checkout was run')\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def write_checkout(root, pack, variant=""):
    folder = root / "tau_bench" / "envs" / pack.manifest.domain
    for name, table in pack.tables.items():
        write(folder / "data" / f"{name}{variant}.json", table)
    tasks = [
        f"Task(annotator='0', user_id={t.user_id!r}, instruction={t.instruction!r}, "
        f"outputs={list(t.outputs)}, actions=["
        + "".join(f"Action(name={a.name!r}, kwargs={a.arguments!r})," for a in t.actions)
        + "]),\n"
        for t in pack.tasks.values()
    ]
    write(folder / f"tasks_test{variant}.py", f"from nowhere import Action, Task\n\nTASKS = [\n{''.join(tasks)}]\n")
    write(folder / "wiki.md", (pack.folder / "policy.md").read_text())
    write(folder / "tools" / "__init__.py", TRAP)
    for tool in pack.tool_definitions:
        write(
            folder / "tools" / f"{tool['function']['name']}.py",
            f"{TRAP}class T:\n  def get_info():\n    return {tool!r}\n",
        )
    prompt = (pack.user_prompt or "Act.\n\nInstruction: {instruction}\n").replace(
        "\n\nInstruction: {instruction}\n", "{shown}"
    )
    method = "class U:\n  def build_system_prompt(self):\n    shown = 1\n    return f{!r}\n"
    write(folder.parent / "user.py", TRAP + method.format(prompt) + method.format("another {shown}"))
    return root


@pytest.mark.parametrize(
    ("name", "variant"), [("tau1-retail", ""), ("tau1-airline", ""), ("tau1-retail-anon", "_modified")]
)
def test_a_checkout_gives_the_reference_pack_without_being_run(simgap, workspace, tmp_path, name, variant):
    reference = Pack.open(shared("benchmarks", name))
    assert simgap("benchmark", "add", write_checkout(tmp_path / "checkout", reference, variant)).status == 0
    assert workspace.packs()[name].check() == reference.check()


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("tasks_test.py", "TASKS += more()\n", "tasks_test.py: line 29: this is code"),
        ("tasks_test.py", "TASKS = [", "not Python"),
        ("tools/new.py", "def get_info():\n  return {'function': {'name': 'teleport'}}", "simgap has no tool teleport"),
    ],
)
def test_a_fork_that_cannot_be_read_or_replayed_is_refused(simgap, workspace, pack, tmp_path, file, addition, message):
    checkout, before = write_checkout(tmp_path / "fork", pack), contents(workspace.root)
    with (checkout / "tau_bench/envs/retail" / file).open("a") as source:
        source.write(addition)
    ran = simgap("benchmark", "add", checkout)
    assert ran.status == 2
    assert message in ran.err
    assert contents(workspace.root) == before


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


class Files(SimpleHTTPRequestHandler):
    """Static files, and for the data set a gate like Hugging Face's."""

    seen: ClassVar[list] = []

    def send_head(self):
        self.seen.append(self.path)
        if "datasets" in self.path and self.headers["Authorization"] != "Bearer hf_mine":
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        return super().send_head()

    def end_headers(self):
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"abc"')
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in ("SIMGAP_MIRROR", "HF_ENDPOINT"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "site" / TAU1 / pins()[TAU1]["commit"], server
    server.shutdown()
    server.server_close()


def publish(root, pack, monkeypatch):
    """Serve a checkout, pinned by git's ids of our own files, since upstream's bytes are not here."""
    files = {path: digest for path, digest in pins()[TAU1]["files"].items() if path.startswith("historical")}
    for path in write_checkout(root, pack).glob("tau_bench/**/*.*"):
        content = path.read_bytes()
        files[path.relative_to(root).as_posix()] = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    monkeypatch.setitem(pins()[TAU1], "files", files)


def test_the_pins_are_the_published_ones():
    published = json.loads(shared("reference", "upstream-files.json").read_text())
    for repository, pin in pins().items():
        assert pin["commit"] == published[repository]["commit"]
        assert all(digest in published[repository]["files"][path].values() for path, digest in pin["files"].items())


def test_a_newcomer_gets_real_results_from_one_download(simgap, workspace, site, monkeypatch):
    root, _ = site
    publish(root, Pack.open(shared("benchmarks", "tau1-airline")), monkeypatch)
    # These are upstream's own bytes, checked against the real pin.
    (root / "historical_trajectories").mkdir()
    real = gzip.decompress(shared("runs", "upstream-airline", "gpt-4o-airline.json.gz").read_bytes())
    (root / "historical_trajectories" / "gpt-4o-airline.json").write_bytes(real)
    ran = simgap("download", "gpt-4o-airline")
    assert "42.0%, 27.3%, 22.0%, 20.0%" in ran.out
    Files.seen.clear()
    assert "200 unchanged" in simgap("download", "gpt-4o-airline", "--no-build").out
    assert Files.seen == []


def test_a_changed_file_a_missing_one_and_no_network_each_say_so_and_add_nothing(
    simgap, workspace, pack, site, monkeypatch
):
    root, server = site
    publish(root, pack, monkeypatch)
    policy, before = root / "tau_bench/envs/retail/wiki.md", contents(workspace.root)

    def go_offline():
        server.shutdown()
        server.server_close()

    for mishap, message in (
        (lambda: policy.write_text("x"), "does not match its checksum"),
        (policy.unlink, "answered 404"),
        (go_offline, "Are you offline?"),
    ):
        mishap()
        ran = simgap("benchmark", "add", "tau1-retail")
        assert (ran.status, message in ran.err) == (1, True)
        assert contents(workspace.root) == before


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
