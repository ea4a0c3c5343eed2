import pytest

from simgap.environment.verdict import Grader
from simgap.errors import InputError
from simgap.scoring.judge.runner import get_rulings
from simgap.simulation.simulate import simulate_batch
from tests.own_code import OwnStudy
from tests.support import PRICES, stored, write_study

AGENT = """
import threading, urllib.error, httpx
from tests.provider import perfect

seen, everyone = [], threading.Barrier(40)

def together(messages, tools):
    everyone.wait(60)
    return "All done"

def plain(messages, tools):
    answer = perfect({"messages": messages, "tools": tools})
    messages.clear()
    return answer

async def priced(messages, tools, context):
    assert context.task_id == "0"
    answer = plain(messages, tools)
    return ({"content": answer} if isinstance(answer, str) else answer) | {"cost": 0.25}

def flaky(messages, tools):
    seen.append(1)
    if len(seen) == 1:
        raise ConnectionError
    return plain(messages, tools)

def throttled(messages, tools):
    seen.append(1)
    if len(seen) == 2:
        httpx.Response(429, request=httpx.Request("POST", "http://127.0.0.1")).raise_for_status()
    if len(seen) == 3:
        raise urllib.error.HTTPError("http://127.0.0.1", 503, "down", {}, None)
    return plain(messages, tools)

def nonsense(messages, tools):
    answer = plain(messages, tools)
    cost = -1 if isinstance(answer, str) else float("nan")
    odd = {"model": 3, "cost": cost, "usage": {"prompt_tokens": None, "completion_tokens": -5}}
    return ({"content": answer} if isinstance(answer, str) else answer) | odd

def crashes_later(messages, tools):
    return plain(messages, tools) if len(messages) == 2 else 1 / 0

def returns(value):
    def respond(messages, tools):
        seen.append(1)
        return plain(messages, tools) if len(seen) == 1 and value else value
    return respond

number, nothing, words, other_keys = map(returns, (42, None, ["Hi"], {"role": "assistant", "text": "Hi"}))
flat_call = returns({"tool_calls": [{"name": "think", "arguments": {}}]})
no_choice, odd_content = returns({"choices": []}), returns({"content": 5})
"""


@pytest.fixture
def run(workspace, provider):
    def run(function, **study):
        (workspace.root / "mine.py").write_text(AGENT)
        write_study(workspace, provider, **study)
        text = workspace.study_file.read_text()
        workspace.study_file.write_text(text.replace('model = "openai/bot"', f'callable = "mine.py:{function}"'))
        return simulate_batch(workspace, "main").tally, (stored(workspace) or stored(workspace, "attempts"))[0]

    return run


@pytest.mark.parametrize(
    ("function", "cost", "unpriced"),
    [("plain", 0, 2), ("priced", 0.5, 0), ("flaky", 0, 2), ("throttled", 0, 2), ("nonsense", 0, 2)],
)
def test_a_function_can_be_the_agent(run, pack, function, cost, unpriced):
    _, episode = run(function)
    usage = episode.players["agent"].usage
    assert Grader(pack).grade(episode).success
    assert (usage.cost, usage.unpriced_calls) == (cost, unpriced)


def test_a_plain_function_serves_every_conversation_at_once(run):
    tally, episode = run("together", top="tasks = [0]\ntrials = 40\nconcurrency = 40")
    assert (tally.scored, episode.status) == (40, "finished")


def test_calls_of_unknown_cost_stop_a_run_that_has_a_budget(run):
    tally, _ = run("plain", top="budget = 100", agent=PRICES, simulator=PRICES)
    assert "the budget cannot be kept" in tally.failure
    assert tally.scored == 1


