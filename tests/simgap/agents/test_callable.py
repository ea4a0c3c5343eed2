import pytest

from simgap.errors import InputError
from simgap.grading.verdict import Grader
from simgap.simulation.simulate import simulate_batch
from tests.support import PRICES, stored, write_study

AGENT = """
import threading, urllib.error, httpx
from simgap.simulation.cells import current_cell
from tests.provider import perfect

seen, everyone = [], threading.Barrier(40)

def together(messages, tools):
    everyone.wait(60)
    return "All done"

def plain(messages, tools):
    answer = perfect({"messages": messages, "tools": tools})
    messages.clear()
    return answer

async def priced(messages, tools):
    assert current_cell.get().task_id == "0"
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
        return simulate_batch(workspace, "main").tally, stored(workspace)[0]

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
    assert "the budget cannot hold" in tally.failure
    assert tally.scored == 1


def test_a_crash_counts_against_the_agent(run):
    _, episode = run("crashes_later")
    assert (episode.status, episode.reason, episode.detail) == (
        "unfinished",
        "agent_crashed",
        "ZeroDivisionError: division by zero",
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
