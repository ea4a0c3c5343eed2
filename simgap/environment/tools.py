"""The decorators that make a domain of plain functions. Each function takes the database first, as `db`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, get_args, overload

from simgap._util.jsontext import Json, Record
from simgap.environment.arguments import Arguments
from simgap.episode import Side


class Refusal(Exception):
    """A business rule says no. The caller gets the text after `Error: `, and the call changes nothing."""


@dataclass(frozen=True)
class DomainFunction:
    function: Callable[..., Json]

    def __call__(self, *given: Any, **named: Any) -> Json:
        """As the plain function, so that another tool or a test can call it."""
        return self.function(*given, **named)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> Arguments:
        return Arguments(self.function)


class Check(DomainFunction):
    """A yes-or-no question about the final state, for a task's `env_assertions`."""


class Setup(DomainFunction):
    """A change that only a task's `initialization_actions` can make."""


@dataclass(frozen=True)
class Tool(DomainFunction):
    writes: bool = False
    side: Side = "agent"

    def definition(self) -> Record:
        """For the model, from the function's type hints and docstring."""
        schema = self.arguments.schema()
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.arguments.summary, "parameters": schema},
        }


class Backend(DomainFunction):
    """A generator that opens one conversation's backend, yields it, and closes it."""


class Snapshot(DomainFunction):
    """The state of a backend that matters, as JSON."""


@overload
def tool(function: Callable[..., Json], /) -> Tool: ...
@overload
def tool(*, writes: bool = False, side: Side = "agent") -> Callable[[Callable[..., Json]], Tool]: ...
def tool(function: Any = None, /, *, writes: bool = False, side: Side = "agent") -> Any:
    """Marks a tool. Give `writes=True` if it changes `db`, and `side="user"` if it is the customer's."""
    if side not in get_args(Side):
        raise ValueError(f'side must be "agent" or "user", not {side!r}')

    def mark(function: Callable[..., Json]) -> Tool:
        return Tool(_plain(function), writes, side)

    return mark if function is None else mark(function)


def check(function: Callable[..., Any]) -> Check:
    """Marks a function that a task's `env_assertions` can name."""
    return Check(_plain(function))


def setup(function: Callable[..., Json]) -> Setup:
    """Marks a function that a task's `initialization_actions` can name. No side can call it."""
    return Setup(_plain(function))


def backend(function: Callable[..., Any]) -> Backend:
    """Marks the generator that makes a pack live. It is given the task, and what it yields is each tool's `db`."""
    if not (inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)):
        raise TypeError(f"{getattr(function, '__name__', function)} must `yield` the backend, and then close it")
    if len(inspect.signature(function).parameters) != 1:
        raise TypeError(f"{function.__name__} must take one argument, the task")
    return Backend(function)


def snapshot(function: Callable[..., Json]) -> Snapshot:
    """Marks the function whose result must be the same after an episode as after its task's `actions`."""
    return Snapshot(_plain(function))


def _plain(function: Callable[..., Json]) -> Callable[..., Json]:
    if not inspect.isfunction(function):
        raise TypeError(f"{getattr(function, '__name__', function)} must be a plain function, written with `def`")
    return function


def functions_in(module: ModuleType) -> list[DomainFunction]:
    """All that these decorators have marked in it."""
    return list(dict.fromkeys(one for one in vars(module).values() if isinstance(one, DomainFunction)))
