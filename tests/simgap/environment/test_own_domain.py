import json
import os
import pickle
import shutil
import sys

import pytest

import simgap as api
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.ingest.packs import add_pack
from tests.own_code import OwnStudy, write_bikes
from tests.support import SIMGAP, ingest, process, query, quick_build, said, write_logs

EXTENDED = {"task_id": "extend", "messages": said("Yes.", ("extend_rental", {"rental_id": "R1", "days": 2}), "Done.")}
LEAVES_A_MARK = "open(__file__ + '.ran', 'w').close()\n"


def test_a_schema_comes_from_hints_and_docstring_and_calls_are_held_to_it(workspace):
    code = """
        from typing import Literal, TypedDict
        class Stop(TypedDict):
            town: str
        @simgap.tool
        def plan(db, stops: list[Stop], pace: Literal["slow", "fast"] = "slow", days: int = 1) -> list:
            '''Plan a tour.

            Args:
                stops: In order.
            '''
            return [stops, days]
    """
    pack = OwnStudy(workspace, code).pack
    stop = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
    assert pack.tool_definitions[-1]["function"] == {
        "name": "plan",
        "description": "Plan a tour.",
        "parameters": {
            "type": "object",
            "properties": {
                "stops": {"type": "array", "items": stop, "description": "In order."},
                "pace": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
                "days": {"type": "integer", "default": 1},
            },
            "required": ["stops"],
        },
    }
    assert [tool["function"]["name"] for tool in pack.user_tool_definitions] == ["restart_lock"]
    assert pack.domain.run(pack.database(), "plan", {"stops": [], "days": "2"}).value == [[], 2]
    assert pack.domain.run(pack.database(), "plan", {"pace": "x"}).value.startswith("Error: invalid arguments")


def test_without_the_flag_no_code_runs_even_if_the_pack_brings_a_permission_or_is_put_in_place(simgap, workspace):
    folder = write_bikes(workspace, LEAVES_A_MARK)
    (workspace.root / ".allowed-code").mkdir()
    (workspace.root / ".allowed-code" / "bikes").touch()
    ran = simgap("benchmark", "add", folder)
    assert ran.status == 2 and "--allow-code" in ran.err and "bikes" not in packs_in(workspace)
    shutil.rmtree(workspace.root / ".allowed-code")
    with pytest.raises(api.InputError, match="None of it has run"):
        api.grade(EXTENDED, folder)
    shutil.copytree(folder, workspace.benchmarks / "bikes")
    logs = write_logs(workspace.root / "logs.jsonl", [EXTENDED])
    assert simgap("ingest", logs, "--benchmark", "bikes", "--agent", "a", "--simulator", "s").status == 2
    assert not list(workspace.root.rglob("*.ran"))
    assert simgap("benchmark", "add", workspace.benchmarks / "bikes", "--allow-code").status == 0
    assert api.grade(EXTENDED, workspace.benchmarks / "bikes").success


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import absent", "No module named 'absent'"),
        ("@simgap.tool\ndef f(rental_id: str): ...", "f: its first parameter must be `db`"),
        ("@simgap.tool\ndef f(db, x): ...", "x needs a type hint"),
        ("import socket\n@simgap.tool\ndef f(db, x: socket.socket): ...", "has no JSON schema"),
        ("@simgap.tool\ndef f(db): return {1}", "its result is not JSON"),
        ("@simgap.tool(writes=True)\ndef f(db): db['rentals']['R1']['at'] = {1}", "into `db` that is not JSON"),
        ("@simgap.tool\ndef f(db): db['rentals'].clear()", "Mark it with @simgap.tool(writes=True)"),
        ("import uuid\n@simgap.tool\ndef f(db): return uuid.uuid4().hex", "f is not deterministic"),
        ("seen = []\n@simgap.tool(writes=True)\ndef f(db): seen.append(1); db['n'] = len(seen)", "not deterministic"),
        ("MOST_DAYS = 4", "task extend: its ground truth does not replay"),
        ("MOST_DAYS = None", "task extend: the domain's code has a bug in extend_rental"),
        (
            "@simgap.check\ndef lock_works(db, rental_id: str): return False",
            'own check lock_works(rental_id="R3") fails',
        ),
    ],
)
def test_an_unsound_pack_is_refused_with_its_cause(workspace, code, message):
    with pytest.raises(api.InputError) as refusal:
        add_pack(workspace, write_bikes(workspace, code), allow_code=True)
    assert message in str(refusal.value) and "bikes" not in packs_in(workspace)


def test_adding_names_tasks_that_doing_nothing_passes_and_tools_that_raise(simgap, workspace):
    folder = write_bikes(workspace, "@simgap.tool\ndef days(db, rental_id: str): return db['rentals'][rental_id]")
    tasks = json.loads((folder / "tasks.json").read_text())
    (folder / "tasks.json").write_text(json.dumps([*tasks, {"id": "chat", "instruction": "Hi.", "actions": []}]))
    ran = simgap("benchmark", "add", folder, "--allow-code")
    assert "does nothing passes 1 task: chat" in ran.out and "raises KeyError: 'unknown'" in ran.out


def test_a_bug_in_the_domain_is_shown_with_its_traceback_and_is_not_the_agents_failure(workspace):
    study = OwnStudy(workspace, "@simgap.tool\ndef days(db, rental_id: str): return db['rentals'][rental_id]")
    agent = "def Agent(messages, tools, context): return context.tools['days'](rental_id='R9')"
    episodes = study.run(agent, top="trials = 30\nconcurrency = 2")
    assert {(episode.status, episode.reason) for episode in episodes} == {("error", "domain_error")}
    assert 10 <= len(episodes) < 15 and "most episodes of bikes end in domain_error" in study.tally.failure
    (note,) = study.tally.notes
    assert 'domain.py", line' in note and "KeyError: 'R9'" in note


