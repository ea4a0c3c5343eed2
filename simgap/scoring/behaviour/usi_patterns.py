"""The regular expressions of USI's authors, out of a copy of their Python file. It is parsed, and never run."""

import ast
import hashlib
import re
import warnings
from pathlib import Path

from simgap._util.files.text import open_bytes, read_text
from simgap._util.jsontext import digest
from simgap.environment.upstream.catalogue import USI_PATTERNS, USI_SCORER, USI_SCORER_FILE
from simgap.environment.upstream.download import pins
from simgap.environment.upstream.literals import not_literal, parse_source
from simgap.errors import bad_file
from simgap.scoring.behaviour.published import PATTERN_NAMES
from simgap.scoring.behaviour.words import UsiPatterns

MAX_BYTES = 1 << 20

_FLAGS = {
    spelling: flag
    for flag in (re.IGNORECASE, re.MULTILINE, re.DOTALL, re.VERBOSE, re.ASCII, re.UNICODE)
    for spelling, same in re.RegexFlag.__members__.items()
    if same is flag
}


def load_usi_patterns(path: Path) -> UsiPatterns:
    if not path.exists():
        raise bad_file(
            path, None, f"is not there. Get it with `simgap download {USI_PATTERNS}`, or unset usi_patterns."
        )
    with open_bytes(path) as file:
        if len(file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise bad_file(path, None, f"is over the limit of {MAX_BYTES >> 20} MiB")
    assigned: dict[str, ast.expr] = {}
    for statement in parse_source(path).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                assigned[name] = value
    if missing := [name for name in PATTERN_NAMES if name not in assigned]:
        raise bad_file(path, None, f"does not assign {', '.join(missing)}. It should be OdysSim's {USI_SCORER_FILE}.")
    patterns = {name: _pattern(path, name, assigned[name]) for name in PATTERN_NAMES}
    pinned = pins()[USI_SCORER]
    # Of the text, so that a checkout with Windows line ends is the same file.
    if hashlib.sha256(read_text(path).encode()).hexdigest() == pinned["files"][USI_SCORER_FILE]:
        return UsiPatterns(f"odyssim-{pinned['commit'][:7]}", patterns)
    spelt = {name: [pattern.pattern, pattern.flags] for name, pattern in patterns.items()}
    return UsiPatterns(f"odyssim-unverified+{digest(spelt)[:8]}", patterns)


def _pattern(path: Path, name: str, node: ast.expr) -> re.Pattern[str]:
    match node:
        case ast.Call(ast.Attribute(ast.Name("re"), "compile"), [text, *flags], keywords) if all(
            keyword.arg == "flags" for keyword in keywords
        ):
            given = [*flags, *(keyword.value for keyword in keywords)]
        case _:
            raise not_literal(path, node)
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(_text(path, text), sum(_flags(path, one) for one in given))
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise bad_file(path, f"line {node.lineno}", f"{name} is not a regular expression: {error}") from None


def _text(path: Path, node: ast.expr) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.BinOp(left, ast.Add(), right):
            return _text(path, left) + _text(path, right)
        case ast.Call(ast.Attribute(ast.Constant(str(between)), "join"), [ast.List(items) | ast.Tuple(items)], []):
            return between.join(_text(path, item) for item in items)
    raise not_literal(path, node)


def _flags(path: Path, node: ast.expr) -> int:
    match node:
        case ast.Attribute(ast.Name("re"), name) if name in _FLAGS:
            return _FLAGS[name]
        case ast.BinOp(left, ast.BitOr(), right):
            return _flags(path, left) | _flags(path, right)
        case ast.Constant(0):
            return 0
    raise not_literal(path, node)