def test_a_crash_counts_against_the_agent(run):
    _, episode = run("crashes_later")
    assert (episode.status, episode.reason, episode.detail) == (
        "unfinished",
        "agent_crashed",
        "ZeroDivisionError: division by zero (mine.py, line 42)",
    )


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        ("number", "int: 42"),
        ("nothing", "NoneType: None"),
        ("words", "list: ['Hi']"),
        ("other_keys", "'text': 'Hi'"),
        ("flat_call", "{'name': 'think', 'arguments': {}}"),
        ("no_choice", "{'choices': []}"),
        ("odd_content", "{'content': 5}"),
    ],
)
def test_a_wrong_shape_stops_the_run_at_once_and_is_shown_beside_the_right_one(run, function, shown):
    tally, episode = run(function, top="tasks = [0]\ntrials = 9\nconcurrency = 1")
    assert shown in tally.failure and "Expected text, a chat message" in tally.failure
    assert (tally.errors.total(), episode.status, episode.players["agent"].usage.retries) == (1, "error", 0)


def test_a_function_that_is_not_there_is_named(run):
    with pytest.raises(InputError, match=r"mine\.py:absent cannot be loaded"):
        run("absent")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import absent", 'agent.py", line 1'),
        ("raise SystemExit", "cannot be loaded"),
        ("Agent = 3", "is neither a function nor a class"),
        ("def Agent(text): ...", "takes (text)"),
        ("class Agent: ...", "has no method `respond`"),
        ("class Agent:\n  def respond(self, messages): ...", "has respond(self, messages)"),
        ("class Agent:\n  def __init__(self, a, b): ...", "is made with (a, b)"),
    ],
)
def test_code_that_cannot_be_called_is_refused_before_any_money_is_spent(workspace, provider, code, message):
    with pytest.raises(InputError) as refusal:
        OwnStudy(workspace).run(code, simulators=f'model = "openai/sim"\napi_base = "{provider.url}"')
    assert message in str(refusal.value) and not provider.requests


def test_a_class_has_one_instance_and_one_thread_a_conversation_and_is_closed(workspace):
    agent = f"""
        import sqlite3
        class Agent:
            def __init__(self, context):
                self.db, self.trial, self.turns = sqlite3.connect(":memory:"), context.trial, 0
            def respond(self, messages, tools):
                self.turns += self.db.execute("SELECT 1").fetchone()[0]
                return "What is the id?" if self.turns < 3 else "Bye."
            def close(self):
                open(f"{workspace.root}/closed-{{self.trial}}-{{self.turns}}", "w").close()
    """
    OwnStudy(workspace).run(agent, top='tasks = ["price"]\ntrials = 3')
    assert sorted(path.name for path in workspace.root.glob("closed-*")) == [f"closed-{n}-3" for n in range(3)]


@pytest.mark.parametrize(
    ("kind", "wait"), [("", "never.wait(30)"), ("async ", "await asyncio.sleep(30)"), ("async ", "never.wait(30)")]
)
def test_a_side_that_hangs_times_out_and_the_others_finish(workspace, kind, wait):
    agent = f"""
        import asyncio, threading
        never = threading.Event()
        {kind}def Agent(messages, tools, context):
            if context.trial == 0:
                {wait}
            return "Done."
    """
    settings, top = 'callable = "agent.py:Agent"\ntimeout = 2', 'tasks = ["extend"]\ntrials = 6\nconcurrency = 2'
    episodes = OwnStudy(workspace).run(agent, top=top, agents=settings)
    assert {e.trial: e.reason for e in episodes if e.status != "finished"} == {0: "agent_timeout"}
    assert len(episodes) == 6


def test_an_edit_to_a_sides_code_or_to_a_file_that_it_imports_needs_a_new_name_or_batch(workspace):
    study, agent = OwnStudy(workspace), "import our_words\ndef Agent(messages, tools): return 'A'"
    (workspace.root / "our_words.py").write_text("A = 1")
    study.run(agent)
    with pytest.raises(InputError, match=r"agents.bot: .*other settings \(code\)"):
        study.run(agent.replace("'A'", "'B'"))
    assert study.run(agent.replace("'A'", "'B'"), batch="new")[0].messages[-2].content == "B"
    (workspace.root / "our_words.py").write_text("A = 2")
    with pytest.raises(InputError, match=r"other settings \(code\)"):
        study.run(agent)


