"""The Python API, which `import simgap` offers. docs/warehouse.md describes it.

`run` and `ingest` each work in a process of their own. A notebook has its own event loop, keeps modules that have
since been edited, and may have other Prefect settings; none of that can reach the run.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import polars as pl
from cachetools import LRUCache, cached
from pydantic import ValidationError

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import SCORED
from simgap.errors import InputError, SimgapError
from simgap.ingest.formats.episodes import read_record
from simgap.scoring.attribution.flags import Evidence
from simgap.scoring.replayed import Replayed
from simgap.store.erasing import resume_erasing
from simgap.study.settings import AnalysisSettings, Study
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import PUBLISHED, connect

File = str | PathLike[str]

# The caller's import path comes last, so that a tasks.py or flows/ of theirs does not hide ours.
_START = "import json, sys; sys.path += json.loads(sys.argv.pop(1)); from flows.cli import main; main()"


class Grade(NamedTuple):
    # None for an episode that is not scored, or whose assertions have no verdict.
    success: bool | None
    status: str
    state_match: bool | None = None
    outputs_match: bool | None = None
    errors: tuple[Evidence, ...] = ()
    # By the rules alone.
    source: str | None = None
    reason: str | None = None


def mart(name: str, workspace: str | PathLike[str] = ".") -> pl.DataFrame:
    """A mart, or a table such as `core.episodes`. `workspace` is a study's folder or a warehouse file."""
    path, name = Path(workspace), name if "." in name else f"marts.{name}"
    resume_erasing(place := Workspace.holding(path))
    if place.awaits_rebuild:
        raise InputError(f"{place.warehouse} was deleted to erase a person. Make a new one with `simgap build`.")
    with connect(path / "warehouse.duckdb" if path.is_dir() else path, any_schema=True) as db:
        tables = [name for name, _ in db.execute(PUBLISHED).fetchall()]
        if name not in tables:
            raise InputError(f"there is no table {name}. There are: {', '.join(sorted(tables))}")
        return pl.DataFrame(db.table(name).pl())


def grade(record: Mapping[str, Any], pack: str | PathLike[str], allow_code: bool = False) -> Grade:
    """One episode, as a plain chat log or a τ-bench result, against the pack in that folder.

    A pack with code of its own needs `allow_code`, unless it has been added to its workspace.
    """
    episode, grader = read_record(dict(record)), _grader_of(Path(pack).resolve(), allow_code)
    if episode.status not in SCORED:
        return Grade(None, episode.status)
    verdict = (replayed := Replayed(grader, episode)).verdict
    found = Grade(verdict.success, episode.status, verdict.state_match, verdict.outputs_match)
    if verdict.success is not False:
        return found
    evidence, _, finding = replayed.explanation
    return found._replace(errors=tuple(evidence), source=finding.source, reason=finding.reason)


def _state_of(folder: Path, allow_code: bool) -> tuple[object, ...]:
    files = (file.stat() for file in os.scandir(folder) if file.is_file()) if folder.is_dir() else ()
    return folder, allow_code, *((file.st_mtime_ns, file.st_size) for file in files)


@cached(LRUCache(maxsize=8), key=_state_of, lock=Lock())
def _grader_of(folder: Path, allow_code: bool) -> Grader:
    """Kept until one of the pack's files changes, so that a loop over records reads the pack once."""
    return Grader(Pack.open(folder, allow_code))


def analyse(episodes: Any, participants: Any = None, **analysis: Any) -> dict[str, pl.DataFrame]:
    """The statistical marts, by name, from your own Polars or pandas frames. `analysis` is as in study.toml.

    `episodes` has `task_id`, `success`, and `simulator`, which is null for a person. It may have `participant_id`,
    `agent`, `benchmark`, `trial`, `is_synthetic`, `status`, `hung_up`, `cohort` and `conversation_hash`.
    `participants` has `participant_id` and any attributes.
    """
    try:
        study = Study(analysis=AnalysisSettings.model_validate(analysis))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    # Imported here, so that `mart` and `grade` do not wait for pandera and SciPy.
    from simgap.warehouse.marts.own_frame import outcome_marts

    return outcome_marts(pl.DataFrame(episodes), None if participants is None else pl.DataFrame(participants), study)


def run(
    workspace: File = ".",
    *,
    batch: str | None = None,
    simulator: str | None = None,
    dry_run: bool = False,
    scratch: bool = False,
    next_turn: bool = False,
    turns: int | None = None,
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
    success_at: float | None = None,
    encoding: str | None = None,
    tag: Mapping[str, str] | Iterable[str] = (),
    attribute: Mapping[str, str] | Iterable[str] = (),
    outcome: Mapping[str, str] | Iterable[str] = (),
) -> str:
    """`simgap ingest`, with its flags as arguments. Prints, returns and raises as `run` does.

    A flag that can be repeated takes a list. One of NAME=VALUE also takes a dict, as in `{"messages": "thread.turns"}`.
    """
    flags = {name: value for name, value in locals().items() if name != "paths"}
    repeated = ("field", "role", "redact_pattern", "tag", "attribute", "outcome")
    flags |= {"no_redact": redact is False} | {name: _each(flags[name]) for name in repeated}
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
