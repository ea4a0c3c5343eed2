"""Loading a study's `callable`, and checking that it can be called, before any money is spent."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from simgap._util.plain_text import without_keys
from simgap._util.python_sources import own_frames, own_traceback
from simgap.errors import InputError

_SHAPES = (
    "Write a function respond(messages, tools), or a class with __init__(self, context) and "
    "respond(self, messages, tools)."
)


def load_callable(reference: str, folder: Path, code: str | None, is_judge: bool) -> Callable[..., Any]:
    found = _load(reference, folder, code)
    if is_judge and inspect.isclass(found):
        raise InputError(f"{reference} is a class, and a judge has no conversation. Write respond(messages, tools).")
    if cause := _wrong_signature(found):
        raise InputError(f"{reference} {cause}. {_SHAPES}")
    return found


def load_measure(reference: str, folder: Path, code: str | None) -> Callable[..., Any]:
    found = _load(reference, folder, code)
    if not (callable(found) and _accepts(found, None)) or inspect.iscoroutinefunction(found):
        raise InputError(f"{reference} should be a plain function that takes a conversation's messages.")
    return found


def place_of(error: BaseException) -> str:
    frames = own_frames(traceback.extract_tb(error.__traceback__))
    # The last line of the team's own, and not one inside a library that it called.
    ours = [frame for frame in frames if Path(frame.filename).parent == Path(frames[0].filename).parent]
    return f" ({Path(ours[-1].filename).name}, line {ours[-1].lineno})" if ours else ""


def _load(reference: str, folder: Path, code: str | None) -> Callable[..., Any]:
    """`code` is the digest of its files. A file is run again once that has changed."""
    where, _, name = reference.rpartition(":")
    path = (folder / where).resolve()
    # Last, so that a workspace's own tasks.py or flows/ does not hide ours.
    roots = (folder.resolve(), *([path.parent] if where.endswith(".py") else []))
    sys.path += [root for root in dict.fromkeys(map(str, roots)) if root not in sys.path]
    if where.endswith(".py") and not path.is_file():
        raise InputError(f"the callable {reference} cannot be loaded: there is no file {path}")
    try:
        module = _run_file(path, code) if where.endswith(".py") else importlib.import_module(where)
        found: Callable[..., Any] = reduce(getattr, name.split("."), module)  # type: ignore[assignment]
    except (Exception, SystemExit) as error:
        raise InputError(without_keys(f"the callable {reference} cannot be loaded.\n{own_traceback(error)}")) from None
    return found


def takes_context(code: Callable[..., Any]) -> bool:
    """A class may do without it, and a function may ask for it by name."""
    if inspect.isclass(code):
        return _accepts(code, None)
    needs_it = not _accepts(code, None, None)
    return needs_it and _accepts(code, None, None, context=None)


def _wrong_signature(code: Any) -> str | None:
    if not callable(code):
        return "is neither a function nor a class"
    if not inspect.isclass(code):
        fits = takes_context(code) or _accepts(code, None, None)
        return None if fits else f"takes {inspect.signature(code)}"
    if not (takes_context(code) or _accepts(code)):
        return f"is made with {inspect.signature(code)}"
    if not callable(respond := getattr(code, "respond", None)):
        return "has no method `respond`"
    needs_self = inspect.isfunction(inspect.getattr_static(code, "respond"))
    return None if _accepts(respond, *[None] * (2 + needs_self)) else f"has respond{inspect.signature(respond)}"


def _accepts(function: Callable[..., Any], *given: None, **named: None) -> bool:
    try:
        inspect.signature(function).bind(*given, **named)
    except TypeError:
        return False
    except ValueError:
        # Compiled code may not say what it takes.
        pass
    return True


@cache
def _run_file(path: Path, code: str | None) -> ModuleType:
    module = sys.modules[f"simgap_own_{path.stem}"] = ModuleType(f"simgap_own_{path.stem}")
    module.__file__ = str(path)
    # From the source: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