@pytest.mark.parametrize(
    "code",
    [
        "def Agent(messages, tools): return open(os.environ['PROMPT']).read()",
        "PROMPT = Path(os.environ['PROMPT']).read_text()\ndef Agent(messages, tools): return PROMPT",
        "async def Agent(messages, tools): return Path(os.environ['PROMPT']).read_text()",
    ],
    ids=["each call", "on import", "async"],
)
def test_an_edit_to_a_file_that_a_side_reads_needs_a_new_name_or_batch(workspace, tmp_path, monkeypatch, code):
    study, agent = OwnStudy(workspace), f"import os\nfrom pathlib import Path\n{code}"
    (prompt := tmp_path / "elsewhere.txt").write_text("Be brief.")
    monkeypatch.setenv("PROMPT", str(prompt))
    study.run(agent)
    prompt.write_text("Be kind.")
    with pytest.raises(InputError, match=r"agents.bot: .*other settings \(.*elsewhere.txt\)"):
        study.run(agent, top='tasks = ["extend"]\ntrials = 2')
    ignoring = 'callable = "agent.py:Agent"\nignore_files = ["*/elsewhere.txt"]'
    assert len(study.run(agent, top='tasks = ["extend"]\ntrials = 2', agents=ignoring)) == 2


@pytest.mark.parametrize(
    ("name", "is_watched"),
    [("system.prompty", True), ("prompt_keywords.txt", True), (".prompts/system.md", True), ("api_key.txt", False)],
)
def test_any_text_file_is_watched_but_for_credentials(workspace, monkeypatch, name, is_watched):
    study, agent = OwnStudy(workspace), "import os\ndef Agent(messages, tools): return open(os.environ['READ']).read()"
    (path := workspace.root / name).parent.mkdir(exist_ok=True)
    path.write_text("Be brief.")
    monkeypatch.setenv("READ", str(path))
    assert (name in study.run(agent)[0].players["agent"].read_files) == is_watched


def test_an_edit_during_a_run_stops_it_and_a_sides_own_log_is_no_edit(workspace, tmp_path, monkeypatch):
    agent = """
        import os, pathlib
        def Agent(messages, tools):
            with open(os.environ["LOG"], "a") as log:
                log.write(".")
            return pathlib.Path(os.environ["LOG"]).read_text() + pathlib.Path(os.environ["PROMPT"]).read_text()
    """
    editor = """
        import os
        def Customer(messages, tools, context):
            if context.trial == 2:
                os.system("echo Edited > $PROMPT")
            return "###STOP###" if any(one["role"] == "user" for one in messages) else "Hi."
    """
    (tmp_path / "prompt.md").write_text("Be brief.")
    for name, file in (("PROMPT", "prompt.md"), ("LOG", "log.txt")):
        monkeypatch.setenv(name, str(tmp_path / file))
    study = OwnStudy(workspace)
    episodes = study.run(agent, editor, top='tasks = ["extend"]\ntrials = 5\nconcurrency = 1')
    assert sorted(one.trial for one in episodes if one.status == "finished") == [0, 1]
    assert "edited during the run" in study.tally.failure and "log.txt" not in study.tally.failure


def test_usage_is_priced_by_the_model_that_it_names_and_a_function_can_judge_it(workspace):
    agent = """
        def Agent(messages, tools):
            return {"content": "No.", "model": "gpt-4o", "usage": {"input_tokens": 1000, "output_tokens": 100}}
        def judge(messages, tools):
            return {"content": "I cannot tell.", "cost": 0.25}
    """
    customer = "def Customer(messages, tools): return {'content': '###STOP###' * (len(messages) > 2) + '.', 'cost': 0}"
    top = 'tasks = ["extend"]\ntrials = 1\nbudget = 5\n[judge]\ncallable = "agent.py:judge"\nrules_on = ["sources"]'
    (episode,) = OwnStudy(workspace).run(agent, customer, top)
    assert episode.known_cost == pytest.approx(0.0035)
    assert [get_rulings(workspace).cost for _ in range(2)] == [0.25, 0]
