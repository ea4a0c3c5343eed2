"""What each live task's ground truth leaves. It is run once for each version of the task and the code, and kept."""

from collections import Counter
from contextlib import suppress
from hashlib import sha256
from itertools import permutations
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct

from simgap._util.files.atomic import replacing
from simgap._util.jsontext import ABSENT, Json, as_json_text, digest, spelling
from simgap._util.python_sources import imported_digest
from simgap.environment.database import Records, records_of
from simgap.environment.domain import DomainBug
from simgap.environment.live import BackendFailed, LiveBackend
from simgap.environment.pack import Pack
from simgap.episode import CHECKS, Differing, EndState, Task
from simgap.errors import bad_file

# Kept beyond those that the pack has now, such as those of tasks that are about to be added.
_SPARE = 100


class Truth(Struct):
    # A digest of the snapshot before any call; and the snapshot after the last. Both null without one.
    start: str
    end: Json
    # What the checks said before any call.
    idle_checks: tuple[bool, ...]
    flaws: list[str]


class _Kept(Struct):
    truths: dict[str, Truth] = {}
    # Files beside the code that it writes, such as a working database. They are no part of its version.
    written: set[str] = set()


def kept_truths(pack: Pack) -> dict[str, Truth]:
    """By task. Opens no backend, so it lacks any that has yet to be run."""
    kept = _kept(pack)
    return {task_id: kept.truths[key] for task_id, key in _keys(pack, kept).items() if key in kept.truths}


def truths(pack: Pack, timeout: float) -> dict[str, Truth]:
    """By task. Those that are not kept are run, one at a time."""
    found, before = kept_truths(pack), _stamps(pack)
    if missing := [task for task in pack.tasks.values() if task.id not in found]:
        try:
            for task in missing:
                try:
                    found[task.id] = run_truth(pack, task, timeout)
                except BackendFailed as failure:
                    raise BackendFailed(f"for the ground truth of task {task.id} of {pack.name}, {failure}") from None
                except DomainBug as bug:
                    raise bad_file(pack.path("tasks.json"), f"task {task.id}", str(bug)) from None
        finally:
            _keep(pack, found, {name for name, _ in _stamps(pack).items() - before.items()})
    for task_id, truth in found.items():
        if truth.flaws:
            raise bad_file(pack.path("tasks.json"), f"task {task_id}", f"{truth.flaws[0]}. Mend the task or the code.")
    return found


def run_truth(pack: Pack, task: Task, timeout: float) -> Truth:
    domain, flaws = pack.domain, []
    with LiveBackend(domain, task, timeout) as backend:
        backend.open()
        start, idle = backend.snapshot(), backend.checks()
        for action in task.actions:
            if action.name not in domain.tools:
                flaws.append(f"its ground truth calls {action.name}, which the domain lacks")
            # A look-up may be meant to find nothing.
            elif (
                result := backend.call(domain.tools[action.name], action.arguments)
            ).failed and action.name in domain.writing:
                flaws.append(f"its ground truth does not run: {action.name} answers {as_json_text(result.value)}")
        end, held = (backend.snapshot(), backend.checks()) if task.actions else (start, ())
    if CHECKS in task.reward_basis:
        failed = (check for check, holds in zip(task.env_assertions, held, strict=False) if not holds)
        flaws += [f"after its ground truth, its own check {check} fails" for check in failed]
    return Truth(digest(start), end, idle, flaws)


def end_state(backend: LiveBackend, truth: Truth) -> tuple[EndState, bool]:
    """Also whether the snapshot shows that nothing has changed."""
    checks, snapshot, breaches = backend.checks(), backend.snapshot(), tuple(backend.breaches)
    if snapshot is None:
        return EndState(checks, None, breaches), False
    expected, actual = (
        Records(records_of(_without_shared_rows(*sides))) for sides in permutations([truth.end, snapshot])
    )
    differing = tuple(
        Differing(*key, *(UNSET if (record := side.get(*key)) is ABSENT else record for side in (expected, actual)))
        for key in actual.changed_from(expected)
    )
    return EndState(checks, differing, breaches), digest(snapshot) == truth.start


def _without_shared_rows(state: Json, other: Json) -> Json:
    """The rows of a list are a table's, whose order is chance. What is left of two lists is then set side by side."""
    if isinstance(state, dict) and isinstance(other, dict):
        return {
            name: _without_shared_rows(one, other.get(name)) if isinstance(one, list) else one
            for name, one in state.items()
        }
    if not (isinstance(state, list) and isinstance(other, list)):
        return state
    rows = {spelling(row): row for row in state}
    return [rows[key] for key in (Counter(map(spelling, state)) - Counter(map(spelling, other))).elements()]


def idle_end_state(truth: Truth) -> EndState:
    """As after a conversation in which nothing is done."""
    differing = () if digest(truth.end) == truth.start else (Differing("", "", True, False),)
    return EndState(truth.idle_checks, differing)


def _keep(pack: Pack, found: dict[str, Truth], written: set[str]) -> None:
    (kept := _kept(pack)).written |= written
    keys = _keys(pack, kept)
    # A flaw may be the backend's, on a bad day.
    sound = {keys[task_id]: truth for task_id, truth in found.items() if not truth.flaws}
    others = [(key, truth) for key, truth in kept.truths.items() if key not in sound]
    (path := _file(pack)).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as new:
        new.write_bytes(msgspec.json.encode(_Kept(dict(others[-_SPARE:]) | sound, kept.written)))


def _stamps(pack: Pack) -> dict[str, int]:
    return {path.relative_to(pack.folder).as_posix(): path.stat().st_mtime_ns for path in pack.data_files()}


def _keys(pack: Pack, kept: _Kept) -> dict[str, str]:
    code = imported_digest([pack.folder / name for name in pack.sources], None)
    read = (pack.folder / name for name in _stamps(pack) if name not in kept.written)
    shared = [code, [sha256(path.read_bytes()).hexdigest() for path in read]]
    parts = ("id", "data", "actions", "env_assertions", "initialization_actions", "message_history", "reward_basis")
    return {
        task.id: digest([shared, msgspec.to_builtins([getattr(task, name) for name in parts])])
        for task in pack.tasks.values()
    }


def _file(pack: Pack) -> Path:
    home = pack.home or pack.folder
    return home.parent / ".truths" / f"{home.name}.json"


def _kept(pack: Pack) -> _Kept:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_file(pack).read_bytes(), type=_Kept)
    return _Kept()
