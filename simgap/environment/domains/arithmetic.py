"""Python's arithmetic without `eval`, and without the inputs that would hang it."""

import ast
import operator
import warnings
from collections.abc import Callable
from typing import Any

MAX_LENGTH = 2_000
# No float is larger than 2**1024, so a power this size is of no use to anyone.
MAX_BITS = 10_000

_BINARY: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}


def evaluate(expression: str) -> float:
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"expression is longer than {MAX_LENGTH} characters")
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        tree = ast.parse(expression.strip(), "<string>", "eval")
    return float(_value(tree.body))


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _value(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
            a, b = _value(left), _value(right)
            whole_power = isinstance(op, ast.Pow) and isinstance(a, int) and isinstance(b, int)
            if whole_power and (abs(a).bit_length() - 1) * b > MAX_BITS:
                raise ValueError("result is too large")
            return _BINARY[type(op)](a, b)
    raise ValueError("not an arithmetic expression")
