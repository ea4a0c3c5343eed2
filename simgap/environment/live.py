"""One conversation's real backend: opening it, running its tools and checks once each, and closing it."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, Self, TypeVar

from msgspec.structs import replace
from pydantic_core import to_jsonable_python

from simgap._util.jsontext import Json, Record, as_json_text, clone, mended
from simgap._util.plain_text import without_keys
from simgap._util.python_sources import own_traceback
from simgap._util.threads import OwnThread, Raised
from simgap.environment.arguments import BadArguments
from simgap.environment.backend_thread import BackendThread
from simgap.environment.domain import BrokenContract, Domain, DomainBug, Result
from simgap.environment.policy import ToolUse, as_detail
from simgap.environment.tools import DomainFunction, Refusal
from simgap.episode import BACKEND_ERROR, DOMAIN_ERROR, Breach, EpisodeOver, Message, Task

T = TypeVar("T")


class BackendFailed(DomainBug):
    """It did not open, or did not answer in time."""


class _LookedAtDb(BaseException):
    pass


class _NoDb:
    """For a rule on a write that the agent made itself. The state before that is gone."""

    def __getattr__(self, _: object) -> NoReturn:
        raise _LookedAtDb

    __getitem__ = __contains__ = __getattr__


class LiveBackend:
    """Its methods wait for the backend's own thread. An event loop calls them through `off_loop`."""

    def __init__(self, domain: Domain, task: Task, timeout: float) -> None:
        assert domain.backend is not None
        self._domain, self._task, self._timeout, self._function = domain, task, timeout, domain.backend.function
        self._is_async = inspect.isasyncgenfunction(self._function)
        self._thread = BackendThread(self._is_async)
        self._caller: OwnThread | None = None
        self._generator: Any = None
        self._is_stuck = self._is_closed = False
        # What the pack's generator yielded.
        self.db: Any = None
        self.breaches: list[Breach] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if (failure := self.close()) and not error:
            raise BackendFailed(failure)

    def open(self) -> None:
        # No conversation may see what another did to the data.
        task = replace(self._task, data={} if self._task.data is None else clone(self._task.data))

        def enter() -> Any:
            self._generator = self._function(task)
            return anext(self._generator) if self._is_async else next(self._generator)

        try:
            self.db = self._wait(enter, "to open")
        except Raised as raised:
            raise BackendFailed(without_keys(f"the backend did not open.\n{own_traceback(raised.error)}")) from None
        for action in task.initialization_actions:
            if (result := self.call(self._domain.setups[action.func_name], action.arguments)).failed:
                raise BrokenContract(f"the initialization action {action} is refused: {result.value}")
        for _, call, _ in self._domain.writes_in(task.message_history):
            self.call(self._domain.tools[call.name], call.parsed_arguments() or {})

    def call(self, function: DomainFunction, arguments: Record) -> Result:
        try:
            checked = function.arguments.checked(clone(arguments))
        except BadArguments as error:
            return Result(f"Error: invalid arguments for {function.name}. {error}", failed=True)
        try:
            value = self._wait(partial(function.function, self.db, **checked), f"in {function.name}")
        except Raised as raised:
            if isinstance(raised.error, Refusal):
                return Result(f"Error: {mended(str(raised.error))}", failed=True)
            call = f"{function.name}({as_json_text(arguments):.300})"
            raise DomainBug(
                without_keys(f"the domain's code failed in {call}.\n{own_traceback(raised.error)}")
            ) from None
        try:
            # Rows, dates and decimals are what real backends give.
            return Result(json.loads(json.dumps(to_jsonable_python(value, fallback=dict), allow_nan=False)))
        except (TypeError, ValueError) as error:
            raise BrokenContract(f"the result of {function.name} is not JSON ({error})") from None

    def use(self, name: str, arguments: Record, messages: Sequence[Message], is_agents: bool) -> Result:
        """A side's call, in the last of these messages that has any. The policy's rules see the state before it."""
        found = self._breaches_of(name, arguments, messages, self.db) if is_agents else []
        if not (result := self.call(self._domain.tools[name], arguments)).failed:
            self._keep(found)
        return result

    def note(self, name: str, arguments: Record, messages: Sequence[Message]) -> None:
        """A call that the agent says it has made. Only rules that never look at `db` can rule on it."""
        self._keep(self._breaches_of(name, arguments, messages, _NoDb()))

    def checks(self) -> tuple[bool, ...]:
        found = []
        for assertion in self._task.env_assertions:
            result = self.call(self._domain.checks[assertion.func_name], assertion.arguments)
            if not (result.failed or isinstance(result.value, bool)):
                raise BrokenContract(f"the check {assertion} must return True or False, not {result.value!r:.100}")
            found.append(not result.failed and result.value == assertion.assert_value)
        return tuple(found)

    def snapshot(self) -> Json:
        """None where the pack has none."""
        if not (function := self._domain.snapshot):
            return None
        if (result := self.call(function, {})).failed or result.value is None:
            raise BrokenContract(f"the snapshot {function.name} must return the state, not {result.value!r:.100}")
        return result.value

    def close(self) -> str | None:
        """Says what went wrong, if anything did. The generator is resumed, so it needs no `finally`."""
        if self._is_closed:
            return None
        self._is_closed = True

        def leave() -> Any:
            if self._generator is None:
                return None
            return anext(self._generator, None) if self._is_async else next(self._generator, None)

        try:
            try:
                # One that is still opening is closed when it has opened.
                self._wait(leave, "to close", 0 if (was_stuck := self._is_stuck) and self.db is None else None)
            except BackendFailed:
                if not was_stuck or self.db is None:
                    raise
                # The call that hangs keeps its thread.
                self._thread.end()
                self._thread = BackendThread(self._is_async)
                self._wait(leave, "to close")
        except Raised as raised:
            return without_keys(f"the backend did not close.\n{own_traceback(raised.error)}")
        except BackendFailed as failure:
            return None if self.db is None else str(failure)
        finally:
            self._thread.end()
        return None

    async def off_loop(self, function: Callable[[], T]) -> T:
        """Each call waits for those before it. Raises EpisodeOver where the backend or the pack's code fails."""
        self._caller = self._caller or OwnThread()
        try:
            found: T = await self._caller.call(function)
        except Raised as raised:
            raise ending_of(raised.error) if isinstance(raised.error, DomainBug) else raised.error from None
        return found

    async def close_off_loop(self) -> str | None:
        """Even a cancelled task waits for this, so that no backend outlives the command."""
        caller = self._caller or OwnThread()
        closing = caller.call(self.close)
        caller.end()
        while not closing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(closing)
        failure: str | None = closing.result()
        return failure

    def _wait(self, function: Callable[[], Any], what: str, seconds: float | None = None) -> Any:
        if self._is_closed and what != "to close":
            raise BackendFailed("the backend is closed")
        try:
            value, error = self._thread.submit(function).result(self._timeout if seconds is None else seconds)
        except TimeoutError:
            self._is_stuck = True
            way_out = "Raise `timeout` under [backend] if it needs longer."
            raise BackendFailed(f"the backend took over {self._timeout:g} s {what}. {way_out}") from None
        if error:
            raise Raised(error)
        return value

    def _breaches_of(
        self, name: str, arguments: Record, messages: Sequence[Message], db: Any
    ) -> list[Breach | DomainBug]:
        if not (rules := self._domain.rules_for(name) if name in self._domain.writing else []):
            return []
        try:
            checked = self._domain.tools[name].arguments.checked(clone(arguments))
        except BadArguments:
            return []
        position = next(at for at in reversed(range(len(messages))) if messages[at].calls)
        use, found = ToolUse(name, checked, position, tuple(messages), self._task), list[Breach | DomainBug]()
        is_asked_for = any((action.name, action.arguments) == (name, arguments) for action in self._task.actions)
        for rule in (rule for rule in rules if not (is_asked_for and rule.is_about_the_call)):
            try:
                if how := self._wait(partial(rule.function, db, use), f"in {rule.name}"):
                    found.append(Breach(rule.name, rule.clause, position, as_detail(how, name)))
            except Raised as raised:
                if not isinstance(raised.error, _LookedAtDb):
                    cause = f"the policy rule {rule.name} has a bug.\n{own_traceback(raised.error)}"
                    found.append(DomainBug(without_keys(cause)))
        return found

    def _keep(self, found: list[Breach | DomainBug]) -> None:
        """Only for a write that worked. A rule may rely on that, so its failing on another is no bug."""
        for one in found:
            if isinstance(one, DomainBug):
                raise one
            self.breaches.append(one)


def ending_of(bug: DomainBug) -> EpisodeOver:
    return EpisodeOver("error", BACKEND_ERROR if isinstance(bug, BackendFailed) else DOMAIN_ERROR, str(bug))
