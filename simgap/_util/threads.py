"""Where a team's own code runs: never on simgap's event loop, so that code which hangs holds up nothing else."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class Raised(Exception):
    """Whatever the code raised. SystemExit and StopIteration cannot travel through a future as they are."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class OwnThread:
    """Not one of a pool: slow code would fill that, and stuck code would keep the process from ending."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def call(self, function: Callable[[], Any]) -> asyncio.Future[Any]:
        future, variables = Future[Any](), contextvars.copy_context()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(variables.run(function))
                except BaseException as error:
                    future.set_exception(Raised(error))

        self._work.put(work)
        return asyncio.wrap_future(future)

    def end(self) -> None:
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()


_loops: list[asyncio.AbstractEventLoop] = []


async def on_shared_loop(awaitable: Awaitable[Any], patience: float) -> Any:
    """All async code shares one loop, because its clients and locks are tied to one.

    Code that blocks that loop for `patience` seconds loses it: later calls get a new one.
    """

    async def run(answer: Future[Any]) -> None:
        # The answer is set here, and not by a callback, which code that blocks the loop next would hold up.
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(await awaitable)
            except BaseException as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                answer.set_exception(Raised(error))

    while True:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, daemon=True).start()
        loop, answer = _loops[0], Future[Any]()
        job, waiting = asyncio.run_coroutine_threadsafe(run(answer), loop), asyncio.wrap_future(answer)
        try:
            await asyncio.wait([waiting], timeout=patience)
            # Only a call that has not begun can be cancelled, so none runs twice.
            if not answer.cancel():
                return await waiting
        finally:
            waiting.cancel()
            job.cancel()
        _loops[:] = [other for other in _loops if other is not loop]
