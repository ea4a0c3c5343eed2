"""A team's own Python function as the agent."""

import asyncio
import contextvars
import importlib
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, reduce
from pathlib import Path
from typing import Any

from simgap.errors import InputError
from simgap.jsontext import Record, clone
from simgap.models.backends import Completion, completion_of
from simgap.models.failures import AgentCrashed, describe, status_of
from simgap.study.settings import ModelSettings


class CallableBackend:
    """`function(messages, tools)` returns text, or a chat message that may also give `cost` and `usage`."""

    key: str | None = None

    def __init__(self, reference: str, folder: Path, settings: ModelSettings) -> None:
        self._function, self._settings = load_callable(reference, folder), settings

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, temperature: float | None
    ) -> Completion:
        try:
            arguments = clone(messages), clone(tools)
            if inspect.iscoroutinefunction(self._function):
                answer = await self._function(*arguments)
            else:
                answer = await _in_a_thread(self._function, *arguments)
            return self._completion(await answer if inspect.isawaitable(answer) else answer)
        except Exception as error:
            if _is_outage(error):
                raise
            raise AgentCrashed(describe(error)) from None

    def _completion(self, answer: Any) -> Completion:
        if hasattr(answer, "model_dump"):
            answer = answer.model_dump(exclude_none=True)
        if answer is None or isinstance(answer, str):
            answer = {"content": answer}
        if not isinstance(answer, dict):
            raise TypeError(f"expected text or a chat message, got {type(answer).__name__}")
        message = answer["choices"][0]["message"] if "choices" in answer else answer
        return completion_of(message, answer.get("model"), answer.get("usage"), answer.get("cost"), self._settings)


@cache
def load_callable(reference: str, folder: Path) -> Callable[..., Any]:
    where, _, name = reference.rpartition(":")
    # Last, so that a workspace's own tasks.py or flows/ does not hide ours.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        module = _run_file(folder / where) if where.endswith(".py") else importlib.import_module(where)
        function: Any = reduce(getattr, name.split("."), module)
    except Exception as error:
        raise InputError(f"the callable {reference} cannot be loaded: {describe(error)}") from None
    if not callable(function):
        raise InputError(f"{reference} is not a function")
    result: Callable[..., Any] = function
    return result


def _run_file(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"simgap_agent_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_outage(error: Exception) -> bool:
    families = {parent.__name__ for parent in type(error).__mro__}
    network = {"ConnectionError", "TimeoutError", "APIConnectionError", "TransportError", "Timeout", "URLError"}
    return status_of(error) is not None or bool(families & network)


def _in_a_thread(function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
    """A thread of its own: slow agents would fill asyncio's small pool, and a stuck one keep the run from ending."""
    future: Future[Any] = Future()

    def call() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except (Exception, SystemExit) as error:
                # Neither of these two can travel through a future as it is.
                future.set_exception(
                    RuntimeError(repr(error)) if isinstance(error, SystemExit | StopIteration) else error
                )

    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
    return asyncio.wrap_future(future)
