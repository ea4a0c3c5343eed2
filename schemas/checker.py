"""A process for Great Expectations. It takes longer to load than a small build takes, so it loads meanwhile."""

import gc
import importlib.util
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from simgap.errors import SimgapError

_CHECKING = "schemas.checking"
_checker = ContextVar[subprocess.Popen[bytes] | None]("checker", default=None)


@contextmanager
def checker_started() -> Iterator[None]:
    if "great_expectations" in sys.modules:
        yield
        return
    # -P keeps a schemas/ in the current folder from being taken for ours. In its own session, it gets no Ctrl-C.
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    token = _checker.set(process)
    try:
        yield
    finally:
        _checker.reset(token)
        process.kill()
        process.communicate()


def in_checker(function: str, *arguments: object) -> Any:
    """Call that function of `schemas.checking`: in the checker if one is started, and otherwise here."""
    if (process := _checker.get()) is None:
        return getattr(import_module(_CHECKING), function)(*arguments)
    assert process.stdin and process.stdout
    try:
        pickle.dump((function, arguments), process.stdin)
        process.stdin.flush()
        result = pickle.load(process.stdout)
    except (EOFError, OSError):
        cause = "the process that checks the new warehouse ended, perhaps for lack of memory"
        raise SimgapError(f"{cause}. The old warehouse stays. Run `simgap build`.") from None
    if isinstance(result, Exception):
        raise result
    return result


def _serve() -> None:
    # Whatever a library prints must not get among the results.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Loading builds a million objects that all stay.
    gc.disable()
    _spare_imports()
    checking = import_module(_CHECKING)
    gc.freeze()
    gc.enable()
    # The pipes close when the parent ends, however it ends.
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = getattr(checking, function)(*arguments)
            except Exception as error:
                result = error
            pickle.dump(result, results)
            results.flush()
    os._exit(0)


def _spare_imports() -> None:
    """A third of its loading is for databases that it is not given, and for statistics that few expectations use."""
    sys.modules.update(dict.fromkeys(("sqlalchemy", "boto3", "botocore")))  # type: ignore[arg-type]
    if (spec := importlib.util.find_spec("scipy.stats")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["scipy.stats"] = vars(sys.modules["scipy"])["stats"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["scipy.stats"])


if __name__ == "__main__":
    _serve()
