"""The text that an expression in a checkout's source stands for, worked out without running it."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from string import Formatter
from textwrap import dedent

from simgap.environment.upstream.literals import not_literal
from simgap.errors import InputError

# Far above any prompt. Texts that are made of each other could otherwise double with every line.
LONGEST = 1 << 20

_METHODS: dict[str, Callable[..., str]] = {"strip": str.strip, "lstrip": str.lstrip, "rstrip": str.rstrip}


class Texts:
    """The names that hold a known text at one point in a file. Any other expression is an InputError."""

    def __init__(self, path: Path, known: Mapping[str, str] | None = None) -> None:
        self.path, self.known = path, dict(known or {})

    def assign(self, statements: list[ast.stmt], prefix: str = "") -> "Texts":
        """Follow the assignments. A name that code decides becomes unknown."""
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._set(prefix + name, value)
                case ast.AugAssign(ast.Name(name) as target, ast.Add() as plus, value):
                    self._set(prefix + name, ast.copy_location(ast.BinOp(target, plus, value), statement))
                case ast.If(test, body, otherwise) if (holds := self._holds(test)) is not None:
                    self.assign(body if holds else otherwise, prefix)
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    pass
                case _:
                    for node in ast.walk(statement):
                        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                            self.known.pop(prefix + node.id, None)
        return self

    def of(self, node: ast.expr) -> str:
        try:
            text = self._of(node)
        except (RecursionError, LookupError, TypeError, ValueError):
            text = None
        if text is None or len(text) > LONGEST:
            raise not_literal(self.path, node)
        return text

    def _of(self, node: ast.expr) -> str | None:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(map(self.of, parts))
            case ast.FormattedValue(value, -1, None) | ast.Call(ast.Name("str"), [value], []):
                return self.of(value)
            case ast.BinOp(left, ast.Add(), right):
                return self.of(left) + self.of(right)
            case ast.BoolOp(ast.Or(), [first, second]):
                return self.of(first) or self.of(second)
            case ast.IfExp(test, body, otherwise) if (holds := self._holds(test)) is not None:
                return self.of(body if holds else otherwise)
            case ast.Call(ast.Name("dedent") | ast.Attribute(ast.Name("textwrap"), "dedent"), [value], []):
                return dedent(self.of(value))
            case ast.Call(ast.Attribute(value, method), arguments, []) if method in _METHODS:
                return _METHODS[method](self.of(value), *map(self.of, arguments))
            case ast.Call(ast.Attribute(value, "format"), [], keywords):
                return filled(self.of(value), {one.arg or "": self.of(one.value) for one in keywords})
        return self.known.get(ast.unparse(node))

    def _set(self, name: str, value: ast.expr) -> None:
        try:
            self.known[name] = self.of(value)
        except InputError:
            self.known.pop(name, None)

    def _holds(self, test: ast.expr) -> bool | None:
        """None unless it only asks whether a known text is there."""
        with suppress(InputError):
            match test:
                case ast.Compare(left, [ast.Is() | ast.IsNot() as asked], [ast.Constant(None)]):
                    self.of(left)
                    return isinstance(asked, ast.IsNot)
                case ast.UnaryOp(ast.Not(), operand):
                    return not self.of(operand)
            return bool(self.of(test))
        return None


def filled(template: str, values: Mapping[str, str]) -> str:
    """As `str.format`, but only plain names are looked up. Raises KeyError or ValueError for any other field."""
    pieces = Formatter().parse(template)
    return "".join(text + ("" if name is None else values[name]) for text, name, _, _ in pieces)
