"""Trying a team's own domain before anything is paid for."""

import re
import time
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import product

from msgspec import to_builtins

from simgap._util.jsontext import Json, Record, as_json_text, same
from simgap.environment.database import Database
from simgap.environment.domain import BrokenContract, DomainBug, Result
from simgap.environment.live import BackendFailed
from simgap.environment.live_truths import idle_end_state, truths
from simgap.environment.pack import Pack
from simgap.environment.tools import Tool
from simgap.environment.verdict import Grader
from simgap.episode import ASSERTIONS, CHECKS, EndState, Episode, Task
from simgap.errors import bad_file
from simgap.study.settings import BackendSettings

_CLOCK = re.compile(r"\b(date|datetime)\.(today|now|utcnow)\(|\btime\.time\(")
_GENERATED = re.compile(
    r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d|(?<![\w.])[12]\d{9}(?:\d{3})?\b|[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
)
_WRITES_ELSEWHERE = (
    "its ground truth ran {}, and `db` is as it was. If your tools write to a database or a service of their own, that "
    "write was real, and replay would repeat it: make the pack live with @simgap.backend (see docs/packs.md, or "
    "`simgap benchmark new --live`). Nothing more was run. Otherwise, start with a task whose writes change `db`."
)
_EXAMPLES: Record = {"string": "unknown", "integer": 1, "number": 1, "boolean": True, "array": [], "null": None}


def check_pack(pack: Pack) -> None:
    """Raises InputError for a file that cannot be read, or for code that fails on a task's ground truth."""
    pack.check()
    if pack.has_code and not pack.is_live:
        require_writes_to_db(pack)
        for task in pack.tasks.values():
            _replay(pack, task)


def require_writes_to_db(pack: Pack) -> bool:
    """Tools that write elsewhere would do so at every replay. False where no ground truth can show that."""
    writing = pack.domain.writing
    for task in (task for task in pack.tasks.values() if any(action.name in writing for action in task.actions)):
        try:
            start = (db := pack.database(task)).copy()
            writes = [one for one in task.actions if one.name in writing]
            worked = [one.name for one in writes if not pack.domain.run(db, one.name, one.arguments).failed]
        except DomainBug as bug:
            raise bad_file(pack.path("tasks.json"), f"task {task.id}", str(bug)) from None
        if db.changed_from(start):
            return True
        if worked:
            raise bad_file(pack.path("tasks.json"), f"task {task.id}", _WRITES_ELSEWHERE.format(worked[0]))
    return not writing


def examine_pack(pack: Pack, timeout: float = BackendSettings().timeout) -> list[str]:
    """`check_pack`, and more: each ground truth must solve its task. Returns warnings."""
    pack.check()
    if not pack.has_code:
        return []
    unruled = [
        f'no judge will rule on the assertions of task {task.id}, unless its reward_basis has "{ASSERTIONS}".'
        for task in pack.tasks.values()
        if task.assertions and ASSERTIONS not in task.reward_basis
    ]
    if pack.is_live:
        return [*unruled, *_examine_live(pack, timeout)]
    may_probe = require_writes_to_db(pack)
    for task in pack.tasks.values():
        if flaws := _replay(pack, task):
            raise bad_file(pack.path("tasks.json"), f"task {task.id}", f"{flaws[0]}. Mend the task or the code.")
    _refuse_if_idle_passes(pack, dict.fromkeys(pack.tasks))
    clocks = [name for name, text in pack.sources.items() if _CLOCK.search(text)]
    return [
        *(
            f"{name} reads the clock, so a verdict may change with the day. Keep the date in db.json."
            for name in clocks
        ),
        *unruled,
        *(warning for tool in pack.domain.tools.values() if may_probe and (warning := _probe(pack, tool))),
    ]


def flaws_of_task(pack: Pack, task: Task, timeout: float) -> list[str]:
    """Why one task would test nothing. May raise InputError for the same."""
    ended = idle_end_state(truths(pack, timeout)[task.id]) if pack.is_live else None
    if flaws := [] if pack.is_live else _replay(pack, task):
        return flaws
    return ["an agent that does nothing would pass it: give it `outputs` or `env_assertions`"] * _passes_idle(
        Grader(pack), task, ended
    )


def _passes_idle(grader: Grader, task: Task, ended: EndState | None) -> bool:
    verdict = grader.grade(Episode(task_id=task.id, task=task, status="finished", reason="user_stop", end_state=ended))
    return bool(verdict and verdict.success)


def _examine_live(pack: Pack, timeout: float) -> Iterator[str]:
    """No call is made up, and none is made twice."""
    try:
        found = truths(pack, timeout)
    except BackendFailed as failure:
        raise bad_file(pack.folder / pack.manifest.domain, None, str(failure)) from None
    _refuse_if_idle_passes(pack, {task_id: idle_end_state(truth) for task_id, truth in found.items()})
    graded = {task.id: as_json_text(found[task.id].end) for task in pack.tasks.values() if "DB" in task.reward_basis}
    for task_id, state in graded.items():
        given = as_json_text(to_builtins(pack.tasks[task_id]))
        if made := next((one for one in _GENERATED.findall(state) if one not in given and _is_fresh(one, pack)), None):
            yield f"the snapshot of task {task_id} holds {made}. If that differs each time, every episode will fail."
            return


def _is_fresh(value: str, pack: Pack) -> bool:
    """It is today's, or an id that the pack's own code does not hold."""
    if value.isdigit() and len(value) < 14:
        return abs(int(value[:10]) - time.time()) < 86400
    if value[4:5] == "-":
        return value[:10] in (str(date.today() + timedelta(days)) for days in (-1, 0, 1))
    return not any(value in text for text in pack.sources.values())


def _refuse_if_idle_passes(pack: Pack, end_states: Mapping[str, EndState | None]) -> None:
    grader = Grader(pack)
    if all(_passes_idle(grader, pack.tasks[task_id], ended) for task_id, ended in end_states.items()):
        way_out = "Give a task `actions` that change the state, `env_assertions` that fail at the start, or `outputs`."
        cause = f"an agent that does nothing passes every task, so the pack could tell no agent from another. {way_out}"
        raise bad_file(pack.path("tasks.json"), None, cause)


def _replay(pack: Pack, task: Task) -> list[str]:
    """What is wrong with its ground truth."""
    domain, flaws = pack.domain, []
    try:
        db = pack.database(task)
        if pack.set_up(task).changed_from(pack.set_up(task)):
            raise BrokenContract("its initialization_actions are not deterministic: they left two different states")
        for wanted in task.actions:
            result = _run_twice(pack, db, wanted.name, wanted.arguments)
            # A look-up may be meant to find nothing.
            if result.failed and (wanted.name in domain.writing or wanted.name not in domain.tools):
                flaws.append(f"its ground truth does not replay: {wanted.name} answers {as_json_text(result.value)}")
        failed = [check for check in task.env_assertions if not domain.holds(db, check) and CHECKS in task.reward_basis]
    except DomainBug as bug:
        raise bad_file(pack.path("tasks.json"), f"task {task.id}", str(bug)) from None
    return flaws + [f"after its ground truth, its own check {check} fails" for check in failed if task.actions]


def _run_twice(pack: Pack, db: Database, name: str, arguments: Record) -> Result:
    other = db.copy()
    first, second = (pack.domain.run(one, name, arguments) for one in (db, other))
    if not same(first.value, second.value) or db.changed_from(other):
        raise BrokenContract(
            f"the tool {name} is not deterministic: the same call on the same state ended in two ways. Grading "
            "replays each call, so take ids, dates and counters from `db`, and not from chance or the clock."
        )
    return first


def _probe(pack: Pack, tool: Tool) -> str | None:
    """Call it as a model might: with the ids of records that exist, and with ids that do not."""
    schema, warning = tool.arguments.schema(), None
    for is_known, task in product((True, False), list(pack.tasks.values())[:3]):
        arguments = {
            name: next(_known_values(pack, task, name), example) if is_known else example
            for name in schema["required"]
            for example in [_example(schema["properties"][name])]
        }
        try:
            _run_twice(pack, pack.database(task), tool.name, arguments)
        except BrokenContract as error:
            raise bad_file(pack.folder / pack.manifest.domain, None, str(error)) from None
        except DomainBug as bug:
            warning = warning or (
                f"{tool.name}({as_json_text(arguments)}) raises {str(bug).splitlines()[-1]}. "
                "An episode with such a call is not scored. If it is a wrong call, raise simgap.Refusal."
            )
    return warning


def _known_values(pack: Pack, task: Task, name: str) -> Iterator[Json]:
    for one in (task, *pack.tasks.values()):
        calls = [action.arguments for action in one.actions] + [check.arguments for check in one.env_assertions]
        yield from (arguments[name] for arguments in calls if name in arguments)
    for table, records in pack.tables.items():
        if isinstance(records, dict) and table.startswith(name.removesuffix("_id")):
            yield from records


def _example(schema: Record) -> Json:
    schema = (schema.get("anyOf") or [schema])[0]
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if schema.get("type") == "object":
        return {name: _example(schema["properties"][name]) for name in schema.get("required", ())}
    return _EXAMPLES.get(schema.get("type", "string"))
