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

from simgap.agents.model import ModelAgent
from simgap.errors import InputError
from simgap.jsontext import Record, clone
from simgap.models.completion import Backend, Completion, completion_of
from simgap.models.failures import CallFailed, describe, status_of
from simgap.models.prices import declared_prices
from simgap.models.replies import read_reply
from simgap.study.settings import AgentSettings, ModelSettings


class CallableAgent(ModelAgent):
    @staticmethod
    def backend(settings: ModelSettings, folder: Path) -> Backend:
        assert isinstance(settings, AgentSettings) and settings.callable
        return CallableBackend(load_callable(settings.callable, folder), settings)


class CallableBackend:
    """`function(messages, tools)` returns text, or a chat message that may also give `cost` and `usage`."""

    key: str | None = None

    def __init__(self, function: Callable[..., Any], settings: ModelSettings) -> None:
        self._function, self._prices = function, declared_prices(settings)
        self._has_answered = False

    async def complete(
        self, messages: list[Record], tools: list[Record] | None, default_temperature: float | None
    ) -> Completion:
        try:
            arguments = clone(messages), clone(tools)
            if inspect.iscoroutinefunction(self._function):
                answer = await self._function(*arguments)
            else:
                answer = await _in_a_thread(self._function, *arguments)
            answer = await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            if _is_outage(error):
                raise
            raise CallFailed("crashed", describe(error)) from None
        try:
            completion = self._completion(answer)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            returned = f"It returned this {type(answer).__name__}: {answer!r:.300}"
            raise CallFailed("wrong_shape", f"{returned} ({error})") from None
        self._has_answered = True
        return completion

    def _completion(self, answer: Any) -> Completion:
        # Later on, None is a model's empty reply passed along. At first it is a missing `return`.
        if isinstance(answer, str) or (answer is None and self._has_answered):
            answer = {"content": answer}
        answer = answer.model_dump() if hasattr(answer, "model_dump") else answer
        if not isinstance(answer, dict):
            raise TypeError("that is neither text nor a dict")
        choice = answer["choices"][0] if "choices" in answer else answer | {"message": answer}
        if not {"content", "tool_calls"} & choice["message"].keys():
            raise ValueError("it has neither `content` nor `tool_calls`")
        message = {name: value for name, value in choice["message"].items() if value is not None}
        # Both raise now for what would fail later: another shape, or a value that is not JSON.
        clone(read_reply(message, 0).for_history())
        completion = completion_of(message, answer.get("model"), answer.get("usage"), answer.get("cost"), self._prices)
        return completion._replace(stop_reason=str(choice.get("finish_reason")))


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
