"""What each of a participant's actions does. Every one is stored before it is answered, and is safe to repeat.

An action that brings words or answers is either stored or refused, because the page takes success to mean stored.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from simgap._util.jsontext import Record, as_json_text, digest, mended
from simgap.collect import admission, screens, tool_forms
from simgap.collect.refused import Refused
from simgap.collect.replies import Replies
from simgap.collect.setup import Setup
from simgap.collect.spending import Spending
from simgap.collect.store_thread import StoreThread
from simgap.environment.environment import Environment
from simgap.episode import STOP, EpisodeOver, Message, Player
from simgap.episode.survey import QUESTIONS
from simgap.simulation.agent import prompt_of
from simgap.simulation.conversation import rules_for
from simgap.store.collected import Visit
from simgap.store.connection import Store, StoreError
from simgap.store.people import is_forgotten
from simgap.store.visits import Chat, SavedVisit, Visitor, add_survey, load_visit, record_abandoned, save_visit


class CollectService:
    def __init__(self, setup: Setup, db: Store) -> None:
        self.setup, self._settings, self._store = setup, setup.settings, StoreThread(db)
        self._rules = rules_for(setup.pack, setup.study.conversation)
        self._spending = Spending(setup, db, self._store)
        self._replies = Replies(setup, self._rules, self._store, self._spending)

    async def screen(self, visitor: Visitor, wait: bool = False) -> Record:
        person, settings = visitor.person, self._settings
        if wait:
            await self._replies.wait(person)
        async with self._locked(visitor) as saved:
            if saved:
                return await self._screen_of(saved) | {"participant_code": self.setup.secrets.participant_code(person)}
            if await self._store.run(is_forgotten, person):
                return screens.erased(settings, person)
            is_open = not self._spending.is_uncounted and await self._store.run(admission.is_open, self.setup)
            if not is_open:
                return screens.full(settings, person)
            return screens.paused() if await self._replies.outage.goes_on() else screens.consent(settings)

    async def consent(self, visitor: Visitor, version: str = "") -> None:
        """`version` is the digest of the text that their page shows."""
        async with self._locked(visitor) as saved:
            if saved is None and not self._spending.is_uncounted:
                if version not in ("", digest(self._settings.consent)):
                    raise Refused(409, "This text has changed since you opened it. Please read it again.")
                await self._refuse_in_outage()
                await self._store.run(admission.consent, self.setup, *visitor)

    async def decline(self, visitor: Visitor) -> Record | None:
        async with self._locked(visitor) as saved:
            if saved:
                code = self.setup.secrets.participant_code(visitor.person)
                raise Refused(
                    409,
                    "You have already agreed, perhaps in another tab, and what you did since is stored. "
                    f"To have it erased, stop here and give the researcher the code {code}.",
                )
            is_erased = await self._store.run(is_forgotten, visitor.person)
            return None if is_erased else screens.declined(self._settings, visitor.person)

    async def answer_questions(self, visitor: Visitor, answers: dict[str, str]) -> None:
        questions = self._settings.questions
        async with self._locked(visitor) as saved:
            if saved is None:
                return
            given = {name: answers.get(name, "") for name in questions}
            if await self._awaits_answers(saved.visit):
                if any(given[name] not in screens.options_of(question) for name, question in questions.items()):
                    raise Refused(422, "Please choose an answer to each question.")
                await self._refuse_in_outage()
                await self._store.run(admission.place, self.setup, saved.visit, given)
            elif saved.visit.tasks and not answers.items() <= saved.visit.answers.items():
                raise Refused(409, "You have already answered these questions, and your first answers stand.")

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
            if self._closed_to(visit):
                raise Refused(409, "That was not sent, because the study has closed.")
            self._environment(chat).add(Message("user", text))
            await self._ask_agent(visit, chat)

    async def retry(self, visitor: Visitor, place: int) -> None:
        await self._stop_slow_reply(visitor, place)
        async with self._on_task(visitor, place) as (visit, chat):
            if chat and chat.state == "failed" and not self._closed_to(visit):
                await self._ask_agent(visit, chat)

    async def end(self, visitor: Visitor, place: int, is_skip: bool = False) -> None:
        is_skip |= await self._stop_slow_reply(visitor, place)
        async with self._on_task(visitor, place) as (visit, chat):
            if not chat or chat.state == "over":
                return
            if chat.state == "waiting":
                raise Refused(409, "Please wait for the agent's reply.")
            # After a failure it keeps that status, and is scored against nobody.
            if chat.state == "open":
                # Ending it now would score the agent on a conversation that its user gave up for being slow.
                if is_skip:
                    raise Refused(409, "The agent has answered after all, so the task was not skipped.")
                # With no message, it would pass every task that doing nothing passes.
                if not chat.said:
                    raise Refused(409, "Please write to the agent first.")
                self._environment(chat).add(Message("user", STOP))
                chat.status, chat.reason = "finished", "user_stop"
            chat.state = "over"
            await self._replies.backends.conclude(visitor.person, chat)
            await self._store.run(save_visit, visit, chat)
            await self._replies.close_agent(visitor.person)

    async def use_tool(self, visitor: Visitor, place: int, turn: int, name: str, answers: dict[str, str]) -> None:
        """`turn` counts the calls that they have made before, so that a repeated request runs nothing twice."""
        tools = {tool["function"]["name"]: tool for tool in self.setup.pack.user_tool_definitions}
        if name not in tools:
            raise Refused(422, "There is no such action.")
        arguments = as_json_text(tool_forms.arguments_of(tools[name], answers))
        async with self._on_task(visitor, place) as (visit, chat):
            if chat and [(call.name, call.arguments) for call in chat.calls[turn : turn + 1]] == [(name, arguments)]:
                return
            if not chat or chat.state != "open" or turn != len(chat.calls):
                raise Refused(409, "That was not done, because the conversation had moved on. Please check it.")
            if self._closed_to(visit):
                raise Refused(409, "That was not done, because the study has closed.")
            environment = self._environment(chat)
            try:
                environment.backend = await self._replies.backends.of(visitor.person, chat)
                ending = (
                    await environment.off_loop(partial(environment.run_own_call, "user", Player(), name, arguments))
                )[1]
            except EpisodeOver as failure:
                ending = failure
            if ending:
                chat.state, chat.status, chat.reason, chat.detail = "over", ending.status, ending.reason, ending.detail
                await self._replies.backends.conclude(visitor.person, chat)
            await self._store.run(save_visit, visit, chat)

    async def next_task(self, visitor: Visitor, place: int, answers: dict[str, str]) -> None:
        asked = QUESTIONS.items() if self._settings.survey else ()
        given = {name: answers[name] for name, question in asked if answers.get(name) in question.options}
        async with self._consented(visitor) as (visit, chat, _):
            if place == visit.place and chat and chat.state == "over":
                if given:
                    await self._store.run(save_visit, visit, replace(chat, survey=given))
                visit.place += 1
                visit.stage = "tasks" if visit.place < len(visit.tasks) else "done"
                await self._store.run(save_visit, visit, None)
            elif given and not (0 <= place < visit.place and await self._store.run(add_survey, visit, place, given)):
                raise Refused(409, "You have already answered some of these questions, and your first answers stand.")
            if given != answers:
                raise Refused(409, "Some of your answers were not stored, because the study does not ask for them.")

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async def record_regularly() -> None:
            while True:
                with suppress(StoreError):
                    await self._store.run(record_abandoned, self._settings.abandon_after_minutes)
                await self._replies.close_idle_agents()
                await asyncio.sleep(min(60, 30 * self._settings.abandon_after_minutes))

        recording = asyncio.create_task(record_regularly())
        try:
            yield
        finally:
            recording.cancel()
            await self._replies.finish()
            # If the server never comes back, these are still counted.
            await self._store.run(record_abandoned, 0)
            await self._replies.close_agents()

    async def _screen_of(self, saved: SavedVisit) -> Record:
        (visit, chat, _), settings = saved, self._settings
        person = visit.participant_id
        if await self._awaits_answers(visit):
            if settings.questions:
                return screens.questions(settings)
            await self._store.run(admission.place, self.setup, visit, {})
        if visit.stage == "turned_away":
            return screens.screened_out(settings, person)
        code = self.setup.secrets.completion_code(person)
        if visit.stage == "done":
            return screens.done(settings, code, "You have finished every task.")
        is_over, is_answering = chat and chat.state == "over", self._replies.is_under_way(person)
        if not (is_over or is_answering) and self._closed_to(visit):
            if not (visit.place or chat):
                return screens.screened_out(settings, person)
            if not visit.cut_short:
                # They get their code even if it is the store's failure that closed the study.
                with suppress(StoreError):
                    await self._store.run(save_visit, replace(visit, cut_short=True), chat)
            text = "The study has reached its limit, so it ends here. Your part counts as complete."
            return screens.done(settings, code, text)
        chat = chat or self._new_chat(visit)
        # The server was restarted while the agent was answering.
        if chat.state == "waiting" and not is_answering:
            self._replies.start(visit, chat)
        screen = screens.task(settings, visit, chat, self.setup.pack)
        # They have the choices that a failure gives, while the reply may still come.
        return screen | {"state": "failed", "slow": True} if self._replies.is_slow(person) else screen

    async def _awaits_answers(self, visit: Visit) -> bool:
        if visit.stage != "turned_away" or self._spending.is_uncounted:
            return visit.stage == "questions"
        return await self._store.run(admission.may_answer_again, self.setup, visit)

    @asynccontextmanager
    async def _locked(self, visitor: Visitor) -> AsyncIterator[SavedVisit | None]:
        async with self._store.lock(visitor.person):
            saved = await self._store.run(load_visit, *visitor)
            if saved and not saved.is_theirs:
                raise Refused(403, "This id has already begun in another browser. Please go on there.")
            yield saved

    @asynccontextmanager
    async def _consented(self, visitor: Visitor) -> AsyncIterator[SavedVisit]:
        async with self._locked(visitor) as saved:
            if saved is None:
                is_erased = await self._store.run(is_forgotten, visitor.person)
                raise Refused(403, "You have been withdrawn." if is_erased else "Please give your consent first.")
            yield saved

    @asynccontextmanager
    async def _on_task(self, visitor: Visitor, place: int) -> AsyncIterator[tuple[Visit, Chat | None]]:
        """The chat is None if the request is about a task that they have already finished."""
        async with self._consented(visitor) as (visit, chat, _):
            current = visit.stage == "tasks" and visit.place == place and not self._has_changed_for(visit)
            yield visit, (chat or self._new_chat(visit)) if current else None

    def _has_changed_for(self, visit: Visit) -> bool:
        return (visit.benchmark, visit.agent) != (self.setup.pack.name, self.setup.agent.name)

    def _closed_to(self, visit: Visit) -> bool:
        """The budget is spent or cannot be kept, or the study now has another agent or benchmark."""
        return self._has_changed_for(visit) or self._spending.is_over

    async def _refuse_in_outage(self) -> None:
        if await self._replies.outage.goes_on():
            raise Refused(409, screens.PAUSED)

    def _new_chat(self, visit: Visit) -> Chat:
        task = self.setup.pack.tasks[visit.tasks[visit.place]]
        pack = self.setup.pack
        environment = Environment(pack, task, self._rules, prompt=prompt_of(self.setup.agent.settings, pack))
        is_agents_turn = environment.resume({"agent": Player(), "user": Player()}) == "agent"
        chat = Chat(task, environment.state, Player(self.setup.recorded), suite=pack.suite)
        return replace(chat, state="waiting") if is_agents_turn else chat

    def _environment(self, chat: Chat) -> Environment:
        return Environment(self.setup.pack, chat.task, self._rules, chat.memory)

    async def _ask_agent(self, visit: Visit, chat: Chat) -> None:
        chat.state = "waiting"
        await self._store.run(save_visit, visit, chat)
        self._replies.start(visit, chat)

    async def _stop_slow_reply(self, visitor: Visitor, place: int) -> bool:
        """Returns whether there was one. The chat has then failed, unless the reply came just in time."""
        async with self._on_task(visitor, place) as (_, chat):
            stopping = self._replies.stop_if_slow(visitor.person) if chat else None
        # Outside their lock, which the reply needs to store what it did and cost.
        if stopping:
            await asyncio.wait([stopping])
        return stopping is not None
