"""A domain: its tools and checks under one version of the rules, and the facts about it that explain a failure."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import to_builtins

from simgap._util.jsontext import Json, Record, as_json_text, clone, mended
from simgap._util.plain_text import without_keys
from simgap._util.python_sources import own_traceback
from simgap.environment.arguments import BadArguments
from simgap.environment.database import Database, Tables
from simgap.environment.policy import PolicyRule, ToolUse, as_detail
from simgap.environment.registry import REGISTRY, look_up
from simgap.environment.rules import Rules
from simgap.environment.tools import Backend, Check, DomainFunction, Refusal, Setup, Snapshot, Tool
from simgap.episode import Exchange, FunctionCall, Message, Side, Task, exchanges, is_solo
from simgap.errors import SimgapError


class DomainBug(SimgapError):
    """A domain's own code failed. That is neither side's fault."""


class BrokenContract(DomainBug):
    """A domain's code ran, but did what no tool or check may do."""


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
    # The field of those records that holds their customer's id.
    customer_field: str = "user_id"
    # The tools that look a customer up; and those of them that the policy wants called before any write.
    identifying_tools: tuple[str, ...] = ()
    authenticating_tools: tuple[str, ...] = ()
    # Fields that hold lists whose order means nothing, although the official verdict compares it.
    unordered_fields: tuple[str, ...] = ()
    # The arguments that are lists whose order means nothing. Lists of one call that are equally long go together.
    unordered_arguments: tuple[str, ...] = ()
    # The writes that need the customer's yes. By default all of them, if the policy speaks of confirming.
    confirmed_tools: tuple[str, ...] | None = None
    # By tool: a pattern for the words in which someone asks for it. For a customer's tool, that is the agent.
    request_words: Mapping[str, str] = field(default_factory=dict)
    # The agent's writes that mend a fault, and so that a customer would not know to ask for.
    unrequested_tools: tuple[str, ...] = ()
    # The arguments that the customer must choose without being offered each value, such as how to pay.
    chosen_by_customer: tuple[str, ...] = ()
    # For an argument that is the customer's free choice: a pattern for the words by which an instruction fixes it.
    choice_words: Mapping[str, str] = field(default_factory=dict)
    # Given the tables and an argument's value: other words for it, such as a product's name for an item's id.
    names_of: Callable[[Record, str], Sequence[str]] | None = None
    # Given the database before a write, its tool and its result: the dollars that it charges or refunds.
    amount_of: Callable[[Database, str, Json], float | None] | None = None
    # A known fault of the benchmark's own grader that touches this episode, as `name: what the episode did`.
    verdict_doubt: Callable[[Task, Sequence[Message]], str | None] | None = None


