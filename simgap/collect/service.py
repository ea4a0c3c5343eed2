"""What each of a participant's actions does. Every one is stored before it is answered, and is safe to repeat."""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import asdict, replace

from simgap.agents.agent import Agent
from simgap.collect import admission, screens, tool_forms
from simgap.collect.refused import Refused
from simgap.collect.setup import Setup
from simgap.collect.visit import Chat, SavedVisit, load_visit, record_abandoned, save_visit
from simgap.environment.environment import Environment
from simgap.episode import DOMAIN_ERROR, MAIN_BATCH, STOP, EpisodeOver, Message, Player, Usage
from simgap.jsontext import Record, mended, shown
from simgap.models.failures import ModelUnusable, describe
from simgap.plain_text import safe
from simgap.progress import console, warn_once
from simgap.simulation.cells import current_cell
from simgap.simulation.conversation import rules_for
from simgap.store.collected import Visit
from simgap.store.people import is_forgotten
from simgap.study.cells import Cell
from simgap.survey import QUESTIONS

T = TypeVar("T")

# How long a request waits for the agent. The page then asks again, before any proxy gives up.
LONG_POLL_SECONDS = 20.0
SHUTDOWN_SECONDS = 10.0


class Visitor(NamedTuple):
    """Who sent a request: their pseudonym, and their session cookie."""

    person: str
    session: str


