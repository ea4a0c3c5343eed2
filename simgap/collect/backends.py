"""For a live pack: the backend of each participant's conversation. It lasts only as long as this process."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from simgap._util.plain_text import safe
from simgap._util.progress import console
from simgap.collect.setup import Setup
from simgap.environment.live import LiveBackend
from simgap.environment.live_truths import end_state
from simgap.episode import BACKEND_ERROR, SCORED, EpisodeOver
from simgap.simulation.agent import hides_calls
from simgap.store.visits import Chat

_LOST = "its backend was closed before the conversation ended, by a restart or after a long silence"


@dataclass
class _Held:
    task_id: str
    backend: LiveBackend
    used: float


class Backends:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._held = setup, dict[str, _Held]()
        self._places = asyncio.Semaphore(setup.study.backend.concurrency or setup.settings.max_participants + 1)

    async def of(self, person: str, chat: Chat) -> LiveBackend | None:
        """None for a pack that is not live. Raises EpisodeOver. A conversation never goes on with a second backend."""
        if not self._setup.pack.is_live:
            return None
        if (held := self._held.get(person)) and held.task_id == chat.task.id:
            held.used = time.monotonic()
            return held.backend
        await self.close(person)
        if chat.had_backend or chat.task != self._setup.pack.tasks.get(chat.task.id):
            chat.had_backend = True
            raise EpisodeOver("error", BACKEND_ERROR, _LOST)
        await self._places.acquire()
        backend = LiveBackend(self._setup.pack.domain, chat.task, self._setup.study.backend.timeout)
        self._held[person] = _Held(chat.task.id, backend, time.monotonic())
        try:
            await backend.off_loop(backend.open)
        except BaseException:
            await self.close(person)
            raise
        chat.had_backend = True
        return backend

    async def conclude(self, person: str, chat: Chat) -> None:
        """For a chat that is over: ask the backend how things stand, and close it."""
        try:
            if chat.status in SCORED and (backend := await self.of(person, chat)):
                truth = self._setup.truths[chat.task.id]
                chat.end_state, is_untouched = await backend.off_loop(partial(end_state, backend, truth))
                hidden = hides_calls(self._setup.agent.settings, chat.task, chat.memory.transcript)
                chat.partial = hidden and not is_untouched
        except EpisodeOver as ending:
            chat.status, chat.reason, chat.detail = ending.status, ending.reason, ending.detail
        finally:
            await self.close(person)

    async def close(self, person: str) -> None:
        if held := self._held.pop(person, None):
            try:
                if failure := await held.backend.close_off_loop():
                    console.print(safe(f"For one participant, {failure}"))
            finally:
                self._places.release()

    async def close_unused_since(self, moment: float) -> None:
        await asyncio.gather(*(self.close(person) for person, held in list(self._held.items()) if held.used < moment))
