"""`simgap.run` and `simgap.ingest`: the commands, from Python.

Each runs in a process of its own. A notebook has an event loop of its own, keeps modules that have since been edited,
and may have other Prefect settings; none of that can reach the run.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from os import PathLike

from simgap.errors import InputError, SimgapError

File = str | PathLike[str]

# The caller's import path comes last, so that a tasks.py or flows/ of theirs does not hide ours.
_START = "import json, sys; sys.path += json.loads(sys.argv.pop(1)); from flows.cli import main; main()"


def run(
    workspace: File = ".",
    *,
    batch: str | None = None,
    simulator: str | None = None,
    dry_run: bool = False,
    scratch: bool = False,
) -> str:
    """`simgap run`, with its flags as arguments. Prints as the command does, and returns that text.

    Raises InputError where the command exits with 2, and SimgapError where it exits with 1.
    """
    return _command("run", dict(locals()), [])


def ingest(
    *paths: File | Iterable[File],
    workspace: File = ".",
    benchmark: str | None = None,
    agent: str | None = None,
    simulator: str | None = None,
    human: bool = False,
    participants: File | None = None,
    batch: str | None = None,
    trust_reward: bool = False,
    no_build: bool = False,
    field: Mapping[str, str] | Iterable[str] = (),
    role: Mapping[str, str] | Iterable[str] = (),
    redact: bool | None = None,
    redact_pattern: Iterable[str] = (),
) -> str:
    """`simgap ingest`, with its flags as arguments. Prints, returns and raises as `run` does.

    A flag that can be repeated takes a list. `field` and `role` also take a dict, as in `{"messages": "thread.turns"}`.
    """
    flags = {name: value for name, value in locals().items() if name != "paths"}
    flags |= {"no_redact": redact is False} | {name: _each(flags[name]) for name in ("field", "role", "redact_pattern")}
    files = [file for given in paths for file in ([given] if isinstance(given, str | PathLike) else given)]
    return _command("ingest", flags, files)


def _each(given: Mapping[str, str] | Iterable[str]) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return [given] if isinstance(given, str) else list(given)


def _command(name: str, flags: Mapping[str, object], arguments: Iterable[File]) -> str:
    words = [
        f"--{flag.replace('_', '-')}" + ("" if value is True else f"={value}")
        for flag, given in flags.items()
        for value in (given if isinstance(given, list) else [given])
        if value is not None and value is not False
    ]
    import_path = json.dumps([os.fspath(folder) or os.curdir for folder in sys.path])
    command = [sys.executable, "-P", "-u", "-X", "utf8", "-c", _START, import_path, name, *words, "--"]
    command += map(str, arguments)
    lines = []
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8", errors="replace") as it:
            try:
                for line in it.stdout or ():
                    print(line, end="")
                    lines.append(line)
            except KeyboardInterrupt:
                # The interrupt has reached it too. It needs a moment to store what was paid for.
                it.communicate()
                raise
        errors.seek(0)
        notes, mark, cause = f"\n{errors.read()}".rpartition("\nerror: ")
    print((notes if mark else cause).strip(), file=sys.stderr)
    if it.returncode:
        raise (InputError if it.returncode == InputError.exit_status else SimgapError)(cause.strip())
    return "".join(lines)
