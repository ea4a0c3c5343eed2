"""Sides that run their own loop."""

import json

import httpx
import pytest

from simgap.environment.verdict import Grader
from tests.own_code import OwnStudy, file_in
from tests.provider import calls
from tests.support import PRICES

CUSTOMER = """
def Customer(messages, tools, context):
    return "###STOP###" if len(messages) > 2 else f"Add {context.trial % 4 + 1} days."
"""


@pytest.fixture
def study(workspace):
    return OwnStudy(workspace)


def hire_desk(request):
    """A model that adds the days that it is asked for, and then says what the tool returned."""
    last = request["messages"][-1]
    if last["role"] == "user":
        return calls(("extend_rental", {"rental_id": "R1", "days": int(last["content"].split()[1])}))
    return f"It now runs {json.loads(last['content'])['days']} days."


@pytest.mark.parametrize("name", ["Agent", "AgentOverMcp"])
def test_a_pydantic_ai_agent_is_graded_rightly_in_32_conversations_at_once(study, provider, monkeypatch, name):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    agent = file_in("own-code.md", "pydantic_agent.py").replace("openai:", "openai-chat:")
    # No conversation goes on before all have begun.
    agent += f"""
import asyncio
MODEL, everyone = pydantic_ai.models.infer_model(MODEL), asyncio.Barrier(32)
class Waiting({name}):
    async def respond(self, messages, tools):
        await everyone.wait()
        return await super().respond(messages, tools)
"""
    provider.agent = hire_desk
    settings = f'callable = "agent.py:Waiting"\n{PRICES}'
    episodes = study.run(agent, CUSTOMER, 'tasks = ["extend"]\ntrials = 32', settings)
    assert study.tally.scored == 32, study.tally
    for episode in episodes:
        days = episode.trial % 4 + 1
        assert Grader(study.pack).grade(episode).success is (days == 2)
        assert episode.messages[-2].content == f"It now runs {3 + days} days."
        assert episode.players["agent"].usage.cost == pytest.approx(0.04)
    offered = {tool["function"]["name"]: tool["function"] for tool in provider.to_agent()[0]["tools"]}
    assert offered.keys() == {"extend_rental", "get_rental"}
    assert offered["get_rental"]["parameters"]["properties"]["rental_id"]["description"] == "Such as R1."


def test_each_side_is_told_only_its_own_part_and_gets_the_errors_that_a_model_would(study):
    side = """
        import json
        class Agent:
            def __init__(self, context):
                self.context = context
            def respond(self, messages, tools):
                if len(messages) > 3:
                    return json.dumps([message["role"] for message in messages]) + "###STOP###" * (len(tools) == 1)
                got = [self.context.tools[name](rental_id="R9") for name in ("get_rental", "restart_lock")]
                told = [name for name in ("policy", "instruction", "persona") if hasattr(self.context, name)]
                return json.dumps([told, got, "You want to" in repr([vars(self.context), messages])])
        Customer = Agent
    """
    (episode,) = study.run(side, side)
    customer, agent, roles = (m.content for m in episode.messages[2:] if m.role != "tool" and not m.calls)
    refused, unknown = "Error: Rental not found", "Error: Tool '{}' not found."
    assert json.loads(customer) == [["instruction", "persona"], [unknown.format("get_rental"), refused], True]
    assert json.loads(agent) == [["policy"], [refused, unknown.format("restart_lock")], False]
    assert roles == json.dumps(["system", "assistant", *["user", "tool"] * 2, "user", "assistant"]) + "###STOP###"


def test_a_loop_that_never_ends_meets_the_step_limit_as_a_model_would(study):
    agent = """
        def Agent(messages, tools, context):
            while True:
                try:
                    context.tools["get_rental"]("R1")
                except Exception:
                    pass
    """
    by_messages = f"def Agent(messages, tools): return {calls(('get_rental', {'rental_id': 'R1'}))}"
    (ours,), (theirs,) = study.run(agent), study.run(by_messages, batch="other")
    assert (ours.status, ours.reason) == ("unfinished", "step_limit")
    assert [m.content for m in ours.messages] == [m.content for m in theirs.messages]


def test_a_turn_in_which_tools_have_run_is_not_repeated(study):
    agent = """
        def Agent(messages, tools, context):
            context.tools["extend_rental"](rental_id="R1", days=2)
            raise RuntimeError("the framework's own") from ConnectionError()
    """
    (episode,) = study.run(agent)
    assert (episode.reason, sum(len(m.calls) for m in episode.messages)) == ("agent_provider_error", 1)


def test_an_mcp_address_ends_with_its_conversation(study):
    (episode,) = study.run("def Agent(messages, tools, context): return context.mcp_url")
    assert (url := episode.messages[-2].content).startswith("http://127.0.0.1:")
    assert httpx.post(url, json={}, trust_env=False).status_code == 404