def test_editing_the_domain_regrades_and_a_new_policy_changes_every_task(simgap, workspace):
    OwnStudy(workspace)
    once = {"task_id": "extend", "messages": said("Yes.", ("extend_rental", {"rental_id": "R1", "days": 1}), "Done.")}
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", [once]), agent="a", simulator="s")
    quick_build(workspace)
    assert query(workspace, "SELECT benchmark, success FROM core.episodes") == [
        {"benchmark": "bikes", "success": False}
    ]
    source = workspace.root / "bikes" / "domain.py"
    source.write_text(source.read_text().replace("+= days", "+= 7"))
    assert "was edited after it was added" in simgap("status").err
    assert simgap("benchmark", "add", "bikes", "--allow-code").status == 0
    quick_build(workspace)
    assert query(workspace, "SELECT success FROM core.episodes") == [{"success": True}]
    (source.parent / "policy.md").write_text("Be kind.")
    assert "3 changed" in simgap("benchmark", "add", "bikes", "--allow-code").out


def test_editing_a_module_that_the_domain_imports_from_outside_the_pack_regrades(workspace, tmp_path):
    (shared_code := tmp_path / "company").mkdir()
    (rules := shared_code / "hire_rules.py").write_text("def extended(days): return days\n")
    source = (folder := write_bikes(workspace, "import hire_rules")) / "domain.py"
    source.write_text(source.read_text().replace("+= days", "+= hire_rules.extended(days)"))
    once = {"task_id": "extend", "messages": said("Yes.", ("extend_rental", {"rental_id": "R1", "days": 1}), "Done.")}
    logs = write_logs(workspace.root / "logs.jsonl", [once | {"agent": "a", "simulator": "s", "benchmark": "bikes"}])

    def passes_after(*words):
        # Python imports a module once in a process.
        with process(SIMGAP, *words, cwd=workspace.root, env=os.environ | {"PYTHONPATH": str(shared_code)}) as command:
            assert command.wait(120) == 0, command.stdout.read()
        return workspace.warehouse.exists() and [row["success"] for row in query(workspace, "FROM core.episodes")]

    passes_after("benchmark", "add", folder, "--allow-code")
    assert passes_after("ingest", logs) == [False]
    rules.write_text("def extended(days): return max(days, 7)\n")
    assert passes_after("build") == [True]


@pytest.mark.parametrize("edited", ["plugin.py", "limits.csv"])
def test_so_does_editing_what_that_module_loads_by_name(workspace, tmp_path, monkeypatch, edited):
    (tmp_path / "loader.py").write_text("import importlib\ndef load(): importlib.import_module('plugin'), 'limits.csv'")
    for name in ("plugin.py", "limits.csv"):
        (tmp_path / name).write_text("1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "loader", raising=False)
    before = OwnStudy(workspace, "import loader").pack.outside_digest()
    (tmp_path / edited).write_text("2")
    assert packs_in(workspace)["bikes"].outside_digest() != before


def test_a_full_build_grades_again_what_no_file_shows_to_have_changed(simgap, workspace, monkeypatch):
    source = (folder := write_bikes(workspace, "import os")) / "domain.py"
    source.write_text(source.read_text().replace("+= days", "+= int(os.getenv('DAYS', days))"))
    add_pack(workspace, folder, allow_code=True)
    once = {"task_id": "extend", "messages": said("Yes.", ("extend_rental", {"rental_id": "R1", "days": 1}), "Done.")}
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", [once]), agent="a", simulator="s")
    quick_build(workspace)
    monkeypatch.setenv("DAYS", "7")
    assert simgap("build", "--full").status == 0
    assert query(workspace, "SELECT success FROM core.episodes") == [{"success": True}]


def test_a_stored_call_that_the_domain_fails_on_is_one_error_and_stops_no_build(workspace):
    OwnStudy(workspace, "@simgap.tool(writes=True)\ndef void(db, rental_id: str): del db['rentals'][rental_id]")
    odd = {"task_id": "extend", "trial": 1, "messages": said("Yes.", ("void", {"rental_id": "R9"}), "Done.")}
    ingest(workspace, write_logs(workspace.root / "logs.jsonl", [EXTENDED, odd]), agent="a", simulator="s")
    quick_build(workspace, gate=True, report=True)
    rows = query(workspace, "SELECT success, reason FROM core.episodes ORDER BY trial")
    assert [row["success"] for row in rows] == [True, None] and rows[1]["reason"] == "domain_error"
    assert query(workspace, "FROM marts.data_quality WHERE check_name = 'not_graded' AND NOT passed")


def test_a_pack_travels_with_the_files_that_it_imports_and_needs_no_folder(workspace):
    folder = write_bikes(workspace, "from limits import MOST_DAYS")
    (folder / "limits.py").write_text("MOST_DAYS = 5")
    (pack := Pack.open(add_pack(workspace, folder, allow_code=True).folder)).check()
    sent = pickle.dumps(pack)
    shutil.rmtree(workspace.root)
    pack = pickle.loads(sent)
    assert "at most 5" in pack.domain.run(pack.database(), "extend_rental", {"rental_id": "R1", "days": 3}).value
