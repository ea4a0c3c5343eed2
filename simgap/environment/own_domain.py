"""Loading a team's own domain from the text of its Python files, which a Dask worker can do without the folder."""

import builtins
import inspect
import linecache
import re
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from simgap._util.jsontext import digest
from simgap._util.plain_text import without_keys
from simgap._util.python_sources import own_traceback
from simgap.environment.domain import Domain, DomainFacts
from simgap.environment.policy import rules_in
from simgap.environment.rules import Rules
from simgap.environment.tools import Backend, Snapshot, Tool, functions_in
from simgap.errors import bad_file


def load_domain(path: Path, sources: Mapping[str, str], rules: Rules) -> Domain:
    """`sources` has the text of `path`, and of the files beside it that it imports, by file name."""
    try:
        module = _run(path, sources)
    except (Exception, SystemExit) as error:
        raise bad_file(path, None, without_keys(f"cannot be loaded.\n{own_traceback(error)}")) from None
    functions, declared = functions_in(module), vars(module).values()
    is_live = any(isinstance(one, Backend) for one in functions)
    if not (is_live or any(isinstance(one, Tool) for one in functions)):
        raise bad_file(path, None, "has no tool. Mark a function with @simgap.tool.")
    for kind in (Backend, Snapshot):
        if len(marked := [one.name for one in functions if isinstance(one, kind)]) > is_live:
            most = "a pack has only one" if is_live else "only a pack with a @simgap.backend has one"
            raise bad_file(path, marked[-1], f"is a {kind.__name__.lower()}, and {most}")
    names = Counter(one.name for one in functions)
    for one in functions:
        try:
            if names[one.name] > 1 or not re.fullmatch(r"[A-Za-z0-9_]{1,64}", one.name):
                raise TypeError("it needs a name of its own, of at most 64 ASCII letters, digits and underscores")
            if not is_live and one.arguments.first.strip("_") not in ("db", ""):
                raise TypeError("its first parameter must be `db`")
            if not is_live and inspect.iscoroutinefunction(one.function):
                raise TypeError("it must be a plain function, written with `def`, unless the pack has a backend")
            if not isinstance(one, Backend):
                one.arguments.schema()
        except TypeError as error:
            code = one.function.__code__
            raise bad_file(code.co_filename, f"line {code.co_firstlineno}, {one.name}", str(error)) from None
    for rule in (policy := rules_in(module)):
        if unknown := set(rule.tools) - {tool.name for tool in functions if isinstance(tool, Tool) and tool.writes}:
            raise bad_file(path, rule.name, f"names {min(unknown)}, which is not a tool that writes")
    return Domain(rules, [*functions, *policy], next((one for one in declared if isinstance(one, DomainFacts)), None))


def _run(path: Path, sources: Mapping[str, str]) -> ModuleType:
    """Its modules get names of their own, so that two packs, or two versions of one, can each have a `helpers.py`."""
    prefix = f"simgap_pack_{digest([str(path), dict(sources)])}"

    def find(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
        is_ours = not level and f"{name}.py" in sources
        return load(name) if is_ours else builtins.__import__(name, globals, locals, fromlist, level)

    def load(name: str) -> ModuleType:
        if (known := f"{prefix}_{name}") not in sys.modules:
            module, file, text = ModuleType(known), str(path.with_name(f"{name}.py")), sources[f"{name}.py"]
            vars(module).update(__file__=file, __builtins__=vars(builtins) | {"__import__": find})
            linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
            sys.modules[known] = module
            try:
                exec(compile(text, file, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[known]
                raise
        return sys.modules[known]

    return load(path.stem)
