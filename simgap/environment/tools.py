"""A tool is a plain function. Its definition for the model comes from its signature and docstring."""

import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints, is_typeddict

from simgap.environment.database import Database
from simgap.environment.rules import Rules
from simgap.jsontext import Json, Record, clone


class Refusal(Exception):
    """A business rule says no. The text goes back to the agent after `Error: `."""


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Json]
    writes: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        return {name: hint for name, hint in hints.items() if name not in ("db", "return")}

    def definition(self) -> Record:
        description = " ".join((inspect.getdoc(self.function) or "").split())
        function = {"name": self.name, "description": description, "parameters": _object(self.parameters)}
        return {"type": "function", "function": function}


def reads(function: Callable[..., Json]) -> Tool:
    return Tool(function, writes=False)


def writes(function: Callable[..., Json]) -> Tool:
    return Tool(function, writes=True)


def _object(fields: dict[str, Any]) -> Record:
    properties = {name: _schema(hint) for name, hint in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


def _schema(hint: Any) -> Record:
    # Written out, because schema libraries emit $ref, which several providers refuse in tools.
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return {**_schema(arguments[0]), "description": arguments[1]}
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if is_typeddict(hint):
        return _object(get_type_hints(hint, include_extras=True))
    return {"type": {str: "string", int: "integer", float: "number"}[hint]}


class Result(NamedTuple):
    value: Json
    failed: bool = False

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value)


class Engine:
    """One domain's tools under one version of the rules."""

    unknown_tool = "Unknown action {}"

    def __init__(self, rules: Rules, tables: Iterable[str], tools: Iterable[Tool]) -> None:
        self.rules, self.tables = rules, tuple(tables)
        self.tools = {tool.name: tool for tool in tools}
        self.writing = frozenset(name for name, tool in self.tools.items() if tool.writes)

    def definitions(self) -> list[Record]:
        return [self.tools[name].definition() for name in sorted(self.tools)]

    def worded(self, tool: str, refusal: Refusal) -> str:
        return str(refusal)

    def run(self, db: Database, name: str, arguments: Record | None) -> Result:
        """Never raises: whatever a model sends, it gets an answer. None stands for unreadable arguments."""
        tool = self.tools.get(name)
        if tool is None:
            return Result(self.unknown_tool.format(name), failed=True)
        if arguments is None:
            return Result("Error: the arguments are not a JSON object", failed=True)
        try:
            # Records keep parts of the arguments, and later calls change those in place.
            return Result(tool.function(db, **clone(arguments)))
        except Refusal as refusal:
            return Result(f"Error: {self.worded(name, refusal)}", failed=True)
        except Exception as error:
            # Arguments are not type-checked, as upstream's are not: a wrong type fails where it is used.
            return Result(f"Error: {error}", failed=True)


def found(record: Record | None, what: str) -> Record:
    if record is None:
        raise Refusal(f"{what} not found")
    return record
