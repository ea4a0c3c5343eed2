"""Whether the agent answers. While it does not, nobody new is admitted: they would be paid for errors alone."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from simgap._util.progress import console
from simgap.collect.backends import Backends
from simgap.collect.spending import ReplyMeter, Spending
from simgap.environment.environment import Environment
from simgap.environment.rules import Rules
from simgap.episode import MAIN_BATCH, EpisodeOver, Message, Player
from simgap.errors import SimgapError
from simgap.simulation.agent import Agent
from simgap.store.visits import Chat
from simgap.study.cells import Cell

# How long a newcomer waits to hear whether the agent is back.
PROBE_SECONDS = 10.0
_DOWN = ("agent_provider_error", "agent_timeout", "model_unusable")


class Outage:
    def __init__(self, spending: Spending, rules: Rules, backends: Backends) -> None:
        self._spending, self._rules, self._backends = spending, rules, backends
        self._is_down = False
        self._probe: asyncio.Task[None] | None = None

    def note(self, ending: EpisodeOver | None) -> None:
        """How a turn of the agent's ended. An error of one conversation's own says nothing either way."""
        if ending and ending.status == "error" and ending.reason not in _DOWN:
            return
        was_down, self._is_down = self._is_down, bool(ending and ending.reason in _DOWN)
        if self._is_down != was_down:
            console.print("The agent answers again." if was_down else "Nobody new is admitted until the agent answers.")

    async def goes_on(self) -> bool:
        """There may be nobody left whose turn could show that it is over, so a newcomer has the agent greeted."""
        if self._is_down and not self._spending.is_over:
            if self._probe is None or self._probe.done():
                self._probe = asyncio.create_task(self._greet())
            await asyncio.wait([self._probe], timeout=PROBE_SECONDS)
        return self._is_down

    async def _greet(self) -> None:
        setup = self._spending.setup
        task = replace(setup.pack.tasks[setup.selection.tasks[0]], message_history=())
        cell = Cell(setup.pack.name, setup.agent.name, "check", task.id, 0, MAIN_BATCH)
        environment, player = Environment(setup.pack, task, self._rules), Player(setup.recorded)
        agent = Agent(setup.agent.without_retries(), player, ReplyMeter(self._spending, player), setup.pack, cell)
        environment.add(Message("user", "Hello."))
        with suppress(EpisodeOver, SimgapError):
            if not setup.agent.settings.model:
                environment.backend = await self._backends.of(
                    "", Chat(setup.pack.tasks[task.id], environment.state, player)
                )
            await environment.next_message(agent)
        if player.usage.calls:
            self.note(None)
        await asyncio.gather(agent.close(), self._backends.close(""))
