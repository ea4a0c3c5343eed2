"""A clause of a domain's policy, as a check that is made before each of the agent's writes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

from simgap._util.jsontext import Record
from simgap.environment.database import Tables
from simgap.episode import Exchange, Message, Task, exchanges


@dataclass(frozen=True)
class ToolUse:
    """A write that the agent made, and the conversation around it."""

    name: str
    arguments: Record
    # Its place in `messages`, which go on past it.
    position: int
    messages: Sequence[Message]
    task: Task

    @cached_property
    def customer_said(self) -> str:
        """All that they had said until then, in lower case."""
        return "\n".join(m.content for m in self.messages[: self.position] if m.is_users_words).lower()

    @cached_property
    def agent_said(self) -> str:
        return "\n".join(m.content for m in self.messages[: self.position] if m.role == "assistant").lower()

    def later_calls(self) -> Iterator[Exchange]:
        return (exchange for exchange in exchanges(self.messages) if exchange.position > self.position)


# Given the database as it was before the call: what the agent did against the policy, or None. True will do too.
RuleFunction = Callable[[Tables, ToolUse], str | bool | None]


@dataclass(frozen=True)
class PolicyRule:
    function: RuleFunction
    clause: str
    # Empty for every tool that writes.
    tools: tuple[str, ...] = ()
    about_conduct: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_about_the_call(self) -> bool:
        """It forbids certain calls, and is not about how the agent led up to any of them."""
        return bool(self.tools) and not self.about_conduct


def rule(
    clause: str, *, tools: Sequence[str] = (), about_conduct: bool = False
) -> Callable[[RuleFunction], PolicyRule]:
    """Marks a function `(db, call)` that says what a write does against this clause, or returns None."""
    if not isinstance(clause, str) or isinstance(tools, str):
        raise TypeError('write it as @simgap.rule("the clause", tools=["a_tool"])')
    return lambda function: PolicyRule(function, clause, tuple(tools), about_conduct)


def mentions(text: str, value: object) -> bool:
    """The value stands in the text as a whole word, in any case, with spaces or underscores."""
    wanted, text = str(value).lower().lstrip("#"), text.lower()
    # Most texts lack it, and then no pattern need be compiled or run.
    if not wanted or not all(part in text for part in wanted.split("_")):
        return False
    words = re.escape(wanted).replace("_", "[_ ]")
    # Looking back from after it lets the search skip to the literal text.
    return re.search(rf"{words}(?<![a-z0-9]{words})(?![a-z0-9]|\.\d)", text) is not None


def rules_in(module: ModuleType) -> list[PolicyRule]:
    return list(dict.fromkeys(one for one in vars(module).values() if isinstance(one, PolicyRule)))


def as_detail(how: str | bool, tool: str) -> str:
    return how if isinstance(how, str) else f"made a {tool} against the policy"