class Domain:
    needs_user_db = False

    def __init__(
        self,
        rules: Rules,
        functions: Iterable[DomainFunction | PolicyRule],
        facts: DomainFacts | None = None,
        tables: Iterable[str] = (),
    ) -> None:
        """`tables` are those that a pack's database must have."""
        self.rules, self.tables, self.facts, functions = rules, tuple(tables), facts or DomainFacts(), list(functions)
        self.tools = {one.name: one for one in functions if isinstance(one, Tool)}
        self.checks = {one.name: one for one in functions if isinstance(one, Check)}
        self.setups = {one.name: one for one in functions if isinstance(one, Setup | Tool)}
        self.policy_rules = [one for one in functions if isinstance(one, PolicyRule)]
        self.backend = next((one for one in functions if isinstance(one, Backend)), None)
        self.snapshot = next((one for one in functions if isinstance(one, Snapshot)), None)
        self.writing = frozenset(name for name, tool in self.tools.items() if tool.writes)

    def definitions(self, side: Side = "agent") -> list[Record]:
        return [tool.definition() for _, tool in sorted(self.tools.items()) if tool.side == side]

    def offers(self, side: Side, name: str) -> bool:
        return name in self.tools and self.tools[name].side == side

    def no_such_tool(self, name: str) -> Result:
        return Result(self.rules.unknown_tool.format(name), failed=True)

    def run(self, db: Database, name: str, arguments: Record | None) -> Result:
        """Whatever a model sends, it gets an answer; None stands for unreadable arguments. May raise DomainBug."""
        if (tool := self.tools.get(name)) is None:
            return self.no_such_tool(name)
        if arguments is None:
            return Result("Error: the arguments are not a JSON object", failed=True)
        return self.call(db, tool, arguments)

    def run_expected(self, db: Database, name: str, arguments: Record) -> None:
        """One action of a ground truth, as the official verdict applies it."""
        self.run(db, name, arguments)

    def load(self, db: Database, data: Record) -> None:
        """A task's `initialization_data`. Its dicts are merged in, and anything else replaces what is there."""
        with db.transaction() as tables:
            for part in filter(None, data.values()):
                _merge(tables, clone(part))

    def set_up(self, db: Database, action: FunctionCall) -> None:
        if (result := self.call(db, self.setups[action.func_name], action.arguments)).failed:
            raise BrokenContract(f"the initialization action {action} is refused: {result.value}")

    def holds(self, db: Database, assertion: FunctionCall) -> bool:
        result = self.call(db.copy(), self.checks[assertion.func_name], assertion.arguments)
        if not (result.failed or isinstance(result.value, bool)):
            raise BrokenContract(f"the check {assertion} must return True or False, not {result.value!r:.100}")
        return not result.failed and result.value == assertion.assert_value

    def call(self, db: Database, function: DomainFunction, arguments: Record) -> Result:
        if self.backend:
            raise SimgapError(f"{function.name} is a live pack's, and is never replayed")
        try:
            # Records keep parts of the arguments, so these must be the function's own.
            checked = function.arguments.checked(clone(arguments))
        except BadArguments as error:
            return Result(f"Error: invalid arguments for {function.name}. {error}", failed=True)
        before = db.written
        try:
            with db.transaction(lambda record: _as_json(record, "it put a value into `db` that")) as tables:
                value = _as_json(function.function(tables, **checked), "its result")
        except Refusal as refusal:
            return Result(f"Error: {mended(str(refusal))}", failed=True)
        except (Exception, SystemExit) as error:
            kind, cause = (BrokenContract, error) if isinstance(error, BrokenContract) else (DomainBug, None)
            said = f": {cause}" if cause else f".\n{own_traceback(error)}"
            call = f"{function.name}({as_json_text(arguments):.300})"
            raise kind(without_keys(f"the domain's code has a bug in {call}{said}")) from None
        if isinstance(function, Tool) and not function.writes and db.written is not before:
            db.written = before
            raise BrokenContract(f"the tool {function.name} changes `db`. Mark it with @simgap.tool(writes=True).")
        return Result(value)

    def breaches(self, db: Database, use: ToolUse) -> list[tuple[PolicyRule, str]]:
        """The rules that this write breaks, on the state before it, and how."""
        if not (rules := self.rules_for(use.name)):
            return []
        with self._tables_for_rules(db) as tables:
            found = [(one, self._breach(one, tables, use)) for one in rules]
        return [(one, as_detail(how, use.name)) for one, how in found if how]

    def rules_for(self, tool: str) -> list[PolicyRule]:
        return [one for one in self.policy_rules if tool in one.tools or not one.tools]

    def _tables_for_rules(self, db: Database) -> AbstractContextManager[Tables]:
        # A team's own rule may change what it is given.
        return db.copy().transaction()

    def _breach(self, rule: PolicyRule, tables: Tables, use: ToolUse) -> str | bool | None:
        try:
            arguments = self.tools[use.name].arguments.checked(clone(use.arguments))
            return rule.function(tables, replace(use, arguments=arguments))
        except (Exception, SystemExit) as error:
            raise DomainBug(without_keys(f"the policy rule {rule.name} has a bug.\n{own_traceback(error)}")) from None

    def writes_in(self, messages: Sequence[Message]) -> Iterator[Exchange]:
        """The calls that replay must run. Look-ups change nothing, and nor does a call of the other side's tool."""
        has_both = is_solo(messages)
        for exchange in exchanges(messages, self.writing):
            position, call, result = exchange
            ran = result is not None and not call.void
            if ran and (has_both or self.offers(messages[position].side, call.name)):
                yield exchange


class BenchmarkDomain(Domain):
    """A domain that must fail exactly as a benchmark's own code does, because published verdicts rest on that.

    Arguments are not checked against their hints, any exception is an answer, and nothing is undone.
    """

    def refusal_text(self, tool: str, refusal: Refusal) -> str:
        return str(refusal)

    def call(self, db: Database, function: DomainFunction, arguments: Record) -> Result:
        with db.transaction() as tables:
            return self._answer(tables, function, arguments)

    def _tables_for_rules(self, db: Database) -> AbstractContextManager[Tables]:
        return db.reading()

    def _breach(self, rule: PolicyRule, tables: Tables, use: ToolUse) -> str | bool | None:
        # These tools store values of any type, and no rule has anything to say about those.
        with suppress(TypeError, LookupError, AttributeError):
            return rule.function(tables, use)
        return None

    def _answer(self, tables: Tables, function: DomainFunction, arguments: Record) -> Result:
        try:
            return Result(to_builtins(function.function(tables, **clone(arguments))))
        except Refusal as refusal:
            return Result(f"Error: {self.refusal_text(function.name, refusal)}", failed=True)
        except Exception as error:
            return Result(f"Error: {error}", failed=True)


def _merge(into: Record, changes: Record) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = value


def _as_json(value: Json, what: str) -> Json:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BrokenContract(f"{what} is not JSON ({error}). Use dicts, lists, text, numbers and None.") from None
    return to_builtins(value)


def find_domain(name: str, rules: str) -> Domain | None:
    domain: Domain | None = look_up("domain", f"{rules}-{name}")
    return domain


def built_in_domains() -> list[Domain]:
    return [look_up("domain", name) for name in REGISTRY["domain"]]
