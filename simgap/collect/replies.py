"""The agent's replies. Each is worked out in a task of its own, so that it goes on if the connection drops."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from simgap._util.plain_text import safe
from simgap._util.progress import console, warn_once
from simgap.collect.backends import Backends
from simgap.collect.outage import Outage
from simgap.collect.setup import Setup
from simgap.collect.spending import ReplyMeter, Spending
from simgap.collect.store_thread import StoreThread
from simgap.environment.environment import Environment
from simgap.environment.rules import Rules
from simgap.episode import BACKEND_ERROR, DOMAIN_ERROR, MAIN_BATCH, SCORED, EpisodeOver
from simgap.models.failures import ModelUnusable, describe
from simgap.models.meter import BudgetSpent
from simgap.simulation.agent import Agent
from simgap.store.collected import Visit
from simgap.store.connection import StoreError
from simgap.store.visits import Chat, save_visit
from simgap.study.cells import Cell

# How long a request waits for the agent. The page then asks again, before any proxy gives up.
LONG_POLL_SECONDS = 20.0
SHUTDOWN_SECONDS = 10.0


@dataclass
class _Reply:
    # The agent's turn, which may be cancelled; and the task that stores whatever becomes of it.
    turn: asyncio.Task[EpisodeOver | None]
    storing: asyncio.Task[None]
    is_slow: bool = False
    slow_or_stored: asyncio.Event = field(default_factory=asyncio.Event)


class Replies:
    def __init__(self, setup: Setup, rules: Rules, store: StoreThread, spending: Spending) -> None:
        self._setup, self._settings, self._rules, self._store = setup, setup.settings, rules, store
        self._spending, self.backends = spending, Backends(setup)
        self.outage = Outage(spending, rules, self.backends)
        self._under_way: dict[str, _Reply] = {}
        # By person: their task, its agent, and when that last answered. A team's own agent may keep state.
        self._agents: dict[str, tuple[str, Agent, float]] = {}
        self._troubles = Counter[str]()

    def is_under_way(self, person: str) -> bool:
        return person in self._under_way

    def is_slow(self, person: str) -> bool:
        return person in self._under_way and self._under_way[person].is_slow

    def start(self, visit: Visit, chat: Chat) -> None:
        memory = replace(chat.memory, transcript=list(chat.memory.transcript), history=list(chat.memory.history))
        chat, meter = replace(chat, memory=memory), ReplyMeter(self._spending, chat.player)
        turn = asyncio.create_task(self._take_turn(visit, chat, meter))
        self._under_way[visit.participant_id] = _Reply(turn, asyncio.create_task(self._see_through(visit, chat, meter)))

    async def wait(self, person: str) -> None:
        """Until there is news of their reply, or for as long as a request may take."""
        if reply := self._under_way.get(person):
            with suppress(TimeoutError):
                await asyncio.wait_for(reply.slow_or_stored.wait(), LONG_POLL_SECONDS)

    def stop_if_slow(self, person: str) -> asyncio.Task[None] | None:
        """Returns the task that stores the failure, with the calls that the agent made and what they cost."""
        if not self.is_slow(person):
            return None
        self._under_way[person].turn.cancel()
        return self._under_way[person].storing

    async def finish(self) -> None:
        if self._under_way:
            await asyncio.wait([reply.storing for reply in self._under_way.values()], timeout=SHUTDOWN_SECONDS)

    async def close_agent(self, person: str) -> None:
        if held := self._agents.pop(person, None):
            await held[1].close()

    async def close_agents(self) -> None:
        await asyncio.gather(*map(self.close_agent, list(self._agents)))
        await self.backends.close_unused_since(math.inf)

    async def close_idle_agents(self) -> None:
        since = time.monotonic() - 60 * self._settings.abandon_after_minutes
        idle = [person for person, (*_, used) in self._agents.items() if used < since and person not in self._under_way]
        await asyncio.gather(*map(self.close_agent, idle), self.backends.close_unused_since(since))

    async def _take_turn(self, visit: Visit, chat: Chat, meter: ReplyMeter) -> EpisodeOver | None:
        if len(chat.said) > self._settings.max_turns:
            return EpisodeOver("unfinished", "step_limit")
        try:
            environment = Environment(self._setup.pack, chat.task, self._rules, chat.memory)
            environment.backend = await self.backends.of(visit.participant_id, chat)
            await environment.take_turn(await self._agent_of(visit.participant_id, chat, meter))
            environment.hand_over()
        except BudgetSpent:
            # The study closes for them, as if between two turns.
            return EpisodeOver("abandoned", "user_left")
        except EpisodeOver as ending:
            return ending
        except Exception as error:
            reason = "model_unusable" if isinstance(error, ModelUnusable) else "harness_error"
            return EpisodeOver("error", reason, describe(error))
        return None

    async def _agent_of(self, person: str, chat: Chat, meter: ReplyMeter) -> Agent:
        if person in self._agents and self._agents[person][0] == chat.task.id:
            agent = self._agents[person][1]
        else:
            await self.close_agent(person)
            cell = Cell(self._setup.pack.name, self._setup.agent.name, person, chat.task.id, 0, MAIN_BATCH)
            agent = Agent(self._setup.agent, chat.player, meter, self._setup.pack, cell)
        self._agents[person] = chat.task.id, agent, time.monotonic()
        # The chat is read from the store for every action.
        agent.player, agent.meter, agent.history = chat.player, meter, chat.memory.history
        return agent

    async def _see_through(self, visit: Visit, chat: Chat, meter: ReplyMeter) -> None:
        reply = self._under_way[person := visit.participant_id]
        if ending := await self._ending_of(reply):
            await self.close_agent(person)
        self.outage.note(ending)
        may_retry = bool(ending and ending.status not in SCORED and ending.reason != DOMAIN_ERROR)
        # Its backend is gone, or a team's own agent may have changed that unseen.
        if ending and chat.had_backend and (ending.reason == BACKEND_ERROR or not self._setup.agent.settings.model):
            may_retry = False
        chat.state = "open" if ending is None else "failed" if may_retry else "over"
        ending = ending or EpisodeOver("abandoned", "user_left")
        chat.status, chat.reason, chat.detail = ending.status, ending.reason, ending.detail
        if chat.state == "over":
            await self.backends.conclude(person, chat)
        if chat.status == "error" and not reply.turn.cancelled():
            self._report(chat.reason, "failed", f"{', and its participant can try again' * may_retry}: {chat.detail}")
        if meter.used.unpriced_calls and not self._spending.is_uncounted:
            self._spending.is_uncounted = True
            console.print("The agent's calls come back without token counts, so the budget cannot be kept. Closed.")
        async with self._store.lock(person):
            try:
                await self._store.run(save_visit, visit, chat)
                await meter.settle(answered=chat.state != "failed")
            except StoreError as error:
                # Going on would pay for replies that can be neither kept nor counted.
                self._spending.is_uncounted = True
                warn_once(f"the store cannot be written, so the study is closed until a restart: {error}")
            finally:
                del self._under_way[person]
                reply.slow_or_stored.set()

    async def _ending_of(self, reply: _Reply) -> EpisodeOver | None:
        """A slow reply is left to run: it is paid for, and stopping it would drop the agent's longest turns."""
        began, patience = time.monotonic(), self._settings.slow_after_seconds
        await asyncio.wait([reply.turn], timeout=patience)
        if not reply.turn.done():
            reply.is_slow = True
            self.outage.note(EpisodeOver("error", "agent_timeout"))
            reply.slow_or_stored.set()
            advice = "Check its provider, or raise collect.slow_after_seconds if it needs longer."
            self._report(
                "slow", f"gave no reply in {patience:g} s", f". Its participant can try again or skip. {advice}"
            )
            await asyncio.wait([reply.turn])
        if reply.turn.cancelled():
            detail = f"its participant gave up after {time.monotonic() - began:.0f} s with no reply"
            return EpisodeOver("error", "agent_provider_error", detail)
        return reply.turn.result()

    def _report(self, kind: str, what: str, rest: str) -> None:
        """The first of each kind, then the 10th, the 100th and so on: an outage fails everyone alike."""
        self._troubles[kind] += 1
        if str(times := self._troubles[kind]).rstrip("0") == "1":
            console.print(safe(f"The agent {what}{f' ({times:,} times in this way)' * (times > 1)}{rest}"))
