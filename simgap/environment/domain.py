"""A domain: its tools under one version of the rules, and the facts about it that explain a failure."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from simgap.environment.database import Database, Tables
from simgap.environment.rules import Rules
from simgap.environment.tools import Refusal, Tool
from simgap.episode import Exchange, Message, Side, exchanges
from simgap.jsontext import Json, Record, clone
from simgap.registry import REGISTRY, look_up


class Result(NamedTuple):
    value: Json
    failed: bool = False

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value)


@dataclass(frozen=True)
class DomainFacts:
    """What audits and error sources need to know. A domain that leaves one out is not checked on it."""

    customer_table: str | None = None
    # The arguments that lead to a customer, and the table that each names a record of.
    record_arguments: Mapping[str, str] = field(default_factory=dict)
    # The tools that look a customer up; and those of them that the policy wants called before any write.
    identifying_tools: tuple[str, ...] = ()
    authenticating_tools: tuple[str, ...] = ()
    # Fields that hold lists whose order means nothing, although the official verdict compares it.
    unordered_fields: tuple[str, ...] = ()
    # Given the pack's tables, a tool and its arguments: what that write does against the policy, or None.
    policy_breach: Callable[[Tables, str, Record], str | None] | None = None


class Domain:
    unknown_tool = "Unknown action {}"

    def __init__(
        self, rules: Rules, tables: Iterable[str], tools: Iterable[Tool], facts: DomainFacts | None = None
    ) -> None:
        self.rules, self.tables, self.facts = rules, tuple(tables), facts or DomainFacts()
        self.tools = {tool.name: tool for tool in tools}
        self.writing = frozenset(name for name, tool in self.tools.items() if tool.writes)

    def definitions(self, side: Side = "agent") -> list[Record]:
        return [tool.definition() for _, tool in sorted(self.tools.items()) if tool.side == side]

    def offers(self, side: Side, name: str) -> bool:
        return name in self.tools and self.tools[name].side == side

    def no_such_tool(self, name: str) -> Result:
        return Result(self.unknown_tool.format(name), failed=True)

    def refusal_text(self, tool: str, refusal: Refusal) -> str:
        return str(refusal)

    def run(self, db: Database, name: str, arguments: Record | None) -> Result:
        """Never raises: whatever a model sends, it gets an answer. None stands for unreadable arguments."""
        tool = self.tools.get(name)
        if tool is None:
            return self.no_such_tool(name)
        if arguments is None:
            return Result("Error: the arguments are not a JSON object", failed=True)
        try:
            # Records keep parts of the arguments, and later calls change those in place.
            return Result(tool.function(db, **clone(arguments)))
        except Refusal as refusal:
            return Result(f"Error: {self.refusal_text(name, refusal)}", failed=True)
        except Exception as error:
            # Arguments are not type-checked, as upstream's are not: a wrong type fails where it is used.
            return Result(f"Error: {error}", failed=True)

    def writes_in(self, messages: Sequence[Message]) -> Iterator[Exchange]:
        """The calls that replay must run. Look-ups change nothing, and nor does a call of the other side's tool."""
        for exchange in exchanges(messages):
            position, call, result = exchange
            ran = call.name in self.writing and result is not None and not call.void
            if ran and self.offers(messages[position].side, call.name):
                yield exchange


def find_domain(name: str, rules: str) -> Domain | None:
    domain: Domain | None = look_up("domain", f"{rules}-{name}")
    return domain


def built_in_domains() -> list[Domain]:
    return [look_up("domain", name) for name in REGISTRY["domain"]]
