"""The thread on which all of one backend's code runs. Connections stay with the thread or the task that opened them."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any

# What the code returned, or else what it raised. SystemExit and StopIteration cannot travel through a future.
Outcome = tuple[Any, BaseException | None]
_Job = tuple[Callable[[], Any], Future[Outcome]]


class BackendThread:
    def __init__(self, is_async: bool) -> None:
        """With `is_async`, an event loop runs there throughout, so that a backend's own tasks go on between calls."""
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._loop, self._has_work = asyncio.new_event_loop() if is_async else None, asyncio.Event()
        threading.Thread(target=self._serve_in_loop if is_async else self._serve, daemon=True).start()

    def submit(self, function: Callable[[], Any]) -> Future[Outcome]:
        self._put((function, future := Future[Outcome]()))
        return future

    def end(self) -> None:
        self._put(None)

    def _put(self, job: _Job | None) -> None:
        self._jobs.put(job)
        if self._loop:
            # The loop closes once it has met the end.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._has_work.set)

    def _serve(self) -> None:
        with closing(asyncio.Runner()) as runner:
            while job := self._jobs.get():
                value, error = _outcome(job[0])
                job[1].set_result(runner.run(_awaited(value)) if inspect.isawaitable(value) else (value, error))

    def _serve_in_loop(self) -> None:
        async def serve() -> None:
            while True:
                while self._jobs.empty():
                    await self._has_work.wait()
                    self._has_work.clear()
                if not (job := self._jobs.get()):
                    return
                value, error = _outcome(job[0])
                job[1].set_result(await _awaited(value) if inspect.isawaitable(value) else (value, error))

        loop = self._loop
        assert loop is not None
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())


def _outcome(function: Callable[[], Any]) -> Outcome:
    try:
        return function(), None
    except BaseException as error:
        return None, error


async def _awaited(awaitable: Awaitable[Any]) -> Outcome:
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
