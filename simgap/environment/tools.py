"""A tool is a plain function. Its definition for the model comes from its signature and docstring."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from simgap.episode import Side
from simgap.jsontext import Json, Record


class Refusal(Exception):
    """A business rule says no. The text goes back to the agent after `Error: `."""


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Json]
    writes: bool
    side: Side = "agent"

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


def found(record: Record | None, what: str) -> Record:
    if record is None:
        raise Refusal(f"{what} not found")
    return record
