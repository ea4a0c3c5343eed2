"""Data out of upstream's Python files. They are parsed, and never run."""

import ast
import json
import warnings
from pathlib import Path

from simgap._util.files.text import read_text
from simgap._util.jsontext import Json
from simgap.errors import InputError, bad_file


def task_list(path: Path) -> Json:
    """The one list that a tasks file assigns, with each `Task(…)` and `Action(…)` as a dict."""
    statements = parse_source(path).body
    assigned = [node.value for node in statements if isinstance(node, ast.Assign | ast.AnnAssign)]
    lists = [
        value for value in assigned if isinstance(value, ast.List) and any(isinstance(e, ast.Call) for e in value.elts)
    ]
    if len(lists) != 1:
        raise bad_file(path, None, f"should assign one list of Task(…), and assigns {len(lists)}")
    # Tasks added or changed by later code would be missed without a sign.
    for node in statements:
        docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (docstring or isinstance(node, ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign)):
            raise not_literal(path, node)
    return literal(path, lists[0])


def tool_definition(path: Path) -> Json:
    """None for a file that defines no tool."""
    function = _first_function(path, "get_info")
    return function and literal(path, _returned(path, function))


def parse_source(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(read_text(path))
    except SyntaxError as error:
        raise bad_file(path, f"line {error.lineno}", f"not Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise bad_file(path, None, "not Python that can be parsed") from None


def _first_function(path: Path, name: str) -> ast.FunctionDef | None:
    named = [node for node in ast.walk(parse_source(path)) if isinstance(node, ast.FunctionDef) and node.name == name]
    return min(named, key=lambda node: node.lineno, default=None)


def _returned(path: Path, function: ast.FunctionDef) -> ast.expr:
    last = function.body[-1]
    if not isinstance(last, ast.Return) or last.value is None:
        raise not_literal(path, last)
    return last.value


def literal(path: Path, node: ast.expr) -> Json:
    """The value of an expression that is only data."""
    match node:
        case ast.Call(func=ast.Name(id="Task" | "Action"), args=[], keywords=keywords) if all(k.arg for k in keywords):
            return {keyword.arg: literal(path, keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Attribute(ast.Constant(str(text)), "strip"), args=[], keywords=[]):
            return text.strip()
        case ast.List(elts=items):
            return [literal(path, item) for item in items]
    try:
        return json.loads(json.dumps(ast.literal_eval(node)))
    except (ValueError, TypeError):
        raise not_literal(path, node) from None


def not_literal(path: Path, node: ast.expr | ast.stmt) -> InputError:
    return bad_file(
        path, f"line {node.lineno}", "this is code, and simgap never runs a checkout's. Write it out as plain values."
    )
