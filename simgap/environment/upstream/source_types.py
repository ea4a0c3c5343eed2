"""The types that upstream's tools name in their hints, rebuilt from its source, which is not run."""

import ast
from enum import Enum
from pathlib import Path
from typing import Any, Literal, Optional, Union

from pydantic import ConfigDict, Field, create_model

from simgap._util.jsontext import Json, Record
from simgap.environment.upstream.literals import literal, parse_source

_BUILT_IN: Record = {
    "str": str, "int": int, "float": float, "bool": bool, "None": None, "Any": Any,
    "list": list, "List": list, "dict": dict, "Dict": dict, "Optional": Optional, "Union": Union,
}  # fmt: skip


class SourceTypes:
    def __init__(self, data_model: Path) -> None:
        """`data_model` may define aliases, enums and pydantic models."""
        self._path, self._known = data_model, dict(_BUILT_IN)
        body = parse_source(data_model).body if data_model.is_file() else []
        self._aliases = {ast.unparse(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)}
        self._classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}

    def of(self, path: Path, hint: ast.expr) -> Any:
        """A hint in quotes is refused, because pydantic would evaluate it."""
        match hint:
            case ast.BinOp(left, ast.BitOr(), right):
                return self.of(path, left) | self.of(path, right)
            case ast.Tuple(items):
                return tuple(self.of(path, item) for item in items)
            case ast.Subscript(ast.Name("Literal"), values):
                return Literal[tuple(literal(path, values)) if isinstance(values, ast.Tuple) else literal(path, values)]
            case ast.Subscript(generic, inner):
                return self.of(path, generic)[self.of(path, inner)]
        if (name := ast.unparse(hint)) in self._aliases:
            return self.of(self._path, self._aliases[name])
        if name not in self._known:
            if name not in self._classes:
                way_out = "Write it out with str, int, list, dict, Literal and the like"
                raise TypeError(f"its type {name} is not built in, nor in {self._path.name}. {way_out}")
            self._known[name] = self._class(self._classes[name])
        return self._known[name]

    def _class(self, node: ast.ClassDef) -> Any:
        bases, doc = " ".join(map(ast.unparse, node.bases)), ast.get_docstring(node)
        if "Enum" in bases:
            members = (member for member in node.body if isinstance(member, ast.Assign))
            values = {ast.unparse(member.targets[0]): literal(self._path, member.value) for member in members}
            made: Any = Enum(node.name, values, type=str)  # type: ignore[misc]
            made.__doc__ = doc
            return made
        fields: Record = {
            ast.unparse(field.target): (self.of(self._path, field.annotation), self._field(field.value))
            for field in node.body
            if isinstance(field, ast.AnnAssign) and not ast.unparse(field.target).startswith("_")
        }
        config = ConfigDict(extra="forbid") if "NoExtra" in bases else None
        return create_model(node.name, __doc__=doc, __config__=config, **fields)

    def _field(self, value: ast.expr | None) -> Any:
        match value:
            case ast.Call(ast.Name("Field"), given, named):
                kept = {one.arg: self._value(one.value) for one in named if one.arg in ("default", "description")}
                return Field(*map(self._value, given), **kept)
        return self._value(value) if value else ...

    def _value(self, node: ast.expr) -> Json:
        match node:
            case ast.Attribute(ast.Name() as enum, member):
                return self.of(self._path, enum)[member]
            case ast.Constant(constant) if constant is ...:
                return ...
        return literal(self._path, node)
