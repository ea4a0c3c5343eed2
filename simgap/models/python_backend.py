"""A team's own Python as a side or a judge: a function, or a class with one instance a conversation."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from simgap._util.jsontext import Record
from simgap._util.threads import OwnThread, Raised, on_shared_loop
from simgap.models.failures import CallFailed, describe, status_of
from simgap.models.loading import load_callable, place_of, takes_context
from simgap.models.own_backend import OwnBackend
from simgap.models.read_files import ReadFiles
from simgap.study.settings import JudgeSettings, ModelSettings

CLOSE_SECONDS = 5
_NETWORK = {"ConnectionError", "TimeoutError", "APIConnectionError", "TransportError", "Timeout", "URLError"}
_at_loading: dict[tuple[object, ...], ReadFiles] = {}


class PythonBackend(OwnBackend):
    def __init__(self, settings: ModelSettings, folder: Path) -> None:
        super().__init__(settings)
        self._files, reference = ReadFiles(settings, folder), str(settings.callable)
        with self._files.watching():
            self._code = load_callable(reference, folder, settings.code, isinstance(settings, JudgeSettings))
        loaded = reference.rpartition(":")[0], folder.resolve(), settings.code
        self._files.take_over(_at_loading.setdefault(loaded, copy.deepcopy(self._files)))
        self._takes_context = takes_context(self._code)
        self._instance: Any = None
        self._thread: OwnThread | None = None

    async def answer(self, messages: list[Record], tools: list[Record]) -> Any:
        given = {"context": self.context} if self._takes_context else {}
        try:
            with self._files.watching():
                if not inspect.isclass(self._code):
                    answer = await self._call(partial(self._code, messages, tools, **given))
                else:
                    if self._instance is None:
                        self._instance = await self._call(partial(self._code, *given.values()))
                    answer = await self._call(partial(self._instance.respond, messages, tools))
        except Raised as raised:
            if outage := _outage_in(raised.error):
                raise outage from None
            raise CallFailed("crashed", _with_place(raised.error)) from None
        if edited := self._files.edited():
            raise CallFailed("edited", f"({', '.join(edited)})")
        return answer

    @property
    def keeps_state(self) -> bool:
        """A function has nowhere to keep any, unless it has asked which conversation it is in."""
        return inspect.isclass(self._code) or bool(self.context and self.context.is_identified)

    def files_read(self) -> dict[str, str]:
        return self._files.digests()

    async def close(self) -> None:
        try:
            if callable(close := getattr(self._instance, "close", None)):
                # The episode is whole, whatever becomes of this.
                with suppress(Raised, TimeoutError):
                    await asyncio.wait_for(self._call(close), CLOSE_SECONDS)
        finally:
            if self._thread:
                self._thread.end()

    async def _call(self, function: Callable[[], Any]) -> Any:
        # One thread for a whole conversation, because objects such as SQLite connections stay with their thread.
        thread = self._thread or OwnThread()
        self._thread = thread if self.context else None
        try:
            answer = await thread.call(function)
        finally:
            if not self.context:
                thread.end()
        return await on_shared_loop(answer, self.settings.timeout / 2) if inspect.isawaitable(answer) else answer


def _outage_in(error: BaseException | None) -> Exception | None:
    """The network's or a provider's error, which frameworks raise their own from."""
    while isinstance(error, Exception):
        if status_of(error) is not None or _NETWORK & {parent.__name__ for parent in type(error).__mro__}:
            return error
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__
    return None


def _with_place(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return describe(error) + place_of(error)