class CollectService:
    def __init__(self, setup: Setup, db: sqlite3.Connection) -> None:
        self.setup, self._settings, self._db = setup, setup.settings, db
        self._rules = rules_for(setup.pack, setup.study.conversation)
        # One thread: waiting for the disk holds up no conversation, and no two changes interleave.
        self._thread = ThreadPoolExecutor(1)
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._answering: dict[str, asyncio.Task[None]] = {}
        # By person: their task, its agent, and when that last answered. A team's own agent may keep state.
        self._agents: dict[str, tuple[str, Agent, float]] = {}
        # Set when a call has no price or the store cannot be written. The study then closes.
        self._cannot_count_spend = False
        self._failures = Counter[str]()

    async def screen(self, visitor: Visitor, wait: bool = False) -> Record:
        if wait and (answering := self._answering.get(visitor.person)):
            await asyncio.wait([answering], timeout=LONG_POLL_SECONDS)
        async with self._locked(visitor) as saved:
            if saved is None:
                barred = self._cannot_count_spend or await self._store(is_forgotten, visitor.person)
                is_open = not barred and await self._store(admission.is_open, self.setup)
                return screens.consent(self._settings) if is_open else screens.FULL
            visit, chat, _ = saved
            code = self.setup.secrets.completion_code(visitor.person)
            if visit.stage != "tasks":
                by_stage = {"questions": screens.questions(self._settings), "turned_away": screens.FULL}
                return by_stage.get(visit.stage) or screens.done(self._settings, code, "You have finished every task.")
            is_over, is_answering = chat and chat.state == "over", visitor.person in self._answering
            if not (is_over or is_answering) and await self._closed_to(visit):
                if not (visit.place or chat):
                    return screens.FULL
                text = "The study has reached its limit, so it ends here. Your part counts as complete."
                return screens.done(self._settings, code, text)
            chat = chat or self._new_chat(visit)
            # The server was restarted while the agent was answering.
            if chat.state == "waiting" and not is_answering:
                self._start_answer(visit, chat)
            return screens.task(self._settings, visit, chat, self.setup.pack)

    async def consent(self, visitor: Visitor) -> None:
        async with self._locked(visitor) as saved:
            if saved is None and not self._cannot_count_spend:
                await self._store(admission.consent, self.setup, *visitor)

    async def answer_questions(self, visitor: Visitor, answers: dict[str, str]) -> None:
        questions = self._settings.questions
        async with self._locked(visitor) as saved:
            if saved and saved.visit.stage == "questions":
                if any(answers.get(name) not in screens.options_of(question) for name, question in questions.items()):
                    raise Refused(422, "Please choose an answer to each question.")
                await self._store(admission.place, self.setup, saved.visit, {name: answers[name] for name in questions})

    async def say(self, visitor: Visitor, place: int, turn: int, text: str) -> None:
        text, most = mended(text).strip(), self._settings.max_characters
        if not text or len(text) > most:
            raise Refused(413 if text else 422, f"A message needs between 1 and {most:,} characters.")
        if any(token in text for token in self._rules.stop_tokens):
            raise Refused(422, "To end the conversation, use the End button.")
        async with self._on_task(visitor, place) as (visit, chat):
            if chat and chat.said[turn : turn + 1] == [text]:
                return
            if not chat or chat.state != "open" or turn != len(chat.said):
                raise Refused(409, "That was not sent, because the conversation had moved on. Please check it.")
            if not await self._closed_to(visit):
                self._environment(chat).add(Message("user", text))
                await self._ask_agent(visit, chat)

    async def retry(self, visitor: Visitor, place: int) -> None:
        async with self._on_task(visitor, place) as (visit, chat):
            if chat and chat.state == "failed" and not await self._closed_to(visit):
                await self._ask_agent(visit, chat)

    async def end(self, visitor: Visitor, place: int) -> None:
        async with self._on_task(visitor, place) as (visit, chat):
            if not chat or chat.state == "over":
                return
            # With no message, it would pass every task that doing nothing passes.
            if not chat.said or chat.state == "waiting":
                raise Refused(
                    409, "Please wait for the agent's reply." if chat.said else "Please write to the agent first."
                )
            # After a failure it keeps that status, and is scored against nobody.
            if chat.state == "open":
                self._environment(chat).add(Message("user", STOP))
                chat.status, chat.reason = "finished", "user_stop"
            chat.state = "over"
            await self._store(save_visit, visit, chat)
            await self._close_agent(visitor.person)

    async def use_tool(self, visitor: Visitor, place: int, turn: int, name: str, answers: dict[str, str]) -> None:
        """`turn` counts the calls that they have made before, so that a repeated request runs nothing twice."""
        tools = {tool["function"]["name"]: tool for tool in self.setup.pack.user_tool_definitions}
        if name not in tools:
            raise Refused(422, "There is no such action.")
        arguments = shown(tool_forms.arguments_of(tools[name], answers))
        async with self._on_task(visitor, place) as (visit, chat):
            if chat and [(call.name, call.arguments) for call in chat.calls[turn : turn + 1]] == [(name, arguments)]:
                return
            if not chat or chat.state != "open" or turn != len(chat.calls):
                raise Refused(409, "That was not done, because the conversation had moved on. Please check it.")
            if not await self._closed_to(visit):
                if ending := self._environment(chat).run_own_call("user", Player(), name, arguments)[1]:
                    chat.state, chat.status, chat.reason, chat.detail = (
                        "over",
                        ending.status,
                        ending.reason,
                        ending.detail,
                    )
                await self._store(save_visit, visit, chat)

    async def next_task(self, visitor: Visitor, place: int, answers: dict[str, str]) -> None:
        async with self._on_task(visitor, place) as (visit, chat):
            if not chat or chat.state != "over":
                return
            given = {
                name: answers[name] for name, question in QUESTIONS.items() if answers.get(name) in question.options
            }
            if given and self._settings.survey:
                await self._store(save_visit, visit, replace(chat, survey=given))
            visit.place += 1
            visit.stage = "tasks" if visit.place < len(visit.tasks) else "done"
            await self._store(save_visit, visit, None)

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async def record_regularly() -> None:
            while True:
                with suppress(sqlite3.Error):
                    await self._store(record_abandoned, self._settings.abandon_after_minutes)
                await self._close_idle_agents()
                await asyncio.sleep(min(60, 30 * self._settings.abandon_after_minutes))

        recording = asyncio.create_task(record_regularly())
        try:
            yield
        finally:
            recording.cancel()
            if self._answering:
                await asyncio.wait(self._answering.values(), timeout=SHUTDOWN_SECONDS)
            # If the server never comes back, these are still counted.
            await self._store(record_abandoned, 0)
            await asyncio.gather(*map(self._close_agent, list(self._agents)))

    async def _store(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self._db, *arguments)

    def _lock(self, person: str) -> asyncio.Lock:
        return self._locks.setdefault(person, asyncio.Lock())

    @asynccontextmanager
    async def _locked(self, visitor: Visitor) -> AsyncIterator[SavedVisit | None]:
        async with self._lock(visitor.person):
            saved = await self._store(load_visit, *visitor)
            if saved and not saved.is_theirs:
                raise Refused(403, "This id has already begun in another browser. Please go on there.")
            yield saved

    @asynccontextmanager
    async def _on_task(self, visitor: Visitor, place: int) -> AsyncIterator[tuple[Visit, Chat | None]]:
        """The chat is None if the request is about a task that they have already finished."""
        async with self._locked(visitor) as saved:
            if saved is None:
                raise Refused(403, "Please give your consent first.")
            visit, current = saved.visit, saved.visit.stage == "tasks" and saved.visit.place == place
            current = current and (visit.benchmark, visit.agent) == (self.setup.pack.name, self.setup.agent.name)
            yield visit, (saved.chat or self._new_chat(visit)) if current else None

    async def _closed_to(self, visit: Visit) -> bool:
        """The budget is spent or cannot be kept, or the study now has another agent or benchmark."""
        study_changed = (visit.benchmark, visit.agent) != (self.setup.pack.name, self.setup.agent.name)
        return study_changed or self._cannot_count_spend or await self._store(admission.spent) >= self._settings.budget

    def _new_chat(self, visit: Visit) -> Chat:
        task = self.setup.pack.tasks[visit.tasks[visit.place]]
        environment = Environment(self.setup.pack, task, self._rules)
        is_agents_turn = environment.resume({"agent": Player(), "user": Player()}) == "agent"
        return Chat(task, environment.state, Player(self.setup.recorded), "waiting" if is_agents_turn else "open")

    def _environment(self, chat: Chat) -> Environment:
        return Environment(self.setup.pack, chat.task, self._rules, chat.memory)

    async def _agent_of(self, person: str, chat: Chat) -> Agent:
        if person in self._agents and self._agents[person][0] == chat.task.id:
            agent = self._agents[person][1]
        else:
            await self._close_agent(person)
            agent = Agent(self.setup.agent, chat.player, self.setup.pack, current_cell.get())
        self._agents[person] = chat.task.id, agent, time.monotonic()
        # The chat is read from the store for every action.
        agent.player, agent.history = chat.player, chat.memory.history
        return agent

    async def _close_agent(self, person: str) -> None:
        if held := self._agents.pop(person, None):
            await held[1].close()

    async def _close_idle_agents(self) -> None:
        since = time.monotonic() - 60 * self._settings.abandon_after_minutes
        idle = [person for person, (*_, used) in self._agents.items() if used < since and person not in self._answering]
        await asyncio.gather(*map(self._close_agent, idle))

    async def _ask_agent(self, visit: Visit, chat: Chat) -> None:
        chat.state = "waiting"
        await self._store(save_visit, visit, chat)
        self._start_answer(visit, chat)

    def _start_answer(self, visit: Visit, chat: Chat) -> None:
        # In a task of its own, so that the agent goes on if the connection drops.
        memory = replace(chat.memory, transcript=list(chat.memory.transcript), history=list(chat.memory.history))
        self._answering[visit.participant_id] = asyncio.create_task(self._answer(visit, replace(chat, memory=memory)))

    async def _answer(self, visit: Visit, chat: Chat) -> None:
        current_cell.set(Cell(visit.benchmark, visit.agent, visit.participant_id, chat.task.id, 0, MAIN_BATCH))
        before = asdict(chat.player.usage)
        if ending := await self._agents_turn(visit.participant_id, chat):
            await self._close_agent(visit.participant_id)
        may_retry = ending and ending.status == "error" and ending.reason != DOMAIN_ERROR
        chat.state = "open" if ending is None else "failed" if may_retry else "over"
        ending = ending or EpisodeOver("abandoned", "user_left")
        chat.status, chat.reason, chat.detail = ending.status, ending.reason, ending.detail
        if chat.status == "error":
            self._report_failure(chat, bool(may_retry))
        used = Usage(**{name: amount - before[name] for name, amount in asdict(chat.player.usage).items()})
        if used.unpriced_calls and not self._cannot_count_spend:
            self._cannot_count_spend = True
            console.print("The agent's calls come back without token counts, so the budget cannot hold. Closed.")
        async with self._lock(visit.participant_id):
            try:
                await self._store(save_visit, visit, chat, Player(self.setup.recorded, usage=used))
            except sqlite3.Error as error:
                # Going on would pay for replies that can be neither kept nor counted.
                self._cannot_count_spend = True
                warn_once(f"the store cannot be written, so the study is closed until a restart: {error}")
            finally:
                del self._answering[visit.participant_id]

    def _report_failure(self, chat: Chat, may_retry: bool) -> None:
        """The first of each kind, then the 10th, the 100th and so on: an outage fails everyone alike."""
        self._failures[chat.reason] += 1
        if str(times := self._failures[chat.reason]).rstrip("0") == "1":
            often = f" {times:,} times in this way" * (times > 1)
            console.print(
                safe(f"The agent failed{often}{', and its participant can try again' * may_retry}: {chat.detail}")
            )

    async def _agents_turn(self, person: str, chat: Chat) -> EpisodeOver | None:
        if len(chat.said) > self._settings.max_turns:
            return EpisodeOver("unfinished", "step_limit")
        environment, agent = self._environment(chat), await self._agent_of(person, chat)
        try:
            await environment.take_turn(agent)
            environment.hand_over()
        except EpisodeOver as ending:
            return ending
        except Exception as error:
            return EpisodeOver(
                "error", "model_unusable" if isinstance(error, ModelUnusable) else "harness_error", describe(error)
            )
        return None
