"""Both sides are only something that responds, and the environment holds the tools of each."""

import asyncio
import json

import pytest

from simgap.environment.domain import Domain
from simgap.environment.environment import Environment
from simgap.environment.pack import Pack
from simgap.environment.rules import TAU2
from simgap.environment.tools import Tool
from simgap.episode import STOP, Call, Message, Player
from simgap.simulation.conversation import converse
from tests.support import episode


def switch_on(db) -> str:
    """Switch the phone on."""
    db["phones"]["p"]["on"] = True
    return "It lights up."


def ping(db) -> bool:
    """Whether the phone answers."""
    return db["phones"]["p"]["on"]


class Scripted:
    """Says each text, and calls each tool named in a list."""

    def __init__(self, side, *turns):
        self.side, self.player, self.turns = side, Player(), iter(turns)

    async def respond(self, messages, tools, turn):
        self.seen, self.tools = [message.content for message in messages], [t["function"]["name"] for t in tools]
        turn, role = next(self.turns), "user" if self.side == "user" else "assistant"
        return Message(role, turn) if isinstance(turn, str) else Message(role, calls=(Call("c", turn[0], "{}"),))


@pytest.fixture
def phone(pack, monkeypatch):
    domain = Domain(TAU2, [Tool(switch_on, writes=True, side="user"), Tool(ping, writes=False)])
    monkeypatch.setattr(Pack, "domain", domain)
    (pack.folder / "db.json").write_text(json.dumps({"phones": {"p": {"on": False}}}))
    return pack


def play(pack, agent, user):
    environment = Environment(pack, pack.tasks["0"], TAU2)
    assert asyncio.run(converse(environment, agent, user)).reason == "user_stop"
    return pack.replay(environment.state.transcript).get("phones", "p")["on"]


def test_a_users_tool_changes_the_shared_state_and_each_side_sees_only_its_own_calls(phone):
    agent = Scripted("agent", "Switch it on.", ["ping"], "It answers.")
    user = Scripted("user", "It is dead.", ["switch_on"], "Done.", STOP)
    assert play(phone, agent, user) is True
    assert (agent.tools, user.tools) == (["ping"], ["switch_on"])
    assert agent.seen[2:] == ["It is dead.", "Switch it on.", "Done.", "", "true"]
    assert user.seen[1:] == ["It is dead.", "Switch it on.", "", "It lights up.", "Done.", "It answers."]


def test_a_side_cannot_call_the_others_tool_neither_live_nor_on_replay(phone):
    agent = Scripted("agent", ["switch_on"], "Done.")
    assert play(phone, agent, Scripted("user", "It is dead.", STOP)) is False
    assert (agent.seen[-1], agent.player.faults) == ("Error: Tool 'switch_on' not found.", ["invented_tool"])


def test_a_restored_conversation_counts_only_the_calls_that_failed(pack):
    before = episode(0, "Hi", ("a", {}, "Error: no such order"), ("b", {}, "Error. App not found.")).messages
    state = Environment(pack, pack.tasks["0"], TAU2, before=before).state
    assert (state.tool_errors, state.steps) == (1, 5)
