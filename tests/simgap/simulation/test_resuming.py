"""A run that the budget stops goes on from each conversation's last turn. test_interruptions.py kills one."""

import json

import pytest

from simgap.simulation.simulate import simulate_batch
from tests.live_packs import Shop
from tests.provider import Http, calls, perfect
from tests.support import PRICES, stored, write_study

ONE = 'tasks = ["0"]\ntrials = 1'


def write(workspace, provider, budget=None, **more):
    top = ONE + (f"\nbudget = {budget}" if budget else "")
    write_study(workspace, provider, top, **{"agent": PRICES, "simulator": PRICES} | more)


def sent(provider):
    return [one["messages"] for one in provider.requests]


@pytest.mark.parametrize("paid", [1, 2, 3])
def test_each_request_is_made_once_and_is_that_of_an_unbroken_run(workspace, provider, paid):
    def thinks(request):
        answer = perfect(request)
        return ({"content": answer} if isinstance(answer, str) else answer) | {"reasoning_content": "So."}

    provider.agent = thinks
    write(workspace, provider, budget=0.02 * paid)
    assert simulate_batch(workspace, "main").missing == 1 and len(provider.requests) == paid
    write(workspace, provider)
    tally = simulate_batch(workspace, "main").tally
    assert (tally.resumed, tally.cost) == (1, pytest.approx(0.02 * (4 - paid)))
    simulate_batch(workspace, "unbroken")
    assert sent(provider)[:4] == sent(provider)[4:] and "So." in str(sent(provider))
    first, second = stored(workspace)
    assert first.messages == second.messages and first.known_cost == pytest.approx(second.known_cost)
    assert stored(workspace, "attempts") == []


def test_calls_made_before_the_credit_ran_out_are_not_paid_for_again(workspace, provider):
    provider.agent = lambda request: (
        Http(429, "insufficient_quota") if len(provider.requests) == 2 else perfect(request)
    )
    write(workspace, provider)
    assert "no credit" in simulate_batch(workspace, "main").tally.failure
    assert simulate_batch(workspace, "main").tally.resumed == 1 and len(provider.requests) == 4 + 1


def test_a_side_that_was_changed_meanwhile_starts_afresh(workspace, provider):
    write(workspace, provider, budget=0.04)
    simulate_batch(workspace, "main")
    write(workspace, provider, agent=f"{PRICES}\ntemperature = 1")
    assert simulate_batch(workspace, "main").tally.resumed == 0 and len(provider.requests) == 2 + 4
    assert [one.known_cost for one in stored(workspace, "attempts")] == [pytest.approx(0.04)]


@pytest.mark.parametrize(
    ("code", "is_resumed"),
    [
        ("def bot(messages, tools):\n    return ANSWER", True),
        ("def bot(messages, tools, context):\n    return context.conversation_id and ANSWER", False),
        ("class bot:\n    def respond(self, messages, tools):\n        return ANSWER", False),
    ],
)
def test_a_side_that_keeps_state_starts_again_and_the_run_says_so(
    simgap, quick_builds, workspace, provider, code, is_resumed
):
    (workspace.root / "own.py").write_text(f'ANSWER = {{"content": "All done.", "cost": 0.02}}\n{code}')
    sides = 'agents.bot.callable = "own.py:bot"\n[simulators.sim]\nmodel = "openai/sim"\n'
    sides += f'api_base = "{provider.url}"\n{PRICES}'
    workspace.study_file.write_text(f'benchmark = "demo-retail"\n{ONE}\nbudget = 0.04\n{sides}')
    assert simulate_batch(workspace, "main").missing == 1
    workspace.study_file.write_text(f'benchmark = "demo-retail"\n{ONE}\n{sides}')
    ran = simgap("run")
    assert ran.status == 0 and len(provider.requests) == (2 if is_resumed else 3)
    assert ("went on from their last" if is_resumed else "started again: a side keeps state") in " ".join(
        ran.out.split()
    )


@pytest.mark.parametrize("is_steady", [True, False])
def test_a_live_backend_is_brought_up_to_date_unless_it_answers_otherwise(workspace, provider, is_steady):
    stamped = "@simgap.tool(writes=True)\ndef refund(db, order_id: str, amount: float) -> dict:\n"
    stamped += '    return _refund(db, order_id, amount) | {"at": time.time()}'
    shop = Shop(workspace, "" if is_steady else stamped)
    shop.edit_tasks(lambda tasks: tasks[:1]).add()
    action = next(iter(json.loads((shop.folder / "tasks.json").read_text())[0]["actions"]))
    provider.agent = lambda r: (
        "Done." if r["messages"][-1]["role"] == "tool" else calls(("refund", action["arguments"]))
    )
    provider.user = lambda r: "###STOP###" if "Done" in r["messages"][-1]["content"] else "Yes, a refund."
    for budget in (0.06, None):
        write(workspace, provider, budget)
        text = workspace.study_file.read_text().replace("demo-retail", "shop")
        workspace.study_file.write_text(text.replace('tasks = ["0"]', ""))
        tally = simulate_batch(workspace, "main").tally
    assert (tally.resumed, tally.restarted, len(provider.requests)) == ((1, 0, 4) if is_steady else (0, 1, 7))
    assert stored(workspace)[0].end_state.differing == ()
